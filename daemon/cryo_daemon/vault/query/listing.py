"""Listing conversations, and counting them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cryo_daemon.store import files
from cryo_daemon.store.columns import Array
from cryo_daemon.store.records import conversation_key, id_of
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.text.projects import short_project
from cryo_daemon.vault.core.filter_masks import with_subagents
from cryo_daemon.vault.core.reader import Reader
from cryo_protocol.archive import Filters, Stats, Summary
from cryo_protocol.errors import BadInput

NO_FILTERS = Filters()


def oldest_sessions(reader: Reader, count: int, filters: Filters = NO_FILTERS) -> tuple[list[Summary], int]:
    """The conversations that began first, oldest first, and how many there are in all."""
    return _listing(reader, count, filters, newest=False)


def newest_sessions(reader: Reader, count: int, filters: Filters = NO_FILTERS) -> tuple[list[Summary], int]:
    """The conversations with the latest messages, ending with the newest, and how many there are in all."""
    return _listing(reader, count, filters, newest=True)


def latest_sessions(reader: Reader, count: int, offset: int, filters: Filters) -> tuple[list[Summary], int]:
    """One page of the conversations, the newest first, and how many there are in all."""
    summaries, total = _listing(reader, offset + count, filters, newest=True, skip=offset)
    return summaries[::-1], total


def select_ids(
    reader: Reader,
    filters: Filters = NO_FILTERS,
    *,
    among: Sequence[str] | None = None,
    subagents: bool = False,
) -> list[str]:
    """The ids of the conversations that pass the filters, in order of arrival. `subagents` adds theirs."""
    catalog, chosen = reader.snapshot.catalog, reader.passing(filters)
    if among is not None:
        chosen = chosen & np.isin(np.arange(catalog.size), [*map(reader.conv, among)])
    convs = np.flatnonzero(with_subagents(catalog, chosen) & reader.visible if subagents else chosen)
    return [id_of(key) for key in catalog.keys(convs[np.argsort(catalog.arrived[convs], kind="stable")])]


def count_undated_imports(reader: Reader) -> int:
    """How many conversations pass no date filter."""
    catalog = reader.snapshot.catalog
    return int(np.count_nonzero(reader.visible & catalog.imported & (catalog.latest_at == NO_TIME)))


def labels_in_use(reader: Reader, kind: str) -> list[str]:
    """Every "source", "model" or "project" of a conversation, the commonest first."""
    return [label for label in _count_by(reader, kind) if label]


def filter_values(reader: Reader, kind: str) -> list[str]:
    """What the filter of this name can be given, the commonest first. A project goes by its short name."""
    values = [reader.masking.text(one) if reader.masking else one for one in labels_in_use(reader, kind)]
    if kind == "model":
        catalog = reader.snapshot.catalog
        used = {model for labels in catalog.labels for model in labels.entry_models}.difference(values)
        values += [model for model in sorted(used) if reader.passing(Filters(models=(model,))).any()]
    return [*dict.fromkeys(filter(None, map(short_project, values) if kind == "project" else values))]


def archive_stats(reader: Reader) -> Stats:
    snapshot, visible = reader.snapshot, reader.visible
    catalog, live = snapshot.catalog, snapshot.manifest
    began = catalog.created_at[visible]
    began = began[began != NO_TIME]
    names = [segment.file.name for segment in snapshot.segments]
    if snapshot.memtable.count or not names:
        names += [files.numbered(number, files.LOG) for number in live.logs]
    tables = [file.table.stored for file in snapshot.originals_files]
    attachment_bytes = sum(size for table in tables for _, size in table.blobs.values())
    sources = [block for table in tables for block in table.blocks] + [*snapshot.memtable.originals.chunks()]
    return Stats(
        active_file=names[-1] if names else "none",
        session_count=int(np.count_nonzero(visible)),
        message_count=int(catalog.message_counts[visible].sum()),
        text_bytes=int(catalog.text_bytes[visible].sum()),
        stored_bytes=snapshot.stored_bytes,
        index_bytes=sum(_size(reader, files.numbered(number, files.INDEX)) for number in live.segments),
        original_bytes=snapshot.originals_bytes - attachment_bytes,
        attachment_bytes=attachment_bytes,
        source_bytes=sum(one.source_bytes for one in sources),
        min_time=int(began.min()) if len(began) else None,
        max_time=int(began.max()) if len(began) else None,
        sources=_count_by(reader, "source"),
    )


def _count_by(reader: Reader, kind: str) -> dict[str, int]:
    catalog = reader.snapshot.catalog
    counts: Counter[str] = Counter()
    for label, count in enumerate(np.bincount(catalog.label_of[reader.visible]).tolist()):
        counts[getattr(catalog.labels[label], kind) or ""] += count
    return {label: count for label, count in counts.most_common() if count}


def _size(reader: Reader, name: str) -> int:
    try:
        return (reader.vault.folder / name).stat().st_size
    except OSError:
        return 0


def _listing(
    reader: Reader, count: int, filters: Filters, *, newest: bool, skip: int = 0
) -> tuple[list[Summary], int]:
    if count < 0:
        raise BadInput("The number of sessions to list cannot be negative.")
    catalog = reader.snapshot.catalog
    passing = reader.passing(filters)
    # An unused session or a warm-up has nothing to show. It counts in the total, but takes no place.
    is_copy = catalog.cached_mask("forks", lambda: catalog.where(lambda labels: bool(labels.forked_from)))
    is_empty = (catalog.shown_counts == 0) & (catalog.imported | is_copy)
    listed, subagents = _fold_subagents(reader, passing & ~is_empty)
    unlisted = passing & is_empty & catalog.where(lambda labels: labels.parent is None)
    convs = np.flatnonzero(listed)
    ranks = -catalog.recency[convs] if newest else catalog.creation_rank[convs]
    if count < len(convs):
        nearest = np.argpartition(ranks, count)[:count]
        convs, ranks = convs[nearest], ranks[nearest]
    summaries = []
    for conv in convs[np.argsort(ranks)][skip:][:: -1 if newest else 1].tolist():
        summaries.append(reader.summarise(conv, preview=True))
        summaries[-1].subagents = subagents[conv]
    return summaries, int(np.count_nonzero(listed | unlisted))


def _fold_subagents(reader: Reader, chosen: Array) -> tuple[Array, Counter[int]]:
    """The mask `chosen` without the subagents of chosen conversations, and how many were folded into each."""
    catalog = reader.snapshot.catalog
    subagents: Counter[int] = Counter()
    children = np.flatnonzero(chosen & catalog.where(lambda labels: labels.parent is not None))
    listed = chosen.copy()
    folded_under: dict[int, int] = {}
    for child in children.tolist():
        parent = catalog.find(conversation_key(catalog.describe(child)[2].parent or ""))
        if parent is None or not chosen[parent]:
            continue
        while parent in folded_under:
            parent = folded_under[parent]
        if parent != child:  # If parents form a cycle, one of them stays listed.
            folded_under[child], listed[child] = parent, False
            subagents[parent] += 1 + subagents.pop(child, 0)
    return listed, subagents
