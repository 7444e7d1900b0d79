"""How memories and the audit log are stored, as conversations under keys of their own.

A record is the key `m` + id. Its header holds the whole `Record` as JSON, and its labels repeat what a
search filters on: `source` is the layer, and `model` says whether it is admitted. Entry 1 is the summary,
masked so that no query can test a guess at a secret. Entry 2 is the payload, which is never indexed.

The audit log is in pages, `a` + a random id, with an entry for each event. Only the process that began a
page adds to it, so of any two copies of a page, one is the start of the other.
"""

from collections.abc import Callable, Sequence

import msgspec
from msgspec import Struct

from cryo_daemon.store.copy import Copy
from cryo_daemon.store.records import MEMORY, memory_key
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.table import Labels
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.memory.rules.records import Record
from cryo_protocol.errors import Damaged
from cryo_protocol.sessions import Message, Session

_ADMITTED = "admitted"
SUMMARY_NUMBER, PAYLOAD_NUMBER = 1, 2

OnDamage = Callable[[Damaged], None]


class AuditPage(Struct, frozen=True):
    # `previous` are the hashes that its first event names, and `tip` is the hash of its last event.
    previous: tuple[str, ...]
    tip: str
    count: int


RECORD, PAGE = msgspec.json.Decoder(Record), msgspec.json.Decoder(AuditPage)


def write(transaction: Transaction, record: Record, payload: str, masked: Callable[[str], str]) -> None:
    """`payload` is used only for a record that is new."""
    tree = transaction.tree(memory_key(record.id))
    state = msgspec.json.encode(record).decode()
    label = _ADMITTED if record.admitted_at is not None and record.rejected_at is None else None
    if tree.exists:
        transaction.add(tree.amend(metadata_json=state, model=label))
        return
    entries = [Message("user", masked(record.summary)), Message("tool", payload, hidden=True, echo=True)]
    session = Session(
        source=record.layer, model=label, project=record.project, metadata_json=state, messages=entries
    )
    transaction.add(tree.extend(Copy.of(session)))


def was_admitted(labels: Labels) -> bool:
    return labels.space == MEMORY and labels.model == _ADMITTED and not labels.deleted


def payload_of(snapshot: Snapshot, id: str, on_damage: OnDamage) -> str:
    found = snapshot.conversation(memory_key(id), on_damage)
    return "".join(entry.content for _, entry in found.entries([PAYLOAD_NUMBER])) if found else ""


def extend_page(transaction: Transaction, key: str, page: AuditPage, lines: Sequence[str]) -> None:
    entries = [Message("system", line, hidden=True, echo=True) for line in lines]
    session = Session(metadata_json=msgspec.json.encode(page).decode(), messages=entries)
    transaction.add(transaction.tree(key).extend(Copy.of(session)))


def lines_of(snapshot: Snapshot, key: str, on_damage: OnDamage) -> list[str]:
    found = snapshot.conversation(key, on_damage)
    return [entry.content for _, entry in found.entries(range(1, found.count + 1))] if found else []
