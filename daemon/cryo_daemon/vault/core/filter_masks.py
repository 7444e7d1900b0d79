"""Which conversations pass a set of filters."""

import fnmatch
import functools
import re
from collections.abc import Callable, Sequence

import numpy as np

from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import ROLE_BITS
from cryo_daemon.store.records import id_of
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.text.projects import path_parts
from cryo_protocol.archive import Filters
from cryo_protocol.sessions import LATEST_TIME, ROLES

# In a filter, it stands for the machine that the store is on.
HERE = "here"


def filter_mask(catalog: Catalog, among: Array, filters: Filters, mask: Callable[[str], str] = str) -> Array:
    """A mask by conversation number. A conversation passes a role filter if any message has that role.

    Projects and tags are compared as `mask` shows them, or a pattern could test guesses at a secret in one.
    """
    chosen = among
    if filters.sources:
        chosen = chosen & catalog.where(lambda labels: label_matches(labels.source, filters.sources))
    if filters.projects:
        is_wanted = functools.cache(lambda project: _is_project(mask(project), filters.projects))
        chosen = chosen & catalog.where(
            lambda labels: labels.project is not None and is_wanted(labels.project)
        )
    if filters.machines:
        chosen = chosen & catalog.where(
            lambda labels: label_matches(labels.machine or HERE, filters.machines)
        )
    if filters.starred:
        chosen = chosen & catalog.where(lambda labels: labels.starred)
    if filters.tags:
        is_tag = functools.cache(lambda tag: label_matches(mask(tag), filters.tags))
        chosen = chosen & catalog.where(lambda labels: any(map(is_tag, labels.tags)))
    if filters.models:
        by_head = catalog.where(lambda labels: label_matches(labels.model, filters.models))
        by_message = catalog.where_any_row(
            lambda labels: any(label_matches(model, filters.models) for model in labels.entry_models)
        )
        chosen = chosen & (by_head | by_message)
    if filters.roles:
        chosen = chosen & catalog.conv_mask(
            np.isin(catalog.flags & ROLE_BITS, list(map(ROLES.index, filters.roles)))
        )
    if filters.after is not None or filters.before is not None:
        # Each keystroke and each further page asks for the same period again.
        chosen = chosen & catalog.cached_mask(_bounds(filters), lambda: _in_period(catalog, filters))
    return chosen


def _in_period(catalog: Catalog, filters: Filters) -> Array:
    # An undated session in the native format always passes, as in Cryo Vault 0.2.
    undated = (catalog.time_span[1] == NO_TIME).nonzero()[0]
    in_period = catalog.active_between(*_bounds(filters))
    in_period[undated] = ~catalog.imported[undated] | within(catalog.latest_at[undated], filters)
    return in_period


def with_subagents(catalog: Catalog, chosen: Array, *, forks: bool = False) -> Array:
    """The mask `chosen`, plus the conversations that those started, at any depth, and perhaps their forks."""
    parents: set[str] = set()
    fresh = chosen
    while fresh.any():
        parents.update(id_of(key) for key in catalog.keys(fresh))
        fresh = ~chosen & catalog.where(
            lambda labels: labels.parent in parents or (forks and labels.forked_from in parents)
        )
        chosen = chosen | fresh
    return chosen


def within(times: Array, filters: Filters) -> Array:
    """Which of the times are known, and inside the filters' bounds."""
    earliest, latest = _bounds(filters)
    inside: Array = (times >= earliest) & (times <= latest)
    return inside


def _bounds(filters: Filters) -> tuple[int, int]:
    after, before = filters.period
    earliest = min(max(0, after or 0), LATEST_TIME + 1)
    return earliest, LATEST_TIME if before is None else min(max(NO_TIME, before), LATEST_TIME)


def label_matches(label: str | None, wanted: Sequence[str]) -> bool:
    return label is not None and _pattern(tuple(wanted)).fullmatch(label.casefold()) is not None


@functools.lru_cache(maxsize=32)
def _pattern(wanted: tuple[str, ...]) -> re.Pattern[str]:
    # Only `*` is special.
    return re.compile(
        "|".join(fnmatch.translate(re.sub(r"([?[])", r"[\1]", one.casefold())) for one in wanted)
    )


def _is_project(project: str, wanted: Sequence[str]) -> bool:
    names = [one.rstrip("/\\") for one in wanted]
    parts = path_parts(project)
    # A listing names a project by its last few parts. In such a name, `*` is not special.
    is_ending = any(
        "/".join(parts[-name.count("/") - 1 :]).casefold() == name.casefold() for name in names if "/" in name
    )
    return is_ending or label_matches(project.rstrip("/\\"), names) or label_matches(parts[-1], names)
