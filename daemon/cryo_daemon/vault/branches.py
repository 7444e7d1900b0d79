"""Ordering a conversation's branches the same way in every store that holds it."""

from collections import defaultdict

from cryo_daemon.store.conversation import Conversation
from cryo_protocol.sessions import Message


def in_lasting_order(conversation: Conversation, messages: list[Message]) -> list[Message]:
    """The thread, then each branch by where it forks, with `follows` set. Siblings go by time."""
    by_number = {message.number or 0: message for message in messages}
    identities = conversation.identities()
    children: defaultdict[int, list[int]] = defaultdict(list)
    for number, entry in conversation.entries(n for n, message in by_number.items() if message.branch):
        parent = number - 1 if entry.follows is None else entry.follows
        children[parent if parent in by_number else 0].append(number)

    def eldest_last(parent: int) -> list[int]:
        siblings = children.pop(parent, [])
        return sorted(
            siblings, key=lambda n: (by_number[n].created_at or 0, identities.get(n, b"")), reverse=True
        )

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
