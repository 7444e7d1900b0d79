"""A conversation as plain text, which costs a model far fewer tokens than JSON."""

import re

from cryo_daemon.text.printable import one_line
from cryo_daemon.text.times import format_utc
from cryo_protocol.sessions import Marks, Message, Session

_MAX_LABEL_LENGTH, _MAX_NOTE_LENGTH = 200, 1000
# Stored text that looks like a marker line gets a backslash, so that it cannot pose as another message.
_LIKE_A_MARKER = re.compile(r"(?=\[#\d+ [a-z]|\[conversation )")


def session_heading(session: Session) -> str:
    marks = session.marks or Marks()
    labels = {
        "title": session.title,
        "source": session.source,
        "project": session.project,
        "model": session.model,
        "starred": "yes" * marks.starred,
        "tags": ", ".join(marks.tags),
    }
    lines = [f"{name}: {one_line(text[:_MAX_LABEL_LENGTH])}" for name, text in labels.items() if text]
    if marks.note:
        lines.append(f"the user's note: {one_line(marks.note[:_MAX_NOTE_LENGTH])}")
    if session.created_at is not None:
        lines.append(f"began: {_minute(session.created_at)} UTC")
    return "\n".join([f"[conversation {_escaped(one_line(session.id))}]", *map(_escaped, lines)])


def message_text(message: Message) -> str:
    """A marker line, such as `[#12 user 2026-03-01 10:00]`, then the text and any tool traffic."""
    facts = [
        f"#{message.number} {message.role}",
        message.speaker and _escaped(one_line(message.speaker)),
        None if message.created_at is None else _minute(message.created_at),
        "hidden" * message.hidden,
        "branch" * message.branch,
    ]
    parts = [
        message.content,
        *(f"Call: {call.name} {call.arguments}" for call in message.tool_calls or []),
        *(f"Result: {output.content}" for output in message.tool_outputs or []),
    ]
    return f"[{' '.join(filter(None, facts))}]\n" + _escaped("\n".join(filter(None, parts)))


def _minute(time: int) -> str:
    return format_utc(time)[:16]


def _escaped(text: str) -> str:
    return _LIKE_A_MARKER.sub(r"\\", text)
