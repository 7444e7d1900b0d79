"""What the importer of a transcript writes into, row by row.

The log collects messages and hands them on as `Found` sessions. A file that is read from its start gives a
whole copy of each conversation, in several parts if it is long or was rewound. A resumed read can only
append, so a rewind makes it start again.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from enum import IntEnum
from itertools import chain
from typing import Any

from msgspec import Struct

from cryo_daemon.ingest import limits
from cryo_daemon.ingest.blocks import prompt_title, stamped
from cryo_daemon.ingest.echoes import mark_echoes
from cryo_daemon.ingest.findings import Found
from cryo_daemon.ingest.originals import Original
from cryo_daemon.ingest.rows import Rows
from cryo_daemon.ingest.source import Source
from cryo_protocol.sessions import Message, Session, TokenUsage


class TitleRank(IntEnum):
    """A title is replaced by a later one of at least its rank, except that the first prompt stays."""

    COMMAND = 1
    PROMPT = 2
    SUMMARY = 3
    GENERATED = 4
    CHOSEN = 5


class StartAgain(Exception):
    """A resumed read has met a row that changes what came before."""


class Conversation(Struct, array_like=True):
    """What is remembered of a conversation between reads. It holds none of its text."""

    id: str
    project: str | None = None
    parent: str | None = None
    model: str | None = None
    created_at: int | None = None
    updated_at: int | None = None
    title_rank: int = 0
    # The offset of the row that gave the title, or None if the title came from another file.
    title_offset: int | None = 0
    # Whether any of its messages have been handed on.
    begun: bool = False
    forked_from: str | None = None
    metadata_json: str = ""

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
    def __init__(self, source: Source, rows: Rows, memory: Memory, *, resumed: bool = False) -> None:
        self.source = source
        self.rows = rows
        self.resumed = resumed
        self._memory = memory
        # The importer's notes, which are saved between reads. They are small, plain data, and hold no text.
        self.notes = memory.notes
        # The importer's notes for this read alone. They cover the whole file unless `resumed` is set.
        self.scratch: dict[str, Any] = {}
        self.current = memory.conversations.get(memory.current or "")
        # Whether the rows are only a part of their conversations, so that they can only be appended.
        self.is_partial = False
        # Whether the current row is in another file than the one being read.
        self.is_elsewhere = False
        # Roughly the bytes that wait to be handed on.
        self.size = 0
        self.last_title: str | None = None
        self._waiting: dict[str, dict[str, list[Message]]] = {}
        self._titles: dict[str, str | None] = {}
        self._titles_for: dict[str, tuple[str, TitleRank, int | None]] = {}
        # The parts that a rewind has ended, and the conversations that still need a last part.
        self._ready: list[Found] = []
        self._unfinished: set[str] = set()
        # By conversation: the length of its thread, that length when it got its title, and after a rewind.
        self._lengths: Counter[str] = Counter()
        self._titled_at: dict[str, int] = {}
        self._keeps: dict[str, int] = {}
        # By conversation: the file's own rows and side files that wait to be handed on.
        self._originals: dict[str, list[Original]] = {}
        self._usage: dict[str, list[TokenUsage]] = {}

    @property
    def place(self) -> int:
        """The current end of the thread, to give to `rewind`."""
        return self._lengths[self.current.id] if self.current else 0

    def enter(self, name: str) -> Conversation:
        """The rows that follow belong to the conversation with this id."""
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
            if conversation.title_rank < TitleRank.PROMPT:
                title, is_weak = prompt_title(message)
                if not (is_weak and conversation.title_rank):
                    self.entitle(title, TitleRank.COMMAND if is_weak else TitleRank.PROMPT)
        mark_echoes(messages, self._memory.awaited)
        conversation.saw(time)
        self._waiting.setdefault(conversation.id, {})[name] = messages
        self._lengths[conversation.id] += len(messages)

    def count(self, usage: list[TokenUsage]) -> None:
        """Adds token counts to the current conversation. A reply may be counted again, as it grows."""
        if usage and self.current:
            self._usage.setdefault(self.current.id, []).extend(usage)
            self._waiting.setdefault(self.current.id, {})

    def keep_rows(self) -> None:
        """Gives the rows just read to the current conversation. Until one has a message, they wait."""
        known = self._memory.conversations
        with_messages = (one for one in chain([self.current], reversed(known.values())) if one)
        owner = next((one.id for one in with_messages if one.begun or self._waiting.get(one.id)), None)
        if owner is None:
            return
        original = self.rows.original(f"{next(iter(known))}/{self.source.path.name}")
        kept = self._originals.setdefault(owner, [])
        if original.rows and not (kept and kept[-1].continues_with(original)):
            kept.append(original)
        # Rows are kept beside the messages, and most of their bytes are gone once they are encoded.
        self.size += sum([one.size for one in (original, *self.source.side_files)]) // 4
        kept[:0], self.source.side_files = self.source.side_files, []
        if kept:
            self._waiting.setdefault(owner, {})

    @property
    def has_begun(self) -> bool:
        return any(one.begun for one in self._memory.conversations.values())

    def rewind(self, place: int) -> None:
        """Turns everything since `place` into a branch. In a resumed read, raises `StartAgain` instead."""
        if self.resumed:
            raise StartAgain
        if self.is_partial or self.current is None or place >= self.place:
            return
        name = self.current.id
        if name in self._waiting:
            self._ready.append(self._found(name, self._waiting.pop(name), more=True))
        self._lengths[name] = self._keeps[name] = place
        if self.current.title_rank <= TitleRank.PROMPT and self._titled_at.get(name, 0) >= place:
            self.current.title_rank = 0

    def entitle(self, title: str, rank: TitleRank, *, holder_of: str | None = None) -> None:
        """Offers a title to the current conversation, or to the one that holds the row `holder_of`."""
        if not title:
            return
        self.last_title = title
        offset = None if self.is_elsewhere else self.rows.offset
        if holder_of is None or (self.current and holder_of in self._waiting.get(self.current.id, ())):
            self._entitle(title, rank, offset)
        else:
            self._titles_for[holder_of] = (title, rank, offset)

    def _entitle(self, title: str, rank: TitleRank, offset: int | None) -> None:
        if self.current and rank >= self.current.title_rank:
            self.current.title_rank, self.current.title_offset = rank, offset
            self._titles[self.current.id], self._titled_at[self.current.id] = title, self.place
            self._waiting.setdefault(self.current.id, {})

    def drain(
        self, title_of: Callable[[Conversation], str | None], *, extend: bool, more: bool = False
    ) -> Iterator[Found]:
        """Hands on what waits. `title_of` recovers a title that an earlier read found."""
        self.is_partial |= extend
        ready, waiting = self._ready, self._waiting
        self._ready, self._waiting, self.size = [], {}, 0
        yield from ready
        for name in () if more else sorted(self._unfinished):
            waiting.setdefault(name, {})
        for name, turns in waiting.items():
            known = self._memory.conversations[name]
            if turns or known.begun:
                if known.title_rank and name not in self._titles:
                    self._titles[name] = title_of(known)
                yield self._found(name, turns, more=more and not (self.is_partial or self.resumed))

    def _found(self, name: str, turns: dict[str, list[Message]], *, more: bool) -> Found:
        known = self._memory.conversations[name]
        session = Session(
            name,
            self._titles.get(name),
            model=known.model,
            created_at=known.created_at,
            metadata_json=known.metadata_json,
            messages=[message for turn in turns.values() for message in turn],
            updated_at=known.updated_at,
            project=known.project,
            parent=known.parent,
            forked_from=known.forked_from,
            token_usage=self._usage.pop(name, []),
        )
        extends = known.begun or self.is_partial
        known.begun = True
        if more:
            self._unfinished.add(name)
        return Found(
            session,
            extends,
            self.resumed and extends,
            more,
            self._keeps.pop(name, None),
            self._originals.pop(name, []),
        )
