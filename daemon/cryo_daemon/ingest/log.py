"""What the importer of a transcript writes into, row by row."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any

from msgspec import Struct

from cryo_daemon.ingest import limits
from cryo_daemon.ingest.blocks import stamped
from cryo_daemon.ingest.echoes import mark_echoes
from cryo_daemon.ingest.findings import Found
from cryo_daemon.ingest.rows import Rows
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.values import headline
from cryo_protocol.sessions import Message, Session


class TitleRank(IntEnum):
    """A title gives way to a later one of at least its rank. Of prompts, the first stays."""

    PROMPT = 1
    SUMMARY = 2
    GENERATED = 3
    CHOSEN = 4


class Conversation(Struct, array_like=True):
    """What is remembered of a conversation between reads. It holds none of its text."""

    id: str
    project: str | None = None
    parent: str | None = None
    model: str | None = None
    created_at: int | None = None
    updated_at: int | None = None
    title_rank: int = 0
    # Where the row that gave the title begins.
    title_offset: int = 0
    # Some of its messages have been given out.
    begun: bool = False

    def saw(self, time: int | None) -> None:
        if time is not None:
            self.created_at = time if self.created_at is None else self.created_at
            self.updated_at = max(time, self.updated_at or 0)


class Memory(Struct, array_like=True):
    conversations: dict[str, Conversation] = {}
    current: str | None = None
    notes: dict[str, Any] = {}
    awaited: list[str] = []


class Log:
    def __init__(self, source: Source, rows: Rows, memory: Memory) -> None:
        self.source = source
        self.rows = rows
        self._memory = memory
        # The importer's own, kept between reads: plain data, and never conversation text.
        self.notes = memory.notes
        self.current = memory.conversations.get(memory.current or "")
        # Roughly the bytes that wait to be given out.
        self.size = 0
        self.last_title: str | None = None
        self._waiting: dict[str, dict[str, list[Message]]] = {}
        self._titles: dict[str, str | None] = {}
        self._titles_for: dict[str, tuple[str, TitleRank, int]] = {}

    def enter(self, name: str) -> Conversation:
        """What follows belongs to the conversation with this id."""
        if self.current is None or self.current.id != name:
            self.current = self._memory.conversations.setdefault(name, Conversation(name))
            self._memory.current = name
        return self.current

    def add(
        self, pieces: list[Message], name: str | None, time: int | None, model: str | None = None
    ) -> None:
        """Adds one row's messages. A row without a `name` gets its ordinal, and a repeated one is dropped."""
        conversation = self.current
        assert conversation, "enter a conversation first"
        name = name or f"row-{self.rows.position.rows}"
        if name in self._titles_for:
            self._entitle(*self._titles_for.pop(name))
        messages = stamped(pieces, name, time, model)
        if not messages or name in self._waiting.get(conversation.id, ()):
            return
        for message in messages:
            self.size += limits.checked_size(message) + limits.BESIDE_TEXT
            conversation.model = conversation.model or message.model
            if message.model == conversation.model:
                message.model = None
            if not conversation.title_rank and message.role == "user" and not message.hidden:
                self.entitle(headline(message.content), TitleRank.PROMPT)
        mark_echoes(messages, self._memory.awaited)
        conversation.saw(time)
        self._waiting.setdefault(conversation.id, {})[name] = messages

    def entitle(self, title: str, rank: TitleRank, *, holder_of: str | None = None) -> None:
        """Offers a title to the current conversation, or to the one that holds the row `holder_of`."""
        if not title:
            return
        self.last_title = title
        if holder_of is None or (self.current and holder_of in self._waiting.get(self.current.id, ())):
            self._entitle(title, rank, self.rows.offset)
        else:
            self._titles_for[holder_of] = (title, rank, self.rows.offset)

    def _entitle(self, title: str, rank: TitleRank, offset: int) -> None:
        if self.current and rank >= self.current.title_rank:
            self.current.title_rank, self.current.title_offset = rank, offset
            self._titles[self.current.id] = title
            self._waiting.setdefault(self.current.id, {})

    def drain(self, title_of: Callable[[Conversation], str | None], *, extend: bool) -> Iterator[Found]:
        """Gives out what waits. `title_of` recovers a title that an earlier read found."""
        waiting, self._waiting, self.size = self._waiting, {}, 0
        for name, turns in waiting.items():
            known = self._memory.conversations[name]
            if not turns and not known.begun:
                continue
            if known.title_rank and name not in self._titles:
                self._titles[name] = title_of(known)
            session = Session(
                name,
                self._titles.get(name),
                model=known.model,
                created_at=known.created_at,
                messages=[message for turn in turns.values() for message in turn],
                updated_at=known.updated_at,
                project=known.project,
                parent=known.parent,
            )
            yield Found(session, extends=extend or known.begun)
            known.begun = True
