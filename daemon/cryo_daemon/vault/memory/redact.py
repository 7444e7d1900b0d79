"""Replacing a memory's text with a redacted copy, made here or taken from another store."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct, structs

from cryo_daemon.store.conversation import StoredConversation
from cryo_daemon.store.records import Delta, memory_key
from cryo_daemon.text.redaction import Redactor
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.memory import codec, repository_of
from cryo_daemon.vault.memory.masking import masker
from cryo_daemon.vault.memory.rules.change import MemoryChange
from cryo_daemon.vault.memory.rules.records import (
    FREE_TEXT,
    MAX_NAME_LENGTH,
    MAX_SUMMARY_LENGTH,
    Provenance,
    Record,
)
from cryo_daemon.vault.memory.rules.trust import OPERATOR
from cryo_daemon.vault.rewrite.redaction_patches import is_redaction
from cryo_daemon.vault.rewrite.scrub import scrub


class MemoryText(Struct, frozen=True):
    """All the free text of a memory: the `FREE_TEXT` of its record, its provenance, and its payload."""

    values: tuple[str | tuple[str, ...] | None, ...]
    provenance: Provenance
    payload: str

    @classmethod
    def of(cls, record: Record, payload: str) -> "MemoryText":
        return cls(tuple(getattr(record, name) for name in FREE_TEXT), record.provenance, payload)

    @property
    def summary(self) -> str:
        return str(self.values[0])

    @property
    def texts(self) -> list[str]:
        values = (*self.values, self.provenance.author_agent, self.provenance.task_id, self.payload)
        return ["\n".join(value) if isinstance(value, tuple) else value or "" for value in values]

    @property
    def fields(self) -> dict[str, Any]:
        """The fields to set in the record. Its vector is dropped, since it is of the old summary."""
        changed = {"provenance": self.provenance, "redacted": True, "vector": b"", "vector_model": ""}
        return {**dict(zip(FREE_TEXT, self.values, strict=True)), **changed}

    def redacted(self, redactor: Redactor) -> "MemoryText":
        def clean(text: str | None, longest: int | None = None) -> str | None:
            return text and redactor.text(text)[:longest]  # A mark can be longer than its secret.

        values = [
            tuple(map(redactor.text, value)) if isinstance(value, tuple) else clean(value)
            for value in self.values[1:]
        ]
        source, *names = structs.astuple(self.provenance)
        return MemoryText(
            (clean(self.summary, MAX_SUMMARY_LENGTH), *values),
            Provenance(source, *(clean(name, MAX_NAME_LENGTH) for name in names)),
            redactor.json_text(self.payload),
        )

    def is_redaction_of(self, other: "MemoryText") -> bool:
        """Whether only secrets differ. A looser test would let an import rewrite a trusted record."""
        pairs = zip(self.texts, other.texts, strict=True)
        return self != other and all(ours == theirs or is_redaction(ours, theirs) for ours, theirs in pairs)


def every_text(memory: StoredConversation) -> list[MemoryText]:
    """The distinct texts in its headers, latest first. Only an interrupted redaction leaves several."""
    payload = "".join(entry.content for _, entry in memory.entries([codec.PAYLOAD_NUMBER]))
    deltas = filter(None, map(memory.read, sorted(memory.locations, key=lambda span: -span.revision)))
    records = (codec.RECORD.decode(delta.head.metadata_json) for delta in deltas)
    return list(dict.fromkeys(MemoryText.of(record, payload) for record in records))


def replace_texts(
    vault: Vault, by_id: Mapping[str, MemoryText], task: Task, *, is_audited: bool = True
) -> list[str]:
    """Leave no byte of these memories' earlier text. Returns the set-aside files that were removed."""

    def decide(change: MemoryChange) -> None:
        records = [*filter(None, map(change.get, by_id))]
        for record in records:
            change.amend(record, **by_id[record.id].fields)
        if records and is_audited:
            change.log("redact", "redacted", records)

    with vault.rewrites.foreground(task):
        # This comes first, or a later change would write the repository's old text to the store again.
        repository_of(vault).change(OPERATOR, decide)
        masked = masker(vault)
        revise = _TextReplacement(
            {memory_key(id): (text, masked(text.summary)) for id, text in by_id.items()}
        )
        return scrub(vault, [memory_key(id) for id in by_id], revise, None, task, "Redacting")


class _TextReplacement(Struct):
    # For each key, the new text and its masked summary, which is what is indexed.
    by_key: dict[str, tuple[MemoryText, str]]

    def __call__(self, delta: Delta) -> Delta:
        text, indexed = self.by_key[delta.key]
        record = structs.replace(codec.RECORD.decode(delta.head.metadata_json), **text.fields)
        head = structs.replace(delta.head, metadata_json=msgspec.json.encode(record).decode())
        contents = {codec.SUMMARY_NUMBER: indexed, codec.PAYLOAD_NUMBER: text.payload}
        entries = [
            structs.replace(entry, content=contents[number])
            for number, entry in enumerate(delta.entries, delta.first)
        ]
        return Delta(delta.key, head, delta.first, entries)
