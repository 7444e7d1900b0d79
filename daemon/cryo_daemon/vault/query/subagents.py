"""Folding the hits in subagents' transcripts under the conversations that started them."""

from collections.abc import Callable

from cryo_daemon.search.ranking import RankedHit, Ranking
from cryo_daemon.store.records import conversation_key
from cryo_daemon.vault.core.reader import Reader

_GROWTH = 4


def root_of(reader: Reader, conv: int) -> int:
    """The conversation's furthest ancestor that the reader may see, or itself."""
    catalog = reader.snapshot.catalog
    line = [conv]
    while parent_id := catalog.describe(line[-1])[2].parent:
        parent = catalog.find(conversation_key(parent_id))
        if parent is None or not reader.visible[parent]:
            break
        if parent in line:  # Parents form a cycle, which one of them must stand for.
            return min(line[line.index(parent) :])
        line.append(parent)
    return line[-1]


def fold(
    reader: Reader, page: Callable[[int | None, int], Ranking], limit: int | None, offset: int
) -> tuple[Ranking, dict[int, list[RankedHit]]]:
    """A page of families by their roots, each at the place of its best hit.

    Hits are ranked from the start, in growing numbers, until they fill the page. The total counts each family
    that was met once, and every hit beyond those on its own.
    """
    wanted = end = None if limit is None else offset + limit
    while True:
        ranking = page(wanted, 0)
        families: dict[int, list[RankedHit]] = {}
        for hit in ranking.hits:
            families.setdefault(root_of(reader, hit.conv), []).append(hit)
        if wanted is None or end is None or len(ranking.hits) < wanted or len(families) >= end:
            break
        wanted *= _GROWTH
    ranking.total -= len(ranking.hits) - len(families)
    return ranking, dict(list(families.items())[offset:end])
