"""A row's *remainder*: its JSON, with a placeholder for each text that a message already holds.

Text is so stored only once, and redacting a message reaches its original too. A placeholder is U+FDD0, which
Unicode reserves for a program's own use, and one character that says which text of a message is meant:

    i  its id                     c  its content
    o  its tool output            u  that output without the line numbers that Claude Code adds
    a  its call's arguments       j  the same, as a JSON value instead of a string
    0 to 9  one of those arguments
    b  an attachment, in base64   !  U+FDD0 itself

The row lists the messages and the attachments in the order of its placeholders. A string that holds compact
JSON, as a database's column does, is stored as `{U+FDD0 s: value}`, so that its texts are found too.
"""

import base64
import binascii
import bisect
import json
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import structs

from cryo_daemon.store.marks import MARKER, MARKER_ARGUMENTS
from cryo_daemon.store.originals.records import Blob, Chunk, Row, steps_of
from cryo_daemon.store.records import Entry

MARK = "\ufdd0"
PLACEHOLDER = re.compile(f"({MARK}.)")
LOST = "[lost]"
LEFT_OUT = "[attachment left out]"

_PLACEHOLDER_IN_JSON = re.compile(f'"{MARK}j"|{MARK}(.)'.encode())
_EMBEDDED, _ID, _CONTENT, _ARGUMENTS, _OUTPUT = (MARK + code for code in "sicao")
_ARGUMENT_KEYS = frozenset({"input", "arguments", "args"})
_ID_KEYS = ("call_id", "callID", "toolCallId", "id")
# A vendor's signatures and encrypted reasoning. They look like secrets, but a session cannot do without them.
_OPAQUE_KEYS = frozenset({
    "signature", "thoughtSignature", "thought_signature", "thinkingSignature", "encrypted_content",
    "encryptedContent", "reasoningOpaque", "data",
})  # fmt: skip
_SPECIAL_KEYS = _ARGUMENT_KEYS | _OPAQUE_KEYS
# One alphabet of base64. Vendors' keys are shorter, or have a separator among their first characters.
_OPAQUE = re.compile(r"[A-Za-z0-9+/]{100,}+={0,2}|[A-Za-z0-9]{7}[\w-]{93,}+={0,2}", re.ASCII)
_LINE_NUMBER = re.compile(r"^ *\d+[→\t]", re.MULTILINE)
# PNG, JPEG, GIF, WebP and WAV, and PDF, by how their base64 begins. A data URL says what it holds.
_MEDIA = re.compile(
    r"(data:(?:image|audio|video|application/pdf)[\w.+/-]*;base64,)|iVBORw0KGgo|/9j/|R0lGOD|UklGR|JVBERi"
)
# A shorter text could be a word of the format itself, such as "user".
_MIN_LENGTH = 8
# A longer string is searched for the next few messages, each of which must start within `_MAX_GAP`.
_MIN_SEARCHED, _MESSAGES_AHEAD, _MAX_GAP = 40, 4, 4096
# A chat in a text file can have long runs of messages that are too short to be replaced.
_MESSAGES_AHEAD_IN_TEXT = 100
_MAX_DEPTH = 100
_LINES = msgspec.json.Encoder()

# A message's number, and the placeholder for one of its texts.
_Reference = tuple[int, str]


