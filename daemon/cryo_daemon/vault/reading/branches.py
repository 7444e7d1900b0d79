"""Ordering a conversation's branches the same way in every store that holds it."""

from collections import defaultdict

from msgspec import structs

from cryo_daemon.store import identity
from cryo_daemon.store.conversation import Conversation
from cryo_protocol.sessions import Message


def in_lasting_order(conversation: Conversation, messages: list[Message]) -> list[Message]:
    """The thread, then each branch by where it forks, with `follows` set. Siblings go by time."""
    by_number = {message.number or 0: message for message in messages}
    identities = conversation.identities()
    children: defaultdict[int, list[int]] = defaultdict(list)
    # What each would be known by, had it no twin.
    plain: dict[int, bytes] = {}
    for number, entry in conversation.entries(n for n, message in by_number.items() if message.branch):
        parent = number - 1 if entry.follows is None else entry.follows
        children[parent if parent in by_number else 0].append(number)
        bare = entry if entry.redacted else structs.replace(entry, identity=None)
        plain[number] = identity.identity(bare, identities.get(parent, identity.ROOT))

    def eldest_last(parent: int) -> list[int]:
        twins: defaultdict[bytes, list[int]] = defaultdict(list)
        for number in children.pop(parent, []):
            twins[plain[number]].append(number)
        keys = {}
        for own, numbers in twins.items():
            # Twins are told apart by their order alone, so they must go back in as they first came.
            turns = {identity.digest(own, turn): turn for turn in range(1, len(numbers) + 1)}
            began = min(by_number[number].created_at or 0 for number in numbers)
            for number in numbers:
                known = identities.get(number, b"")
                keys[number] = (began, own, turns.get(known, 0), known)
        return sorted(keys, key=keys.__getitem__, reverse=True)

    ordered = [message for message in messages if not message.branch]
    forks: list[tuple[int | None, int]] = [(None, 0), *enumerate(message.number or 0 for message in ordered)]
    for index, fork in forks:
        stack = [(index, number) for number in eldest_last(fork)]
        while stack:
            follows, number = stack.pop()
            by_number[number].follows = follows
            stack += [(len(ordered), child) for child in eldest_last(number)]
            ordered.append(by_number[number])
    return ordered
