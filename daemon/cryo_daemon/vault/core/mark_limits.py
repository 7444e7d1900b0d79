"""What a tag, a title and a note may hold. Every write repeats a conversation's marks, so they are small."""

import re

from cryo_protocol.errors import BadInput

MAX_TAG_LENGTH, MAX_TITLE_LENGTH, MAX_NOTE_LENGTH = 64, 1024, 4000
MAX_TAGS, MAX_DELETED_MESSAGES = 100, 1000

# A tag must survive being a word of a query, an item of a list and a pattern of `--tag`.
_NOT_IN_A_TAG = re.compile(r'[\s,*"\0-\x1f\x7f-\x9f]')


def checked_tag(text: str) -> str:
    tag = text.strip().lstrip("#")
    if not 0 < len(tag) <= MAX_TAG_LENGTH or _NOT_IN_A_TAG.search(tag):
        raise BadInput(
            f"{text[:MAX_TAG_LENGTH]!r} cannot be a tag. A tag is one word of up to {MAX_TAG_LENGTH} "
            'characters, without a comma, * or ".'
        )
    return tag


def checked_title(text: str) -> str | None:
    """None if it is blank."""
    return _within(" ".join(text.split()), MAX_TITLE_LENGTH, "title")


def checked_note(text: str) -> str | None:
    """None if it is blank."""
    return _within(text.replace("\r\n", "\n").strip(), MAX_NOTE_LENGTH, "note")


def _within(text: str, limit: int, what: str) -> str | None:
    if len(text) > limit:
        raise BadInput(f"A {what} can have {limit:,} characters, and this one has {len(text):,}.")
    return text or None
