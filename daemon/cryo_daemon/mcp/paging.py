"""Cuts a conversation into pages that fit a model's context.

Following `next` from page to page yields every message's text, tool arguments and tool output exactly
once, in the order of their numbers. A page ends between messages unless one message alone is too much for
it. A conversation that fits one page has exactly the shape that Cryo Vault 0.2 gave it; in a part of one,
each message also has its `number`. `speaker`, `hidden` and `branch` appear only where they apply. Only
metadata is ever left out, where it would crowd out the text. The format "text" is cut in the same way.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, Literal

from msgspec import Struct, json
from msgspec.structs import replace

from cryo_daemon.mcp.plain_text import message_text, session_heading
from cryo_daemon.vault.core import long_messages
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.navigate.api import size_budget
from cryo_daemon.vault.query.api import original_message, original_shape
from cryo_protocol.sessions import Message, Session

# At 1.5 bytes a token, as in base64, this is 20,000 tokens; prose makes about 8,000. Clients stop at 25,000.
PAGE_BYTES = 30_000
_ROOM_FOR_NEXT = 160
_SEPARATOR = 2

Format = Literal["json", "text"]


class Page(Struct):
    session: dict[str, object] | str
    # The arguments of `read_session` for the next page.
    next: dict[str, object] | None


def read_page(
    reader: Reader,
    id: str,
    *,
    start: int | None = None,
    end: int | None = None,
    skip: int = 0,
    hidden: bool = False,
    format: Format = "json",
    budget: int = PAGE_BYTES,
) -> Page:
    """`skip` counts characters of the first message. A page always makes some progress, whatever `budget`."""
    header = reader.header(id)
    session = session_heading(header) if format == "text" else _head(header, budget)
    shape_of = message_text if format == "text" else _shape
    room = budget - size_budget.size(session) - size_budget.size(id) - _ROOM_FOR_NEXT
    shapes: list[Any] = []
    stopped_at: dict[str, object] | None = None
    is_whole = start is None and end is None and not skip
    for message in _in_order(reader, id, start, end, hidden):
        is_part = skip or _length(message) > budget
        shape = shape_of(_part(message, skip, skip + budget) if is_part else message)
        size = size_budget.size(shape) + _SEPARATOR
        if size <= room and _length(message) - skip <= budget:
            shapes.append(shape)
            room, skip = room - size, 0
        elif shapes and size <= budget // 2:
            stopped_at = {"start": message.number}
            break
        else:
            cut = _furthest_cut(message, skip, room, shape_of)
            if cut == skip and shapes:
                stopped_at = {"start": message.number}
                break
            cut = max(cut, skip + 1)
            shapes.append(shape_of(_part(message, skip, cut)))
            if cut < _length(message):
                stopped_at = {"start": message.number, "skip": cut}
                long_messages.keep(reader, id, message, _texts(message))
                break
            room, skip = room - size_budget.size(shapes[-1]) - _SEPARATOR, 0

    following = stopped_at and {"id": id, **stopped_at}
    if following:
        following |= {} if end is None else {"end": end}
        following |= {"include_hidden": True} if hidden else {}
        following |= {"format": format} if format == "text" else {}
    if isinstance(session, str):
        # The next call stands in the heading, where no stored text can pose as it.
        more = f"\nnext: {json.encode(following).decode()}" if following else ""
        return Page("\n\n".join([session + more, *shapes]), following)
    if is_whole and not hidden and not following:
        for whole in shapes:
            del whole["number"]
    return Page(session | {"messages": shapes} | ({"next": following} if following else {}), following)


def _head(header: Session, budget: int) -> dict[str, object]:
    if size_budget.size(head := original_shape(header)) <= budget // 3:
        return head
    title, source, model = (text and text[:100] for text in (header.title, header.source, header.model))
    return original_shape(replace(header, title=title, source=source, model=model, metadata_json=""))


def _in_order(reader: Reader, id: str, start: int | None, end: int | None, hidden: bool) -> Iterator[Message]:
    """Masking is slow, so a message is read only when the page reaches it."""
    numbers = sorted(reader.numbers(id, hidden=hidden, branches=hidden, first=start, last=end))
    on_thread = set(reader.numbers(id, hidden=True, first=start, last=end)) if hidden else None
    kept = [message] if numbers and (message := long_messages.take(reader, id, numbers[0])) else []
    for message in chain(kept, reader.messages_at(reader.conversation(id), numbers[len(kept) :])):
        message.branch = on_thread is not None and message.number not in on_thread
        yield message


def _shape(message: Message) -> dict[str, Any]:
    marks = {"speaker": message.speaker, "hidden": message.hidden, "branch": message.branch}
    return {**original_message(message), "number": message.number} | {
        name: value for name, value in marks.items() if value
    }


def _texts(message: Message) -> list[str]:
    calls, outputs = message.tool_calls or [], message.tool_outputs or []
    return [message.content, *(call.arguments for call in calls), *(output.content for output in outputs)]


def _length(message: Message) -> int:
    # An empty text counts as one, so that a call without arguments has a place too.
    return sum(len(text) or 1 for text in _texts(message))


def _part(message: Message, begin: int, end: int) -> Message:
    """The message with only these characters of its texts, taken as one."""
    pieces: list[str | None] = []
    at = 0
    for text in _texts(message):
        length = len(text) or 1
        pieces.append(text[max(begin - at, 0) : end - at] if begin < at + length and at < end else None)
        at += length
    rest = iter(pieces[1:])
    calls = [
        replace(c, arguments=piece) for c in message.tool_calls or [] if (piece := next(rest)) is not None
    ]
    outputs = [
        replace(o, content=piece) for o in message.tool_outputs or [] if (piece := next(rest)) is not None
    ]
    return replace(
        message,
        content=pieces[0] or "",
        tool_calls=calls or None,
        tool_outputs=outputs or None,
        metadata_json="",
    )


def _furthest_cut(message: Message, begin: int, room: int, shape_of: Callable[[Message], object]) -> int:
    cuts = range(begin + 1, min(_length(message), begin + room) + 1)
    return begin + bisect_right(
        cuts, room, key=lambda cut: size_budget.size(shape_of(_part(message, begin, cut))) + _SEPARATOR
    )