class Encoder:
    """Makes the remainders of one batch of rows. They number messages by place in `entries`, from 1."""

    def __init__(self, entries: Sequence[Entry], max_attachment: int = 0) -> None:
        # What the redactor must look at: the strings and keys that were kept, and other tool calls by id.
        self.literals: set[str] = set()
        self.calls: dict[str, str] = {}
        self.opaque: set[str] = set()
        # The rows that were kept as they are, and so are not among the above.
        self.unparsed: set[bytes] = set()
        # The last row's attachments, each with how many of its messages came before.
        self.attachments: list[tuple[Blob, int]] = []
        self._max_attachment = max_attachment
        self._entries = entries
        # By text: the message that has it, or its placeholder and the several messages that have it.
        self._unique: dict[str, _Reference] = {}
        self._repeated: dict[str, tuple[str, list[int]]] = {}
        # The keys and the other strings that are known to be stored just as they are.
        self._plain_keys: set[str] = set()
        self._plain_strings: set[str] = set()
        # The references of all rows in order, and where the last row's begin. The first is a dummy.
        self._references: list[_Reference] = [(0, "")]
        self._row_start = 1
        # The last row's references to a text that several messages have: their positions, and those messages.
        self._ambiguous: list[tuple[int, list[int]]] = []
        # The position at which each reference first occurs, among the first `_surveyed` references.
        self._firsts: dict[_Reference, int] = {}
        self._surveyed = 0
        # A call's id stays in the text, where it shows the redactor which rows belong to the call.
        self._call_ids = call_ids = set[str | None]()
        for entry in entries:
            if entry.tool_calls or entry.tool_outputs:
                call_ids.update([id for _, _, id in entry.tool_calls or ()])
                call_ids.update([id for id, _ in entry.tool_outputs or ()])
        self._ids, learn = set[str](), self._learn
        for number, entry in enumerate(entries, 1):
            if (id := entry.id) and len(id) >= _MIN_LENGTH and id not in call_ids:
                learn(id, _ID, number)
                self._ids.add(id)
            learn(entry.content, _CONTENT, number)
            if entry.tool_calls:
                learn(entry.tool_calls[0][1], _ARGUMENTS, number)
            if entry.tool_outputs:
                learn(output := entry.tool_outputs[0][1], _OUTPUT, number)
                if _LINE_NUMBER.match(output):
                    learn(without_line_numbers(output), MARK + "u", number)

    @property
    def introduced(self) -> list[int]:
        """The messages whose id or text the last row was the first to give. Other rows only quote them."""
        firsts = self._first_positions()
        return [one[0] for one in self._references[self._row_start :] if firsts[one] >= self._row_start]

    def row(self, value: object, checksum: int) -> Row:
        """`value` is parsed JSON, or the bytes of a line that is to be kept as it is."""
        self._row_start, self.attachments, self._ambiguous = len(self._references), [], []
        if not isinstance(value, bytes):
            try:
                text = msgspec.json.encode(self._encoded(value, 0))
            except RecursionError:
                return self.row(msgspec.json.encode(value), checksum)
            if self._ambiguous:
                self._prefer_own_messages()
            kept = [blob.hash for blob, _ in self.attachments if len(blob.data) <= self._max_attachment]
            numbers = map(operator.itemgetter(0), self._references[self._row_start :])
            return Row(checksum, text, steps_of(numbers), kept)
        self.unparsed.add(text := without_marks(value))
        return Row(checksum, text)

    def _encoded(self, value: Any, depth: int) -> Any:
        if type(value) is dict:
            return self._object(value, depth)
        if type(value) is str:
            return self._string(value, depth)
        return self._list(value, depth) if type(value) is list else value

    def _object(self, value: dict[str, Any], depth: int) -> object:
        """An import spends more time here than anywhere else, so the common cases make no calls."""
        if depth > _MAX_DEPTH:
            raise RecursionError
        if not self._plain_keys.issuperset(value):
            if not self._ids.isdisjoint(value):
                return self._with_known_keys(value, depth)
            self.literals.update(value)
            if not _SPECIAL_KEYS.isdisjoint(value) or MARK in "".join(value):
                return self._with_special_keys(value, depth)
            self._plain_keys.update(value)
        encoded = value.copy()
        for key, item in value.items():
            kind = type(item)
            if kind is str:
                if item in self._unique:
                    self._references.append(reference := self._unique[item])
                    encoded[key] = reference[1]
                elif item not in self._plain_strings:
                    encoded[key] = self._string(item, depth)
            elif kind is dict:
                encoded[key] = self._object(item, depth + 1)
            elif kind is list and item:
                encoded[key] = self._list(item, depth + 1)
        return encoded

    def _list(self, value: list[Any], depth: int) -> list[Any]:
        if depth > _MAX_DEPTH:
            raise RecursionError
        if len(value) == 1 and type(value[0]) is str:
            return [self._string(value[0], depth + 1)]
        return [self._encoded(item, depth + 1) for item in value]

    def _with_special_keys(self, value: dict[str, Any], depth: int) -> dict[str, Any]:
        encoded = {}
        for key, item in value.items():
            if key in _ARGUMENT_KEYS and (call := self._call(item, value)):
                item = call
            elif type(item) is not str:
                item = self._encoded(item, depth + 1)
            elif is_opaque(key, item):
                self.opaque.add(item)
            elif item not in self._plain_strings:
                item = self._string(item, depth)
            encoded[key.replace(MARK, MARK + "!")] = item
        return encoded

    def _with_known_keys(self, value: dict[str, Any], depth: int) -> msgspec.Raw:
        """ChatGPT's keys are ids of messages. Equal placeholders are told apart by their order."""
        members = [
            {self._string(key, _MAX_DEPTH): self._encoded(item, depth + 1)} for key, item in value.items()
        ]
        # Only the outermost braces are next to a line break, since JSON has none of its own.
        return msgspec.Raw(_LINES.encode_lines(members).replace(b"}\n{", b",").rstrip())

    def _call(self, arguments: object, holder: dict[str, Any]) -> str | None:
        """The placeholder for a message's arguments. Any other call is noted, and encoded as usual."""
        text = msgspec.json.encode(arguments).decode() if type(arguments) is dict else arguments
        if type(text) is not str:
            return None
        call_id = next((holder[key] for key in _ID_KEYS if type(holder.get(key)) is str), None)
        # A subagent's call may have the same arguments as a message's, and only its id tells them apart.
        placeholder = self._placeholder_of(text)
        if not placeholder or (call_id and self._call_ids.isdisjoint((call_id, None))):
            if call_id:
                self.calls[call_id] = text
            return None
        if not isinstance(arguments, dict) or placeholder != _ARGUMENTS:
            return None
        self._string(text, 0)
        for position, argument in zip("0123456789", arguments.values(), strict=False):
            if type(argument) is str and len(argument) >= _MIN_SEARCHED:
                self._learn(argument, MARK + position, self._references[-1][0])
                self._plain_strings.discard(argument)
        return MARK + "j"

    def _string(self, text: str, depth: int) -> Any:
        if text in self._unique:
            self._references.append(reference := self._unique[text])
            return reference[1]
        if text in self._repeated:
            # Of several messages with this text, take the next one: rows and messages are in the same order.
            placeholder, numbers = self._repeated[text]
            self._ambiguous.append((len(self._references), numbers))
            self._references.append((_next_from(numbers, self._references[-1][0]), placeholder))
            return placeholder
        if len(text) >= _MIN_SEARCHED:
            if (media := _MEDIA.match(text)) and (attached := self._attachment(text, len(media[1] or ""))):
                return attached
            if text.startswith(('{"', '[{"')) and depth < _MAX_DEPTH and (value := _compact_json(text)):
                return {_EMBEDDED: self._encoded(value, depth + 1)}
            if spliced := self._spliced(text, _MESSAGES_AHEAD if depth else _MESSAGES_AHEAD_IN_TEXT):
                return spliced
        self.literals.add(text)
        if MARK in text:
            return text.replace(MARK, MARK + "!")
        self._plain_strings.add(text)
        return text

    def _spliced(self, text: str, max_ahead: int) -> str | None:
        """Replace the next messages where they are parts of a longer string, as in a chat's text file."""
        pieces, at, last = [], 0, self._references[-1][0]
        for number in range(max(last, 1), len(self._entries) + 1):
            if number > last + max_ahead:
                break
            entry = self._entries[number - 1]
            placeholder, wanted = _CONTENT, entry.content
            if entry.tool_outputs and len(entry.tool_outputs[0][1]) >= _MIN_LENGTH:
                placeholder, wanted = _OUTPUT, entry.tool_outputs[0][1]
            start = text.find(wanted, at, at + len(wanted) + _MAX_GAP) if len(wanted) >= _MIN_LENGTH else -1
            if start >= 0 and (number, placeholder) not in self._first_positions():
                self._references.append((number, placeholder))
                pieces += [text[at:start], placeholder]
                at, last = start + len(wanted), number
        if not pieces:
            return None
        pieces.append(text[at:])
        self.literals.update(pieces[::2])
        pieces[::2] = [piece.replace(MARK, MARK + "!") for piece in pieces[::2]]
        return "".join(pieces)

    def _attachment(self, text: str, start: int) -> str | None:
        try:
            data = base64.b64decode(text[start:], validate=True)
        except (binascii.Error, ValueError):
            return None
        if base64.b64encode(data[-(len(data) % 3 or 3) :]).decode() != text[-4:]:
            return None  # It would not be written back in the same way.
        self.attachments.append((Blob.of(data), len(self._references) - self._row_start))
        self.literals.add(text[:start])
        return text[:start] + (MARK + "b" if len(data) <= self._max_attachment else LEFT_OUT)

    def _learn(self, text: str, placeholder: str, number: int) -> None:
        if len(text) < _MIN_LENGTH:
            return
        if text in self._repeated:
            known_as, numbers = self._repeated[text]
            if known_as == placeholder:
                numbers.append(number)
        elif text not in self._unique:
            self._unique[text] = number, placeholder
        elif self._unique[text][1] == placeholder:
            self._repeated[text] = placeholder, [self._unique.pop(text)[0], number]

    def _placeholder_of(self, text: str) -> str | None:
        return self._unique[text][1] if text in self._unique else self._repeated.get(text, (None,))[0]

    def _prefer_own_messages(self) -> None:
        """Correct a reference to an earlier message, if one of the row's own has the same text.

        A row's own messages are those whose ids it is the first to give, which may be after their text.
        """
        firsts = self._first_positions()
        own = {
            number
            for number, placeholder in self._references[self._row_start :]
            if placeholder == _ID and firsts[number, _ID] >= self._row_start
        }
        first_own = min(own, default=0)
        for position, numbers in self._ambiguous:
            number, placeholder = self._references[position]
            if number < first_own and (better := _next_from(numbers, first_own)) in own:
                self._references[position] = reference = better, placeholder
                firsts.setdefault(reference, position)

    def _first_positions(self) -> dict[_Reference, int]:
        for position in range(self._surveyed, len(self._references)):
            self._firsts.setdefault(self._references[position], position)
        self._surveyed = len(self._references)
        return self._firsts


