"""A JSON document of any size, an element at a time.

Invariants:
- Only one chunk is in memory, and the current element or a short run of them.
- An element that does not fit is parsed again once the buffer has doubled, so the time stays linear.
- Every string that comes out is valid Unicode.
- A broken element comes out as a BadInput value and reading goes on. BadInput is raised only
  where the next element cannot be found.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO, Any

import msgspec

from cryo_daemon.ingest import limits
from cryo_daemon.ingest.values import valid_text, valid_value
from cryo_protocol.errors import BadInput

_CHUNK = limits.MB
# At most this many characters of an array are parsed at once.
_RUN_LENGTH = 256 << 10
# A fault this near the end of the buffer may only be a word or an escape that was cut in two.
_MAX_TOKEN_LENGTH = 16
# Files that were joined end to end have a byte order mark at each seam.
BLANK = re.compile("[ \t\r\n\ufeff]*")
_BRACKET = re.compile(r'(?:[^][{}"]++|"(?:[^"\\]++|\\.)*+")*+([][{}])', re.DOTALL)
# A program that writes a space after a colon also writes one after a comma.
_FIRST_KEY = re.compile(r'\{"\w{1,40}":( ?)')
decode_at = json.JSONDecoder().raw_decode


def syntax_fault(error: json.JSONDecodeError) -> str:
    return f"it is not valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting').lower()}"


class JsonStream:
    def __init__(self, utf8: IO[bytes]) -> None:
        self._stream = utf8
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._text = ""
        self._at = 0
        self._ended = self._may_guess = False
        self._lines_dropped = 0
        self._began = self._counted = 0
        # Of the element last given, where it is in an array.
        self._ordinal = 0
        # The element last given as compact JSON, unless it is large or had to be mended.
        self.compact: bytes | None = None
        # The length of each other array that has been passed in a wrapper, by its key.
        self._other_arrays: dict[str, int] = {}

    def elements(self, within: tuple[str, ...] = ()) -> Iterator[Any]:
        """Each value at the top level, and of an array its elements. `within` leads to a wrapped array."""
        if within:
            self._descend(within)
            yield from self._array()
            return
        while first := self.peek():
            if first == "[":
                yield from self._array()
                continue
            self._ordinal = 0
            try:
                yield self._value()
            except _Broken as fault:
                yield BadInput(str(fault))
                self._skip_to_next_line()

    def other_arrays(self) -> dict[str, int]:
        """After the last element of a wrapped array: the length of each other array beside it, by its key."""
        while self.peek() == ",":
            self._at += 1
            self.peek()
            self._pass_over(self._value())
        return self._other_arrays

    def place(self) -> str:
        """Where the element last given begins."""
        self._lines_dropped += self._text.count("\n", self._counted, self._began)
        self._counted = self._began
        line = f"line {self._lines_dropped + 1}"
        return f"{line}, element {self._ordinal}" if self._ordinal else line

    def peek(self) -> str:
        """The next character that is not blank, or "" at the end."""
        while True:
            self._at = BLANK.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def _array(self) -> Iterator[Any]:
        self._expect("[")
        self._ordinal = 0
        while (first := self.peek()) != "]":
            if not first:
                raise BadInput("it ends before its array does: the file is incomplete")
            if self._may_guess:
                yield from self._runs()
            self._ordinal += 1
            try:
                yield self._value()
            except _Broken as fault:
                broken = BadInput(f"{self.place()}: {fault}")
                if first not in "[{" or not self._skip_brackets():
                    raise broken from None
                yield BadInput(str(fault))
            if self.peek() not in ("]", ""):
                self._expect(",")
        self._at += 1

    def _runs(self) -> Iterator[Any]:
        """Some of an array's next objects, but never its last. They are parsed several at a time.

        msgspec is quicker than `decode_at`, but must be told where to stop. So we guess that the objects all
        start alike. If the guess is wrong, the text before it is not a list of values, and fails to parse.
        Whatever fails is left to `decode_at`, and so is the rest of the buffer.
        """
        self._may_guess = False
        while opening := _FIRST_KEY.match(self._text, self._at):
            seam = f"}},{opening[1]}{opening[0]}"
            if not (end := 1 + self._text.rfind(seam, self._at, self._at + _RUN_LENGTH)):
                return
            try:
                values = msgspec.json.decode(f"[{self._text[self._at : end]}]")
                compacts = list(map(msgspec.json.encode, values))
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                return
            self._began, self._at = self._at, self._text.index("{", end)
            for value, self.compact in zip(values, compacts, strict=True):
                self._ordinal += 1
                yield value

    def _descend(self, keys: tuple[str, ...]) -> None:
        for wanted in keys:
            self._expect("{")
            while self.peek() and (key := self._value()) != wanted:
                self._pass_over(key)
                self._expect(",")
            self._expect(":")

    def _pass_over(self, key: object) -> None:
        self._expect(":")
        if self.peek() == "[":
            self._other_arrays[str(key)] = sum(1 for _ in self._array())
        else:
            self._value()

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            self._began = self._at
            raise BadInput(f"{self.place()}: it is not valid JSON: expecting {mark!r}")
        self._at += 1

    def _value(self) -> Any:
        # The parser's error for a cut element is slow to make, since it counts all the lines before it.
        if len(self._text) - self._at < _CHUNK // 16:
            self._fill()
        while True:
            self._began = self._at
            try:
                value, end = decode_at(self._text, self._at)
                # A number that was cut in two parses too.
                is_whole = isinstance(value, dict | list | str) or end < len(self._text) - _MAX_TOKEN_LENGTH
                if is_whole or not self._fill():
                    self._at = end
                    value = self._checked(value)
                    self._release_if_large()
                    return value
            except json.JSONDecodeError as error:
                error.doc = ""  # It would keep the old buffer alive beside the new one.
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - _MAX_TOKEN_LENGTH
                if not (cut and self._fill()):
                    ended = error.msg.startswith("Unterminated") or error.pos >= len(self._text)
                    raise _Broken("it is cut short" if ended else syntax_fault(error)) from None
            except RecursionError:
                self._at = self._began
                raise _Broken(limits.TOO_DEEP) from None
            except ValueError:
                raise _Broken("a number in it has too many digits") from None

    def _release_if_large(self) -> None:
        """Frees the text of the element just parsed, all but its line breaks, by which places are counted."""
        if self._at - self._began > _CHUNK:
            self._lines_dropped += self._text.count("\n", self._counted, self._began)
            breaks = self._text.count("\n", self._began, self._at)
            self._text = "\n" * breaks + self._text[self._at :]
            self._at, self._began, self._counted = breaks, 0, 0

    def _checked(self, value: Any) -> Any:
        try:
            # By far the quickest way to learn that no string holds a surrogate.
            compact = msgspec.json.encode(value)
            self.compact = compact if len(compact) < _CHUNK else None
        except UnicodeEncodeError:
            self.compact = None
            written = self._text[self._began : self._at]
            return valid_value(value) if valid_text(written) == written else BadInput(limits.NOT_UTF8)
        return value

    def _fill(self) -> bool:
        """Drops what was consumed and reads on. At the end it changes nothing and returns False."""
        held = len(self._text) - self._at
        if self._ended:
            return False
        if held > limits.ELEMENT:
            raise BadInput(f"{self.place()}: {limits.TOO_LONG}")
        data = self._stream.read(max(_CHUNK, min(held, limits.ELEMENT - held + 1)))
        self._ended = not data
        more = self._decoder.decode(data, final=self._ended)
        del data
        if self._ended and not more:
            return False
        if "\n" in self._text:  # Most exports are one line, and this is far quicker than counting.
            self._lines_dropped += self._text.count("\n", self._counted, self._at)
        self._text = self._text[self._at :] + more
        self._at = self._began = self._counted = 0
        # The elements of a run are not told apart in the text, so they must all be on one line.
        self._may_guess = "\n" not in self._text
        return True

    def _skip_to_next_line(self) -> None:
        while (found := self._text.find("\n{", self._at)) < 0:
            self._at = max(self._at, len(self._text) - 1)
            if not self._fill():
                found = len(self._text)
                break
        self._at = found

    def _skip_brackets(self) -> bool:
        depth = 0
        # `_at` stays at the element's start, so the limit on its length holds here too.
        passed = 0
        while True:
            if found := _BRACKET.match(self._text, self._at + passed):
                passed = found.end() - self._at
                depth += 1 if found[1] in "[{" else -1
                if depth == 0:
                    self._at += passed
                    return True
                if depth > limits.HEAD:
                    return False
            elif not self._fill():
                return False


class _Broken(BadInput):
    """The value at the cursor cannot be parsed."""
