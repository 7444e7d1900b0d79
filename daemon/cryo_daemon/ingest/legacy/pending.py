"""`pending.bin`: stream events, one JSON object to a record, that 0.2 has not yet flushed."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from cryo_daemon.ingest import limits
from cryo_daemon.ingest.events import parse_event
from cryo_daemon.ingest.legacy.bincode import MAX_SESSION_BYTES
from cryo_daemon.ingest.legacy.mending import begins_with, mend_session
from cryo_daemon.ingest.legacy.records import Torn, read_records
from cryo_daemon.ingest.values import embedded, spelled_out
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Session, StreamEvent, StreamFinalize, StreamMessage, StreamStart

# The user's own keys follow these two and may repeat them, where a JSON parser would keep the last.
_START = re.compile(rb'\{"type":"session_start","session_id":("(?:[^"\\]++|\\.)*+")(?:,|(?=\}))')
# Messages may follow a `finalize`, so finalised sessions are held back, up to this many bytes of events.
HELD = 32 * limits.MB


class _Run:
    """One copy of a session, from its start on."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.size = 0
        # Where in its messages the session was started again, though never finalised.
        self.restarts: list[int] = []

    def finish(self) -> Session:
        """A restart carries a stream on, unless it repeats an `add` that was killed: that it replaces."""
        messages = self.session.messages
        start = 0
        for restart, end in zip(self.restarts, [*self.restarts[1:], len(messages)], strict=False):
            if end - restart >= restart - start and begins_with(
                messages[restart:end], messages[start:restart]
            ):
                start = restart
        self.session.messages = messages[start:]
        return self.session


def read_pending(file: BinaryIO) -> Iterator[Session | Torn]:
    unfinalised: dict[str, _Run] = {}
    finalised: dict[str, _Run] = {}
    held = 0
    # 0.2 ignores a message that has no start. Here one is kept if its start may be gone: torn, or given out.
    starts_are_missing = False
    for record in read_records(file, 0, b'{"type":"', _decode):
        if isinstance(record, Torn):
            starts_are_missing = True
            yield record
            continue
        event, size = record
        name = event.session.id if isinstance(event, StreamStart) else event.session_id
        run = unfinalised.get(name) or finalised.get(name)
        if isinstance(event, StreamStart) and run and name in unfinalised:
            run.restarts.append(len(run.session.messages))
        elif isinstance(event, StreamStart):
            if run:
                held -= run.size
                yield finalised.pop(name).finish()
            run = unfinalised[name] = _Run(event.session)
        elif isinstance(event, StreamMessage):
            if not run and starts_are_missing:
                run = unfinalised[name] = _Run(Session(name))
            if run:
                run.session.messages.append(event.message)
        elif isinstance(event, StreamFinalize) and name in unfinalised:
            finalised[name] = unfinalised.pop(name)
        if run:
            run.size += size
            held += size
        if held > HELD and finalised:
            starts_are_missing = True
            held -= sum(run.size for run in finalised.values())
            yield from (run.finish() for run in finalised.values())
            finalised.clear()
    for run in (*finalised.values(), *unfinalised.values()):
        yield run.finish()


def _decode(file: BinaryIO, length: int) -> tuple[StreamEvent, int]:
    if length > MAX_SESSION_BYTES:
        raise BadInput("a record is damaged, or over the limit of 512 MB")
    body = file.read(length)
    start = _START.match(body)
    if not start:
        try:
            return parse_event(body), length
        except BadInput as error:
            raise BadInput(f"a record is not an event: {error}") from None
    name = embedded(start[1].decode(errors="replace"))
    metadata = embedded("{" + body[start.end() :].decode(errors="replace"))
    if not isinstance(name, str) or not isinstance(metadata, dict):
        raise BadInput("a record is not an event: it is not valid JSON")
    return StreamStart(mend_session(Session(name, metadata_json=spelled_out(metadata)), {})), length
