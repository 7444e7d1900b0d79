"""Taking purged messages out of the rows of an original, so that the file can still be restored and resumed.

A placeholder needs no work, since it now reads as the marker. But rows also hold literal copies: the text
before an importer tidied it, a tool's result in other fields, progress reports, the last prompt. No row is
dropped, because later rows name it as their parent. Instead:

- An object *belongs* to a purged message if it has that message's id, its call's id, or is a row that refers
  to it, and if it holds nothing of a message that stays. All its strings become the marker, except structural
  ones such as ids, types and times.
- Any other string loses the message's whole texts and its lines, unless a message that stays has them too.
- A string that begins as a purged prompt did, or is a purged title, is recognised by its hash. That works for
  rows that arrive when the text is long gone.
- The message's attachments go. An image or a signed thought becomes a block of text, since a vendor refuses
  one that has been altered.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from msgspec import structs

from cryo_daemon.store import marks
from cryo_daemon.store.marks import MARKER
from cryo_daemon.store.originals.records import ATTACHMENTS, Chunk, Form, Row
from cryo_daemon.store.originals.remainder import PLACEHOLDER, is_opaque, without_line_numbers
from cryo_daemon.store.originals.row_values import Object, String, Value, parsed, strings_in, with_value
from cryo_daemon.store.records import Entry

# A shorter text or line is too likely to occur by chance.
_MIN_LENGTH = 8
_START_LENGTH = 48
_OWN_ID_KEYS = ("id", "uuid")
_CALL_ID_KEY = re.compile(r"(?i)id|(parent)?tool_?(use|call)_?id|call_?id")
_ARGUMENT_KEYS = ("input", "arguments", "args")
_STRUCTURAL_KEY = re.compile(
    r"(?:.*_|.*[a-z](?=[A-Z]))?(?i:ids?|uuid|(?:sub)?type|role|kind|model|slug|version|timestamp|time|at|status"
    r"|branch|mode|reason|tier|entrypoint|recipient|channel|parent|children|node|sender|source"
    r"|namespace|effort|kinds|phase|level|origin|detail|agent_path)"
)
# What an importer writes in a message's text for something binary.
_ATTACHMENT = re.compile(r"(?m)^\[(?:image|document|attachment|file|audio)(?:: .*)?\]$")
_TOOL_NAME = re.compile(r"[\w:-]+")
# By the type of a block that cannot be kept, that of the text block which takes its place.
_TEXT_BLOCKS = {"thinking": "text", "image": "text", "document": "text", "input_image": "input_text"}


def start_of(text: str) -> str:
    """Enough of a prompt to know a copy that was cut short or put on one line."""
    return " ".join(text[: 16 * _START_LENGTH].split())[:_START_LENGTH]


def record_of(entry: Entry) -> str:
    """The messages that one record of a source gives have the ids `RECORD`, `RECORD/1` and so on."""
    return (entry.id or "").partition("/")[0]


def texts_of(entry: Entry) -> Iterator[str]:
    yield entry.content.strip()
    for _, output in entry.tool_outputs or ():
        yield without_line_numbers(output).strip()
    for _, arguments, _ in entry.tool_calls or ():
        yield arguments
        yield from (string.text.strip() for string in strings_in(parsed(arguments.encode()), keys=False))


def is_only_a_marker(entry: Entry) -> bool:
    """Whether it is what a transcript that we restored has in the place of a deleted message."""
    texts = [text for text in texts_of(entry) if text and text != marks.MARKER_ARGUMENTS]
    return bool(texts) and not any(text.replace(marks.MARKER, "").strip() for text in texts)


class RowEraser:
    """For the rows of one conversation. It is picklable."""

    def __init__(
        self, purged: Mapping[int, Entry], staying: Iterable[Entry], purged_texts: Collection[bytes]
    ) -> None:
        """`purged` is by the numbers that the rows use. An entry whose text is gone still gives its ids."""
        entries = purged.values()
        self.numbers = set(purged)
        self._records = {record_of(entry) for entry in entries if entry.id}
        self._calls = {id for entry in entries for _, _, id in entry.tool_calls or () if id}
        self._results = {id for entry in entries for id, _ in entry.tool_outputs or () if id}
        self._hashes = set(purged_texts)
        texts = {text for entry in entries if not marks.is_erased(entry) for text in texts_of(entry) if text}
        self._had_attachments = any(map(_ATTACHMENT.search, texts))
        texts |= {piece.strip() for text in texts for piece in _ATTACHMENT.split(text)} - {""}
        # The attachments that rows refer to, before and after.
        self._embedded: set[bytes] = set()
        self._still_embedded: set[bytes] = set()
        self._lines = {line for text in texts for line in _lines_of(text) if len(line) >= _MIN_LENGTH}
        self._staying_records: set[str] = set()
        for entry in staying:
            self._staying_records.add(record_of(entry))
            self._hashes.discard(marks.text_subject(start_of(entry.content)))
            for other in filter(None, texts_of(entry)):
                texts = {text for text in texts if text not in other}
                self._lines.difference_update(_lines_of(other))
        self._staying_records.discard("")
        self._records -= self._staying_records
        self._short_texts = {text for text in texts if len(text) < _MIN_LENGTH}
        # A string may itself hold JSON, in which a text is escaped.
        spellings = {one for text in texts - self._short_texts for one in (text, _escaped(text))}
        self._texts = [(text, _escaped(text).encode()) for text in sorted(spellings, key=len, reverse=True)]

    def survey(self, chunks: Iterable[Chunk]) -> None:
        """Learn which attachments leave the rows. The list of attachments may not know their messages."""
        for chunk in (chunk for chunk in chunks if chunk.series != ATTACHMENTS):
            for row in (row for row in chunk.rows if row.attachments):
                self._embedded.update(row.attachments)
                self._still_embedded.update(self.erased_row(row, chunk.file.form).attachments)

    def keeps_attachment(self, listed: Row) -> bool:
        """`listed` is a row of the list of attachments."""
        if self._embedded.isdisjoint(listed.attachments):
            return self.numbers.isdisjoint(listed.numbers)
        return self._still_embedded.issuperset(listed.attachments)

    def erased(self, chunk: Chunk) -> list[Chunk]:
        if chunk.series == ATTACHMENTS:
            return chunk.revised(lambda _, row: row if self.keeps_attachment(row) else None)
        return [structs.replace(chunk, rows=[self.erased_row(row, chunk.file.form) for row in chunk.rows])]

    def erased_row(self, row: Row, form: Form) -> Row:
        """A row that holds nothing of the purged messages stays the same object."""
        if (before := parsed(row.text, row)) is None:
            line = row.text.decode(errors="surrogateescape")
            line = self._without_copies(line, [text for text, _ in self._texts], form)
            text = line.encode(errors="surrogateescape")
            return row if text == row.text else structs.replace(row, text=text)
        present = [text for text, spelled in self._texts if spelled in row.text]
        lost = set() if form is Form.ROWS else self._attached_after_a_purged_message(before)

        def revised(value: Value, name: str, belongs: bool) -> Value:
            if isinstance(value, String):
                return self._string(value, name, None if belongs else present, lost, form)
            if isinstance(value, list):
                return [revised(item, name, belongs) for item in value]
            if not isinstance(value, Object):
                return value
            belongs = belongs or self._belongs(value, is_row=value is before and form is Form.ROWS)
            return self._as_text_block(value, belongs, lost) or Object(
                [
                    (
                        self._string(key, "", None if belongs else present, lost, form)
                        if " " in key.text
                        else key,
                        revised(item, key.text, belongs),
                    )
                    for key, item in value.members
                ]
            )

        after = revised(before, "", False)
        is_touched = after != before or not self.numbers.isdisjoint(_quoted(before))
        if form is Form.ROWS and row.attachments and is_touched and self._had_attachments:
            lost.update(row.attachments)
            after = revised(before, "", False)
        return row if after == before else with_value(row, after)

    def _belongs(self, value: Object, *, is_row: bool) -> bool:
        named = {key.text: item for key, item in value.members}
        calls = self._results if named.keys().isdisjoint(_ARGUMENT_KEYS) else self._calls
        is_named = False
        for key, item in named.items():
            if isinstance(item, String):
                if key in _OWN_ID_KEYS:
                    numbers = {target for _, target in item.references}
                    if item.text in self._staying_records or numbers - self.numbers:
                        return False
                    is_named |= bool(numbers) or item.text in self._records
                is_named |= item.text in calls and _CALL_ID_KEY.fullmatch(key) is not None
        if not (is_named or is_row):
            return False
        quoted = _quoted(value)
        return quoted <= self.numbers and (is_named or bool(quoted))

    def _attached_after_a_purged_message(self, value: Value) -> set[bytes]:
        """In an export's object, an attachment is that of the message named before it."""
        lost, number = set[bytes](), 0
        for _, target in (reference for string in strings_in(value) for reference in string.references):
            if isinstance(target, int):
                number = target
            elif number in self.numbers:
                lost.add(target)
        return lost

    def _as_text_block(self, value: Object, belongs: bool, lost: set[bytes]) -> Object | None:
        kinds = (item.text for key, item in value.members if key.text == "type" and isinstance(item, String))
        if (kind := _TEXT_BLOCKS.get(next(kinds, ""))) is None:
            return None
        targets = {target for string in strings_in(value) for _, target in string.references}
        if not (belongs or targets & lost or targets & self.numbers):
            return None
        return Object([(String("type"), String(kind)), (String("text"), String(MARKER))])

    def _string(
        self, string: String, name: str, texts: list[str] | None, lost: set[bytes], form: Form
    ) -> String:
        """`texts` are the purged texts to look for. None says that the string belongs to a purged message."""
        if any(code == "b" and (texts is None or target in lost) for code, target in string.references):
            return String(MARKER)
        if _is_structural(name, string.text):
            return string
        pieces = PLACEHOLDER.split(string.text)
        pieces[::2] = [
            piece
            if not piece.strip()
            else MARKER
            if texts is None
            else self._without_copies(piece, texts, form)
            for piece in pieces[::2]
        ]
        return String("".join(pieces), string.references)

    def _without_copies(self, piece: str, texts: list[str], form: Form) -> str:
        if form is Form.TEXT:  # The piece may be many messages long, and short ones have no placeholder.
            for text in self._short_texts:
                piece = re.sub(rf"(?m)(?<!\S){re.escape(text)}(?=\r?$)", MARKER, piece)
        elif piece.strip() in self._short_texts or self._is_known_by_hash(piece):
            return MARKER
        for text in texts:
            piece = piece.replace(text, MARKER)
        if self._lines.isdisjoint(_lines_of(piece)):
            return piece
        return "\n".join(
            line if self._lines.isdisjoint(_lines_of(line)) else MARKER for line in piece.split("\n")
        )

    def _is_known_by_hash(self, piece: str) -> bool:
        candidates = (start_of(piece), piece[:2048]) if self._hashes else ()
        return any(marks.text_subject(one) in self._hashes for one in candidates)


def _is_structural(name: str, text: str) -> bool:
    if name == "name":
        return _TOOL_NAME.fullmatch(text) is not None
    is_word = len(text.split(maxsplit=1)) < 2
    return name == "cwd" or is_opaque(name, text) or (is_word and _STRUCTURAL_KEY.fullmatch(name) is not None)


def _lines_of(text: str) -> Iterator[str]:
    """Without the prefixes of a diff, a quotation or a numbered listing."""
    return (line.lstrip("+->0123456789→ \t").rstrip() for line in text.splitlines())


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _quoted(value: Value) -> set[int | bytes]:
    """The numbers of the messages whose text is in the value. A row names its parent without quoting it."""
    return {target for one in strings_in(value) for code, target in one.references if code not in "ib"}
