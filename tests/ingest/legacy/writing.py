"""Writes files in the formats of Cryo Vault 0.2."""

import json

import zstandard

from cryo_protocol.sessions import ROLES, Message, Session

HEADER = b"CRYODAT1"


def number(value, size=8):
    return value.to_bytes(size, "little")


def text(value):
    return number(len(value.encode())) + value.encode()


def optional(value, encode=text):
    return b"\0" if value is None else b"\1" + encode(value)


def encoded(session):
    fields = [text(session.id), *map(optional, (session.title, session.source, session.model))]
    fields += [
        optional(session.created_at, number),
        text(session.metadata_json),
        number(len(session.messages)),
    ]
    for message in session.messages:
        fields += [number(ROLES.index(message.role), 4), text(message.content), b"\0\0"]
        fields += [optional(message.id), optional(message.parent_id), text(message.metadata_json)]
    return b"".join(fields)


def framed(body):
    return number(len(body), 4) + body


def packed(payload):
    return framed(zstandard.ZstdCompressor(write_content_size=False).compress(payload))


def block(*sessions):
    return packed(number(1, 4) + number(len(sessions)) + b"".join(map(encoded, sessions)))


def event(kind, session_id, **fields):
    return framed(
        json.dumps({"type": kind, "session_id": session_id, **fields}, separators=(",", ":")).encode()
    )


def say(session_id, content, role="user"):
    return event("message", session_id, message={"role": role, "content": content})


def added(session):
    """The events of `cryo add`."""
    return b"".join(
        [
            event("session_start", session.id),
            *(say(session.id, message.content, message.role) for message in session.messages),
            event("finalize", session.id),
        ]
    )


def chat(id, *contents, **fields):
    turns = [Message("model" if turn % 2 else "user", content) for turn, content in enumerate(contents)]
    return Session(id, messages=turns, **fields)
