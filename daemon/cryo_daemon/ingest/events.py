"""The events of `cryo add --stream`, one JSON object to a line."""

import codecs
import json
from collections.abc import Iterator
from typing import IO

from cryo_daemon.ingest import limits
from cryo_daemon.ingest.jsonstream import syntax_fault
from cryo_daemon.ingest.native import parse_fields, parse_message
from cryo_daemon.ingest.source import error_handler
from cryo_daemon.ingest.values import as_label, as_text, parse_line
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import StreamEvent, StreamFinalize, StreamMessage, StreamStart


def parse_event(line: bytes | str) -> StreamEvent:
    """Raises BadInput with the cause."""
    try:
        event = parse_line(line)
    except json.JSONDecodeError as error:
        raise BadInput(f"{syntax_fault(error)} (a stream has one JSON object on each line)") from None
    if not isinstance(event, dict):
        raise BadInput("it is not a JSON object")
    kind = as_text(event.pop("type", None)).strip().lower()
    if kind not in ("session_start", "message", "finalize"):
        raise BadInput('its "type" is not session_start, message or finalize')
    name = as_label(event.pop("session_id", None))
    if name is None:
        raise BadInput('it has no "session_id"')
    if kind == "finalize":
        return StreamFinalize(name)
    if kind == "session_start":
        return StreamStart(parse_fields(event | {"id": name}))
    try:
        message = parse_message(event.get("message"))
    except BadInput as fault:
        raise BadInput(f'"message": {fault}') from None
    limits.checked_size(message)
    message.branch, message.follows = False, None
    return StreamMessage(name, message)


def read_events(stream: IO[bytes], name: str) -> Iterator[list[StreamEvent]]:
    """The events that have arrived, after each read. A bad line raises BadInput after those before it."""
    number = 0
    events: list[StreamEvent] = []
    try:
        for lines in _arrived_lines(stream):
            for line in lines:
                if line.strip():
                    events.append(parse_event(line))
                number += 1
            if events:
                yield events
                events = []
    except BadInput as fault:
        if events:
            yield events
        raise BadInput(f"Failed to parse input: {name}, line {number + 1}: {fault}") from None


def _arrived_lines(stream: IO[bytes]) -> Iterator[list[str]]:
    read = getattr(stream, "read1", stream.read)
    data = b""
    # Four bytes tell the encoding, and no event is shorter.
    while len(data) < 4 and (more := read(limits.MB)):
        data += more
    encoding = json.detect_encoding(data)
    decoder = codecs.getincrementaldecoder(encoding)(error_handler(encoding))
    unfinished: list[str] = []
    held = 0
    while data:
        *lines, rest = decoder.decode(data).split("\n")
        if lines:
            lines[0] = "".join([*unfinished, lines[0]])
            unfinished, held = [], 0
            yield lines
        unfinished.append(rest)
        held += len(rest)
        if held > limits.ELEMENT:
            raise BadInput(limits.TOO_LONG)
        data = read(limits.MB)
    yield ["".join(unfinished) + decoder.decode(b"", final=True)]
