"""What a program may ask of the daemon, each with the type of its answer.

To add one, define its Struct here and its handler in `cryo_daemon/server/api.py`. Requests travel as maps,
so a field with a default can be added without breaking older peers.
"""

from typing import Generic, TypeVar

from msgspec import Struct

from cryo_protocol.activity import (
    HANDOVER_BUDGET,
    FileHistory,
    Fix,
    Grouping,
    Handover,
    Project,
    Step,
    TouchedFile,
    Usage,
)
from cryo_protocol.archive import Filters, MarkChange, Query, Results, Stats, StreamTally, Summary, Tally
from cryo_protocol.exports import CodeBlock, ExportChoice, Format, NoteTally
from cryo_protocol.recall import Drilled, Excerpt, Memories, Overview
from cryo_protocol.sessions import Marks, Session, StreamEvent

Answer = TypeVar("Answer")


class Request(Struct, Generic[Answer], tag=True, omit_defaults=True, forbid_unknown_fields=True):
    """Unknown fields are refused: a daemon that ignored one would answer another question."""


class AddSessions(Request[Tally]):
    sessions: list[Session]


class AddEvents(Request[StreamTally]):
    events: list[StreamEvent]


class ImportPath(Request[Tally]):
    # Absolute.
    path: bytes
    source: str | None = None


class Flush(Request[int]):
    pass


class SetMarks(Request[Marks]):
    id: str
    change: MarkChange


class DeleteMessages(Request[list[str]]):
    address: str
    purge: bool = False


class UndeleteMessages(Request[list[str]]):
    address: str


class ListTags(Request[dict[str, int]]):
    pass


class Search(Request[Results]):
    query: Query


class SearchMessages(Request[Results]):
    query: Query
    # An id, a prefix or `ID#N-M`. None searches every conversation.
    within: str | None = None


class ReadSession(Request[Session]):
    id: str
    hidden: bool = True
    branches: bool = True
    # An inclusive range of message numbers.
    first: int | None = None
    last: int | None = None


class Around(Request[Excerpt]):
    address: str
    before: int = 4
    after: int = 4
    hidden: bool = False


class GetOverview(Request[Overview]):
    filters: Filters = Filters()
    memories: Memories = "include"
    timezone: str = "UTC"


class Associate(Request[Results]):
    address: str
    limit: int = 8
    filters: Filters = Filters()


class Drill(Request[Drilled]):
    key: str
    hidden: bool = False


class ListSessions(Request[list[Summary]]):
    count: int
    newest: bool
    filters: Filters = Filters()


class ExportText(Request[str]):
    choice: ExportChoice
    format: Format


class ExportFile(Request[int]):
    choice: ExportChoice
    # None goes by the file's extension.
    format: Format | None
    # Absolute.
    path: bytes


class ExportNotes(Request[NoteTally]):
    choice: ExportChoice
    # Absolute.
    path: bytes


class OpenPage(Request[str]):
    """The answer is a link that works once."""

    # By importer: the caller's folders of the clients that take a restored transcript back.
    homes: dict[str, bytes] = {}


class ClosePage(Request[bool]):
    """The answer is whether it was open."""


class GetCodeBlocks(Request[list[CodeBlock]]):
    address: str


class ListSteps(Request[list[Step]]):
    address: str
    diffs: bool = False


class ListFiles(Request[list[TouchedFile]]):
    id: str | None = None
    filters: Filters = Filters()


class GetFileHistory(Request[FileHistory]):
    path: str
    filters: Filters = Filters()
    limit: int = 20
    diffs: bool = False


class ListCommands(Request[list[Step]]):
    text: str = ""
    filters: Filters = Filters()
    id: str | None = None
    failed: bool = False
    limit: int = 20


class FindFixes(Request[list[Fix]]):
    error: str
    filters: Filters = Filters()
    limit: int = 3


class GetUsage(Request[Usage]):
    by: Grouping = "day"
    filters: Filters = Filters()
    timezone: str = "UTC"


class ListProjects(Request[list[Project]]):
    filters: Filters = Filters()


class GetHandover(Request[Handover]):
    id: str
    budget: int = HANDOVER_BUDGET


class GetStats(Request[Stats]):
    pass
