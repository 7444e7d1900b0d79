"""Foreign JSON. Any field may be absent, null or of the wrong type, so importers read through these."""

import hashlib
import json
import re
from typing import Any
from urllib.parse import unquote

import msgspec

from cryo_daemon.ingest import limits
from cryo_protocol.errors import BadInput

Object = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")
_TITLE_LENGTH = 80


def as_object(value: object) -> Object:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def objects(value: object) -> list[Object]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_label(value: object) -> str | None:
    """An id, name or title: a string that is not empty, or an integer."""
    if isinstance(value, str):
        return value or None
    return str(value) if type(value) is int else None


def path_of_uri(uri: object) -> str:
    """The path of an editor's `file://` URI. Windows's `file:///c%3A/src` is `c:\\src`."""
    path = unquote(as_text(uri).removeprefix("file://"))
    return path[1:].replace("/", "\\") if re.match(r"/[A-Za-z]:/", path) else path


def spelled_out(value: object) -> str:
    """A string as it is, nothing for null, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else msgspec.json.encode(value).decode()


def metadata(**fields: object) -> str:
    """The `metadata_json` of those fields that have a value."""
    return spelled_out({key: value for key, value in fields.items() if value} or None)


def paragraphs(*pieces: object) -> str:
    return "\n\n".join(piece for piece in pieces if isinstance(piece, str) and piece)


def placeholder(kind: str, name: object = None) -> str:
    """What stands in the text for something binary."""
    return f"[{kind}: {name}]" if as_label(name) and not str(name).startswith("data:") else f"[{kind}]"


def headline(text: str) -> str:
    """A title made of a prompt. It ends between words, since half a secret would escape redaction."""
    words = text.lstrip()[: 4 * _TITLE_LENGTH].split()
    line = " ".join(words)
    return line if len(line) <= _TITLE_LENGTH else _cut(line) + "…"


def _cut(line: str) -> str:
    kept = line[: _TITLE_LENGTH + 1]
    # Scripts that are written without spaces may be cut anywhere.
    return re.sub(r"[!-~]+$", "", kept).rstrip()[:_TITLE_LENGTH]


def digest(*parts: object) -> str:
    """A stable id for something that has none."""
    return hashlib.blake2b(msgspec.json.encode(parts), digest_size=8).hexdigest()


def valid_text(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)


def valid_value(value: Any) -> Any:
    """The same value, with U+FFFD for each half of a surrogate pair."""
    return json.loads(valid_text(json.dumps(value, ensure_ascii=False)))


def parse_line(line: bytes | str) -> Any:
    """One JSON value. Raises JSONDecodeError for bad syntax, and BadInput past a limit."""
    try:
        try:
            return msgspec.json.decode(line)
        except (msgspec.DecodeError, UnicodeError):
            # The standard library also takes lone surrogates and NaN, and says where a fault is.
            data = line.encode() if isinstance(line, str) else line
            return valid_value(json.loads(data.decode("utf-8-sig")))
    except UnicodeError:
        raise BadInput(limits.NOT_UTF8) from None
    except RecursionError:
        raise BadInput(limits.TOO_DEEP) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise BadInput("a number in it has too many digits") from None


def embedded(text: object) -> Any:
    """The JSON value inside a string or a small file, or None."""
    try:
        return parse_line(text if isinstance(text, bytes) else as_text(text))
    except (ValueError, BadInput):
        return None
