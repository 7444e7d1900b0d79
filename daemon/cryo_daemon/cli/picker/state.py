"""What the picker shows, and what typing and keys do to it. Nothing here draws.

All state changes on the event loop, and the client's calls run in threads. There is one task for the latest
search and one for the latest preview. Starting either cancels the one before, so an overtaken answer is
dropped, and a call that was still queued is never made. Keys act in the order in which they were pressed, and
each waits for the latest search: Enter straight after typing picks a hit of what was typed.
"""

import asyncio
import bisect
import contextlib
import functools
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cryo_client import Client
from cryo_daemon.cli.picker.preview import Preview
from cryo_protocol.archive import Filters, Hit, Mode, Results, Snippet
from cryo_protocol.errors import CryoError

T = TypeVar("T")

_FIRST_HITS = 25
# The messages around a match that a preview starts with.
_BEFORE, _AFTER = 3, 12
_MESSAGES_PER_SCROLL = 20
# Matches are counted only when typing and moving have paused for this many seconds.
_PAUSE = 0.15
# One slow search does not hold up the next, and fast typing does not pile searches on the daemon.
_SEARCHES_AT_ONCE = 2


class Picker:
    def __init__(
        self,
        client: Client,
        mode: Mode,
        filters: Filters,
        exclude: list[str],
        expand: Callable[[str], str] = str,
    ) -> None:
        """`expand` turns what was typed into the text that the daemon is asked for."""
        self.client = client
        self._mode, self._filters, self._exclude = mode, filters, exclude
        self._expand = expand
        self.on_change: Callable[[], None] = lambda: None
        self.results = Results([], 0)
        self.selected = 0
        # The match at which the preview stands, and how many the conversation has.
        self.snippet: Snippet | None = None
        self.match_count: int | None = None
        self.preview: Preview | None = None
        # A remark or an error, which stays until the next key.
        self.notice = ""
        self._text, self._limit = "", _FIRST_HITS
        self._matches: list[Snippet] | None = None
        self._searching: asyncio.Task[None] | None = None
        self._previewing: asyncio.Task[None] | None = None
        self._counting: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()
        self._search_threads = ThreadPoolExecutor(_SEARCHES_AT_ONCE)
        self._other_threads = ThreadPoolExecutor(2)

    @property
    def is_searching(self) -> bool:
        return self._searching is None or not self._searching.done()

    @property
    def is_narrowed(self) -> bool:
        """Whether a query or the options may leave conversations out."""
        return bool(self._text or self._exclude) or self._filters != Filters()

    @property
    def hit(self) -> Hit | None:
        return self.results.hits[self.selected] if self.results.hits else None

    @property
    def address(self) -> str:
        assert self.hit
        id = matching_part(self.hit).session.id
        return f"{id}#{self.snippet.number}" if self.snippet else id

    @property
    def match_position(self) -> int | None:
        """Counted from 1, and known once the matches have been fetched."""
        if not self._matches or not self.snippet:
            return None
        return bisect.bisect_right(self._matches, self.snippet.number, key=_number)

    def search(self, text: str) -> None:
        self._text, self._limit, self.notice = text, _FIRST_HITS, ""
        self._searching = self._replace(self._searching, self._search)

    async def act(self, action: Callable[[], Awaitable[None]]) -> None:
        """Do what a key asks for, if there is a hit to do it to."""
        async with self._turn:
            await _finished(lambda: self._searching)
            if self.hit:
                self.notice = ""
                with self._reporting():
                    await action()

    async def move(self, step: int) -> None:
        wanted, hits = self.selected + step, self.results.hits
        if wanted >= len(hits) == self._limit:
            searching, limit = self._searching, 4 * self._limit
            results = await self._fetch_hits(self._text, limit)
            if searching is not self._searching or not results.hits:
                return
            self.results, self._limit = results, limit
        wanted = max(0, min(wanted, len(self.results.hits) - 1))
        if wanted != self.selected or hits is not self.results.hits:
            self._select(wanted)

    async def move_to_match(self, step: int) -> None:
        """The next match if `step` is 1, or the previous if it is -1. The last is followed by the first."""
        hit = self.hit
        if self._matches is None and self._text.strip():
            found = await self._fetch_matches(None)
            if hit is not self.hit:
                return
            self._matches, self.match_count = [one.snippet for one in found.hits if one.snippet], found.total
        if not self._matches:
            self.notice = "No message of this conversation matches."
            return
        number = self.snippet.number if self.snippet else 0
        if step > 0:
            index = bisect.bisect_right(self._matches, number, key=_number)
        else:
            index = bisect.bisect_left(self._matches, number, key=_number) - 1
        self.snippet = self._matches[index % len(self._matches)]
        self._previewing = self._replace(self._previewing, self._load_preview)

    async def scroll(self, rows: int) -> None:
        preview = await self.loaded_preview()
        while preview and preview.lacks(rows):
            edge = f"{preview.id}#{preview.messages[0 if rows < 0 else -1].number}"
            before, after = (_MESSAGES_PER_SCROLL, 0) if rows < 0 else (0, _MESSAGES_PER_SCROLL)
            more = await self.call(functools.partial(self.client.around, edge, before=before, after=after))
            (preview.prepend if rows < 0 else preview.append)(more)
        if preview:
            preview.scroll(rows)

    async def toggle_star(self) -> None:
        assert self.hit
        session = self.hit.session
        is_starred = bool(session.marks and session.marks.starred)
        session.marks = await self.call(lambda: self.client.star(session.id, not is_starred))
        self.notice = "Star removed." if is_starred else "Starred."

    async def loaded_preview(self) -> Preview | None:
        await _finished(lambda: self._previewing)
        return self.preview

    async def call(self, function: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._other_threads.submit(function))

    async def _search(self) -> None:
        try:
            self.results = await self._fetch_hits(self._text, _FIRST_HITS)
        except CryoError as error:  # Such as an expression that is only half typed.
            self.results, self.notice = Results([], 0), str(error)
        self._select(0)

    def _select(self, index: int) -> None:
        self.selected, self._matches, self.match_count = index, None, None
        self.snippet = matching_part(self.hit).snippet if self.hit else None
        self._previewing = self._replace(self._previewing, self._load_preview)
        self._counting = self._replace(self._counting, self._count_matches)

    async def _load_preview(self) -> None:
        try:
            address = self.hit and self.address
            around = functools.partial(self.client.around, before=_BEFORE, after=_AFTER)
            excerpt = await self.call(lambda: around(address)) if address else None
        except CryoError:
            self.preview = None
            raise
        self.preview = Preview(excerpt, self.snippet) if excerpt else None

    async def _count_matches(self) -> None:
        await asyncio.sleep(_PAUSE)
        if self.snippet and not self.is_searching:
            self.match_count = (await self._fetch_matches(0)).total

    async def _fetch_hits(self, text: str, limit: int) -> Results:
        def fetch() -> Results:
            return self.client.search(
                self._expand(text),
                mode=self._mode,
                filters=self._filters,
                exclude=self._exclude,
                limit=limit,
                snippets=bool(text.strip()),
                fuzzy=True,
                as_you_type=True,
                fold_subagents=True,
            )

        return await asyncio.wrap_future(self._search_threads.submit(fetch))

    async def _fetch_matches(self, limit: int | None) -> Results:
        assert self.hit
        text, id = self._text, matching_part(self.hit).session.id
        return await self.call(
            lambda: self.client.search_messages(
                self._expand(text),
                within=id,
                mode=self._mode,
                filters=self._filters,
                limit=limit,
                fuzzy=True,
                as_you_type=True,
            )
        )

    def _replace(
        self, task: asyncio.Task[None] | None, work: Callable[[], Awaitable[None]]
    ) -> asyncio.Task[None]:
        async def run() -> None:
            with self._reporting():
                await work()

        if task:
            task.cancel()
        return asyncio.create_task(run())

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except CryoError as error:
            self.notice = str(error)
        self.on_change()


def matching_part(hit: Hit) -> Hit:
    """The hit itself, or its best subagent if the match is only there."""
    return hit if hit.snippet or not hit.subagents or not hit.subagents[0].snippet else hit.subagents[0]


def _number(snippet: Snippet) -> int:
    return snippet.number


async def _finished(latest: Callable[[], asyncio.Task[None] | None]) -> None:
    """Wait for a task, and for any that replaces it meanwhile."""
    while (task := latest()) and not task.done():
        await asyncio.wait([task])
