"""What the remote holds now: one listing, and each machine's manifest."""

from msgspec import Struct

from cryo_daemon.vault.sync import packs
from cryo_daemon.vault.sync.packs import MAX_DOCUMENT_BYTES, Key
from cryo_daemon.vault.sync.records import (
    MANIFEST_NAME,
    MARKER,
    Manifest,
    Pack,
    Positions,
    Versioned,
    manifest_path,
)
from cryo_daemon.vault.sync.remotes import Remote
from cryo_daemon.vault.sync.state import State, Trouble
from cryo_protocol.errors import Damaged, Refused


class Survey(Struct):
    sizes: dict[str, int]
    # By machine id, this one's included. Those that cannot be believed are left out.
    manifests: dict[str, Manifest]
    # By machine id, what is wrong with its manifest.
    troubles: dict[str, Trouble]

    @property
    def replaced(self) -> Positions:
        """The packs that some checkpoint has made needless."""
        found: Positions = {}
        for checkpoint in filter(None, (manifest.checkpoint for manifest in self.manifests.values())):
            for machine, number in checkpoint.replaces.items():
                found[machine] = max(number, found.get(machine, 0))
        return found


class PackFault(Exception):
    def __init__(self, trouble: Trouble) -> None:
        self.trouble = trouble


def check_marker(remote: Remote, key: Key, location: str) -> None:
    if (sealed := remote.get(MARKER, MAX_DOCUMENT_BYTES)) is None:
        raise Refused(
            f"{location} holds no archive: {MARKER} is not there. If it is on a drive, see that the drive is "
            "mounted and up to date. Nothing was changed here."
        )
    try:
        packs.open_document(key, sealed, Versioned)
    except Damaged:
        raise Refused(
            f"The key does not open {location}: it is another archive's, or {MARKER} is damaged."
        ) from None
    except Refused as newer:
        raise Refused(f"Cannot use {location}: {newer}.") from None


def survey(remote: Remote, key: Key, state: State) -> Survey:
    found = Survey(remote.sizes(), {}, {})
    for machine in sorted(match[1] for path in found.sizes if (match := MANIFEST_NAME.fullmatch(path))):
        path = manifest_path(machine)
        if (sealed := remote.get(path, MAX_DOCUMENT_BYTES)) is None:
            continue
        try:
            manifest = packs.open_document(key, sealed, Manifest)
        except (Damaged, Refused) as fault:
            found.troubles[machine] = Trouble(f"{path}: {fault}.", may_pass=isinstance(fault, Damaged))
            continue
        if manifest.machine != machine:
            found.troubles[machine] = Trouble(f"{path}: it is another machine's manifest.")
        elif machine in state.peers and manifest.generation < state.peers[machine].generation:
            found.troubles[machine] = Trouble(f"{path}: it is older than one that was read before.")
        else:
            found.manifests[machine] = manifest
    # This machine's own is simply written again, and it knows best what that says.
    found.troubles.pop(state.machine, None)
    return found


def fetch(remote: Remote, manifest: Manifest, pack: Pack) -> bytes:
    """Raises `PackFault` unless the object is the very one that the manifest lists."""
    sealed = remote.get(manifest.path_of(pack), pack.size)
    if sealed is None or packs.digest_of(sealed) != pack.digest:
        raise PackFault(pack_trouble(manifest, pack, None if sealed is None else len(sealed)))
    return sealed


def pack_trouble(manifest: Manifest, pack: Pack, size: int | None) -> Trouble:
    path, cure = manifest.path_of(pack), f"`cryo sync compact` on {manifest.name} replaces it."
    if size is not None and size >= pack.size:
        return Trouble(f"{path} is not what {manifest.name} wrote, so it is not used. {cure}")
    fault = "is missing" if size is None else f"has only {size:,} of its {pack.size:,} bytes"
    return Trouble(f"{path} {fault}. It may still be on its way. If it stays so, {cure}", may_pass=True)
