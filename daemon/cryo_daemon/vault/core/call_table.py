"""The commands, reads and edits of a snapshot, joined from its parts' indexes.

Calls that a fork inherited, that a compaction repeated, or that only ask this archive are left out. Calls
on an abandoned branch stay, since they did happen.
"""

import fnmatch
import re
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cryo_daemon.index.calls import COMMAND, EDIT, KINDS, PartCalls
from cryo_daemon.index.part_index import StaleIndex
from cryo_daemon.store import columns
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.flags import ECHO, INHERITED, MUTED
from cryo_daemon.store.part import Part
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.text.tool_calls import full_path, is_absolute, outcome_of
from cryo_protocol.archive import Filters

if TYPE_CHECKING:
    from cryo_daemon.vault.core.reader import Reader

# The flags of a message that is not this conversation's own work.
NOT_OWN = ECHO | MUTED | INHERITED
# A result comes within this many messages of its call.
MAX_RESULT_DISTANCE = 64


class CallTable:
    """Each array has a value for each call, in order of document."""

    def __init__(self, snapshot: Snapshot, parts: list[tuple[PartCalls, int]]) -> None:
        """`parts` has the calls of each part, with the number of its first document."""
        catalog = snapshot.catalog
        numbers = {"": 0}

        def joined(arrays: list[Array], dtype: type) -> Array:
            return np.concatenate([np.zeros(0, dtype), *arrays])

        docs = joined([calls.docs + base for calls, base in parts], np.int32)
        own = catalog.flags[docs] & NOT_OWN == 0
        self.docs = docs[own]
        self.convs = catalog.conv_of[self.docs]
        self.kinds = joined([calls.kinds for calls, _ in parts], np.uint8)[own]
        self.failed = joined([calls.failed for calls, _ in parts], bool)[own]
        renumbered = [columns.numbered(calls.paths, numbers, np.int32)[calls.path_of] for calls, _ in parts]
        self.path_of = joined(renumbered, np.int32)[own]
        self.paths = list(numbers)
        for calls, base in parts:
            for stray in calls.strays:
                self._fail_call_of(snapshot, stray + base)

    def touching(self, reader: "Reader", patterns: Sequence[str]) -> Array:
        """A mask of the reads and edits of these files that did not fail."""
        matches = path_matcher(patterns)
        is_wanted = np.fromiter(map(matches, self.paths), bool, len(self.paths))
        if reader.masking:  # Otherwise a pattern could test guesses at a secret in a path.
            for at in np.flatnonzero(is_wanted).tolist():
                is_wanted[at] = matches(reader.masking.text(self.paths[at]))
        found: Array = is_wanted[self.path_of] & (self.kinds != COMMAND) & ~self.failed
        return found

    def _fail_call_of(self, snapshot: Snapshot, result_doc: int) -> None:
        catalog = snapshot.catalog
        conv, number = catalog.conv_of.item(result_doc), catalog.number_at(result_doc)
        stored = snapshot.conversation(catalog.describe(conv)[0], ignore)
        assert stored is not None
        results = {id: text for _, entry in stored.entries([number]) for id, text in entry.tool_outputs or ()}
        for earlier, entry in stored.entries(range(number - 1, max(0, number - MAX_RESULT_DISTANCE - 1), -1)):
            for id in results.keys() & {id for _, _, id in entry.tool_calls or ()}:
                own = np.flatnonzero(self.convs == conv)
                for at in own[catalog.numbers[self.docs[own]] == earlier].tolist():
                    self.failed[at] = outcome_of(KINDS[self.kinds[at]], results[id]).failed
                return


_TABLES: weakref.WeakKeyDictionary[Catalog, CallTable] = weakref.WeakKeyDictionary()


def call_table(reader: "Reader") -> CallTable:
    catalog = reader.snapshot.catalog
    if (table := _TABLES.get(catalog)) is None:
        listed = zip([_calls_in(reader, part) for part in catalog.parts], catalog.doc_bases, strict=False)
        indexed = [(calls, base) for calls, base in listed if calls]
        table = CallTable(reader.snapshot, indexed)
        if len(indexed) == len(catalog.parts):  # Otherwise a running import has yet to index the rest.
            _TABLES[catalog] = table
    return table


def passing_file_filters(reader: "Reader", among: Array, filters: Filters) -> Array:
    """The mask `among`, less the conversations that fail `edited` or `files`."""
    table, catalog = call_table(reader), reader.snapshot.catalog
    if filters.edited:
        among = among & catalog.conv_mask(
            table.docs[table.touching(reader, filters.edited) & (table.kinds == EDIT)]
        )
    if filters.files:
        among = among & catalog.conv_mask(table.docs[table.touching(reader, filters.files)])
    return among


def path_matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """A pattern is a whole path or its last parts, and may hold `*`. One that ends in a slash is a folder."""
    whole, endings, wild = set(), [], []
    for pattern in filter(None, patterns):
        path = full_path(pattern, None).casefold()
        if pattern.endswith(("/", "\\")):
            path = f"{path.rstrip('/')}/*"
        spellings = [path] if is_absolute(path) else [path, f"*/{path}"]
        if "*" in path:
            wild += [fnmatch.translate(re.sub(r"([?[])", r"[\1]", one)) for one in spellings]
        else:
            whole.add(path)
            endings += [one[1:] for one in spellings[1:]]
    suffixes, expression = tuple(endings), re.compile("|".join(wild)) if wild else None

    def matches(path: str) -> bool:
        path = path.casefold()
        return path in whole or path.endswith(suffixes) or bool(expression and expression.match(path))

    return matches


def _calls_in(reader: "Reader", part: Part) -> PartCalls | None:
    indexes = reader.vault.indexes
    try:
        index = indexes.of(part, reader.task)
        calls = index.calls() if index else None
    except StaleIndex as stale:
        indexes.replace(stale.index, reader.task)
        index = indexes.of(part, reader.task)
        calls = index.calls() if index else None
    for damage in index.damage if index else ():
        reader.note(damage)
    return calls
