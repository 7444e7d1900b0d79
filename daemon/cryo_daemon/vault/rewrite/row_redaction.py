"""Redacting the rows of an original.

A text that a message holds is only a placeholder here, and follows the message. Every other string is
redacted by the usual rules, whatever field it is in, with two additions:

- A vendor's opaque fields are kept, since a session cannot be resumed without them.
- When a tool's result is withheld, so are its copies. Those are the texts in a row that names the call (in an
  export's object: in the part that names it), and any string that shares a line with the result.

Going through a row string by string is slow, so only rows with a suspect string get that treatment.
"""

import contextlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from msgspec import structs

from cryo_daemon.store.originals.records import Blob, Chunk, Form, Row
from cryo_daemon.store.originals.remainder import (
    MARK,
    PLACEHOLDER,
    Encoder,
    is_opaque,
    without_line_numbers,
    without_marks,
)
from cryo_daemon.store.records import Entry
from cryo_daemon.text.redaction import Redactor
from cryo_daemon.text.secrets import json_strings
from cryo_daemon.text.secrets.results import WITHHELD, may_be_a_result
from cryo_daemon.text.secrets.sources import reads_secrets

_UNUSUAL_ESCAPE = re.compile(rb"\\u(?!00[01])|\\/")
_PATH_KEYS = ("cwd", "path")
_MIN_SHARED_LINE = 12
# With more suspects than this, going through every row is quicker than looking for each.
_MAX_SOUGHT = 32
_MAX_REMEMBERED_CALLS = 32
_BATCH_SIZE, _MAX_BATCHED_LENGTH = 128, 200


class RowRedactor:
    """For the rows of one conversation, which it must be given in order."""

    def __init__(self, redactor: Redactor, secret_calls: Iterable[str] = ()) -> None:
        self._redactor = redactor
        self._secret_calls = dict.fromkeys(secret_calls)
        self._secret_lines: set[str] = set()
        # What `survey` found: a row needs a closer look if it holds any of these.
        self._sought: list[bytes] = []
        self._calls_sought: list[bytes] = []
        self._unparsed: set[bytes] = set()
        self._takes_all = False

    def learn(self, verbatim: Sequence[Entry], redacted: Sequence[Entry]) -> None:
        """Note which results these messages have lost, and which calls still wait for a secret one."""
        calls = {id: arguments for entry in verbatim for _, arguments, id in entry.tool_calls or () if id}
        for old, new in zip(verbatim, redacted, strict=True):
            for (id, text), (_, kept) in zip(old.tool_outputs or (), new.tool_outputs or (), strict=True):
                calls.pop(id or "", None)
                if kept == WITHHELD:
                    self._secret_calls.update({id: None} if id else {})
                    lines = map(str.strip, without_line_numbers(text).splitlines())
                    self._secret_lines.update(line for line in lines if len(line) >= _MIN_SHARED_LINE)
        self._secret_lines.discard(WITHHELD)
        self._note_calls(calls)

    def survey(self, encoder: Encoder) -> None:
        """Find the suspect strings of the next rows, from the encoder that made them."""
        self._note_calls(encoder.calls)
        named = {*self._recent_calls(), *encoder.literals.intersection(self._secret_calls)}
        self._calls_sought = list(map(_as_in_json, named))
        suspects = [*self._suspects(encoder.literals), *filter(self._redactor.knows, encoder.opaque)]
        self._takes_all = len(suspects) > _MAX_SOUGHT or self._redactor.knows_numbers
        self._sought = [_as_in_json(max(re.split(f"{MARK}.?", text), key=len)) for text in suspects]
        self._unparsed = encoder.unparsed

    def redacted(self, chunk: Chunk) -> Chunk:
        """Its rows must have been surveyed. A row without secrets stays the same object."""
        rows = []
        for row in chunk.rows:
            text = row.text
            names_a_call = any(id in text for id in self._calls_sought)
            if (
                self._takes_all
                or names_a_call
                or any(s in text for s in self._sought)
                or text in self._unparsed
            ):
                old = text.decode(errors="surrogateescape")
                if (new := self._row(old, chunk.file.form, names_a_call)) != old:
                    text = new.encode(errors="surrogateescape")
                    row = structs.replace(row, text=text if MARK in old else without_marks(text))
            rows.append(row)
        file = structs.replace(chunk.file, path=self._redactor.text(chunk.file.path))
        return structs.replace(chunk, rows=rows, file=file, secret_calls=self._recent_calls())

    def _recent_calls(self) -> list[str]:
        return list(self._secret_calls)[-_MAX_REMEMBERED_CALLS:]

    def _note_calls(self, calls: dict[str, str]) -> None:
        self._secret_calls.update({id: None for id, arguments in calls.items() if reads_secrets(arguments)})

    def _suspects(self, literals: Collection[str]) -> list[str]:
        short = [text for text in literals if len(text) <= _MAX_BATCHED_LENGTH]
        found = json_strings.secret_names(short)
        singly = [text for text in literals if len(text) > _MAX_BATCHED_LENGTH or '"' in text]
        for start in range(0, len(short), _BATCH_SIZE):
            if self._redactor.may_match("\n".join(batch := short[start : start + _BATCH_SIZE])):
                singly += batch
        found += [text for text in singly if self._redactor.json_text(text) is not text]
        return found + [text for text in literals if self._secret_lines and self._shares_a_line(text)]

    def _shares_a_line(self, text: str) -> bool:
        lines = without_line_numbers(text).splitlines()
        return not self._secret_lines.isdisjoint(line.strip() for line in lines) or (
            not self._secret_lines.isdisjoint(line[1:].strip() for line in lines)  # As in a diff.
        )

    def _row(self, text: str, form: Form, names_a_call: bool) -> str:
        if not json_strings.is_json(text):
            if names_a_call or any(_as_in_json(line).decode() in text for line in self._secret_lines):
                return WITHHELD
            # A torn line, or two rows on one. Its whole strings go first, so that their escapes are read.
            with contextlib.suppress(ValueError):
                text = json_strings.redact_strings(text, self._string)
            return self._redactor.text(text)
        if names_a_call:
            narrowed = text if form is Form.ROWS else json.dumps(self._near_calls(text), ensure_ascii=False)
            is_narrowed = form is not Form.ROWS and PLACEHOLDER.findall(narrowed) == PLACEHOLDER.findall(text)
            text = narrowed if is_narrowed else json_strings.redact_strings(text, _without_result)
        return json_strings.redact_strings(text, self._string)

    def _near_calls(self, text: str) -> Any:
        def withheld(members: dict[str, Any]) -> Any:
            if self._secret_calls.keys().isdisjoint(v for v in members.values() if isinstance(v, str)):
                return {k: _withheld_value(v) if k in self._secret_calls else v for k, v in members.items()}
            return _withheld_value(members)

        return json.loads(text, object_hook=withheld)

    def _string(self, name: str, string: str) -> str:
        if is_opaque(name, string) and not self._redactor.knows(string):
            return string
        if MARK in string:
            return _between_placeholders(string, self._plain)
        string = self._plain(string)
        kind = None if "[redacted:" in string else json_strings.kind_by_name(name, string)
        return f"[redacted:{kind}]" if kind else string

    def _plain(self, text: str) -> str:
        return (
            WITHHELD if self._secret_lines and self._shares_a_line(text) else self._redactor.json_text(text)
        )


