"""Messages as the rows of one table, for a spreadsheet or a data frame. Every row has every column."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
from msgspec import Struct, structs

from cryo_daemon.text.times import format_iso
from cryo_protocol.sessions import Message, Session, TokenUsage

# A spreadsheet runs a cell that starts like this, even in quotes. Some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r]|\s*+[=+\-@\uff1d\uff0b\uff0d\uff20]")


class Row(Struct, gc=False):
    conversation: str
    number: int | None
    title: str | None
    source: str | None
    project: str | None
    model: str | None
    created_at: str | None
    role: str
    speaker: str | None
    hidden: bool
    branch: bool
    inherited: bool
    content: str
    tool_names: str | None
    tool_arguments: str | None
    tool_output: str | None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None


_COUNTS = Row.__struct_fields__[-4:]
CSV_HEADER = ",".join(Row.__struct_fields__).encode() + b"\r\n"


def rows(
    session: Session, messages: Iterable[Message], replies: Mapping[int | None, Sequence[TokenUsage]]
) -> Iterator[Row]:
    """`replies` is by message number. Those under None have no message, and get a row each."""
    for message in messages:
        yield _row(session, message, replies.get(message.number, ()))
    for reply in replies.get(None, ()):
        yield _row(
            session,
            Message("model", "", created_at=reply.created_at, model=reply.model, hidden=True),
            [reply],
        )


def _row(session: Session, message: Message, replies: Sequence[TokenUsage]) -> Row:
    """A message with no model or time of its own has the conversation's."""
    calls, outputs = message.tool_calls or (), message.tool_outputs or ()
    when = session.created_at if message.created_at is None else message.created_at
    return Row(
        session.id,
        message.number,
        session.title,
        session.source,
        session.project,
        message.model or session.model,
        None if when is None else format_iso(when),
        message.role,
        message.speaker,
        message.hidden,
        message.branch,
        message.inherited,
        message.content,
        "\n".join(call.name for call in calls) or None,
        "\n".join(call.arguments for call in calls) or None,
        "\n".join(output.content for output in outputs) or None,
        **{name: sum(getattr(reply, name) for reply in replies) for name in _COUNTS if replies},
    )


def json_line(row: Row) -> bytes:
    return msgspec.json.encode(row) + b"\n"


def csv_line(row: Row) -> bytes:
    return (",".join(map(_cell, structs.astuple(row))) + "\r\n").encode()


def _cell(value: str | int | None) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value).lower()
    # Text is always quoted, for readers that guess the dialect from the first rows.
    # A NUL is replaced, because pandas ends a cell there.
    text = value.replace('"', '""').replace("\0", "\N{SYMBOL FOR NULL}")
    return f'"\'{text}"' if _FORMULA.match(text) else f'"{text}"'
