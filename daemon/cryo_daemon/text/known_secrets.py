"""Collects the values in a user's own key files, so that they are redacted wherever they turn up."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from cryo_protocol.errors import BadInput

MAX_FILE_BYTES = 1 << 20
MAX_SECRETS = 10_000
_MAX_SECRET_LENGTH = 256

_ASSIGNED = re.compile(r"""[\w"'\]][ \t]{0,8}[:=][ \t]{0,8}(?:"([^"\n]*+)"|'([^'\n]*+)'|([^\s"']\S*+))""")
_TOKEN = re.compile(r"[A-Za-z0-9+/_-]{24,}+={0,2}")
_PATH_OR_URL = re.compile(r"(?:~|\.\.?|\$\w+)?/[\w.-]+/|//|[A-Za-z]:[\\/]|[a-z][a-z0-9+.-]*://|\$[{(]")
_LABEL = re.compile(r"[A-Z]+[0-9]?(?:_[A-Z]+[0-9]?)+=?|-+(?:BEGIN|END)")


def collect_known_secrets(paths: Iterable[Path]) -> list[str]:
    """The likely secrets in these files and folders, longest first. They must never be stored or logged.

    Inside a folder, large, binary and special files are passed over.

    Raises:
        BadInput: a path cannot be read, a named file is too large, or there are too many secrets.
    """
    secrets: set[str] = set()
    for path in paths:
        try:
            for found in _secrets_by_file(path):
                secrets.update(found)
                if len(secrets) > MAX_SECRETS:
                    raise BadInput(
                        f"{path}: more than {MAX_SECRETS:,} known secrets; name only the key files"
                    )
        except OSError as error:
            raise BadInput(
                f"{error.filename or path}: cannot read known secrets: {error.strerror}"
            ) from error
    return sorted(secrets, key=lambda secret: (-len(secret), secret))


def secrets_in(file: BinaryIO, name: str) -> set[str]:
    """The likely secrets in one open file."""
    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"{name}: a file of known secrets may be {MAX_FILE_BYTES >> 20} MB at most")
    return set(_candidates(_decode(data)))


def _secrets_by_file(path: Path) -> Iterator[Iterable[str]]:
    if not path.is_dir():
        with path.open("rb") as file:
            yield secrets_in(file, str(path))
        return
    for folder, subfolders, names in os.walk(path, onerror=_raise):
        subfolders[:] = [name for name in subfolders if name != ".git"]
        for file_path in (Path(folder, name) for name in names):
            if file_path.is_file() and file_path.stat().st_size <= MAX_FILE_BYTES:
                text = _decode(file_path.read_bytes())
                if "\0" not in text:
                    yield _candidates(text)


def _raise(error: OSError) -> None:
    raise error


def _decode(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _candidates(text: str) -> Iterator[str]:
    assigned = (match[1] or match[2] or (match[3] or "").rstrip(",;") for match in _ASSIGNED.finditer(text))
    # A long run of characters inside a path or URL is not a token.
    words = (word.strip("\"',") for word in re.split(r"""[\s"']|=(?=[^=\s])""", text))
    tokens = (token for word in words if not _PATH_OR_URL.match(word) for token in _TOKEN.findall(word))
    for value in (*assigned, *tokens):
        is_varied = value != value.lower() or sum(map(str.isdigit, value)) >= 4
        if len(value) >= 12 and is_varied and not (_PATH_OR_URL.match(value) or _LABEL.fullmatch(value)):
            # Short pieces keep the compiled pattern small. They overlap, so they are redacted as one.
            last = max(0, len(value) - _MAX_SECRET_LENGTH)
            for start in (*range(0, last, _MAX_SECRET_LENGTH - 1), last):
                yield value[start : start + _MAX_SECRET_LENGTH]