def expanded(row: Row, entries: Mapping[int, Entry], read_blob: Callable[[bytes], bytes | None]) -> bytes:
    """The row as its source had it. A message or attachment that is not there reads as `LOST`."""
    numbers, hashes = iter(row.numbers), iter(row.attachments)

    def replace(match: re.Match[bytes]) -> bytes:
        code = (match[1] or b"j").decode("latin-1")
        if code in "!s":
            return match[0]
        if code == "b":
            data = read_blob(next(hashes, b""))
            return LOST.encode() if data is None else base64.b64encode(data)
        entry = entries.get(next(numbers, 0))
        text = _text(entry, code) if entry else None
        text = text and text.replace(MARK, MARK + "!")
        if code == "j":
            return text.encode() if text and text.startswith("{") else msgspec.json.encode({"text": LOST})
        return msgspec.json.encode(LOST if text is None else text)[1:-1]

    text = _PLACEHOLDER_IN_JSON.sub(replace, row.text)
    if _EMBEDDED.encode() in row.text:
        text = msgspec.json.encode(json.loads(text, object_hook=_with_json_embedded))
    # This comes last, or a key of the source's own could be taken for the one that marks embedded JSON.
    return text.replace(f"{MARK}!".encode(), MARK.encode())


def without_messages(chunk: Chunk, purged: Mapping[int, str | None]) -> list[Chunk]:
    """The rows that are left when some messages are purged. `purged` has the id of each, by number.

    A row that refers to no message goes, since it may repeat any of them. A row that only names one as its
    parent stays, with that id written out.
    """

    def revise(position: int, row: Row) -> Row | None:
        numbers, kept = iter(row.numbers), list[int]()
        if 0 in row.numbers or not row.steps or max(row.numbers) in purged:
            return None

        def replace(match: re.Match[bytes]) -> bytes:
            if match[1] not in (b"b", b"!", b"s"):
                if (number := next(numbers, 0)) in purged and match[1] == b"i":
                    return msgspec.json.encode((purged[number] or "").replace(MARK, MARK + "!"))[1:-1]
                kept.append(number)
            return match[0]

        text = _PLACEHOLDER_IN_JSON.sub(replace, row.text)
        kept += numbers
        return (
            structs.replace(row, text=text, steps=steps_of(kept)) if purged.keys().isdisjoint(kept) else None
        )

    return chunk.revised(revise)


