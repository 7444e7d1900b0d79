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

# The user's metadata follows these two keys and may repeat them. A JSON parser would keep the wrong values.
_START = re.compile(rb'\{"type":"session_start","session_id":("(?:[^"\\]++|\\.)*+")(?:,|(?=\}))')
# Messages may follow a `finalize`, so finalised sessions are buffered, up to this many bytes of events.
MAX_BUFFERED_BYTES = 32 * limits.MB


class _Stream:
    """The events of one session, from its `session_start` on."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.size = 0
        # The number of messages that it had each time it was started again without having been finalised.
        self.restarts: list[int] = []

    def finish(self) -> Session:
        """Messages after a restart are appended. If they repeat a killed `add`, they replace its messages."""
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
    unfinalised: dict[str, _Stream] = {}
    finalised: dict[str, _Stream] = {}
    buffered = 0
    # 0.2 ignores a message whose session has no start event. We keep it if that event may have been in a
    # damaged record, or belongs to a session that has already been yielded.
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
                buffered -= run.size
                yield finalised.pop(name).finish()
            run = unfinalised[name] = _Stream(event.session)
        elif isinstance(event, StreamMessage):
            if not run and starts_are_missing:
                run = unfinalised[name] = _Stream(Session(name))
            if run:
                run.session.messages.append(event.message)
        elif isinstance(event, StreamFinalize) and name in unfinalised:
            finalised[name] = unfinalised.pop(name)
        if run:
            run.size += size
            buffered += size
        if buffered > MAX_BUFFERED_BYTES and finalised:
            starts_are_missing = True
            buffered -= sum(run.size for run in finalised.values())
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
