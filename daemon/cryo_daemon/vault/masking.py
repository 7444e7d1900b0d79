"""Hiding secrets in what goes to an AI client."""

from collections.abc import Sequence

from cryo_daemon.store.records import Entry, entry_of, message_of
from cryo_daemon.text.redaction import Redactor

# How far back the call may lie that a tool's result answers.
_CALL_DISTANCE = 16


class Masking:
    def __init__(self, redactor: Redactor) -> None:
        self.redactor = redactor

    def text(self, text: str) -> str:
        return self.redactor.text(text)

    def entry(self, entries: Sequence[Entry], index: int) -> Entry:
        entry = entries[index]
        # What a result may show depends on what its call read.
        earlier = entries[max(0, index - _CALL_DISTANCE) : index] if entry.tool_outputs else ()
        message = message_of(entry)
        [masked] = self.redactor.messages([message], [message_of(one) for one in earlier if one.tool_calls])
        return entry if masked is message else entry_of(masked)
