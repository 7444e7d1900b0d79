"""Which message each reply's tokens belong to.

The store keeps usage by reply, and a source writes one reply as several messages, before or after its usage.
So a reply goes to the message of its model that is nearest in time. Totals are exact; the placing is not.
"""

import bisect
import contextlib
from collections import defaultdict

from cryo_daemon.vault.core.reader import Reader
from cryo_protocol.errors import NotFound
from cryo_protocol.sessions import Session, TokenUsage


def replies_by_message(
    reader: Reader, session: Session, counted: set[str]
) -> dict[int | None, list[TokenUsage]]:
    """By message number. Replies of a model that has no message here, as a subagent's may, are under None.

    A reply counts once: not in a fork that copied it, and not if it is in `counted`, to which it is added.
    """
    replies = [one for one in reader.token_usage(session.id) if one.reply not in counted]
    if replies and session.forked_from:
        with contextlib.suppress(NotFound):
            copied = {one.reply for one in reader.token_usage(session.forked_from)}
            replies = [one for one in replies if one.reply not in copied]
    if not replies:
        return {}
    counted.update(one.reply for one in replies)
    spoken: defaultdict[str | None, list[tuple[int, int]]] = defaultdict(list)
    for message in reader.messages(session.id, hidden=True, branches=True):
        if message.role in ("model", "thought") or message.tool_calls:
            spoken[message.model or session.model].append((message.created_at or 0, message.number or 0))
    for messages in spoken.values():
        messages.sort()
    placed: defaultdict[int | None, list[TokenUsage]] = defaultdict(list)
    for reply in replies:
        placed[_nearest(spoken[reply.model or session.model], reply.created_at or 0)].append(reply)
    return placed


def _nearest(messages: list[tuple[int, int]], time: int) -> int | None:
    """`messages` holds times and numbers, in order."""
    after = bisect.bisect_left(messages, (time, 0))
    neighbours = messages[max(after - 1, 0) : after + 1]
    return min(neighbours, key=lambda message: abs(message[0] - time))[1] if neighbours else None
