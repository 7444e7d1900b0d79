"""A typed, synchronous client of one store."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Self, TypeVar

from msgspec import msgpack
from msgspec.structs import replace

from cryo_protocol import calls, requests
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
from cryo_protocol.address import choose_store, locate_store
from cryo_protocol.archive import (
    Filters,
    MarkChange,
    Mode,
    Problem,
    Query,
    Results,
    Stats,
    StreamTally,
    Summary,
    Tally,
)
from cryo_protocol.errors import Refused
from cryo_protocol.exports import CodeBlock, ExportChoice, Format, NoteTally
from cryo_protocol.recall import Drilled, Excerpt, Memories, Overview
from cryo_protocol.sessions import Marks, Session, StreamEvent

_T = TypeVar("_T")
_Ids = str | Iterable[str] | None
_EVERYTHING = Filters()
_SESSIONS_PER_REQUEST = 100
_EVENTS_PER_REQUEST = 1000


class Client:
    """Talks to the daemon of `store`: by default `CRYO_DB_PATH`, else `~/.cryo`.

    A call starts the daemon if none runs, so a client outlives restarts.
    It can be shared between threads. Failures are the classes of `cryo_protocol.errors`. After a
    `DaemonFailure` a write may or may not have happened; `add` and `import_path` are safe to repeat.
    """

    def __init__(self, store: str | os.PathLike[str] | None = None) -> None:
        self.store = locate_store(choose_store(None if store is None else os.fspath(store)))
        self._caller = calls.Caller(self.store)
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Refuse further calls. The daemon goes on running for others."""
        self._closed = True
        self._caller.close()

    def add(self, sessions: Session | Iterable[Session]) -> Tally:
        """Store conversations. On return they are durable and searchable; `ids` names them in order."""
        if isinstance(sessions, Session):
            return self._call(requests.AddSessions([sessions]))
        total = Tally()
        for batch in _batches(_sendable(sessions, total), _SESSIONS_PER_REQUEST):
            tally = self._call(requests.AddSessions([session for _, session in batch]))
            # The daemon counts from the start of each request.
            places = {f"session {n}": place for n, (place, _) in enumerate(batch, 1)}
            for problem in tally.problems:
                problem.where = places.get(problem.where, problem.where)
            for field in tally.__struct_fields__:
                setattr(total, field, getattr(total, field) + getattr(tally, field))
        return total

    def stream(self, events: StreamEvent | Iterable[StreamEvent]) -> StreamTally:
        """Record conversations as they happen. On return the events are durable and searchable."""
        total = StreamTally()
        for batch in _batches([events] if isinstance(events, StreamEvent) else events, _EVENTS_PER_REQUEST):
            tally = self._call(requests.AddEvents(batch))
            total.finalised += tally.finalised
            total.orphans += tally.orphans
        return total

    def import_path(self, path: str | os.PathLike[str], *, source: str | None = None) -> Tally:
        """Import a file, zip or folder in any known format. `source` replaces the label that is stored."""
        return self._call(requests.ImportPath(os.fsencode(os.path.abspath(path)), source))

    def star(self, id: str, starred: bool = True) -> Marks:
        """Star a conversation. Like the next four, it returns the marks as they now are."""
        return self._call(requests.SetMarks(id, MarkChange(starred=starred)))

    def tag(self, id: str, *tags: str) -> Marks:
        """Add tags."""
        return self._call(requests.SetMarks(id, MarkChange(add_tags=tags)))

    def untag(self, id: str, *tags: str) -> Marks:
        """Remove tags."""
        return self._call(requests.SetMarks(id, MarkChange(remove_tags=tags)))

    def rename(self, id: str, title: str | None) -> Marks:
        """Give it a title of your own. None brings back the source's title."""
        return self._call(requests.SetMarks(id, MarkChange(title=title or "")))

    def note(self, id: str, text: str | None, *, append: bool = False) -> Marks:
        """Replace the conversation's note, or add a line to it. None removes it."""
        change = MarkChange(add_to_note=text or "") if append else MarkChange(note=text or "")
        return self._call(requests.SetMarks(id, change))

    def tags(self) -> dict[str, int]:
        """How many conversations have each tag, the commonest first."""
        return self._call(requests.ListTags())

    def delete_messages(self, address: str, *, purge: bool = False) -> list[str]:
        """Hide `ID#N` or `ID#N-M`, or with `purge` erase it. Returns their addresses, and their copies'."""
        return self._call(requests.DeleteMessages(address, purge))

    def undelete_messages(self, address: str) -> list[str]:
        """Bring back deleted messages, and return their addresses."""
        return self._call(requests.UndeleteMessages(address))

    def flush(self) -> int:
        """Pack the log into a segment, and count the finalised sessions that it held. Never required."""
        return self._call(requests.Flush())

    def search(
        self,
        text: str,
        *,
        mode: Mode = "auto",
        filters: Filters = _EVERYTHING,
        exclude: Sequence[str] = (),
        limit: int | None = 20,
        offset: int = 0,
        snippets: bool = True,
        explain: bool = False,
        count: bool = True,
        fuzzy: bool = False,
        as_you_type: bool = False,
        fold_subagents: bool = False,
    ) -> Results:
        """The best matches first. `limit=None` gives what `cryo search` gives to a pipe.

        `count=False` spares the work of counting the hits beyond `limit`; `total` then leaves them out.
        `fuzzy` corrects typos, `as_you_type` takes the last word as a prefix, and `fold_subagents` puts
        subagents' hits under their parent's.
        """
        query = _query(text, mode, filters, exclude, limit, offset, fuzzy, as_you_type)
        query = replace(query, snippets=snippets, explain=explain, count=count, fold_subagents=fold_subagents)
        return self._call(requests.Search(query))

    def search_messages(
        self,
        text: str,
        *,
        within: str | None = None,
        mode: Mode = "auto",
        filters: Filters = _EVERYTHING,
        exclude: Sequence[str] = (),
        limit: int | None = 20,
        offset: int = 0,
        fuzzy: bool = False,
        as_you_type: bool = False,
    ) -> Results:
        """A hit for each matching message: the best conversation first, and its messages in order.

        `within` names one conversation, or `ID#N-M`. Without it, `total` may be only a lower bound.
        """
        query = _query(text, mode, filters, exclude, limit, offset, fuzzy, as_you_type)
        return self._call(requests.SearchMessages(query, within))

    def read(
        self,
        id: str,
        *,
        hidden: bool = True,
        branches: bool = True,
        first: int | None = None,
        last: int | None = None,
    ) -> Session:
        """A conversation by its id or a unique prefix. `ID#N`, `ID#N-M`, `first` or `last` take a part."""
        return self._call(requests.ReadSession(id, hidden, branches, first, last))

    def around(self, address: str, *, before: int = 4, after: int = 4, hidden: bool = False) -> Excerpt:
        """The message `ID#N` and its neighbours."""
        return self._call(requests.Around(address, before, after, hidden))

    def overview(
        self, *, filters: Filters = _EVERYTHING, memories: Memories = "include", timezone: str = "UTC"
    ) -> Overview:
        """What happened in the period that `filters` gives. Days begin at midnight in `timezone`."""
        return self._call(requests.GetOverview(filters, memories, timezone))

    def associate(self, address: str, *, limit: int = 8, filters: Filters = _EVERYTHING) -> Results:
        """Messages of other conversations that are near `ID#N` in meaning. Each score is a cosine."""
        return self._call(requests.Associate(address, limit, filters))

    def drill(self, key: str, *, hidden: bool = False) -> Drilled:
        """A memory and the messages behind it."""
        return self._call(requests.Drill(key, hidden))

    def first(self, count: int = 10, *, filters: Filters = _EVERYTHING) -> list[Summary]:
        """The conversations that began earliest, oldest first."""
        return self._call(requests.ListSessions(count, False, filters))

    def last(self, count: int = 10, *, filters: Filters = _EVERYTHING) -> list[Summary]:
        """The conversations that were last active, ending with the newest."""
        return self._call(requests.ListSessions(count, True, filters))

    def export(
        self,
        ids: _Ids = None,
        *,
        format: Format = "jsonl",
        filters: Filters = _EVERYTHING,
        search: str | None = None,
        share: bool = False,
    ) -> str:
        """What `cryo export` prints. `share` gives only what shows in each `ID#N-M`, with secrets masked."""
        return self._call(requests.ExportText(_choice(ids, filters, search, share), format))

    def export_file(
        self,
        path: str | os.PathLike[str],
        ids: _Ids = None,
        *,
        format: Format | None = None,
        filters: Filters = _EVERYTHING,
        search: str | None = None,
        share: bool = False,
    ) -> int:
        """Export to a file, in the format that its extension names, as `cryo export -o` does.

        Returns the number of conversations. If there are none, no file is written.
        """
        target = os.fsencode(os.path.abspath(path))
        return self._call(requests.ExportFile(_choice(ids, filters, search, share), format, target))

    def export_notes(
        self,
        folder: str | os.PathLike[str],
        ids: _Ids = None,
        *,
        filters: Filters = _EVERYTHING,
        search: str | None = None,
        share: bool = False,
    ) -> NoteTally:
        """Write or update a Markdown note for each conversation. A note that was edited is left alone."""
        target = os.fsencode(os.path.abspath(folder))
        return self._call(requests.ExportNotes(_choice(ids, filters, search, share), target))

    def code_blocks(self, address: str) -> list[CodeBlock]:
        """The fenced code of `ID#N`, of `ID#N-M` or of a whole conversation."""
        return self._call(requests.GetCodeBlocks(address))

    def steps(self, address: str, *, diffs: bool = False) -> list[Step]:
        """The tool calls of a session, or of `ID#N-M`, in one shape for every client."""
        return self._call(requests.ListSteps(address, diffs))

    def files(self, id: str | None = None, *, filters: Filters = _EVERYTHING) -> list[TouchedFile]:
        """The files that a session, `ID#N-M` or all sessions touched. Edited files come first."""
        return self._call(requests.ListFiles(id, filters))

    def file_history(
        self, path: str, *, filters: Filters = _EVERYTHING, limit: int = 20, diffs: bool = False
    ) -> FileHistory:
        """The latest edits to a file, given by its whole path or its last parts."""
        return self._call(requests.GetFileHistory(path, filters, limit, diffs))

    def commands(
        self,
        text: str = "",
        *,
        filters: Filters = _EVERYTHING,
        id: str | None = None,
        failed: bool = False,
        limit: int = 20,
    ) -> list[Step]:
        """The latest commands that contain the text, ending with the newest."""
        return self._call(requests.ListCommands(text, filters, id, failed, limit))

    def fixes(self, error: str, *, filters: Filters = _EVERYTHING, limit: int = 3) -> list[Fix]:
        """Where an error occurred before, and what was run and edited next."""
        return self._call(requests.FindFixes(error, filters, limit))

    def usage(self, by: Grouping = "day", *, filters: Filters = _EVERYTHING, timezone: str = "UTC") -> Usage:
        """The tokens that replies used, and their estimated cost. Days begin at midnight in `timezone`."""
        return self._call(requests.GetUsage(by, filters, timezone))

    def projects(self, *, filters: Filters = _EVERYTHING) -> list[Project]:
        """The projects, starting with the one that was last active."""
        return self._call(requests.ListProjects(filters))

    def handover(self, id: str, *, budget: int = HANDOVER_BUDGET) -> Handover:
        """A masked account of a session for another agent. Its `text` has at most `budget` characters."""
        return self._call(requests.GetHandover(id, budget))

    def stats(self) -> Stats:
        """What the archive holds, and the room that it takes."""
        return self._call(requests.GetStats())

    def _call(self, request: requests.Request[_T]) -> _T:
        if self._closed:
            raise Refused("This client has been closed.")
        return self._caller.call(request)


