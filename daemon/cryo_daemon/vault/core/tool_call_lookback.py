"""Finds the tool calls that precede a part of a conversation.

Whether a tool's result may be stored depends on what its call read, and the call may have come in
an earlier window of this import, in an earlier import, or in another block.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.records import conversation_key, message_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_protocol.sessions import Message, Session

# How many messages back a call is looked for, and how many serve for a result that names no call.
_MAX_LOOKBACK, _LOOKBACK_WITHOUT_ID = 256, 16
_MAX_CONVERSATIONS = 8


class Lookback:
    def __init__(self, current: Callable[[], Snapshot]) -> None:
        self._current = current
        # By id: the latest messages of this import, which may not be stored yet.
        self._latest: dict[str, deque[Message]] = {}

    def before(self, session: Session, extends: bool) -> list[Message]:
        """Enough of what precedes the session's messages to hold their calls. Call it for every part."""
        latest = self._latest.pop(session.id, None)
        if latest is None or not extends:
            latest = deque(maxlen=_MAX_LOOKBACK)

        def preceding() -> Iterator[Message]:
            yield from reversed(latest)
            yield from stored_before(self._current(), conversation_key(session.id))

        found = context_for(session.messages, preceding()) if extends else []
        latest.extend(session.messages)
        self._latest[session.id] = latest
        if len(self._latest) > _MAX_CONVERSATIONS:
            del self._latest[next(iter(self._latest))]
        return found


def context_for(messages: Iterable[Message], latest_first: Iterator[Message]) -> list[Message]:
    """The preceding messages, in order, from the earliest call that these messages answer."""
    wanted, found = _missing_calls(messages), list[Message]()
    while len(found) < (_MAX_LOOKBACK if wanted - {None} else _LOOKBACK_WITHOUT_ID if wanted else 0):
        if (message := next(latest_first, None)) is None:
            break
        wanted.difference_update(call.id for call in message.tool_calls or () if call.id)
        found.append(message)
    return found[::-1]


def stored_before(snapshot: Snapshot, key: str, number: int | None = None) -> Iterator[Message]:
    """The stored messages below that number, or all, the latest first."""
    if number != 1 and (stored := snapshot.conversation(key, ignore)):
        numbers = reversed(range(1, number or stored.count + 1))
        yield from (message_of(entry) for _, entry in stored.entries(numbers))


def _missing_calls(messages: Iterable[Message]) -> set[str | None]:
    """The calls that these messages answer and do not hold. None stands for one without an id."""
    called: set[str | None] = set()
    wanted: set[str | None] = set()
    for message in messages:
        called.update(call.id for call in message.tool_calls or () if call.id)
        if message.tool_outputs:
            wanted.update(o.tool_call_id for o in message.tool_outputs if o.tool_call_id not in called)
        elif message.role == "tool":
            wanted.add(None)
    return wanted
