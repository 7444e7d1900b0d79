"""What the log and the blocks hold. These are stored as arrays: add fields only at the end, with a default.

A *conversation* is a tree of entries that only grows, numbered from 1 in order of arrival, and a
head that says which of them form the thread that shows. Each change writes a *delta*: the new head
and the new entries. The conversation is all its deltas' entries under the head of highest revision.
"""

from typing import Annotated

from msgspec import Meta, Struct

from cryo_protocol.sessions import ROLES, Message, ToolCall, ToolOutput

# A key is one of these letters, then an id. Each letter is a name space of its own.
CONVERSATION = "c"
MEMORY = "m"
AUDIT = "a"
PURGED = "p"

_ROLE_CODES = {role: code for code, role in enumerate(ROLES)}

# Decoding refuses values that a table's columns cannot hold. A writer would run out of memory long before.
MAX_ENTRIES = 1 << 27
Number = Annotated[int, Meta(gt=0, le=MAX_ENTRIES)]
Count = Annotated[int, Meta(ge=0, le=MAX_ENTRIES)]
Time = Annotated[int, Meta(gt=-(1 << 61), lt=1 << 61)]
Version = Annotated[int, Meta(gt=0, lt=1 << 31)]
MAX_TOKENS = (1 << 31) - 1
Tokens = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
# The first and last numbers of a run of entries, and their flags. See `flags.py`.
Correction = tuple[Number, Number, Annotated[int, Meta(ge=0, lt=256)]]


class Entry(Struct, array_like=True, omit_defaults=True, gc=False):
    """A stored message."""

    role: Annotated[int, Meta(ge=0, lt=len(ROLES))]
    content: str
    created_at: Time | None = None
    id: str | None = None
    parent_id: str | None = None
    hidden: bool = False
    model: str | None = None
    metadata_json: str = ""
    tool_calls: list[tuple[str, str, str | None]] | None = None
    tool_outputs: list[tuple[str | None, str]] | None = None
    speaker: str | None = None
    # The number of its parent (0 at a root), where that is not the entry before it.
    follows: Count | None = None
    # Stored only where it cannot be worked out cheaply: see `identity.py`.
    identity: bytes | None = None
    redacted: bool = False
    echo: bool = False
    muted: bool = False
    # Set on the way into a tree and out of a reader. What is stored is `HeadRecord.inherited`.
    inherited: bool = False

    def text(self) -> str:
        """The text that a search looks at: the speaker, content, tool calls and tool outputs."""
        if not (self.tool_calls or self.tool_outputs or self.speaker):
            return self.content
        parts = [f"{self.speaker}: {self.content}" if self.speaker else self.content]
        parts += [f"{name} {arguments}" for name, arguments, _ in self.tool_calls or ()]
        parts += [content for _, content in self.tool_outputs or ()]
        return "\n".join(filter(None, parts))


class Purge(Struct, array_like=True, frozen=True, order=True, gc=False):
    """One purge of a key, as its tombstone lists it."""

    # In microseconds.
    at: int
    # The concatenated hashes of the messages and titles that were purged. None if they were not recorded.
    fingerprints: bytes | None


class Mark(Struct, array_like=True, frozen=True, gc=False):
    """One decision of the user's about a conversation. `marks.py` has the kinds."""

    kind: int
    subject: bytes
    # By `clock.py`, or 0 if it came from a file.
    at: Time
    machine: bytes
    # None if the decision was to clear the mark.
    value: str | None


