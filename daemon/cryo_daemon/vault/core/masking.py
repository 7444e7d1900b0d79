"""Hiding secrets in what goes to an AI client."""

import re
from collections.abc import Iterator, Sequence

from cryo_daemon.store.records import Entry, entry_of, message_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.text.redaction import Redactor
from cryo_daemon.vault.core import tool_call_lookback
from cryo_protocol.sessions import Message


class Masking:
    def __init__(self, redactor: Redactor, snapshot: Snapshot) -> None:
        # A search caches masked text under `rules`.
        self.redactor = self.rules = redactor
        self._snapshot = snapshot

    def text(self, text: str) -> str:
        return self.redactor.text(text)

    def outside_marks(self, literal: str) -> list[str]:
        """The pieces of a folded text that are in the stored text too, wherever it is in a masked one."""
        marks = self.redactor.replacements
        return [piece for piece in re.split(r"[][]", literal) if not any(piece in mark for mark in marks)]

    def entry(self, entries: Sequence[Entry], index: int, key: str, number: int) -> Entry:
        """Mask `entries[index]`, which is message `number` of the conversation `key`."""

        def preceding() -> Iterator[Message]:
            yield from (message_of(entries[before]) for before in reversed(range(index)))
            yield from tool_call_lookback.stored_before(self._snapshot, key, number - index)

        message = message_of(entries[index])
        [masked] = self.redactor.messages([message], tool_call_lookback.context_for([message], preceding()))
        return entries[index] if masked is message else entry_of(masked)
