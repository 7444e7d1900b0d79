"""What hooks add to a conversation: hand-over notes, memories, warnings given, a missing summary.

Each is a hidden message of the conversation itself, so it is backed up, merged and purged with it. It is
stored as a branch, so that a later copy of the transcript still extends the thread. Its identity is one that
`add_log` cannot give a message, so that tool cannot forge a note.
"""

import time
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from cryo_daemon.ingest.values import as_object, embedded
from cryo_daemon.store import identity
from cryo_daemon.store.columns import Array
from cryo_daemon.store.conversation import StoredConversation
from cryo_daemon.store.copy import Copy
from cryo_daemon.store.flags import ECHO, HIDDEN, ROLE_BITS
from cryo_daemon.store.records import Entry, conversation_key, id_of
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.store.tree import now
from cryo_daemon.vault.core import privacy
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.errors import NotFound
from cryo_protocol.sessions import ROLES, Message, Session

MAX_NOTE_LENGTH = 6000
BYTES_PER_TOKEN = 4


class SessionOutline:
    """A conversation's messages by kind, as numbers in order. Making one decodes no text."""

    def __init__(self, conversation: StoredConversation) -> None:
        self.conversation = conversation
        self.id = id_of(conversation.key)
        thread, beside, flags = conversation.layout()
        is_system = flags & ROLE_BITS == ROLES.index("system")
        original = thread[flags[thread] & ECHO == 0]
        self.injected: Array = original[is_system[original]]
        # What the user and the model said and did.
        self.work: Array = original[~is_system[original]]
        # Of those, the prompts and replies, and then the hidden rest, such as tool calls and their results.
        self.said: Array = self.work[flags[self.work] & HIDDEN == 0]
        self.done: Array = self.work[flags[self.work] & HIDDEN != 0]
        self.notes: Array = beside[is_system[beside]]

    @classmethod
    def of(cls, reader: Reader, id: str) -> "SessionOutline | None":
        try:
            return cls(reader.conversation(id))
        except NotFound:
            return None

    def metadata_of(self, numbers: Array) -> Iterator[tuple[int, dict[str, Any]]]:
        """These messages' metadata, the last first."""
        return _metadata(self.conversation.entries(numbers[::-1].tolist()))

    def noted(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """The metadata of the messages that `add` wrote, the last first."""
        entries = self.conversation.entries(self.notes[::-1].tolist())
        return _metadata(
            (number, entry) for number, entry in entries if entry.identity == _note_identity(entry.id)
        )

    def last_handover(self) -> int:
        return next((at for at, metadata in self.noted() if metadata.get("compaction") == "handover"), 0)

    def memories(self) -> Iterator[int]:
        return (at for at, metadata in self.noted() if "memory" in metadata)

    def was_compacted_after(self, number: int) -> bool:
        later = self.injected[self.injected > number]
        return any(metadata.get("compaction") == "boundary" for _, metadata in self.metadata_of(later))

    def has_grown(self, since: int, tokens: int) -> bool:
        left = tokens * BYTES_PER_TOKEN
        for _, entry in self.conversation.entries(self.work[self.work > since].tolist()):
            if (left := left - len(entry.text().encode())) <= 0:
                return True
        return False


def _metadata(entries: Iterable[tuple[int, Entry]]) -> Iterator[tuple[int, dict[str, Any]]]:
    return ((at, as_object(embedded(entry.metadata_json))) for at, entry in entries if entry.metadata_json)


def _note_identity(id: str | None) -> bytes:
    return identity.digest("note", id)


def add(vault: Vault, id: str, text: str, metadata: dict[str, object], *, echo: bool = False) -> int:
    """Durable on return, and redacted whatever the settings say. Returns its number."""
    own_id = f"cryo-{now()}"
    message = Message(
        "system",
        privacy.redactor(vault.settings).text(text.encode(errors="replace").decode()),
        id=own_id,
        key=_note_identity(own_id).hex(),
        metadata_json=msgspec.json.encode(metadata).decode(),
        created_at=int(time.time()),
        hidden=True,
        branch=True,
        echo=echo,
    )

    def edit(transaction: Transaction) -> int:
        tree = transaction.existing(conversation_key(id))
        if tree is None or tree.head.deleted > 0:
            raise NotFound("The session is not in the archive.")
        transaction.add(tree.extend(Copy.of(Session(id, messages=[message]))))
        return tree.head.count

    return vault.commit(edit)
