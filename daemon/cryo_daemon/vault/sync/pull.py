"""Taking in the packs that this store has not read.

Packs are downloaded and checked first, so a lost connection interrupts no merge and costs no finished
download. Purges are then applied before any text, as in `cryo merge`. Lines are applied in their headers'
order, so each comes after those that it builds on. A pack is marked as read last: applying it again changes
nothing.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from msgspec import Struct, structs

from cryo_daemon.ingest import findings
from cryo_daemon.store import files
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.manifest import Manifest as StoreManifest
from cryo_daemon.store.memtable import Memtable
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.originals.records import name_hash
from cryo_daemon.store.records import Delta, HeadRecord, later_mark
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault import memory
from cryo_daemon.vault.admin import merged_purges
from cryo_daemon.vault.core import sync_notes
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.sync_settings import sync_settings
from cryo_daemon.vault.rewrite import erasure
from cryo_daemon.vault.sync import exclusion, incoming, packs
from cryo_daemon.vault.sync.link import Link
from cryo_daemon.vault.sync.packs import Key
from cryo_daemon.vault.sync.records import Header, Manifest, Pack, Stored, Wanted, Withheld
from cryo_daemon.vault.sync.state import UNKNOWN, Ledger, Peer, Sent, State, Trouble, content_of, empty
from cryo_daemon.vault.sync.survey import PackFault, Survey, fetch, manifest_trouble, pack_trouble
from cryo_daemon.vault.write.admission import Outcome
from cryo_daemon.vault.write.import_coordinator import run_import
from cryo_daemon.vault.write.import_worker import ImportJob
from cryo_protocol.errors import Damaged, Refused


class Pulled(Struct):
    new: int = 0
    changed: int = 0
    purged: int = 0
    downloaded_bytes: int = 0
    troubles: list[Trouble] = []
    # The paths of the packs that are missing, or not what their manifest lists.
    faulty: set[str] = set()
    # Whether some machine's manifest is missing, damaged or out of date.
    lacks_manifests: bool = False


class _Arrived(Struct, frozen=True):
    """A pack in the inbox."""

    machine: str
    pack: Pack
    # Those of its numbers that are to be applied.
    unread: frozenset[int]

    @property
    def path(self) -> str:
        return f"{self.machine}/{self.pack.file_name}"

    @property
    def file_name(self) -> str:
        return f"{self.machine}-{self.pack.file_name}"

    def lines(self, inbox: Disk, key: Key) -> Iterator[tuple[Header, bytes]]:
        lines = packs.lines_of(key, self.machine, self.pack, content_of(inbox, self.file_name) or b"")
        return ((header, line) for header, line in lines if header.number in self.unread)


def pull(link: Link, found: Survey, done: Pulled) -> None:
    """Adds to `done`, but replaces its troubles."""
    state = link.state
    done.troubles = [*found.troubles.values(), *_update_peers(state, found)]
    done.lacks_manifests = bool(done.troubles)
    _skip_replaced(state, found)
    if arrived := _download(link, found, done):
        state.has_pulled, settings = True, sync_settings(link.vault.settings)
        # A purge or another machine's copy can change a conversation's project. That must not let it out.
        state.kept |= exclusion.by_origin(link.vault.snapshot.catalog, settings)
        link.folder.save(state)
        with sync_notes.pulling():
            _apply(link, arrived, done)
        state.kept -= exclusion.by_origin(link.vault.snapshot.catalog, settings)
        _skip_replaced(state, found)
        link.folder.save(state)
    empty(
        link.folder.inbox,
        [one.file_name for one in arrived if not state.has_read(one.machine, one.pack.last)],
    )


def _update_peers(state: State, found: Survey) -> Iterator[Trouble]:
    """Note what each manifest says, and report those that should be there and are not."""
    for machine, manifest in found.manifests.items():
        if machine != state.machine:
            state.peers[machine] = Peer(
                manifest.name, manifest.generation, manifest.written_at, manifest.latest
            )
    replaced, expected = found.replaced, defaultdict[str, int](int)
    for machine, number in itertools.chain(
        ((one.machine, one.last) for one in found.pack_objects if one.machine not in found.manifests),
        ((machine, peer.latest) for machine, peer in state.peers.items()),
        *(manifest.read.items() for manifest in found.manifests.values()),
    ):
        expected[machine] = max(number, expected[machine])
    for machine, number in expected.items():
        listed = found.manifests.get(machine)
        if machine == state.machine or machine in found.troubles:
            continue
        if number > max(listed.latest if listed else 0, replaced.get(machine, 0)):
            yield manifest_trouble(machine, "it is not the latest" if listed else "it is missing")
        elif listed is None:  # It was forgotten.
            state.peers.pop(machine, None)


def gone_since_read(state: State, found: Survey) -> Iterator[Trouble]:
    """This store does not need these packs, but a new machine would."""
    replaced = found.replaced
    for machine, manifest in found.manifests.items():
        for pack in manifest.packs if machine != state.machine else ():
            size = found.sizes.get(manifest.path_of(pack))
            if (
                size != pack.size
                and pack.last > replaced.get(machine, 0)
                and state.has_read(machine, pack.last)
            ):
                yield pack_trouble(manifest, pack, size, is_held_here=True)


def _skip_replaced(state: State, found: Survey) -> None:
    """Whoever has read a checkpoint has read what it replaces, and the other way round."""
    before = None
    while before != state.read:
        before = dict(state.read)
        for machine, manifest in found.manifests.items():
            if (checkpoint := manifest.checkpoint) and (
                all(state.has_read(machine, number) for number in checkpoint.numbers)
                or all(number <= state.read.get(other, 0) for other, number in checkpoint.replaces.items())
            ):
                for other, number in checkpoint.replaces.items():
                    state.mark_read(other, up_to=number)
                state.mark_read(machine, checkpoint.numbers)


def _download(link: Link, found: Survey, done: Pulled) -> list[_Arrived]:
    replaced, inbox = found.replaced, link.folder.inbox
    wanted: list[tuple[Manifest, _Arrived]] = []
    for machine, manifest in found.manifests.items():
        for pack in (pack for pack in manifest.packs if pack.last > link.state.read.get(machine, 0)):
            numbers = range(max(pack.first, replaced.get(machine, 0) + 1), pack.last + 1)
            if unread := frozenset(number for number in numbers if not link.state.has_read(machine, number)):
                wanted.append((manifest, _Arrived(machine, pack, unread)))
    arrived, total = list[_Arrived](), sum(one.pack.size for _, one in wanted)
    for manifest, one in wanted:
        link.task.check()
        link.task.progress("Downloading", sum(each.pack.size for each in arrived), total)
        if packs.digest_of(content_of(inbox, one.file_name) or b"") != one.pack.digest:
            try:
                sealed = fetch(link.remote, manifest, one.pack)
            except PackFault as fault:
                done.troubles.append(fault.trouble)
                done.faulty.add(one.path)
                continue
            with files.io_errors(inbox):
                files.replace(inbox, one.file_name, [sealed])
            done.downloaded_bytes += len(sealed)
        arrived.append(one)
    return arrived


def _apply(link: Link, arrived: list[_Arrived], done: Pulled) -> None:
    vault, state, inbox = link.vault, link.state, link.folder.inbox
    others: list[Stored | Withheld | Wanted] = []
    for one in list(arrived):
        try:
            # The first header is enough for the order, except in a merged pack.
            is_scanned = one.pack.has_others or one.pack.first < one.pack.last
            lines = itertools.islice(one.lines(inbox, link.key), None if is_scanned else 1)
            own = [(header.order, packs.other_in(line)) for header, line in lines]
        except (Damaged, Refused) as fault:
            done.troubles.append(Trouble(f"{one.path}: {fault}."))
            arrived.remove(one)
        else:
            state.order = max([state.order, *(order for order, _ in own)])
            others += [other for _, other in own if other]
    lacks_packs = bool(done.troubles)
    failures = _merge_stored(link, [other.delta for other in others if isinstance(other, Stored)], done)

    ledger = link.folder.ledger(state)
    sent = {hashed: one.revision for hashed, one in ledger.items() if not one.is_withheld}
    policy = incoming.PullPolicy(vault.settings, state.token, sent, lacks_packs=lacks_packs)
    read = partial(_findings, inbox, link.key, arrived, state.manifest.name)
    job = ImportJob(
        None, "sync", findings.Options(), policy, read_findings=read, background=link.is_background
    )
    is_small = sum(one.pack.unpacked_size for one in arrived) <= INLINE_BYTES
    report = run_import(vault, job, link.task, is_small=is_small)
    if withheld := [other for other in others if isinstance(other, Withheld)]:
        vault.commit(partial(_merge_withheld, withheld))
        erasure.finish_erasing(vault, link.task)
    _note_shared(link, ledger, report.outcomes)

    outcomes = list(report.outcomes.values())
    done.new += outcomes.count(Outcome.NEW)
    done.changed += outcomes.count(Outcome.GROWN) + outcomes.count(Outcome.DELETED)
    done.troubles += [Trouble(f"{problem.where}: {problem.cause}.") for problem in report.tally.problems]
    done.troubles += map(Trouble, failures)
    state.wanted.update(name_hash(key) for key, one in report.outcomes.items() if one is Outcome.INCOMPLETE)
    state.owed.update(*(other.hashes for other in others if isinstance(other, Wanted)))
    # A pack holds purged text, and the machine that wrote it may never sync again.
    state.is_checkpoint_due |= Outcome.REFUSED in outcomes and not done.troubles
    unreadable = {problem.where for problem in report.tally.problems}
    for one in arrived:
        is_settled = one.pack.stands_alone or not (lacks_packs or unreadable)
        if is_settled and one.path not in unreadable and not (failures and one.pack.has_others):
            state.mark_read(one.machine, one.unread)


def _note_shared(link: Link, ledger: Ledger, outcomes: Mapping[str, Outcome]) -> None:
    """A line that changed nothing leaves no `received` in the head, so the ledger records that it came.

    Otherwise an excluded conversation would count as unknown to the remote. A checkpoint would then drop the
    other machine's copy for good, and a purge of one of its messages would not reach that machine.
    """
    noted: Ledger = {}
    for key, outcome in outcomes.items():
        if outcome in (Outcome.UNCHANGED, Outcome.DELETED):
            sent = ledger.get(hashed := name_hash(key), Sent(UNKNOWN, is_shared=False))
            if sent.is_withheld or not sent.is_shared:  # The sender may lack its marks, so they go again.
                noted[hashed] = structs.replace(sent, revision=UNKNOWN, is_shared=True)
    if noted:
        link.state.pushed = b""
        link.folder.save(link.state, ledger | noted)


def _findings(inbox: Disk, key: Key, arrived: list[_Arrived], name: str) -> Iterator[findings.Finding]:
    """It runs in the import's worker. One pack of each machine is open at a time."""
    failures: list[findings.Finding] = []
    size, total = 0, sum(one.pack.unpacked_size for one in arrived)

    def lines(of_machine: list[_Arrived]) -> Iterator[tuple[int, bytes, str]]:
        for one in of_machine:
            try:
                yield from ((header.order, line, one.path) for header, line in one.lines(inbox, key))
            except (Damaged, Refused) as fault:
                failures.append(findings.Failed(one.path, str(fault), conversation=False))

    streams = [lines(list(group)) for _, group in itertools.groupby(arrived, lambda one: one.machine)]
    for count, (_, line, path) in enumerate(heapq.merge(*streams, key=lambda item: item[0])):
        size += len(line)
        if count % 200 == 0:
            yield findings.Progress(size, total)
        try:
            if text := packs.text_in(line):
                yield incoming.finding_of(text, name)
        except Damaged as fault:
            failures.append(findings.Failed(path, str(fault), conversation=False))
    yield from failures


