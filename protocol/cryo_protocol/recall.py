"""The answers of `around`, `overview` and `drill`."""

from typing import Literal

from msgspec import Struct

from cryo_protocol.archive import Summary
from cryo_protocol.sessions import Message

# Whether an overview lists memories beside its counts, in place of them, or not at all.
Memories = Literal["include", "only", "none"]


class Excerpt(Struct):
    """Some messages of one conversation, in order. Each has its `number`."""

    session: Summary
    messages: list[Message]
    # The number of the message that was asked for, if one was.
    target: int | None = None
    # Whether nothing that could be shown comes before them, or after.
    at_start: bool = False
    at_end: bool = False
    # By a message's number: how many hidden ones were passed over just before it.
    passed_over: dict[int, int] = {}


class Recollection(Struct):
    """A memory: a note that stands for some archived messages."""

    # What `drill` takes.
    key: str
    text: str
    created_at: int | None = None
    # The conversation in which it was written.
    session_id: str | None = None


class Drilled(Struct):
    memory: Recollection
    excerpts: list[Excerpt]


class Busy(Struct):
    session: Summary
    # Its messages within the period, and the number of the first.
    message_count: int
    first: int


class Overview(Struct):
    """Counts are of the messages that show, most first. One without a time has its conversation's start."""

    session_count: int = 0
    message_count: int = 0
    # The times of the first and last of them.
    min_time: int | None = None
    max_time: int | None = None
    # Those without a source are under "".
    sources: dict[str, int] = {}
    roles: dict[str, int] = {}
    projects: dict[str, int] = {}
    # By YYYY-MM-DD, in order; days without a message are left out.
    days: dict[str, int] = {}
    busiest: list[Busy] = []
    memories: list[Recollection] = []
