"""Keeps a conversation's title and other labels short.

Labels are held in memory, repeated by every write and sent with every listing, so one huge label would
slow every client. The whole text of a long one becomes a hidden message off the thread.
"""

import re

from cryo_daemon.store.copy import Copy
from cryo_daemon.store.records import HeadRecord, entry_of
from cryo_daemon.vault.rewrite.redaction_patches import MARK
from cryo_protocol.sessions import Message

MAX_LABEL_LENGTH = 1024
LABELS = ("title", "source", "model", "project", "parent", "importer", "forked_from")

# A label is cut after a space, or in a script that has none, because half of a key would escape masking.
_WHOLE_WORDS = re.compile(r"(?s).*(?:\s|[^\0-\u07ff])")


def shorten_labels(copy: Copy) -> None:
    """Changes the copy in place. Its other messages keep their identities and its thread its length."""
    for name in LABELS:
        if (text := getattr(copy.session, name)) and _is_too_long(text):
            # With an id, the message is the same one wherever it is attached, so it is stored once.
            message = Message("system", text, id=_message_id(name), hidden=True, branch=True)
            setattr(copy.session, name, _shortened(text))
            copy.session.messages = [*copy.session.messages, message]
            copy.entries = [*copy.entries, entry_of(message)]
            copy.parents.append(None)


def replacements(head: HeadRecord, copy: Copy) -> dict[str, str]:
    """Short labels for the long ones that an earlier release stored, where the copy has their whole text."""
    return {
        name: _shortened(text)
        for name in LABELS
        if (text := getattr(head, name))
        and _is_too_long(text)
        and any(entry.id == _message_id(name) and entry.content == text for entry in copy.entries)
    }


def _message_id(name: str) -> str:
    return f"cryo:{name}"


def _is_too_long(text: str) -> bool:
    # A redaction mark can be longer than its secret, and must not push a stored label over the limit.
    return len(text) > MAX_LABEL_LENGTH and (
        len(text) > 8 * MAX_LABEL_LENGTH or len(MARK.sub("", text)) > MAX_LABEL_LENGTH
    )


def _shortened(text: str) -> str:
    start = _WHOLE_WORDS.match(text, 0, MAX_LABEL_LENGTH - 1)
    return f"{start[0].rstrip() if start else ''}…"
