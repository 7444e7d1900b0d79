"""What is known of a part's deltas without decoding their text.

A table has a *row* for each delta. Each row has a *document* for its head (the title), then one for each
entry; documents are what a search finds. The rows of one conversation are consecutive. Everything here is
derived from the deltas, so a lost table can be rebuilt.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, msgpack

from cryo_daemon.store import columns, marks, strings, thread_ranges
from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import BRANCH, HEAD, corrections_of, flags_of
from cryo_daemon.store.numbering import key_hashes
from cryo_daemon.store.records import Correction, Delta, Entry, Mark, Time
from cryo_daemon.store.thread_ranges import Runs

NO_TIME = -1
# A table with this many rows has its keys and titles in pages.
MIN_PAGED_ROWS = 1024
_KEYS, _TITLES = msgpack.Decoder(list[str]), msgpack.Decoder(list[str | None])


class Labels(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """The fields of a row that filters test. Few combinations occur, so a filter tests each only once."""

    space: str
    source: str | None = None
    model: str | None = None
    project: str | None = None
    importer: str | None = None
    parent: str | None = None
    people: bool = False
    deleted: bool = False
    private: bool = False
    # The models of this delta's own entries.
    entry_models: tuple[str, ...] = ()
    forked_from: str | None = None
    starred: bool = False
    tags: tuple[str, ...] = ()
    erasing: bool = False
    machine: str | None = None


class RowColumns(NamedTuple):
    """One array for each field, with a value for each row."""

    label: Array
    revision: Array
    first: Array
    entries: Array
    text_bytes: Array
    arrived: Array
    changed_at: Array
    created_at: Array
    updated_at: Array


class Pages(Struct, array_like=True):
    """A large table's keys and titles, which opening it need not decode."""

    keys: list[bytes]
    titles: list[bytes]
    key_hashes: bytes


class StoredTable(Struct, array_like=True, omit_defaults=True):
    keys: list[str]
    titles: list[str | None]
    labels: list[Labels]
    threads: dict[int, Runs]
    rows: list[bytes]
    flags: bytes
    times: bytes
    corrections: dict[int, list[Correction]] = {}
    marks: dict[int, tuple[Mark, ...]] = {}
    decided_at: Time = 0
    # If there are pages, `keys` and `titles` are empty.
    pages: Pages | None = None


# These columns change little from row to row, so they are stored as differences.
_STEPPED = ("arrived", "changed_at", "created_at", "updated_at")


class Table:
    def __init__(self, stored: StoredTable) -> None:
        self.keys: Sequence[str] = stored.keys
        self.source_titles: Sequence[str | None] = stored.titles
        self.key_hashes: Array | None = None
        if pages := stored.pages:
            self.key_hashes = hashes = np.frombuffer(pages.key_hashes, "<u4")
            self.keys = strings.Strings(pages.keys, len(hashes), _KEYS)
            self.source_titles = strings.Strings(pages.titles, len(hashes), _TITLES)
        # The marks of the rows that have any, and the latest time of a decision in any head.
        self.marks, self.decided_at = stored.marks, stored.decided_at
        # A title of the user's stands in for the source's.
        self.titles = self.source_titles
        if renamed := {row: new for row, own in self.marks.items() if (new := marks.value(own, marks.TITLE))}:
            self.titles = [renamed.get(row, old) for row, old in enumerate(self.source_titles)]
        self.labels = stored.labels
        # The threads of the rows whose thread is not simply every message in order.
        self.threads = stored.threads
        # The corrections of the rows whose heads have any. `flags` is without them.
        self.corrections = {
            row: np.array(runs, np.int64).reshape(-1, 3) for row, runs in stored.corrections.items()
        }
        self.rows = RowColumns(
            *(
                columns.unpack_steps(packed) if name in _STEPPED else columns.unpack(packed, np.int32)
                for name, packed in zip(RowColumns._fields, stored.rows, strict=True)
            )
        )
        # The document of each row's head, then the number of documents.
        self.starts = columns.offsets(self.rows.entries + 1)
        self.flags = np.frombuffer(stored.flags, np.uint8)
        self._packed_times = stored.times
        # The latest time among each row's entries.
        self.spoken_at = np.full(len(self.rows.entries), NO_TIME, np.int64)
        times, has_entries = columns.unpack_steps(stored.times), self.rows.entries > 0
        if len(times) != len(self.flags) - len(has_entries):
            raise ValueError("a table has not one time for each entry")
        if len(times):
            firsts = columns.offsets(self.rows.entries)[:-1]
            self.spoken_at[has_entries] = np.maximum.reduceat(times, firsts[has_entries]).clip(NO_TIME)

    def head_text(self, row: int, mask: Callable[[str], str] = str) -> str:
        """The text of a head's document: its title, and the user's note."""
        title = mask(self.titles[row] or "")
        note = marks.value(self.marks[row], marks.NOTE) if row in self.marks else None
        return f"{title}\n{mask(note)}" if note else title

    @functools.cached_property
    def first_spoken_at(self) -> Array:
        """By row: the earliest time among its entries, or `NO_TIME`."""
        earliest, has_entries = self.spoken_at.copy(), self.rows.entries > 0
        if (earliest != NO_TIME).any():
            # Viewed as unsigned, `NO_TIME` is later than any time.
            times = columns.unpack_steps(self._packed_times).view(np.uint64)
            firsts = columns.offsets(self.rows.entries)[:-1]
            earliest[has_entries] = np.minimum.reduceat(times, firsts[has_entries]).view(np.int64)
        return earliest

    @functools.cached_property
    def times(self) -> Array:
        """Each document's time. It is decoded lazily: few requests need it, and it is the largest column."""
        times = np.full(len(self.flags), NO_TIME, np.int64)
        times[self.flags != HEAD] = columns.unpack_steps(self._packed_times)
        return times


