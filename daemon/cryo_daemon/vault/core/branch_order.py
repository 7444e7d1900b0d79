"""Ordering a conversation's branches the same way in every store that holds it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import structs

from cryo_daemon.store import identity
from cryo_daemon.store.conversation import StoredConversation


def canonical_order(
    conversation: StoredConversation, thread: Sequence[int], branches: Iterable[int]
) -> dict[int, int | None]:
    """Maps each branch message's number to its `follows`, ordered by where they fork and then by time.

    `thread` has the numbers of the messages that come before them. No text is kept in memory.
    """
    identities = conversation.identities()
    parents: dict[int, int] = {}
    times: dict[int, int] = {}
    # The identity that each message would have if it had no identical sibling.
    plain: dict[int, bytes] = {}
    for number, entry in conversation.entries(branches):
        parents[number] = parent = number - 1 if entry.follows is None else entry.follows
        times[number] = entry.created_at or 0
        bare = entry if entry.redacted else structs.replace(entry, identity=None)
        plain[number] = identity.identity(bare, identities.get(parent, identity.ROOT))
    present, children = {*thread, *parents}, defaultdict[int, list[int]](list)
    for number, parent in parents.items():
        children[parent if parent in present else 0].append(number)

    def children_newest_first(parent: int) -> list[int]:
        duplicates: defaultdict[bytes, list[int]] = defaultdict(list)
        for number in children.pop(parent, []):
            duplicates[plain[number]].append(number)
        keys = {}
        for own, numbers in duplicates.items():
            # Only their order tells identical siblings apart, so it must stay as it first was.
            ordinals = {identity.digest(own, ordinal): ordinal for ordinal in range(1, len(numbers) + 1)}
            began = min(times[number] for number in numbers)
            for number in numbers:
                known = identities.get(number, b"")
                keys[number] = (began, own, ordinals.get(known, 0), known)
        return sorted(keys, key=keys.__getitem__, reverse=True)

    ordered: dict[int, int | None] = {}
    for index, fork in [(None, 0), *((at, number) for at, number in enumerate(thread) if number in children)]:
        stack = [(index, number) for number in children_newest_first(fork)]
        while stack:
            follows, number = stack.pop()
            stack += [(len(thread) + len(ordered), child) for child in children_newest_first(number)]
            ordered[number] = follows
    return ordered