def _query(
    text: str,
    mode: Mode,
    filters: Filters,
    exclude: Sequence[str],
    limit: int | None,
    offset: int,
    fuzzy: bool,
    as_you_type: bool,
) -> Query:
    excluded = (exclude,) if isinstance(exclude, str) else tuple(exclude)
    return Query(
        text,
        mode,
        filters,
        excluded,
        limit,
        offset,
        fuzzy=fuzzy,
        as_you_type=as_you_type,
        caller_zone=_own_zone(),
    )


def _choice(ids: _Ids, filters: Filters, search: str | None, share: bool) -> ExportChoice:
    named = None if ids is None else (ids,) if isinstance(ids, str) else tuple(ids)
    query = None if search is None else Query(search, caller_zone=_own_zone())
    return ExportChoice(named, filters, query, share)


def _own_zone() -> tuple[str | None, int] | None:
    """For `after:today` in a query. On Windows a zone has no name, and the daemon has the system's too."""
    variable = os.environ.get("TZ")
    return None if variable is None and sys.platform == "win32" else (variable, time.localtime().tm_gmtoff)


def _sendable(sessions: Iterable[Session], tally: Tally) -> Iterator[tuple[str, Session]]:
    """Each valid session with its position. An invalid one is counted in `tally`, and not sent."""
    for number, session in enumerate(sessions, 1):
        place = f"session {number}"
        try:
            if isinstance(session, Session):  # A Struct checks nothing when it is made.
                msgpack.decode(msgpack.encode(session), type=Session)
        except (TypeError, ValueError, OverflowError) as error:
            tally.failed += 1
            tally.problems.append(Problem(place, str(error)))
        else:
            yield place, session


def _batches(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
