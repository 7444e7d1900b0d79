"""Replaces secrets by `[redacted:KIND]`.

Invariants:
- Redacting twice gives what redacting once gave, and what holds no secret comes back as the same object.
- Time is linear in the length of the text, whatever the text.
- Nothing is compiled until the first text arrives.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cryo_protocol.sessions import Marks, Message, Session

if TYPE_CHECKING:
    from cryo_daemon.text.secrets.scan import Scanner

# Raise it whenever the rules change, so that sources are read again.
REDACTION_VERSION = 4

# Taking one secret out can expose another, so a text is scanned until it is clean. Real texts need two
# scans; one contrived to need more than this is withheld whole.
MAX_SCANS = 8
# How deep JSON inside the strings of JSON is still read as JSON.
MAX_JSON_LAYERS = 3


class Redactor:
    """Immutable, thread-safe and picklable. `known` are secrets to redact wherever they stand."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._known = frozenset(known) - {""}

    def __reduce__(self) -> tuple[type["Redactor"], tuple[frozenset[str]]]:
        return Redactor, (self._known,)

    def with_secrets(self, secrets: Iterable[str]) -> "Redactor":
        return Redactor(self._known.union(secrets))

    @property
    def knows_numbers(self) -> bool:
        """Whether a secret may stand in JSON outside any string."""
        return any(secret.isdigit() for secret in self._known)

    @cached_property
    def replacements(self) -> list[str]:
        """Every text that may take the place of a secret."""
        from cryo_daemon.text.secrets.results import WITHHELD
        from cryo_daemon.text.secrets.scan import KINDS

        kinds = {*KINDS, "text", "authorization", "cookie", "password", "secret"}
        return [WITHHELD, *(f"[redacted:{kind}]" for kind in kinds)]

    def knows(self, text: str) -> bool:
        """Whether it holds one of the known secrets."""
        return any(secret in text for secret in self._known)

    def may_match(self, text: str) -> bool:
        """A quick test, which is false only if no line or run of lines holds a secret."""
        return self._scanner.may_match(_encode(text))

    def text(self, text: str) -> str:
        data = _encode(text)
        for scan in range(MAX_SCANS):
            redacted = self._scanner.redact(data)
            if redacted is data:
                return data.decode(errors="surrogatepass") if scan else text
            data = redacted
        return "[redacted:text]"

    def json_text(self, text: str, layers: int = MAX_JSON_LAYERS) -> str:
        """Like `text`, but JSON stays valid, escapes are decoded, and a key can mark its value as secret."""
        if not text:
            return text
        from cryo_daemon.text.secrets import json_strings

        if not layers or not json_strings.is_json(text):
            return self.text(text)
        suspects = json_strings.strings_to_scan(text, self.may_match)
        if not suspects:
            return text

        def redact(name: str, string: str) -> str:
            if string in suspects or string.isdigit():  # A bare number may be a known secret.
                string = self.json_text(string, layers - 1)
            kind = None if "[redacted:" in string else json_strings.kind_by_name(name, string)
            return f"[redacted:{kind}]" if kind else string

        return json_strings.redact_strings(text, redact)

    def messages(self, messages: Sequence[Message], earlier: Iterable[Message] = ()) -> list[Message]:
        """Redacts the messages, and withholds the results of calls that read secrets.

        Where `messages` is only part of a conversation, `earlier` is what precedes it: the calls are there.
        """
        return list(map(self.for_conversation(earlier), messages))

    def for_conversation(self, earlier: Iterable[Message] = ()) -> Callable[[Message], Message]:
        """A function that redacts one conversation's messages, which it must be given in order."""
        from cryo_daemon.text.secrets.results import SecretResults

        results = SecretResults()
        for message in earlier:
            results.withhold(message)
        return lambda message: self._message(results.withhold(message))

    def session(self, session: Session, earlier: Iterable[Message] = ()) -> Session:
        redacted = replace(
            session,
            title=session.title and self.text(session.title),
            project=session.project and self.text(session.project),
            metadata_json=self.json_text(session.metadata_json),
            messages=self.messages(session.messages, earlier),
            marks=session.marks and self.marks(session.marks),
        )
        return session if redacted == session else redacted

    def marks(self, marks: Marks) -> Marks:
        return replace(
            marks,
            tags=tuple(map(self.text, marks.tags)),
            title=marks.title and self.text(marks.title),
            note=marks.note and self.text(marks.note),
            source_title=marks.source_title and self.text(marks.source_title),
        )

    @cached_property
    def _scanner(self) -> "Scanner":
        from cryo_daemon.text.secrets.scan import Scanner

        return Scanner(map(_encode, self._known))

    def _message(self, message: Message) -> Message:
        content = self.text(message.content)
        if content is message.content and not (
            message.tool_calls or message.tool_outputs or message.metadata_json or message.speaker
        ):
            return message
        redacted = replace(
            message,
            content=content,
            tool_calls=message.tool_calls
            and [
                replace(call, name=self.text(call.name), arguments=self.json_text(call.arguments))
                for call in message.tool_calls
            ],
            tool_outputs=message.tool_outputs
            and [replace(output, content=self.json_text(output.content)) for output in message.tool_outputs],
            metadata_json=self.json_text(message.metadata_json),
            speaker=message.speaker and self.text(message.speaker),
        )
        return message if redacted == message else redacted


def count_removed(verbatim: Session, redacted: Session) -> tuple[int, int]:
    """How many secrets, and how many whole tool results, `Redactor.session` took out."""
    from cryo_daemon.text.secrets.results import WITHHELD

    def count_markers(*texts: str | None) -> int:
        return sum(text.count("[redacted:") - text.count(WITHHELD) for text in texts if text)

    secrets = count_markers(redacted.title, redacted.project, redacted.metadata_json)
    secrets -= count_markers(verbatim.title, verbatim.project, verbatim.metadata_json)
    results = 0
    for old, new in zip(verbatim.messages, redacted.messages, strict=True):
        if new is not old:
            secrets += max(0, count_markers(*_texts(new)) - count_markers(*_texts(old)))
            results += _results(new).count(WITHHELD) - _results(old).count(WITHHELD)
    return secrets, results


def _texts(message: Message) -> list[str | None]:
    calls = [text for call in message.tool_calls or () for text in (call.name, call.arguments)]
    outputs = [output.content for output in message.tool_outputs or ()]
    return [message.content, message.speaker, message.metadata_json, *calls, *outputs]


def _results(message: Message) -> list[str]:
    return [output.content for output in message.tool_outputs or ()] or [message.content]


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