def redacted_file(blob: Blob, redactor: Redactor) -> Blob:
    """An attachment that is not UTF-8 text is kept as it is."""
    try:
        text = blob.data.decode()
    except UnicodeDecodeError:
        return blob
    return blob if (clean := redactor.json_text(text)) is text else Blob.of(clean.encode(errors="replace"))


def surveyed(rows: Iterable[Row]) -> Encoder:
    """Encode stored rows once more, only to learn their strings and calls."""

    def with_distinct_keys(members: list[tuple[str, object]]) -> dict[str, object]:
        return {f"{key}{MARK}{at}" if MARK in key else key: value for at, (key, value) in enumerate(members)}

    encoder = Encoder([])
    for row in rows:
        try:
            again = encoder.row(json.loads(row.text, object_pairs_hook=with_distinct_keys), 0)
            is_ours = again.text not in encoder.unparsed and not _UNUSUAL_ESCAPE.search(row.text)
        except (ValueError, RecursionError):
            is_ours = False
        if not is_ours:  # Its strings may be escaped in another way than they would be looked for.
            encoder.unparsed.add(row.text)
    return encoder


def _as_in_json(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="backslashreplace")


def _between_placeholders(string: str, redact: Callable[[str], str]) -> str:
    pieces = PLACEHOLDER.split(string)
    pieces[::2] = [piece and redact(piece) for piece in pieces[::2]]
    return "".join(pieces)


def _without_result(name: str, string: str) -> str:
    def withheld(piece: str) -> str:
        is_text = ("=" in piece or len(piece.split()) > 1) and not name.lower().endswith(_PATH_KEYS)
        return WITHHELD if (is_text and not is_opaque(name, piece)) or may_be_a_result(name, piece) else piece

    return _between_placeholders(string, withheld)


def _withheld_value(value: object) -> Any:
    return json.loads(json_strings.redact_strings(json.dumps(value, ensure_ascii=False), _without_result))
