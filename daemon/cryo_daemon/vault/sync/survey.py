"""What the remote holds now: one listing, and each machine's manifest."""

from typing import NamedTuple

from msgspec import Struct

from cryo_daemon.vault.sync import packs
from cryo_daemon.vault.sync.packs import MAX_DOCUMENT_BYTES, Key
from cryo_daemon.vault.sync.records import (
    MANIFEST_NAME,
    MARKER,
    PACK_NAME,
    Manifest,
    Pack,
    Positions,
    Versioned,
    manifest_path,
)
from cryo_daemon.vault.sync.remotes import Remote
from cryo_daemon.vault.sync.state import State, Trouble
from cryo_protocol.errors import Damaged, Refused


class PackObject(NamedTuple):
    """An object that is named as a pack, whether or not a manifest lists it."""

    path: str
    machine: str
    first: int
    last: int


class Survey(Struct):
    sizes: dict[str, int]
    # By machine id, this one's included. Those that cannot be believed are left out.
    manifests: dict[str, Manifest]
    # By machine id, what is wrong with its manifest.
    troubles: dict[str, Trouble]
    # The machines whose manifests a newer release wrote.
    newer: set[str] = set()

    @property
    def replaced(self) -> Positions:
        """The packs that some checkpoint has made needless."""
        found: Positions = {}
        for checkpoint in filter(None, (manifest.checkpoint for manifest in self.manifests.values())):
            for machine, number in checkpoint.replaces.items():
                found[machine] = max(number, found.get(machine, 0))
        return found

    def replaced_by_unknown(self, manifest: Manifest) -> range:
        """The numbers of the packs that its machine has dropped for a checkpoint that no manifest names."""
        first_listed = manifest.packs[0].first if manifest.packs else manifest.latest + 1
        return range(self.replaced.get(manifest.machine, 0) + 1, first_listed)

    @property
    def pack_objects(self) -> list[PackObject]:
        matches = filter(None, map(PACK_NAME.fullmatch, self.sizes))
        return [PackObject(match[0], match[1], int(match[2]), int(match[3])) for match in matches]


class PackFault(Exception):
    def __init__(self, trouble: Trouble) -> None:
        self.trouble = trouble


def check_marker(remote: Remote, key: Key, location: str, *, is_joining: bool = False) -> None:
    if (sealed := remote.get(MARKER, MAX_DOCUMENT_BYTES)) is None:
        advice = (
            "Check that it is the remote that your first machine gave to `cryo sync init`."
            if is_joining
            else "If it was emptied for good, begin again with `cryo sync leave` and `cryo sync init`."
        )
        raise Refused(
            f"{location} holds no archive: {MARKER} is not there. If it is on a drive, see that the drive is "
            f"mounted and up to date. Nothing was changed here. {advice}"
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
        except Damaged as fault:
            found.troubles[machine] = manifest_trouble(machine, str(fault))
            continue
        except Refused as newer:
            found.troubles[machine] = Trouble(f"{path}: {newer}.")
            found.newer.add(machine)
            continue
        if manifest.machine != machine:
            found.troubles[machine] = manifest_trouble(machine, "it is another machine's", may_pass=False)
        elif machine in state.peers and manifest.generation < state.peers[machine].generation:
            found.troubles[machine] = manifest_trouble(
                machine, "it is older than one that was read", may_pass=False
            )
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


def manifest_trouble(machine: str, fault: str, *, may_pass: bool = True) -> Trouble:
    return Trouble(
        f"{manifest_path(machine)}: {fault}. It may be on its way, or come with that machine's next sync. "
        f"If the machine is gone, `cryo sync forget {machine}` takes in its packs without it.",
        may_pass,
    )


def pack_trouble(manifest: Manifest, pack: Pack, size: int | None, *, is_held_here: bool = False) -> Trouble:
    place = "here" if is_held_here else f"on {manifest.name}"
    path, cure = manifest.path_of(pack), f"`cryo sync compact` {place} replaces it."
    if size is not None and size >= pack.size:
        return Trouble(f"{path} is not what {manifest.name} wrote, so it is not used. {cure}")
    fault = "is missing" if size is None else f"has only {size:,} of its {pack.size:,} bytes"
    return Trouble(f"{path} {fault}. It may still be on its way. If it stays so, {cure}", may_pass=True)
