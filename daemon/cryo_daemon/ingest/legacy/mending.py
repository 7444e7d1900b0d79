"""Gives back what 0.2 was given, where storing it moved or doubled something."""

from itertools import pairwise

from cryo_daemon.ingest.native import parse_fields, parse_message
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import Object, embedded, spelled_out
from cryo_protocol.sessions import LATEST_TIME, Message, Session

# With less text than this, an exchange could well be repeated word for word: "ping", "pong".
_MIN_COPY_LENGTH = 64


def mend_session(session: Session, more_metadata: Object) -> Session:
    """Moves back the fields that a flush hid in the metadata."""
    metadata = _metadata(session.metadata_json)
    for name in ("title", "source", "model"):
        if getattr(session, name) is None and isinstance(metadata.get(name), str):
            setattr(session, name, metadata.pop(name))
    time = metadata.get("created_at")
    if session.created_at is None and type(time) is int and time >= 0:
        session.created_at = metadata.pop("created_at")
    if session.created_at is not None and session.created_at > LATEST_TIME:
        # Most likely milliseconds.
        metadata.setdefault("created_at", session.created_at)
        session.created_at = moment(session.created_at)
    # What `cryo add` makes of the same keys today, so that either copy weighs the same in the store.
    today = parse_fields({name: metadata.get(name) for name in ("updated_at", "project")})
    session.updated_at, session.project = today.updated_at, today.project
    session.metadata_json = spelled_out(metadata | more_metadata or None)
    return session


def mend_message(message: Message) -> None:
    if not message.metadata_json:
        return
    metadata = _metadata(message.metadata_json)
    known: Object = {
        name: metadata[name] for name in ("created_at", "timestamp", "model", "hidden") if name in metadata
    }
    today = parse_message({"role": message.role, "content": "", **known})
    message.created_at, message.model, message.hidden = today.created_at, today.model, today.hidden
    message.metadata_json = spelled_out(metadata or None)


def undo_readds(session: Session) -> list[int]:
    """Cuts a conversation that was added again before a flush, and so doubled, down to its last copy.

    Left doubled, it would be longer than every later copy, and so would stay the thread that shows. It is
    cut only where each copy starts with all of the one before, so the last copy and the lengths, which are
    returned, give back the whole. Anything less certain stays as 0.2 shows it.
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


def begins_with(messages: list[Message], opening: list[Message]) -> bool:
    return len(messages) >= len(opening) and all(map(_same, messages, opening))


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
