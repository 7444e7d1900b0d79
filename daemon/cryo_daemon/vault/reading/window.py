"""A stretch of one path through a conversation's tree.

The path is the thread, unless the message that is asked for lies on a branch. It then leads from the start
through that message, and on along the latest replies. Only the stretch and the branches are decoded, so the
cost does not grow with the length of the thread.
"""

from collections import defaultdict

import numpy as np
from msgspec import Struct

from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import HIDDEN, ROLE_BITS
from cryo_daemon.vault.activity.steps import shortened, steps_at
from cryo_daemon.vault.core.reader import Reader
from cryo_protocol.activity import Step, Turn
from cryo_protocol.errors import NotFound
from cryo_protocol.sessions import ROLES, Message

# How far before a window to look for the calls whose results lie in it.
_LOOK_BACK = 16
_PROMPT_LENGTH = 120


class Item(Struct):
    message: Message
    # What its tool calls did.
    steps: list[Step]
    # Whether it holds the results of earlier steps, which name it as their `result_number`.
    is_result: bool
    # If it was edited or retried: the numbers of all its versions, its own among them.
    versions: list[int]


class Window(Struct):
    items: list[Item]
    # The numbers at its two ends, which may be those of deleted messages. None if the path is empty.
    first: int | None
    last: int | None
    # Whether the path goes on beyond them.
    earlier: bool
    later: bool
    is_on_thread: bool


class Outline(Struct):
    prompts: list[Turn]
    # The position of the first of them among all the thread's prompts, and how many those are.
    start: int
    total: int


class _Tree:
    def __init__(self, reader: Reader, id: str) -> None:
        conversation = reader.conversation(id)
        # Deleted messages still join their parents to their children.
        self.thread, branches, _ = conversation.layout(removed=True)
        is_present = np.zeros(conversation.count + 1, bool)
        is_present[self.thread] = is_present[branches] = True
        # These two hold only the messages off the thread. The parent of a first message is 0.
        self._parents: dict[int, int] = {}
        self._children: defaultdict[int, list[int]] = defaultdict(list)
        for number, entry in conversation.entries(branches.tolist()):
            reader.task.check()
            parent = number - 1 if entry.follows is None else entry.follows
            self._parents[number] = parent = parent if is_present[parent] else 0
            self._children[parent].append(number)

    def path_through(self, number: int | None) -> Array:
        if number is None or number not in self._parents:
            return self.thread
        # A dictionary keeps the order, and ends the walk if a damaged conversation has a cycle.
        upwards = {number: None}
        while (fork := self._parents[next(reversed(upwards))]) in self._parents and fork not in upwards:
            upwards[fork] = None
        branch = dict.fromkeys(reversed(upwards))
        while (children := self._children.get(next(reversed(branch)))) and children[-1] not in branch:
            branch[children[-1]] = None
        shared = self.thread[: (_position(self.thread, fork) or 0) + (fork in self.thread)]
        return np.concatenate([shared, np.array([*branch], shared.dtype)])

    def versions(self, parent: int) -> list[int]:
        """The messages that follow `parent`, if there are several."""
        if not (children := self._children.get(parent)):
            return []
        at = _position(self.thread, parent) if parent else -1
        versions = sorted(children + ([] if at is None else self.thread[at + 1 : at + 2].tolist()))
        return versions if len(versions) > 1 else []


def read_window(
    reader: Reader, id: str, at: int | None, before: int, after: int, *, via: int | None = None
) -> Window:
    """Message `at`, or else the first, with its neighbours. The path leads through `via`, or else `at`."""
    tree = _Tree(reader, id)
    path = tree.path_through(via or at)
    position = _position(path, at) if at else 0
    if position is None:
        path = tree.path_through(at)
        if (position := _position(path, at)) is None:
            raise NotFound(f"{id} has no message {at}")
    start, end = max(0, position - before), position + after + 1
    numbers = path[start:end].tolist()
    parents = dict(zip(numbers, [path.item(start - 1) if start else 0, *numbers], strict=False))
    steps: defaultdict[int, list[Step]] = defaultdict(list)
    for step in steps_at(reader, id, sorted(path[max(0, start - _LOOK_BACK) : end].tolist())):
        steps[step.number].append(step)
    results = {step.result_number for own in steps.values() for step in own}
    items = [
        Item(message, steps[number], number in results, tree.versions(parents[number]))
        for message in reader.messages_at(reader.conversation(id), numbers)
        if (number := message.number)
    ]
    first, last = (numbers[0], numbers[-1]) if numbers else (None, None)
    return Window(items, first, last, start > 0, end < len(path), path is tree.thread)


def message_at(reader: Reader, id: str, number: int) -> Message:
    for message in reader.messages(id, hidden=True, branches=True, first=number, last=number):
        if message.number == number:
            return message
    raise NotFound(f"{id} has no message {number}")


def outline_of(reader: Reader, id: str, count: int, *, start: int | None = None, near: int = 0) -> Outline:
    """`count` of the user's prompts: from position `start`, or else around message `near`."""
    thread, _, flags = (conversation := reader.conversation(id)).layout()
    numbers = thread[flags[thread] & (ROLE_BITS | HIDDEN) == ROLES.index("user")]
    if start is None:
        start = max(0, min(int(np.count_nonzero(numbers < near)) - count // 2, len(numbers) - count))
    prompts = [
        Turn(message.number or 0, "user", shortened(message.content.strip(), _PROMPT_LENGTH))
        for message in reader.messages_at(conversation, numbers[start : start + count].tolist())
    ]
    return Outline(prompts, start, len(numbers))


def _position(path: Array, number: int | None) -> int | None:
    found = np.flatnonzero(path == number)
    return found.item(0) if len(found) else None
