"""Deciding what to keep when a stored row of an original arrives again.

The two copies say the same, but one may be more redacted, may have an attachment that the other left out, or
may still know a message that the other lost. They may also differ in which strings are placeholders, since
that depends on how the file was cut into reads. So they are compared string by string, and the better of each
is kept. Text only ever moves towards more redaction.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from cryo_daemon.store.originals.records import Row, steps_of
from cryo_daemon.store.originals.remainder import LEFT_OUT, MARK, PLACEHOLDER, expanded
from cryo_daemon.store.records import Entry
from cryo_daemon.text.secrets.json_strings import STRING
from cryo_daemon.vault.rewrite.redaction_patches import MARK_START, is_redaction

_STRING = re.compile(f"({STRING.pattern})")


class _Piece(NamedTuple):
    """A string of a row, or what lies between two, with the messages and attachments that it refers to."""

    text: str
    numbers: list[int]
    attachments: list[bytes]


def better_row(stored: Row, offered: Row, redacted: Mapping[int, Entry]) -> Row | None:
    """What should replace `stored`, if anything. `redacted` are the offering side's redacted messages."""
    has_cleaner_files = offered.file_redactions > stored.file_redactions
    has_lost_messages = 0 in stored.numbers
    has_redacted_messages = not redacted.keys().isdisjoint(offered.numbers)
    has_more = MARK_START.encode() in offered.text or len(offered.attachments) > len(stored.attachments)
    if not (has_cleaner_files or has_lost_messages) and (
        stored.text == offered.text or not (has_more or has_redacted_messages)
    ):
        return None
    old, new = _pieces(stored), _pieces(offered)
    if len(old) != len(new):
        own, other = _joined(old), _joined(new)
        is_better = _is_better(own, other, redacted, has_cleaner_files) or (
            has_redacted_messages and MARK_START not in own.text and 0 not in other.numbers
        )
        return offered if is_better else None
    pairs = zip(old, new, strict=True)
    best = [other if _is_better(own, other, redacted, has_cleaner_files) else own for own, other in pairs]
    if best == old:
        return None
    text, numbers, attachments = _joined(best)
    redactions = max(stored.file_redactions, offered.file_redactions)
    return Row(stored.checksum, _encoded(text), steps_of(numbers), attachments, redactions)


def _is_better(own: _Piece, other: _Piece, redacted: Mapping[int, Entry], has_cleaner_files: bool) -> bool:
    if own == other or 0 in other.numbers:
        return False
    if own.text == other.text:
        return 0 in own.numbers or (has_cleaner_files and bool(other.attachments))
    if other.attachments and own.text.replace(LEFT_OUT, MARK + "b") == other.text:
        return True
    if PLACEHOLDER.findall(own.text) == PLACEHOLDER.findall(other.text):
        return is_redaction(other.text, own.text)
    if 0 in own.numbers:
        return True
    if other.numbers and not own.numbers:  # It may be a verbatim copy of a message that is now redacted.
        whole = expanded(Row(0, _encoded(other.text), steps_of(other.numbers)), redacted, lambda hash: None)
        if is_redaction(whole.decode(errors="surrogateescape"), own.text):
            return True
    # A string that is only a placeholder follows its message, and needs nothing more.
    return PLACEHOLDER.sub("", own.text) != '""' and other.text.count(MARK_START) > own.text.count(MARK_START)


def _pieces(row: Row) -> list[_Piece]:
    numbers, hashes, pieces = iter(row.numbers), iter(row.attachments), []
    for text in _STRING.split(row.text.decode(errors="surrogateescape")):
        codes = [placeholder[1] for placeholder in PLACEHOLDER.findall(text)]
        own_numbers = [next(numbers, 0) for code in codes if code not in "b!s"]
        pieces.append(_Piece(text, own_numbers, [next(hashes, b"") for code in codes if code == "b"]))
    # The description of an attachment has its message and its content without a placeholder.
    return [*pieces, _Piece("", list(numbers), list(hashes))]


def _joined(pieces: list[_Piece]) -> _Piece:
    return _Piece(
        "".join(piece.text for piece in pieces),
        [number for piece in pieces for number in piece.numbers],
        [hash for piece in pieces for hash in piece.attachments],
    )


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
