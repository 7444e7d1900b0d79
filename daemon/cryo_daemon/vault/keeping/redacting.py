"""Redacting what is already stored: finding what would go, so that it can be shown before it does."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

from msgspec import Struct, structs

from cryo_daemon.store.conversation import Conversation
from cryo_daemon.store.records import Entry, entry_of, message_of
from cryo_daemon.text.redaction import Redactor
from cryo_daemon.vault import privacy
from cryo_daemon.vault.indexes import INLINE_BYTES
from cryo_daemon.vault.keeping import backups
from cryo_daemon.vault.keeping.corrections import HEAD_TEXTS, MARK, Corrections, whole_text
from cryo_daemon.vault.reader import Reader
from cryo_daemon.vault.task import Task
from cryo_daemon.vault.vault import Vault

_CONTEXT = 30
_PROGRESS_STEP = 200


class Place(Struct):
    """A message, or without a number a conversation's title, project or metadata."""

    id: str
    number: int | None
    # Its first new mark, with a little of what leads up to it.
    excerpt: str


class Survey(Struct):
    corrections: Corrections
    kinds: Counter[str]
    places: list[Place]

    def note(self, id: str, number: int | None, old: str, new: str) -> None:
        had = Counter(MARK.findall(old))
        fresh = Counter(MARK.findall(new)) - had
        self.kinds.update({mark[1:-1].partition(":")[2]: count for mark, count in fresh.items()})
        mark = next((mark for mark in MARK.finditer(new) if mark[0] in fresh), None)
        excerpt = new[max(0, mark.start() - _CONTEXT) : mark.end()] if mark else ""
        self.places.append(Place(id, number, excerpt))


class Redacted(Struct):
    # Set-aside damage that was removed, because it may have held the secrets.
    set_aside: list[str]
    backups: list[str]


class _Host(Protocol):
    def progress(self, label: str, done: int, total: int | None) -> None: ...


def survey(reader: Reader, ids: Sequence[str], known_secrets: Collection[str]) -> Survey:
    """Looks at everything in these conversations: hidden messages, branches and earlier titles."""
    redactor = privacy.redactor(reader.vault.settings, known_secrets)
    if reader.text_bytes(ids) > INLINE_BYTES:
        return reader.offload(_survey, ids, redactor, host=reader.task)
    return _survey(reader, reader.task, ids, redactor)


def redact(vault: Vault, found: Survey, task: Task) -> Redacted:
    return Redacted(found.corrections.carry_out(vault, task), backups.known(vault))


def _survey(reader: Reader, host: _Host, ids: Sequence[str], redactor: Redactor) -> Survey:
    found = Survey(Corrections(), Counter(), [])
    for done, id in enumerate(ids):
        if done % _PROGRESS_STEP == 0:
            host.progress("Looking for secrets", done, len(ids))
        _examine(reader.conversation(id), redactor, found)
    return found


def _examine(conversation: Conversation, redactor: Redactor, found: Survey) -> None:
    key, texts = conversation.key, set[str]()

    def entries() -> Iterator[tuple[int, Entry]]:
        for piece in filter(None, map(conversation.read, conversation.spans)):
            texts.update(filter(None, (getattr(piece.head, name) for name in HEAD_TEXTS)))
            yield from enumerate(piece.entries, piece.first)

    identities: dict[int, bytes] = {}
    redacted = redactor.following()
    for number, entry in entries():
        message = message_of(entry)
        if (clean := redacted(message)) is not message:
            identities = identities or conversation.identities()
            new = structs.replace(entry_of(clean), identity=identities[number])
            found.corrections.replace_entry(key, number, entry, new)
            found.note(key[1:], number, whole_text(entry), whole_text(new))
    for text in sorted(texts):
        if (clean_text := redactor.json_text(text)) != text:
            found.corrections.replace_text(key, text, clean_text)
            found.note(key[1:], None, text, clean_text)
