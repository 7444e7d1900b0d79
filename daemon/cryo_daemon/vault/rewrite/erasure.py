"""Erasing purged messages, and recognising what repeats a deleted one.

Purging a message first sets its mark, and the head's `erasing`. From then on no reader gets the message, and
whatever arrives is erased on its way in (`write/deleted_messages.py`). `finish_erasing` then rewrites what is
stored, and clears `erasing` last. So maintenance finishes an interrupted purge, and a store that learns of a
purge in a merge carries it out in the same way.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from msgspec import Struct, structs

from cryo_daemon.store import marks
from cryo_daemon.store.conversation import StoredConversation, ask_for_repair, ignore
from cryo_daemon.store.originals.records import Chunk
from cryo_daemon.store.records import Delta, Entry, Mark
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.rewrite.row_erasure import RowEraser, record_of, start_of
from cryo_protocol.sessions import ROLES

# A shorter title may begin a message by chance.
_MIN_QUOTED_TITLE = 12


class Repeats:
    """Recognises the other messages of a conversation that say what these do, and so must go with them."""

    def __init__(self, entries: Iterable[Entry], wordings: Iterable[bytes] = ()) -> None:
        """`wordings` are those of the entries whose text is gone."""
        self._wordings = set(wordings)
        self._readings: set[tuple[str | None, int | None]] = set()
        self._results: set[tuple[str, str | None]] = set()
        for entry in entries:
            self._wordings.add(marks.wording(entry))
            if entry.id:
                self._readings.add((entry.id, entry.created_at))
                self._results.update((record_of(entry), id) for id, _ in entry.tool_outputs or ())

    def has_wording(self, entry: Entry) -> bool:
        return marks.wording(entry) in self._wordings

    def includes(self, entry: Entry, *, ids_are_stable: bool) -> bool:
        """An agent's client repeats rows after a compaction, and keeps the whole of a long result in a file.

        Where an importer's ids are stable, the same id and time are another reading of the same message.
        """
        return (
            ((entry.echo or entry.muted) and self.has_wording(entry))
            or any((record_of(entry), id) in self._results for id, _ in entry.tool_outputs or ())
            or (ids_are_stable and (entry.id, entry.created_at) in self._readings)
        )


def is_made_from(title: str | None, entry: Entry) -> bool:
    """Importers make a title of the start of a prompt, or of what follows its slash command."""
    line, text = " ".join((title or "").split()), " ".join(entry.content[:8192].split())
    starts = [text, text.partition(" ")[2]] if text.startswith("/") else [text]
    is_cut = line.endswith(("…", "...")) or len(line) >= _MIN_QUOTED_TITLE
    line = line.removesuffix("…").removesuffix("...")
    return bool(line) and any(start.startswith(line) if is_cut else start == line for start in starts)


def text_marks(purged: Iterable[Entry], titles: Iterable[str | None]) -> list[Mark]:
    """Marks that recognise these prompts' starts, and titles made from them, once the text is gone."""
    whole = [entry for entry in purged if entry.content.strip() and not marks.is_erased(entry)]
    texts = {start_of(entry.content) for entry in whole if ROLES[entry.role] == "user"}
    texts.update(title for title in titles if title and any(is_made_from(title, entry) for entry in whole))
    return [Mark(marks.PURGED_TEXT, marks.text_subject(text), 0, b"", "") for text in texts]


def eraser_for(
    snapshot: Snapshot, stored: StoredConversation, known: Iterable[bytes], own: marks.Marks
) -> RowEraser | None:
    """For the messages of `stored` that have these identities. `own` are the marks that name purged texts."""
    wanted = set(known)
    numbers = {number for number, one in stored.identities().items() if one in wanted} if wanted else set()
    if not numbers:
        return None
    purged = dict(stored.entries(sorted(numbers)))
    staying = stored.entries(number for number in range(1, stored.count + 1) if number not in numbers)
    hashes = marks.values((*own, *text_marks(purged.values(), [stored.head.title])), marks.PURGED_TEXT)
    eraser = RowEraser(purged, (entry for _, entry in staying), hashes)
    chunks = (
        located.read(ignore) for located in snapshot.originals.of_conversation(stored.key) if located.blobs
    )
    eraser.survey(filter(None, chunks))
    return eraser


def unfinished(snapshot: Snapshot) -> list[str]:
    """The keys of the conversations that may still hold the text of a purged message."""
    return snapshot.catalog.keys(snapshot.catalog.where(lambda labels: labels.erasing))


def finish_erasing(vault: Vault, task: Task) -> list[str]:
    """Returns the names of the set-aside files that were removed."""
    if not unfinished(vault.snapshot):
        return []
    from cryo_daemon.vault.rewrite.scrub import scrub

    with vault.rewrites.foreground(task):
        # The heads go first, because any write during the scrub would repeat a purged title.
        vault.commit(_mark_texts)
        edits = {stored.key: _Edit.of(vault.snapshot, stored) for stored in _being_erased(vault.snapshot)}
        removed = scrub(vault, edits, partial(_revise, edits), partial(_revise_chunk, edits), task, "Purging")

        def finish(transaction: Transaction) -> None:
            for tree in filter(None, map(transaction.existing, edits)):
                # Another purge may have been marked meanwhile.
                if marks.values(tree.head.marks, marks.PURGED).keys() == edits[tree.key].purged:
                    transaction.add(tree.amend(erasing=False))

        vault.commit(finish)
    return removed


class _Edit(Struct):
    """How one conversation changes."""

    purged: set[bytes]
    # The identities of the purged messages, by number.
    identities: dict[int, bytes]
    purged_texts: set[bytes]
    rows: RowEraser | None

    @classmethod
    def of(cls, snapshot: Snapshot, stored: StoredConversation) -> "_Edit":
        purged, texts = (set(marks.values(stored.marks, kind)) for kind in (marks.PURGED, marks.PURGED_TEXT))
        return cls(
            purged, _purged_by_number(stored), texts, eraser_for(snapshot, stored, purged, stored.marks)
        )


def _being_erased(snapshot: Snapshot) -> Iterator[StoredConversation]:
    return filter(None, (snapshot.conversation(key, ask_for_repair) for key in unfinished(snapshot)))


def _purged_by_number(stored: StoredConversation) -> dict[int, bytes]:
    purged = marks.values(stored.marks, marks.PURGED)
    return {number: known for number, known in stored.identities().items() if known in purged}


def _mark_texts(transaction: Transaction) -> None:
    for stored in _being_erased(transaction.snapshot):
        purged = [entry for _, entry in stored.entries(sorted(_purged_by_number(stored)))]
        titles = {span.part.table.source_titles[span.row] for span in stored.locations}
        transaction.add(transaction.tree(stored.key).mark(text_marks(purged, titles)))


def _revise(edits: Mapping[str, _Edit], delta: Delta) -> Delta:
    edit = edits[delta.key]
    entries = [
        marks.erased(entry, edit.identities[number]) if number in edit.identities else entry
        for number, entry in enumerate(delta.entries, delta.first)
    ]
    head = marks.without_purged_title(delta.head, edit.purged_texts)
    return structs.replace(delta, head=head, entries=entries)


def _revise_chunk(edits: Mapping[str, _Edit], chunk: Chunk) -> list[Chunk]:
    rows = edits[chunk.key].rows
    return rows.erased(chunk) if rows else [chunk]
