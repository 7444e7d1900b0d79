"""The commands, reads and edits of a snapshot, joined from its parts' indexes.

Calls that a fork inherited, that a compaction repeated, or that only ask this archive are left out. Calls
on an abandoned branch stay, since they did happen.
"""

import fnmatch
import re
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from cryo_daemon.index.calls import COMMAND, EDIT, KINDS, PartCalls
from cryo_daemon.index.part_index import PartIndex, StaleIndex
from cryo_daemon.store import columns
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.flags import ECHO, INHERITED, MUTED
from cryo_daemon.store.part import Part
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.text.tool_calls import full_path, is_absolute, outcome_of
from cryo_daemon.vault.core.indexes import Indexes
from cryo_daemon.vault.core.masking import Masking
from cryo_daemon.vault.core.task import Task

# The flags of a message that is not this conversation's own work.
NOT_OWN = ECHO | MUTED | INHERITED
# A result comes within this many messages of its call.
MAX_RESULT_DISTANCE = 64


class CallTable:
    """Each array has a value for each call, in order of document."""

    def __init__(self, snapshot: Snapshot, parts: list[tuple[PartCalls, int]], damage: list[str]) -> None:
        """`parts` has the calls of each part, with the number of its first document."""
        catalog = snapshot.catalog
        # What kept calls out of the indexes.
        self.damage = damage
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

    def touching(self, patterns: Sequence[str], masking: Masking | None, *, edits: bool = False) -> Array:
        """A mask of the edits, or the reads and edits, of these files that did not fail."""
        matches = path_matcher(patterns)
        is_wanted = np.fromiter(map(matches, self.paths), bool, len(self.paths))
        if masking:  # Otherwise a pattern could test guesses at a secret in a path.
            for at in np.flatnonzero(is_wanted).tolist():
                is_wanted[at] = matches(masking.text(self.paths[at]))
        found: Array = (
            is_wanted[self.path_of] & ~self.failed & (self.kinds == EDIT if edits else self.kinds != COMMAND)
        )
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


def call_table(snapshot: Snapshot, indexes: Indexes, task: Task) -> CallTable:
    catalog = snapshot.catalog
    if (table := _TABLES.get(catalog)) is None:
        listed = zip(
            [_index_of(part, indexes, task) for part in catalog.parts], catalog.doc_bases, strict=False
        )
        indexed = [(index, base) for index, base in listed if index]
        damage = [damage for index, _ in indexed for damage in index.damage]
        table = CallTable(snapshot, [(index.calls(), base) for index, base in indexed], damage)
        if len(indexed) == len(catalog.parts):  # Otherwise a running import has yet to index the rest.
            _TABLES[catalog] = table
    return table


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


def _index_of(part: Part, indexes: Indexes, task: Task) -> PartIndex | None:
    """The index is made again if its calls cannot be read."""
    try:
        if index := indexes.of(part, task):
            index.calls()
    except StaleIndex as stale:
        indexes.replace(stale.index, task)
    return indexes.of(part, task)
