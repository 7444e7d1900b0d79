"""What an edit works on: the current conversations, and the deltas that it adds."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from cryo_daemon.store.conversation import StoredConversation, ignore
from cryo_daemon.store.originals.lookup import Originals, Pending
from cryo_daemon.store.originals.records import Blob, Chunk
from cryo_daemon.store.records import Delta, id_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.tree import Tree
from cryo_protocol.errors import Refused

T = TypeVar("T")


class TreeCache:
    """The trees edited last, so that adding to a long conversation costs only what is added."""

    _MAX_TREES = 64
    _MAX_ENTRIES = 100_000

    def __init__(self) -> None:
        self._trees: dict[str, Tree] = {}

    def take(self, key: str) -> Tree | None:
        return self._trees.pop(key, None)

    def keep(self, trees: Iterable[Tree]) -> None:
        self._trees.update((tree.key, tree) for tree in trees if tree.exists)
        for key in list(self._trees)[: -self._MAX_TREES]:
            del self._trees[key]
        # Asking for its identities also makes a new tree let go of the text that it was made from.
        entries = sum(len(tree.identities) for tree in self._trees.values())
        # The last few stay whatever their size: they are the transcripts that are growing now.
        while entries > self._MAX_ENTRIES and len(self._trees) > 4:
            entries -= len(self._trees.pop(next(iter(self._trees))).identities)

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._trees.pop(key, None)

    def clear(self) -> None:
        self._trees.clear()


class Transaction:
    def __init__(self, snapshot: Snapshot, cache: TreeCache, being_purged: Container[str] = ()) -> None:
        # This includes the deltas of the edits applied so far.
        self.snapshot = snapshot
        self.deltas: list[Delta] = []
        self.new_originals = Pending()
        self._cache = cache
        self._being_purged = being_purged
        self._trees: dict[str, Tree] = {}
        self._added: list[Delta] = []
        self._changed_keys: set[str] = set()
        # An import asks about each new key several times, and a search for one takes a hash.
        self._absent: set[str] = set()
        self._added_originals: list[Chunk | Blob] = []
        self._originals: Originals | None = None

    @property
    def originals(self) -> Originals:
        """These include what the current edit has added."""
        if self._originals is None:
            self._originals = Originals(
                self.snapshot.originals_files, self.snapshot.memtable.originals.copy()
            )
        return self._originals

    def tree(self, key: str) -> Tree:
        """The conversation with this key, which need not exist. Pass each delta that it returns to `add`."""
        if key not in self._trees:
            # Damaged entries count as unknown, so that adding a copy brings them back.
            self._trees[key] = self._cache.take(key) or Tree(
                key, None if key in self._absent else self.snapshot.conversation(key, ignore)
            )
        return self._trees[key]

    def existing(self, key: str) -> Tree | None:
        """Like `tree`, but quickly returns None for a conversation that does not exist."""
        known = key in self._trees or self.was_stored(key)
        return tree if known and (tree := self.tree(key)).exists else None

    def was_stored(self, key: str) -> bool:
        """False only if nothing was stored under the key before the current edit."""
        if key in self._absent:
            return False
        if key in self.snapshot.memtable.by_key or self.snapshot.convs.find(key) is not None:
            return True
        self._absent.add(key)
        return False

    def conversation(self, key: str) -> StoredConversation | None:
        """As it is with what the current edit has added, which `snapshot` lacks."""
        memtable = self.snapshot.memtable.extended([delta for delta in self._added if delta.key == key])
        return replace(self.snapshot, memtable=memtable).conversation(key, ignore)

    def add(self, delta: Delta | None) -> bool:
        """Returns whether there was anything to add."""
        if delta is not None:
            if delta.key in self._being_purged:
                raise Refused(f"{id_of(delta.key)} is being purged. Try again when that has finished.")
            self._added.append(delta)
            self._changed_keys.add(delta.key)
        return delta is not None

    def add_originals(self, tree: Tree, records: Sequence[Chunk | Blob]) -> None:
        """They always go with a delta, so that what guards or flushes the conversation covers them too."""
        if records and tree.key not in self._changed_keys:
            self.add(tree.repeat_head())
        self.originals.pending.add(records)
        self._added_originals += records

    def apply(self, edit: "Callable[[Transaction], T]") -> T:
        """Run an edit. If it raises, its deltas and the trees that it changed are dropped."""
        try:
            result = edit(self)
            if self._added:
                memtable = self.snapshot.memtable.extended(self._added, self._added_originals)
                self.snapshot = replace(self.snapshot, memtable=memtable, log_bytes=0)
                self.deltas += self._added
                self.new_originals.add(self._added_originals)
            self._cache.keep(self._trees.values())
            return result
        finally:
            self._trees, self._added, self._added_originals = {}, [], []
            self._changed_keys, self._absent, self._originals = set(), set(), None