def _merge_stored(link: Link, deltas: list[Delta], done: Pulled) -> list[str]:
    """Tombstones and memories are merged as small stores, each with at most one version of a key."""
    versions: defaultdict[str, list[Delta]] = defaultdict(list)
    for delta in deltas:
        versions[delta.key].append(delta)
    stores = [_store_of(list(filter(None, each))) for each in itertools.zip_longest(*versions.values())]
    failures = []
    for other in stores:
        done.purged += len(merged_purges.apply(link.vault, other, link.task).purged)
    for other in filter(memory.has_memories, stores):
        from cryo_daemon.vault.memory.transfer import merge_memories

        failures += merge_memories(link.vault, other, link.task)

    def note_received(transaction: Transaction) -> None:
        for key, theirs in versions.items():
            stored = transaction.snapshot.conversation(key, ignore)
            if stored and stored.head.received != (link.state.token, stored.revision):
                is_in_step = any(_content(delta.head) == _content(stored.head) for delta in theirs)
                received = link.state.token, stored.revision + 1 if is_in_step else 0
                transaction.add(transaction.tree(key).amend(received=received))

    if versions:
        link.vault.commit(note_received)
    return failures


def _content(head: HeadRecord) -> object:
    return head.count, head.metadata_json, head.purged, head.purges


def _store_of(deltas: list[Delta]) -> Snapshot:
    convs = ConversationNumbers()
    return Snapshot(convs, StoreManifest(), (), Memtable(convs, ()).extended(deltas), 0, ())


def _merge_withheld(withheld: list[Withheld], transaction: Transaction) -> None:
    for theirs in withheld:
        if tree := transaction.existing(theirs.key):
            deleted, private = later_mark(tree.head.deleted, theirs.deleted), tree.head.private
            transaction.add(tree.amend(deleted=deleted, private=later_mark(private, theirs.private)))
            transaction.add(tree.mark(theirs.removals))
