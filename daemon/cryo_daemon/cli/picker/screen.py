"""The picker's layout and keys.

Every pane is drawn by `_Pane`, which makes each piece of text printable. Text and style stay apart until
prompt_toolkit writes them, so stored text is never read as markup or as an escape sequence.
"""

import sys
from collections.abc import Awaitable, Callable
from datetime import tzinfo
from typing import NamedTuple

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, Filter
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import (
    BufferControl,
    ConditionalContainer,
    DynamicContainer,
    HSplit,
    Layout,
    UIContent,
    UIControl,
    VSplit,
    Window,
)
from prompt_toolkit.layout.dimension import Dimension
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style

from cryo_daemon.cli.advice import missing_project
from cryo_daemon.cli.picker import desktop
from cryo_daemon.cli.picker.preview import highlighted
from cryo_daemon.cli.picker.state import Picker, matching_part
from cryo_daemon.cli.render.formatting import local_time, plain_title
from cryo_daemon.cli.render.wrapping import cells, wrapped_prose
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line, printable
from cryo_daemon.text.projects import short_project
from cryo_protocol.archive import Hit, Snippet

Rows = list[StyleAndTextTuples]

# From this many columns, the preview is beside the hits rather than under them.
_WIDE = 120
_ROWS_PER_HIT = 2
_MAX_NOTICE_ROWS = 4
# How many characters of a snippet are kept before its first match.
_LEAD = 20
# The basic colours follow the user's theme.
_STYLE = Style.from_dict(
    {
        "dim": "dim",
        "match": "bold ansiyellow",
        "star": "ansiyellow",
        "role": "ansicyan",
        "target": "bold ansicyan",
        "chosen": "reverse",
    }
)


class Choice(NamedTuple):
    # An address or, to resume, a command or a URL.
    text: str
    resumes: bool = False


class _Pane(UIControl):
    def __init__(self, rows: Callable[[int, int], Rows]) -> None:
        self._rows = rows

    def create_content(self, width: int, height: int) -> UIContent:
        rows: Rows = [
            [(piece[0], printable(one_line(piece[1])).replace("\t", " ")) for piece in row]
            for row in self._rows(width, height)
        ]
        return UIContent(rows.__getitem__, len(rows), show_cursor=False)


