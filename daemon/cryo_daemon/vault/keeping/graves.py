"""Graves: what remembers a purge, under a hash of the key.

- A grave *stands* while its own `deleted` mark is set, and keeps automatic senders from bringing the
  conversation back. Adding it by hand clears that mark, but the time of the purge stays.
- A purge first gives the conversation and its grave the same mark, and then removes the bytes. A
  conversation that is marked no later than its standing grave is therefore a purge to be finished.
- Whatever else a store holds has outlived every purge that this store knows of.
"""

import numpy as np

from cryo_daemon.store import identity
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.draft import Draft
from cryo_daemon.store.records import PURGED, Head
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.tree import Tree, now


def head_of(snapshot: Snapshot, key: str) -> Head:
    """The head of this key's grave; a blank one if it was never purged."""
    grave = snapshot.conversation(identity.purged_key(key), ignore)
    return grave.head if grave else Head(0, 0, 0, 0)


def purged_at(grave: Head) -> int:
    return max(grave.purged, grave.deleted)


def is_going(head: Head, grave: Head) -> bool:
    return 0 < head.deleted <= grave.deleted


def outlives(head: Head, known: int, latest: int) -> bool:
    """Whether a copy stands after the `latest` purge, when its own store knows of the one at `known`.

    One that has not heard of it does so only if the user brought it back later still.
    """
    return known >= latest or -head.deleted > latest


def bury(draft: Draft, tree: Tree) -> None:
    grave = draft.tree(identity.purged_key(tree.key))
    if is_going(tree.head, grave.head):
        # The bytes go from the oldest segment to the newest, and the mark must be the last of them.
        draft.add(tree.restate())
    else:
        moment = max(now(), purged_at(grave.head) + 1, abs(tree.head.deleted) + 1)
        draft.add(tree.amend(deleted=moment))
        draft.add(grave.amend(deleted=moment, purged=moment))


def unfinished(snapshot: Snapshot) -> list[str]:
    catalog = snapshot.catalog
    graves = catalog.where(lambda labels: labels.space == PURGED and labels.deleted)
    if not graves.any():
        return []
    standing = set(catalog.keys(np.flatnonzero(graves)))
    deleted = catalog.where(lambda labels: labels.space != PURGED and labels.deleted)
    return [
        key
        for key in catalog.keys(np.flatnonzero(deleted))
        if identity.purged_key(key) in standing
        and (stored := snapshot.conversation(key, ignore))
        and is_going(stored.head, head_of(snapshot, key))
    ]


def take_in(draft: Draft, theirs: dict[str, int], under: dict[str, str]) -> None:
    """Learn of another store's purges, by grave. `under` has our key for each grave that we have one for."""
    for key, latest in theirs.items():
        grave = draft.tree(key)
        if (known := purged_at(grave.head)) >= latest:
            continue
        tree = draft.existing(under[key]) if key in under else None
        if tree and outlives(tree.head, known, latest):
            draft.add(grave.amend(deleted=-latest, purged=latest))
        else:
            draft.add(grave.amend(deleted=latest, purged=latest))
            draft.add(tree.amend(deleted=latest) if tree else None)


def admits(draft: Draft, key: str, head: Head, their_grave: Head) -> bool:
    """Whether another store's copy may come in. If so, our grave no longer stands."""
    grave = draft.existing(identity.purged_key(key))
    latest = purged_at(grave.head) if grave else 0
    if is_going(head, their_grave) or not outlives(head, purged_at(their_grave), latest):
        return False
    if grave and grave.head.deleted > 0:
        draft.add(grave.amend(deleted=-latest, purged=latest))
    return True
