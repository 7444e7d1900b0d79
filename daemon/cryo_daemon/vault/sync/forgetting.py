"""Taking a retired machine off the remote: read all that it sent, write a checkpoint, delete its manifest."""

from msgspec import structs

from cryo_daemon.store import files
from cryo_daemon.vault.sync import packs
from cryo_daemon.vault.sync.link import Link
from cryo_daemon.vault.sync.pull import Pulled, pull
from cryo_daemon.vault.sync.records import FORMAT, MAX_PACK_BYTES, Manifest, Pack, manifest_path
from cryo_daemon.vault.sync.state import Peer, State
from cryo_daemon.vault.sync.survey import PackObject, Survey, survey
from cryo_protocol.errors import BadInput, Damaged, NotFound, Refused


def machine_named(state: State, found: Survey, name: str) -> str:
    read_by_others = (machine for manifest in found.manifests.values() for machine in manifest.read)
    ids = (*found.troubles, *(one.machine for one in found.pack_objects), *read_by_others)
    names = {machine: machine for machine in ids}
    names |= {machine: one.name for known in (state.peers, found.manifests) for machine, one in known.items()}
    named = [machine for machine in names if name in (machine, names[machine]) and machine != state.machine]
    if not named:
        raise NotFound(f"No machine is called {name}. `cryo sync status` lists them.")
    if len(named) > 1:
        raise BadInput(f"Several machines are called {name}. Name one by its id: {', '.join(named)}")
    return named[0]


def rebuild_manifest(link: Link, found: Survey, machine: str) -> bool:
    """Make a stand-in for a lost or damaged manifest from the machine's packs. It lasts for this sync.

    Returns whether the packs hold a checkpoint, and none is seen to be missing from it or after it.
    Only the lost manifest said what that replaces.
    """
    if machine in found.newer:
        raise Refused(found.troubles[machine].message)
    peer = link.state.peers.get(machine, Peer(machine, 0, 0, 0))
    objects = sorted(one for one in found.pack_objects if one.machine == machine)
    read_by_others = [other.read.get(machine, 0) for other in found.manifests.values()]
    latest = max([peer.latest, *read_by_others, *(one.last for one in objects)])
    sound = dict(filter(None, (_described(link, one) for one in objects)))
    found.manifests[machine] = Manifest(
        FORMAT, machine, peer.name, peer.generation, peer.written_at, latest, tuple(sound)
    )
    found.troubles.pop(machine, None)
    first = min((pack.first for pack, is_checkpoint in sound.items() if is_checkpoint), default=None)
    if first is None or len(sound) < len(objects):
        return False
    return {number for pack in sound for number in pack.numbers}.issuperset(range(first, latest + 1))


def _described(link: Link, listed: PackObject) -> tuple[Pack, bool] | None:
    """The pack, and whether it is part of a checkpoint.

    None unless it opens with the key, and holds the very packs that its name says.
    """
    link.task.check()
    sealed = link.remote.get(listed.path, MAX_PACK_BYTES) or b""
    pack = Pack(listed.first, listed.last, len(sealed), MAX_PACK_BYTES, packs.digest_of(sealed), False, True)
    orders, size = dict[int, int](), 0
    try:
        for header, line in packs.lines_of(link.key, listed.machine, pack, sealed):
            orders[header.number] = header.order
            size += len(line)
    except Damaged:
        return None
    return (
        (structs.replace(pack, unpacked_size=size), 0 in orders.values())
        if len(orders) == len(pack.numbers) and listed.path.endswith(pack.file_name)
        else None
    )


def require_all_read(link: Link, found: Survey, machine: str, pulled: Pulled, *, force: bool) -> None:
    state, retired = link.state, found.manifests[machine]
    if state.read.get(retired.machine, 0) >= retired.latest:
        return
    if not force:
        raise Refused(
            f"Some packs of {retired.name} are missing or cannot be read. "
            "To give up what they hold, pass --force."
        )
    # Lines that build on a missing pack have been waiting for it. They are now stored as well as they can be.
    sound = tuple(pack for pack in retired.packs if retired.path_of(pack) not in pulled.faulty)
    found.manifests[retired.machine] = structs.replace(retired, packs=sound)
    pull(link, found, pulled)
    state.mark_read(retired.machine, up_to=retired.latest)


def skip_replaced_by_lost_manifest(link: Link, found: Survey, pulled: Pulled) -> None:
    """Call it once the lost manifest's checkpoint is read. Packs that were dropped for it will never come."""
    if not pulled.lacks_manifests:  # Otherwise the checkpoint that replaces them may be another machine's.
        for machine, manifest in found.manifests.items():
            link.state.mark_read(machine, found.replaced_by_unknown(manifest))
        pull(link, found, pulled)


def remove_machine(link: Link, machine: str) -> None:
    """If that machine is still in use, its next sync writes the manifest again."""
    found = survey(link.remote, link.key, link.state)
    if (listed := found.manifests.get(machine)) and listed.latest > link.state.read.get(machine, 0):
        raise Refused(f"{listed.name} has just sent more, so it is still in use.")
    for path in found.sizes:
        if path.startswith(f"{machine}/") and files.is_temp(path.partition("/")[2]):
            link.remote.delete(path)
    link.remote.delete(manifest_path(machine))
    link.state.peers.pop(machine, None)