class TableBuilder:
    def __init__(self) -> None:
        self._keys: list[str] = []
        self._titles: list[str | None] = []
        self._labels: dict[Labels, int] = {}
        self._threads: dict[int, Runs] = {}
        self._corrections: dict[int, list[Correction]] = {}
        self._marks: dict[int, tuple[Mark, ...]] = {}
        self._decided_at = 0
        self._rows: list[tuple[int, ...]] = []
        self._flags = bytearray()
        self._times: list[int] = []

    def add(self, delta: Delta, texts: Iterable[str] | None = None) -> None:
        """A caller that already has the text of each entry can pass those."""
        head, entries = delta.head, delta.entries
        text_bytes = sum(
            [
                len(text) if text.isascii() else len(text.encode())
                for text in texts or map(Entry.text, entries)
            ]
        )
        labels = Labels(
            delta.key[:1],
            head.source,
            head.model,
            head.project,
            head.importer,
            head.parent,
            head.people,
            head.deleted > 0,
            head.private > 0,
            tuple(sorted({entry.model for entry in entries if entry.model})),
            head.forked_from,
            marks.value(head.marks, marks.STAR) is not None,
            marks.tags(head.marks),
            head.erasing,
            head.machine,
        )
        flags = bytes(map(flags_of, entries))
        if head.marks:
            self._marks[len(self._keys)] = head.marks
        self._decided_at = max(self._decided_at, head.decided_at())
        if head.corrections or head.inherited or head.removed:
            self._corrections[len(self._keys)] = corrections_of(head)
        if head.thread is not None:
            self._threads[len(self._keys)] = head.thread
            off_thread = ~thread_ranges.contains(head.thread, np.arange(len(entries)) + delta.first)
            flags = (np.frombuffer(flags, np.uint8) | off_thread * np.uint8(BRANCH)).tobytes()
        self._keys.append(delta.key)
        self._titles.append(head.title)
        self._rows.append(
            (
                self._labels.setdefault(labels, len(self._labels)),
                head.revision,
                delta.first,
                len(entries),
                text_bytes,
                head.arrived,
                head.changed_at,
                NO_TIME if head.created_at is None else head.created_at,
                NO_TIME if head.updated_at is None else head.updated_at,
            )
        )
        self._flags.append(HEAD)
        self._flags += flags
        self._times += [NO_TIME if entry.created_at is None else entry.created_at for entry in entries]

    def finish(self) -> StoredTable:
        rows = np.array(self._rows, np.int64).reshape(-1, len(RowColumns._fields)).T
        pages = None
        if len(self._keys) >= MIN_PAGED_ROWS:
            hashes = key_hashes(self._keys).astype("<u4").tobytes()
            pages = Pages(strings.paged(self._keys), strings.paged(self._titles), hashes)
        return StoredTable(
            [] if pages else self._keys,
            [] if pages else self._titles,
            list(self._labels),
            self._threads,
            [
                columns.pack_steps(column) if name in _STEPPED else columns.pack(column)
                for name, column in zip(RowColumns._fields, rows, strict=True)
            ],
            bytes(self._flags),
            columns.pack_steps(self._times),
            self._corrections,
            self._marks,
            self._decided_at,
            pages,
        )