class HeadRecord(Struct, array_like=True, omit_defaults=True, gc=False):
    """A conversation's state after one change."""

    revision: Annotated[int, Meta(gt=0, lt=1 << 31)]
    # The highest message number so far.
    count: Count
    # Microseconds at which the conversation first arrived, and seconds at which it last changed.
    arrived: Time
    changed_at: Time

    title: str | None = None
    source: str | None = None
    model: str | None = None
    created_at: Time | None = None
    updated_at: Time | None = None
    # The latest time of a message on the thread.
    spoken_at: int | None = None
    importer: str | None = None
    metadata_json: str = ""
    project: str | None = None
    # The thread as (first, last) runs of numbers; None when it is all of 1..count in order.
    thread: list[tuple[Number, Number]] | None = None
    parent: str | None = None
    people: bool = False
    # Whether the copy that shows came from an AI client.
    untrusted: bool = False
    # While a stream is open: how many of the thread's messages it has sent.
    streamed: Count | None = None
    # Marks: the microsecond at which each was set, or minus that at which it was cleared; 0 if never.
    deleted: int = 0
    private: int = 0
    # In a tombstone: the microsecond of the latest purge, and the purges that have fingerprints.
    # Both stay when the conversation is added again.
    purged: int = 0
    purges: tuple[Purge, ...] = ()
    # The importer's version for the copy that shows, and the highest version of any copy.
    importer_version: Version = 1
    corrected_by: Version = 1
    # The entries whose flags are not those that they were stored with, in order of number.
    corrections: tuple[Correction, ...] = ()
    # The id of the conversation that this one was forked from, and the runs of entries copied from there.
    forked_from: str | None = None
    inherited: tuple[tuple[Number, Number], ...] = ()
    # The user's marks, and the runs of entries that those delete or purge.
    marks: tuple[Mark, ...] = ()
    removed: tuple[tuple[Number, Number], ...] = ()
    # Whether the text of a purged message may still be on the disk.
    erasing: bool = False
    # The name of the machine that sync first brought it from. None if it began on this one.
    machine: str | None = None
    # Set when sync takes in a change: `State.token`, and the revision that the remote has all of, or 0.
    received: tuple[int, int] | None = None

    def decided_at(self) -> int:
        """The time of the user's latest decision, by `clock.py`."""
        return max(abs(self.deleted), abs(self.private), self.purged, *[mark.at for mark in self.marks])


class Reply(Struct, array_like=True, omit_defaults=True, gc=False):
    """A stored `TokenUsage`. See `usage.py`."""

    key: Annotated[bytes, Meta(min_length=8, max_length=8)]
    created_at: Time | None
    model: str
    input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    cache_read_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0
    cache_write_1h_tokens: Tokens = 0


class Delta(Struct, array_like=True, omit_defaults=True, gc=False):
    key: str
    head: HeadRecord
    # The number of the first entry; the others follow on.
    first: Number
    entries: list[Entry]
    # The replies whose token counts are new, or have grown. They need not be among these entries.
    usage: list[Reply] = []


def conversation_key(id: str) -> str:
    return CONVERSATION + id


def memory_key(id: str) -> str:
    return MEMORY + id


def id_of(key: str) -> str:
    return key[1:]


def later_mark(one: int, other: int) -> int:
    """The later of two values of a mark. If they have the same time, setting wins over clearing."""
    return max(one, other, key=lambda mark: (abs(mark), mark))


def entry_of(message: Message) -> Entry:
    calls, outputs = message.tool_calls, message.tool_outputs
    hidden = message.hidden
    if message.inherited and message.role in ("user", "model"):
        # Speech is hidden for being inherited, and must show again if that proves wrong.
        hidden = bool(calls) or message.echo or message.muted
    return Entry(
        _ROLE_CODES[message.role],
        message.content,
        message.created_at,
        message.id,
        message.parent_id,
        hidden,
        message.model,
        message.metadata_json,
        None if calls is None else [(call.name, call.arguments, call.id) for call in calls],
        None if outputs is None else [(output.tool_call_id, output.content) for output in outputs],
        message.speaker,
        None,
        None if message.key is None else bytes.fromhex(message.key),
        message.key is not None,
        message.echo,
        message.muted,
        message.inherited,
    )


def message_of(entry: Entry, number: int | None = None) -> Message:
    calls, outputs = entry.tool_calls, entry.tool_outputs
    return Message(
        ROLES[entry.role],
        entry.content,
        None if calls is None else [ToolCall(*call) for call in calls],
        None if outputs is None else [ToolOutput(tool_call_id=call, content=text) for call, text in outputs],
        entry.id,
        entry.parent_id,
        entry.metadata_json,
        created_at=entry.created_at,
        model=entry.model,
        speaker=entry.speaker,
        hidden=entry.hidden,
        key=entry.identity.hex() if entry.redacted and entry.identity else None,
        echo=entry.echo,
        number=number,
        muted=entry.muted,
        inherited=entry.inherited,
    )