class Screen:
    def __init__(self, picker: Picker, text: str, zone: tzinfo, *, is_piped: bool) -> None:
        self._picker, self._zone, self._is_piped = picker, zone, is_piped
        self._wants_to_read = False
        self._first_hit = 0
        self._page = 10
        if sys.platform == "win32" and is_piped:
            from cryo_protocol.win32 import use_stderr_as_console

            use_stderr_as_console()
        self._output = create_output(always_prefer_tty=True)
        reading = Condition(lambda: self._is_reading)
        self._query = Buffer(
            document=Document(one_line(text)),
            multiline=False,
            read_only=reading,
            on_text_changed=self._search,
        )
        self._app: Application[Choice | None] = Application(
            self._layout(reading),
            _STYLE,
            key_bindings=self._keys(reading),
            full_screen=True,
            output=self._output,
        )
        # By default Esc waits a second and a half for the rest of a key's sequence.
        self._app.ttimeoutlen = self._app.timeoutlen = 0.05
        picker.on_change = self._app.invalidate

    def run(self) -> Choice | None:
        return self._app.run(pre_run=lambda: self._picker.search(self._query.text))

    @property
    def _is_reading(self) -> bool:
        """While reading, the preview fills the screen and the query cannot be changed."""
        return self._wants_to_read and bool(self._picker.hit or self._picker.is_searching)

    def _search(self, query: Buffer) -> None:
        self._wants_to_read = False
        self._picker.search(query.text)

    def _layout(self, reading: Filter) -> Layout:
        def share(weight: int) -> Dimension:
            return Dimension(min=1, preferred=1, weight=weight)

        hits = Window(_Pane(self._hit_rows), share(2), share(2))
        text = Window(_Pane(self._preview_rows), share(3), share(3))
        preview = HSplit([Window(_Pane(self._heading_rows), height=2), text], width=share(3), height=share(3))
        beside = VSplit([hits, Window(char="│", width=1, style="class:dim"), preview], padding=1)
        under = HSplit([hits, Window(char="─", height=1, style="class:dim"), preview])
        query = Window(BufferControl(self._query), height=1, always_hide_cursor=reading)
        prompt = Window(_Pane(lambda *_: [[("class:target", "> ")]]), width=2)
        count = Window(_Pane(lambda *_: [[("class:dim", self._count())]]), lambda: cells(self._count()))
        body = DynamicContainer(
            lambda: preview if self._is_reading else beside if self._columns >= _WIDE else under
        )
        notice = Window(_Pane(lambda *_: self._notice_rows()), height=lambda: len(self._notice_rows()))
        root = [
            VSplit([prompt, query, count], height=1),
            body,
            ConditionalContainer(notice, Condition(lambda: bool(self._picker.notice))),
            Window(_Pane(self._help_rows), height=1),
        ]
        return Layout(HSplit(root), query)

    def _keys(self, reading: Filter) -> KeyBindings:
        keys, picker = KeyBindings(), self._picker

        def bind(names: str, action: Callable[[], Awaitable[None]], when: Filter | bool = True) -> None:
            for name in names.split():
                keys.add(*name.split("+"), filter=when)(lambda _: picker.act(action))

        bind("up c-p", lambda: self._step(-1))
        bind("down c-n", lambda: self._step(1))
        bind("tab", lambda: picker.move_to_match(1))
        bind("s-tab", lambda: picker.move_to_match(-1))
        bind("pageup", lambda: picker.scroll(-self._page))
        bind("pagedown", lambda: picker.scroll(self._page))
        bind("enter c-j", self._choose, self._is_piped)
        bind("c-y", self._copy_message)
        bind("c-t", lambda: self._copy(picker.address, "the address"))
        bind("c-s", picker.toggle_star)
        bind("c-r", self._resume)
        # The keys of less.
        bind("k", lambda: picker.scroll(-1), reading)
        bind("j", lambda: picker.scroll(1), reading)
        bind("b", lambda: picker.scroll(-self._page), reading)
        bind("space f", lambda: picker.scroll(self._page), reading)
        bind("n", lambda: picker.move_to_match(1), reading)
        bind("N", lambda: picker.move_to_match(-1), reading)

        # These two do not wait their turn, because they decide what the keys after them mean.
        @keys.add("c-o")
        @keys.add("enter", filter=not self._is_piped)
        def read(_: KeyPressEvent) -> None:
            self._wants_to_read = not self._is_reading

        @keys.add("q", filter=reading)
        @keys.add("escape")
        def back(_: KeyPressEvent) -> None:
            if not self._is_reading:
                self._leave(None)
            self._wants_to_read = False

        @keys.add("c-c")
        @keys.add(Keys.SIGINT)
        @keys.add("c-d", filter=Condition(lambda: not self._query.text))
        def leave(_: KeyPressEvent) -> None:
            self._leave(None)

        @keys.add(Keys.BracketedPaste, filter=~reading)
        def paste(event: KeyPressEvent) -> None:
            self._query.insert_text(printable(" ".join(event.data.split())))

        return keys

    def _leave(self, choice: Choice | None) -> None:
        if not self._app.is_done:
            self._app.exit(result=choice)

    async def _step(self, step: int) -> None:
        await (self._picker.scroll(step) if self._is_reading else self._picker.move(step))

    async def _choose(self) -> None:
        self._leave(Choice(self._picker.address))

    async def _copy_message(self) -> None:
        if preview := await self._picker.loaded_preview():
            await self._copy(preview.text, "the message")

    async def _copy(self, text: str, name: str) -> None:
        # It may be pasted into a terminal, where control characters would act as keys.
        text = printable(text)
        if await self._picker.call(lambda: desktop.copy_with_program(text)):
            self._picker.notice = f"Copied {name}."
        else:
            self._output.write_raw(desktop.copy_sequence(text))
            self._picker.notice = f"Asked the terminal to copy {name}."

    async def _resume(self) -> None:
        assert self._picker.hit
        store, session = self._picker.client.store, self._picker.hit.session
        target = await self._picker.call(lambda: desktop.resume_target(store, session.id))
        # A subagent is resumed in its parent's folder, which may not be its own.
        folder = session.project if session.project and session.project in target else None
        if not self._is_piped and (advice := missing_project(target, folder)):
            self._picker.notice = advice
        else:
            self._leave(Choice(target, resumes=True))

    @property
    def _columns(self) -> int:
        return self._output.get_size().columns

    def _count(self) -> str:
        picker, results = self._picker, self._picker.results
        if not results.hits:
            return " …" if picker.is_searching else " 0"
        total = f"{results.total:,}" if results.total_is_exact else f"about {results.total:,}"
        return f" {'… ' * picker.is_searching}{picker.selected + 1}/{total}"

    def _hit_rows(self, width: int, height: int) -> Rows:
        picker, results = self._picker, self._picker.results
        if not results.hits:
            nothing = (
                "No matches." if picker.is_narrowed else "No conversations. Add some with: cryo add PATH"
            )
            return [] if picker.is_searching or picker.notice else [[("class:dim", f"  {nothing}")]]
        spellings = ", ".join(filter(None, [results.corrected, *results.also_searched]))
        label = "  Searched for: " if results.corrected else "  Also searched for: "
        rows: Rows = [[("class:dim", label), ("bold", spellings)]] if spellings else []
        room = max(1, (height - len(rows)) // _ROWS_PER_HIT)
        self._first_hit = min(max(self._first_hit, picker.selected - room + 1), picker.selected)
        for index, hit in enumerate(results.hits[self._first_hit : self._first_hit + room], self._first_hit):
            rows += self._rows_of(hit, width, is_chosen=index == picker.selected)
        return rows

    def _rows_of(self, hit: Hit, width: int, *, is_chosen: bool) -> Rows:
        session, snippet = hit.session, matching_part(hit).snippet
        when = session.latest_at or session.created_at
        day = "undated   " if when is None else local_time(when, self._zone, "%Y-%m-%d")
        bar = ("class:target", "▌ " if is_chosen else "  ")
        star = ("class:star", "★ " if session.marks and session.marks.starred else "")
        title = ("class:chosen" if is_chosen else "bold", plain_title(session.title)[:width] or "Untitled")
        details = _snippet_row(snippet) if snippet else [("class:dim", _facts(hit))]
        return [[bar, ("class:dim", f"{day} "), star, title], [bar, *details]]

    def _heading_rows(self, width: int, height: int) -> Rows:
        picker = self._picker
        if not (hit := picker.hit):
            return []
        count, position = picker.match_count, picker.match_position
        matches = count and (
            f"match {position} of {count:,}" if position else counted(count, "match", "matches")
        )
        subagent = "in a subagent" if matching_part(hit) is not hit else None
        facts = " · ".join(filter(None, [matches or None, subagent, _facts(hit)]))
        return [[("class:role", picker.address)], [("class:dim", facts)]]

    def _preview_rows(self, width: int, height: int) -> Rows:
        self._page = max(1, height - 1)
        return self._picker.preview.rows(width - 1, height) if self._picker.preview else []

    def _notice_rows(self) -> Rows:
        lines = wrapped_prose(printable(self._picker.notice), self._columns - 1).split("\n")
        return [[("class:star", line)] for line in lines[:_MAX_NOTICE_ROWS]]

    def _help_rows(self, width: int, height: int) -> Rows:
        if self._is_reading:
            first = ["q back", "Space more", "n/N match"]
        else:
            first = ["Enter pick", "^O read", "Tab match"] if self._is_piped else ["Enter read", "Tab match"]
        row: StyleAndTextTuples = []
        for one in (*first, "^Y copy", "^S star", "^R resume", "Esc leave", "^T copy address", "PgDn scroll"):
            key, _, what = one.partition(" ")
            if (width := width - len(one) - 2) >= -2 and not (self._is_reading and key in ("Esc", "PgDn")):
                row += [("bold", key), ("class:dim", f" {what}  ")]
        return [row]


def _snippet_row(snippet: Snippet) -> StyleAndTextTuples:
    row = highlighted(snippet.text, snippet.highlights)
    if snippet.highlights and len(lead := row[0][1]) > _LEAD:
        row[0] = ("", "…" + (lead[-_LEAD:].partition(" ")[2] or lead[-_LEAD // 2 :]))
    return [("class:dim", f"{snippet.role}: "), *row]


def _facts(hit: Hit) -> str:
    session = hit.session
    facts = session.source, counted(session.message_count, "message"), short_project(session.project)
    return " · ".join(filter(None, facts))