def without_marks(line: bytes) -> bytes:
    """For a row that is kept as it is, and so must have nothing that reads as a placeholder."""
    return line.replace(MARK.encode(), rb"\ufdd0")


def is_opaque(key: str, value: str) -> bool:
    # Of fields called "data", only Anthropic's redacted thinking is opaque, and it starts with E.
    return (
        key in _OPAQUE_KEYS and (key != "data" or value[:1] == "E") and _OPAQUE.fullmatch(value) is not None
    )


def without_line_numbers(output: str) -> str:
    return _LINE_NUMBER.sub("", output.partition("\n\n<system-reminder>")[0])


def _next_from(numbers: list[int], start: int) -> int:
    """The first of the sorted numbers that is at least `start`, or else the last."""
    return numbers[bisect.bisect_left(numbers, start, 0, len(numbers) - 1)]


def _text(entry: Entry, code: str) -> str | None:
    if code in "ic":
        return entry.id if code == "i" else entry.content
    if code in "ou":
        output = entry.tool_outputs[0][1] if entry.tool_outputs else None
        return without_line_numbers(output) if output and code == "u" else output
    arguments = entry.tool_calls[0][1] if entry.tool_calls else None
    if not code.isdecimal():
        return arguments
    if arguments == MARKER_ARGUMENTS:
        return MARKER
    try:
        return str([*json.loads(arguments or "").values()][int(code)])
    except (ValueError, AttributeError, IndexError):
        return None


def _compact_json(text: str) -> object:
    """The value, if writing it again gives the same text."""
    try:
        value = msgspec.json.decode(text)
        return value if msgspec.json.encode(value).decode() == text else None
    except (msgspec.DecodeError, RecursionError):
        return None


def _with_json_embedded(members: dict[str, Any]) -> object:
    return msgspec.json.encode(members[_EMBEDDED]).decode() if _EMBEDDED in members else members
