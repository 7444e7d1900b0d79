"""A conversation's source files, put together again from its original and its messages."""

import functools
from collections.abc import Iterator

import msgspec

from cryo_daemon.store import marks
from cryo_daemon.store.conversation import reraise
from cryo_daemon.store.originals import remainder
from cryo_daemon.store.originals.records import ATTACHMENTS, WHOLE, Form, Row, SourceFile
from cryo_daemon.store.originals.versions import Run, newest_version, runs_of
from cryo_daemon.store.records import id_of
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.rewrite.erasure import eraser_for
from cryo_daemon.vault.rewrite.row_erasure import RowEraser
from cryo_protocol.errors import Damaged, Refused


class StoredFile:
    """The newest version of one file. It may hold rows of several conversations."""

    def __init__(self, reader: Reader, key: str, series: int, version: list[tuple[Run, int]]) -> None:
        self._reader = reader
        self._version = version
        # The conversation that it begins with.
        self.key = version[0][0].key
        self.keys = list(dict.fromkeys(run.key for run, _ in version))
        self.identity = (key if series == WHOLE else "", series)
        self.source: SourceFile = version[-1][0].file
        self.is_named = series != WHOLE

    @functools.cached_property
    def missing_rows(self) -> int:
        """How many rows before its end were purged or lost, or belong to a deleted conversation."""
        last, count = self._version[-1]
        return last.first + count - sum(len(_whole_rows(*part)) for part in self._version)

    def checksums(self) -> Iterator[int]:
        return (run.checksums[index] for run, count in self._version for index in _whole_rows(run, count))

    def content(self, *, deleted: bool = False) -> Iterator[bytes]:
        """A row at a time. Raises `Damaged` rather than give a row that is not whole.

        A deleted message reads as if it were purged, unless `deleted` is set.
        """
        eraser_of = functools.cache(functools.partial(eraser_of_deleted, self._reader))
        read_blob = functools.partial(self._reader.snapshot.originals.blob, on_damage=reraise)
        for run, count in self._version:
            self._reader.task.check()
            chunk = run.located.load()
            rows = [chunk.rows[index] for index in _whole_rows(run, count)]
            if eraser := None if deleted else eraser_of(run.key):
                rows = [eraser.erased_row(row, run.file.form) for row in rows]
            numbers = sorted({number for row in rows for number in row.numbers})
            stored = self._reader.snapshot.conversation(run.key)
            entries = dict(stored.entries(numbers)) if stored else {}
            if len(entries) < len(numbers):
                raise Damaged(f"{id_of(run.key)} has lost messages that its original needs")
            for number in eraser.numbers.intersection(entries) if eraser else ():
                entries[number] = marks.erased(entries[number], b"")
            for row in rows:
                try:
                    text = remainder.expanded(row, entries, read_blob)
                    is_text = self.source.form in (Form.TEXT, Form.SIDE_FILE)
                    data = msgspec.json.decode(text, type=str).encode() if is_text else text + b"\n"
                except (ValueError, RecursionError):
                    raise Damaged(f"A row of the original of {id_of(run.key)} cannot be decoded") from None
                yield data


def files_of(reader: Reader, key: str) -> list[StoredFile]:
    """Main files come before side files, each in order of name. Raises `Damaged`."""
    if reader.audience.masked:
        raise Refused("Originals cannot be masked, so they are not shown to an AI client.")
    originals, found = reader.snapshot.originals, []

    def is_whole(row: Row) -> bool:
        return 0 not in row.numbers and all(map(originals.has_blob, row.attachments))

    own = originals.of_conversation(key)
    for series in {located.summary.series for located in own} - {ATTACHMENTS}:
        chunks = (
            [one for one in own if one.summary.series == WHOLE]
            if series == WHOLE
            else originals.of_series(series)
        )
        runs = [run for run in runs_of(chunks, reraise, is_whole) if _is_visible(reader, run.key)]
        if version := newest_version(runs):
            if not any(_whole_rows(*part) for part in version):
                raise Damaged(f"{id_of(key)} has lost messages or attachments that its original needs")
            found.append(StoredFile(reader, key, series, version))
    return sorted(
        found, key=lambda one: (one.source.form is Form.SIDE_FILE, one.source.path.rpartition("/")[2])
    )


def eraser_of_deleted(reader: Reader, key: str) -> RowEraser | None:
    """A purge that is still being carried out counts as a deletion."""
    if (stored := reader.snapshot.conversation(key)) is None:
        return None
    hidden = (
        marks.removed(stored.marks) if stored.labels.erasing else marks.values(stored.marks, marks.DELETED)
    )
    return eraser_for(reader.snapshot, stored, hidden, stored.marks)


def _whole_rows(run: Run, count: int) -> list[int]:
    return [index for index in range(count) if index not in run.broken]


def _is_visible(reader: Reader, key: str) -> bool:
    conv = reader.snapshot.catalog.find(key)
    return conv is not None and bool(reader.visible[conv])
