"""Picking the newest version of a file out of its chunks.

A chunk names the checksum of the row before it, so the chunks of a file form a tree. The newest version ends
at the leaf with the greatest time, and is found by walking back from there. That does not depend on the order
in which the chunks arrived. Where the row before is not stored, because it was purged or damaged, or because
the file was one that we restored, the walk goes on with the newest chunk that starts earlier.
"""

from array import array
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cryo_daemon.store.originals.lookup import Located, OnDamage
from cryo_daemon.store.originals.records import Row, SourceFile


class Run(NamedTuple):
    """A chunk without the text of its rows, which may be too much to hold for a whole file."""

    located: Located
    key: str
    file: SourceFile
    updated_at: int
    first: int
    previous: int
    checksums: "array[int]"
    # The indexes of the rows that have lost a message or an attachment.
    broken: frozenset[int]

    @property
    def end(self) -> int:
        return self.first + len(self.checksums)

    def has(self, position: int, checksum: int) -> bool:
        return self.first <= position < self.end and self.checksums[position - self.first] == checksum


def runs_of(chunks: Iterable[Located], on_damage: OnDamage, is_whole: Callable[[Row], bool]) -> list[Run]:
    return [
        Run(
            located,
            c.key,
            c.file,
            c.updated_at,
            c.first,
            c.previous,
            array("I", [r.checksum for r in c.rows]),
            frozenset(index for index, row in enumerate(c.rows) if not is_whole(row)),
        )
        for located in chunks
        if (c := located.read(on_damage))
    ]


def newest_version(runs: list[Run]) -> list[tuple[Run, int]]:
    """The version's runs in order, each with how many of its rows belong to it."""
    continued = {(run.first, run.previous) for run in runs}
    by_ending = {(run.end, run.checksums[-1]): run for run in runs}
    run = max((run for ending, run in by_ending.items() if ending not in continued), key=_rank, default=None)
    version: list[tuple[Run, int]] = []
    end = run.end if run else 0
    while run:
        version.append((run, min(end, run.end) - run.first))
        end, previous = run.first, run.previous
        run = by_ending.get((end, previous)) or max(
            (other for other in runs if other.first < end),
            key=lambda other: (other.has(end - 1, previous), min(other.end, end), _rank(other)),
            default=None,
        )
    return version[::-1]


def _rank(run: Run) -> tuple[int, int, int, int]:
    return run.updated_at, run.file.modified or 0, run.end, run.checksums[-1]
