"""The beginning of a file, which is all that recognising its format may look at."""

import json
import re
from functools import cached_property
from pathlib import Path

from cryo_daemon.ingest import limits, sqlite
from cryo_daemon.ingest.jsonstream import BLANK, decode_at, syntax_fault
from cryo_daemon.ingest.values import Object, as_text, objects

_VALUES = 24
_TOKENS = 10_000
# A string that is cut off is still one token, so that the commas and brackets in it are not taken for syntax.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{},:]', re.DOTALL)
_GAP = re.compile("[ \t\r\n\ufeff,]*")
KNOWN_FORMATS = "(`cryo importers` lists them; notes need `--importer markdown-folder`)"
_OTHER_PACKINGS = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ": "xz",
    b"BZh9": "bzip2",
    b"7z\xbc\xaf": "7-Zip",
    b"Rar!\x1a": "RAR",
}
_MESSAGE_KEYS = ("message", "messages", "chat_messages", "mapping", "requests")
_CLOSERS = {"[": "]", "{": "}"}


class Head:
    def __init__(self, data: bytes, *, partial: bool = False) -> None:
        self.data = data
        # The file may go on beyond `data`.
        self.partial = partial
        self.encoding = json.detect_encoding(data)
        self.text = data.decode(self.encoding, "replace")
        self._start = BLANK.match(self.text).end()  # type: ignore[union-attr]
        self.opener = self.text[self._start : self._start + 1]
        self._fault: str | None = None
        self.is_database = data.startswith(sqlite.MAGIC)
        # Set for a plain file on disk.
        self.file: Path | None = None

    @cached_property
    def schema(self) -> sqlite.Schema:
        """A database's tables. SQLite is asked, since they may lie anywhere in the file or in its log."""
        if not (self.is_database and self.file):
            return {}
        with sqlite.connect(self.file, self.data) as db:
            return db.schema

    @property
    def is_array(self) -> bool:
        return self.opener == "["

    @property
    def can_grow(self) -> bool:
        """Whether a longer head will be tried if no importer recognises this one."""
        if self.is_database:
            return False
        return self.partial and len(self.data) < limits.MAX_HEAD and len(self._values) < _VALUES

    @cached_property
    def is_empty_array(self) -> bool:
        return self.is_array and self.text[self._start + 1 :].strip() == "]"

    @cached_property
    def objects(self) -> list[Object]:
        """The first JSON objects: the file's one object, its lines, or its array's elements.

        One that is cut off or broken is given as far as it goes.
        """
        return objects(self._values)

    @cached_property
    def _values(self) -> list[object]:
        if self.opener not in _CLOSERS:
            return []
        text, at = self.text, self._start + self.is_array
        values: list[object] = []
        while len(values) < _VALUES:
            at = _GAP.match(text, at).end()  # type: ignore[union-attr]
            if text[at : at + 1] in ("", "]"):
                break
            try:
                value, at = decode_at(text, at)
            except (ValueError, RecursionError) as error:
                end = error.pos if isinstance(error, json.JSONDecodeError) else len(text)
                value = _closed(text, at, end)
                if not values:
                    self._note(error)
                at = len(text) if self.is_array else text.find("\n{", at) % (len(text) + 1)
            values.append(value)
        return values

    @property
    def first(self) -> Object:
        return self.objects[0] if self.objects else {}

    def has(self, *keys: str) -> bool:
        """Whether one of the first objects has all these keys."""
        return any(all(key in item for key in keys) for item in self.objects)

    @property
    def has_message_text(self) -> bool:
        """Whether the first objects hold messages with words in them, in whatever layout."""
        waiting = [item.get(key) for item in self.objects for key in _MESSAGE_KEYS]
        while waiting:
            value = waiting.pop()
            if isinstance(value, list):
                waiting += value
            elif isinstance(value, dict):
                if any(as_text(value.get(key)).strip() for key in ("text", "content")):
                    return True
                waiting += value.values()
        return False

    def why_unknown(self) -> str:
        if not self.opener:
            return "it is empty"
        for magic, packing in _OTHER_PACKINGS.items():
            if self.data.startswith(magic):
                return f"it is packed with {packing}: unpack it first (zip and zstd are read as they are)"
        if self.is_database:
            return "it is a SQLite database of an unknown shape" if self.file else sqlite.NEEDS_A_FILE
        if self.data.startswith(b"CRYODAT1"):
            return "it is part of a Cryo Vault 0.2 store: take in its folder with `cryo merge`"
        if self.has("role", "content"):
            return 'these are bare messages: wrap them as {"messages": [...]}'
        if self.has("type", "session_id"):
            return "these are stream events: use `cryo add --stream`"
        if self.text.startswith(("```", "//", "/*"), self._start) and "{" in self.text:
            return "it begins with a code fence or a comment, which JSON does not allow"
        if self._fault:
            return self._fault
        if self.objects:
            return 'this JSON is in no known format: a session needs "messages", each with a "role"'
        return f"it is in no known format {KNOWN_FORMATS}"

    def _note(self, error: Exception) -> None:
        if isinstance(error, RecursionError):
            self._fault = limits.TOO_DEEP
        elif isinstance(error, json.JSONDecodeError) and not self.partial:
            self._fault = f"line {error.lineno}, column {error.colno}: {syntax_fault(error)}"


def _closed(text: str, start: int, end: int) -> object:
    """The value that begins at `start`, closed at the last comma, colon or bracket before `end`."""
    closers: list[str] = []
    cut, missing_value = start, ""
    for count, token in enumerate(_TOKEN.finditer(text, start, end)):
        mark = text[token.start()]
        if count > _TOKENS or len(closers) > 100:
            break
        if mark == '"':
            continue
        if mark in _CLOSERS:
            closers.append(_CLOSERS[mark])
        elif mark in "]}" and closers:
            closers.pop()
        cut = token.start() if mark == "," else token.end()
        missing_value = "null" if mark == ":" else ""
    try:
        return json.loads(text[start:cut] + missing_value + "".join(reversed(closers)))
    except ValueError:
        return None
