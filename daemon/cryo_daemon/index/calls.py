"""The columns of an index that say which documents ran a command, or read or edited a file.

A call and its result are separate messages, and a growing transcript may have them in different parts. A
failure whose call is not in this part is kept as a *stray*, for a reader to pair with its call.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cryo_daemon.store import columns
from cryo_daemon.store.columns import Array
from cryo_daemon.store.records import Delta
from cryo_daemon.text.tool_calls import actions_of, full_path, outcome_of
from cryo_protocol.activity import StepKind

KINDS: tuple[StepKind, ...] = ("command", "read", "edit")
COMMAND, READ, EDIT = range(len(KINDS))


class PackedCalls(Struct, array_like=True):
    docs: bytes
    kinds: bytes
    failed: bytes
    paths: list[str]
    path_of: bytes
    strays: list[int]


class PartCalls(NamedTuple):
    """One value for each command, read and edit, in order of document."""

    docs: Array
    kinds: Array
    failed: Array
    # Distinct. The first is empty, and is that of every command.
    paths: list[str]
    path_of: Array
    # The documents of the stray failures.
    strays: list[int]

    @classmethod
    def unpack(cls, packed: PackedCalls, doc_count: int) -> "PartCalls":
        """Raises `ValueError` if the columns do not fit each other or the part."""
        docs, path_of = columns.unpack_steps(packed.docs), columns.unpack(packed.path_of, np.int32)
        kinds, failed = np.frombuffer(packed.kinds, np.uint8), np.frombuffer(packed.failed, bool)
        if {len(kinds), len(failed), len(path_of)} != {len(docs)} or path_of.max(initial=0) >= len(
            packed.paths
        ):
            raise ValueError("the columns of calls contradict each other")
        if len(named := np.append(docs, packed.strays)) and not 0 <= named.min() <= named.max() < doc_count:
            raise ValueError("a call names no document")
        return cls(docs.astype(np.int32), kinds, failed, packed.paths, path_of, packed.strays)


class CallCollector:
    def __init__(self) -> None:
        self._docs: list[int] = []
        self._kinds, self._failed = bytearray(), bytearray()
        self._paths = {"": 0}
        self._path_of: list[int] = []
        self._strays: list[int] = []
        self._key = ""
        # By id, the positions in the columns of the current conversation's calls.
        self._awaited: dict[str | None, range] = {}

    def add(self, delta: Delta, head_doc: int) -> None:
        if delta.key != self._key:
            self._key, self._awaited = delta.key, {}
        for doc, entry in enumerate(delta.entries, head_doc + 1):
            for name, arguments, id in entry.tool_calls or ():
                self._add_call(doc, name, arguments, id, delta.head.project)
            for id, result in entry.tool_outputs or ():
                self._add_result(doc, id, result)

    def finish(self) -> PackedCalls:
        return PackedCalls(
            columns.pack_steps(self._docs),
            bytes(self._kinds),
            bytes(self._failed),
            list(self._paths),
            columns.pack(self._path_of),
            self._strays,
        )

    def _add_call(self, doc: int, name: str, arguments: str, id: str | None, project: str | None) -> None:
        start = len(self._docs)
        for action in actions_of(name, arguments):
            if action.kind in KINDS:
                path = "" if action.kind == "command" else full_path(action.subject, project)
                self._docs.append(doc)
                self._kinds.append(KINDS.index(action.kind))
                self._failed.append(False)
                self._path_of.append(self._paths.setdefault(path, len(self._paths)))
        self._awaited[id] = range(start, len(self._docs))

    def _add_result(self, doc: int, id: str | None, result: str) -> None:
        if id not in self._awaited:
            # Of all kinds, an edit has the most ways to fail.
            if outcome_of("edit", result).failed:
                self._strays.append(doc)
            return
        for at in self._awaited[id]:
            self._failed[at] = outcome_of(KINDS[self._kinds[at]], result).failed
        # Only the first result counts. A later one is the same output, from a file of its own.
        self._awaited[id] = range(0)
