"""Stored text made safe to look at: nothing in it can move a cursor, ring a bell or reorder a line."""

import re

# C0 but for tab and newline, DEL and C1, the bidirectional overrides and isolates, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_LINE_BREAKS = re.compile("[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")


def printable(text: str) -> str:
    """`text` with each control character replaced by a visible name for it."""
    return _UNSAFE.sub(_visible, text.replace("\r\n", "\n"))


def printable_json(text: str) -> str:
    """The same JSON value, with escapes for the control characters that JSON lets stand raw."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def one_line(text: str) -> str:
    """`text` with a space for each run of line breaks."""
    return text if text.isprintable() else _LINE_BREAKS.sub(" ", text)


def _visible(match: re.Match[str]) -> str:
    code = ord(match[0])
    if code < 0x20:
        return chr(0x2400 + code)  # Unicode's control pictures, such as ␛.
    return "\ufffd" if code >= 0xD800 else f"<U+{code:04X}>"
