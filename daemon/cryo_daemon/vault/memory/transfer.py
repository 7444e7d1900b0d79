"""Memories between stores: export, import and merge.

A record keeps its id, its tier and its provenance wherever it goes, and one that was forgotten here never
comes back. Two copies join by `records.joined`, so the order of arrival makes no difference. A redacted
copy replaces a verbatim one, and never the reverse.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import IO, Literal

import msgspec
from msgspec import Struct, structs

from cryo_daemon.ingest.findings import Options
from cryo_daemon.ingest.source import Source
from cryo_daemon.store.conversation import ignore, reraise
from cryo_daemon.store.records import memory_key
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.memory import codec, repository_of
from cryo_daemon.vault.memory.cache import MemoryCache
from cryo_daemon.vault.memory.redact import MemoryText, replace_texts
from cryo_daemon.vault.memory.rules.change import MemoryChange
from cryo_daemon.vault.memory.rules.errors import Denied, Malformed, MemoryFailure
from cryo_daemon.vault.memory.rules.payloads import content_ref
from cryo_daemon.vault.memory.rules.records import Record, is_copy, joined
from cryo_daemon.vault.memory.rules.trust import OPERATOR, Actor, Operation, gate, may
from cryo_daemon.vault.rewrite import tombstones
from cryo_protocol.errors import Damaged

_BATCH = 200
# The largest payload, with every character escaped, fits.
_MAX_LINE_LENGTH = 8 << 20

# Where a record comes from (for messages), the record, and its payload.
_Incoming = tuple[str, Record, str]


class ExportedMemory(Struct):
    cryo_memory: Literal[1]
    record: Record
    payload: str


class MemoryTally(Struct):
    new: int = 0
    changed: int = 0
    unchanged: int = 0
    forgotten: int = 0
    problems: list[str] = []


def export_memories(reader: Reader, records: Sequence[Record]) -> Iterator[bytes]:
    snapshot = reader.vault.snapshot
    for record in records:
        reader.task.check()
        bare = structs.replace(record, vector=b"", vector_model="")
        payload = codec.payload_of(snapshot, record.id, reader.note)
        yield msgspec.json.encode(ExportedMemory(1, bare, payload)) + b"\n"


def import_memories(vault: Vault, actor: Actor, file: IO[bytes], name: str, task: Task) -> MemoryTally:
    """A bad line fails alone."""
    gate(actor.tier, Operation.IMPORT, "episodic")
    tally = MemoryTally()

    def parsed() -> Iterator[_Incoming]:
        lines = Source(file, name, Options()).utf8()
        for number, text in enumerate(iter(lambda: lines.readline(_MAX_LINE_LENGTH), b""), 1):
            place = f"{name}, line {number}"
            if len(text) == _MAX_LINE_LENGTH:
                tally.problems.append(f"{place}: too long to be a memory; nothing after it was read")
                return
            try:
                if text.strip():
                    yield place, *_checked(msgspec.json.decode(text, type=ExportedMemory))
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                tally.problems.append(f"{place}: not a line of `cryo memory export`: {error}")
            except MemoryFailure as error:
                tally.problems.append(f"{place}: {error}")

    _merge_records(vault, parsed(), tally, task, is_audited=True)
    return tally


def merge_memories(vault: Vault, other: Snapshot, task: Task) -> list[str]:
    """Returns the problems met. It adds no audit event, or two stores could never become equal."""
    repository, theirs = repository_of(vault), MemoryCache().caught_up(other)
    tally = MemoryTally(problems=list(theirs.damage.values()))
    with repository.view() as ours:
        known, pages = dict(ours.index.records), dict(ours.pages)

    def differing() -> Iterator[_Incoming]:
        for id, record in theirs.index.records.items():
            place = f"the memory {id}"
            try:
                if id not in known or record.redacted:
                    yield place, *_checked(ExportedMemory(1, record, codec.payload_of(other, id, reraise)))
                elif joined(known[id], record) != known[id]:
                    yield place, record, ""
            except (Damaged, MemoryFailure) as error:
                tally.problems.append(f"{place}: {error}")

    def add_pages(transaction: Transaction, keys: Sequence[str]) -> None:
        for key in keys:
            have = transaction.tree(key).head.count
            try:
                if lines := codec.lines_of(other, key, reraise)[have:]:
                    codec.extend_page(transaction, key, theirs.pages[key], lines)
            except Damaged as damage:
                tally.problems.append(str(damage))

    _merge_records(vault, differing(), tally, task, is_audited=False)
    longer = [key for key, page in theirs.pages.items() if key not in pages or page.count > pages[key].count]
    for start in range(0, len(longer), _BATCH):
        task.check()
        with repository.write_lock:
            vault.commit(lambda transaction: add_pages(transaction, longer[start : start + _BATCH]))  # noqa: B023
    return tally.problems


def _checked(line: ExportedMemory) -> tuple[Record, str]:
    record = line.record
    try:
        gate(record.tier, Operation.WRITE, record.layer)
    except Denied:
        raise Denied(f"the {record.layer} layer holds no {record.tier.name} records") from None
    is_trusted = may(record.tier, Operation.PROTECT, record.layer)
    if not record.redacted and content_ref(line.payload) != record.content_ref:
        raise Malformed("the payload does not hash to content_ref")
    if record.layer == "execution" and record.admitted_at is None:
        raise Malformed("a checkpoint cannot await review")
    return structs.replace(record, protected=record.protected and is_trusted), line.payload


def _merge_records(
    vault: Vault, incoming: Iterator[_Incoming], tally: MemoryTally, task: Task, *, is_audited: bool
) -> None:
    redacted: dict[str, MemoryText] = {}

    def is_more_redacted(ours: Record, theirs: Record, payload: str) -> bool:
        own = MemoryText.of(ours, codec.payload_of(vault.snapshot, ours.id, ignore))
        return MemoryText.of(theirs, payload).is_redaction_of(own)

    def decide(change: MemoryChange) -> None:
        for place, record, payload in batch:
            ours = change.get(record.id)
            if tombstones.purged_at(tombstones.head_of(vault.snapshot, memory_key(record.id))):
                tally.forgotten += 1
            elif ours is None:
                change.records[record.id], change.payloads[record.id] = record, payload
                tally.new += 1
            elif not is_copy(ours, record):
                tally.problems.append(f"{place}: it differs from the memory here with the id {record.id}")
            elif record.redacted and is_more_redacted(ours, record, payload):
                change.records[record.id] = joined(ours, record)
                redacted[record.id] = MemoryText.of(record, payload)
                tally.changed += 1
            elif (both := joined(ours, record)) != ours:
                change.records[record.id] = both
                tally.changed += 1
            else:
                tally.unchanged += 1
        if is_audited and change.records:
            change.log("import", "imported", list(change.records.values()))

    while batch := list(itertools.islice(incoming, _BATCH)):
        task.check()
        repository_of(vault).change(OPERATOR, decide)
    if redacted:
        replace_texts(vault, redacted, task, is_audited=is_audited)
