"""Restores sessions to how they were added. 0.2 moved some fields and doubled some messages."""

from itertools import pairwise

from cryo_daemon.ingest.native import parse_fields, parse_message
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import Object, embedded, spelled_out
from cryo_protocol.sessions import LATEST_TIME, Message, Session

# With less text than this, an exchange could well be repeated word for word: "ping", "pong".
_MIN_COPY_LENGTH = 64


def mend_session(session: Session, more_metadata: Object) -> Session:
    """Restores the title, source, model and times, which 0.2's flush moved into the metadata."""
    metadata = _metadata(session.metadata_json)
    for name in ("title", "source", "model"):
        if getattr(session, name) is None and isinstance(metadata.get(name), str):
            setattr(session, name, metadata.pop(name))
    time = metadata.get("created_at")
    if session.created_at is None and type(time) is int and time >= 0:
        session.created_at = metadata.pop("created_at")
    if session.created_at is not None and session.created_at > LATEST_TIME:
        # A time this large is most likely in milliseconds.
        metadata.setdefault("created_at", session.created_at)
        session.created_at = moment(session.created_at)
    # Read these keys as `cryo add` does, so that this copy and a new import of the same file compare equal.
    parsed = parse_fields({name: metadata.get(name) for name in ("updated_at", "project")})
    session.updated_at, session.project = parsed.updated_at, parsed.project
    session.metadata_json = spelled_out(metadata | more_metadata or None)
    return session


def mend_message(message: Message) -> None:
    if not message.metadata_json:
        return
    metadata = _metadata(message.metadata_json)
    known: Object = {
        name: metadata[name] for name in ("created_at", "timestamp", "model", "hidden") if name in metadata
    }
    parsed = parse_message({"role": message.role, "content": "", **known})
    message.created_at, message.model, message.hidden = parsed.created_at, parsed.model, parsed.hidden
    message.metadata_json = spelled_out(metadata or None)


def undo_readds(session: Session) -> list[int]:
    """Keeps only the last copy of a conversation that was added several times before a flush.

    0.2 joined such copies end to end. The result would be longer than any later import, so it would remain
    the thread that shows. Copies are dropped only if each is a prefix of the next, so no text is lost.
    Returns the length of each copy, or an empty list if the session was left as it was.
    """
    messages = session.messages
    said = [_said(message) for message in messages]
    starts = [index for index in range(len(said) - 1) if said[index : index + 2] == said[:2]]
    copies = [messages[start:end] for start, end in pairwise([*starts, len(messages)])]
    if (
        len(copies) < 2
        or not any(message.role == "model" for message in copies[0])
        or sum(len(message.content) for message in copies[0]) < _MIN_COPY_LENGTH
        or not all(begins_with(later, earlier) for earlier, later in pairwise(copies))
    ):
        return []
    session.messages = copies[-1]
    return [len(copy) for copy in copies]


def begins_with(messages: list[Message], prefix: list[Message]) -> bool:
    return len(messages) >= len(prefix) and all(map(_same, messages, prefix))


def _said(message: Message) -> tuple[str, str]:
    return message.role, message.content


def _same(one: Message, other: Message) -> bool:
    # 0.2 writes the keys of metadata in a random order.
    return all(
        _metadata(one.metadata_json) == _metadata(other.metadata_json)
        if name == "metadata_json"
        else getattr(one, name) == getattr(other, name)
        for name in Message.__struct_fields__
    )


def _metadata(text: str) -> Object:
    metadata = embedded(text) if text else {}
    return metadata if isinstance(metadata, dict) else {"metadata_json": text}
