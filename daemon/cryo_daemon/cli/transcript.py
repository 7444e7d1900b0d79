"""One conversation, written out: Cryo Vault 0.2's lines for a pipe, and a page to read on a terminal."""

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.output import BLUE, BOLD, CYAN, DIM, GREEN, MAGENTA, YELLOW, Span
from cryo_daemon.cli.wording import caller_zone, counted, local_time, plain_title, project_name
from cryo_daemon.text.printable import one_line, printable
from cryo_daemon.text.times import format_utc
from cryo_protocol.sessions import Message, Session

_ROLE_COLOURS = {"user": GREEN, "model": BLUE, "system": YELLOW, "thought": MAGENTA, "tool": YELLOW}
_WIDEST_PAGE = 100
# Rendering is slow work under the daemon's one interpreter lock. The rest goes out as it is.
_MOST_RENDERED_CHARACTERS = 300_000


class Transcript:
    def __init__(self, cli: Invocation, session: Session, *, tools: bool, raw: bool) -> None:
        self._out = cli.out
        self._session = session
        self._tools = tools
        self._zone = caller_zone(cli.surroundings) if cli.out.is_terminal else None
        self._width = min(cli.out.width, _WIDEST_PAGE) - 1
        self._still_to_render = _MOST_RENDERED_CHARACTERS if cli.out.has_colour and not raw else 0

    def write_heading(self, count: int) -> None:
        session, out = self._session, self._out
        if self._zone:
            began = None if session.created_at is None else local_time(session.created_at, self._zone)
            facts = (
                began,
                session.source,
                session.model,
                project_name(session.project),
                counted(count, "message"),
            )
            for line in self._wrapped(plain_title(session.title).strip() or "Untitled"):
                out.line(Span(line, BOLD))
            out.line(Span(one_line(session.id), CYAN))
            for line in self._wrapped(one_line(" · ".join(filter(None, facts)))):
                out.line(Span(line, DIM))
            out.line()
            return
        created = (
            None if session.created_at is None else f"{session.created_at} ({format_utc(session.created_at)})"
        )
        fields = {
            "Session": session.id,
            "Title": "Untitled" if session.title is None else session.title,
            "Source": session.source,
            "Model": session.model,
            "Created": created,
        }
        out.lines(f"{name}: {value}" for name, value in fields.items() if value is not None)
        out.line(f"\nMessages ({count}):\n")

    def write_message(self, message: Message) -> None:
        marks = ["hidden"] * message.hidden + ["branch"] * message.branch
        if self._zone:
            when = None if message.created_at is None else local_time(message.created_at, self._zone)
            self._write_rule(message, [fact for fact in (*marks, when, message.model) if fact])
        else:
            self._out.line(f"--- Message {message.number} ({message.role.title()}) ---")
            if marks := marks + ([f"from {message.speaker}"] if message.speaker else []):
                self._out.line(f"[{one_line(', '.join(marks))}]")
        has_tools = bool(message.tool_calls or message.tool_outputs)
        if message.content or not (has_tools and (self._tools or self._zone)):
            self._write_content(message)
        if self._tools:
            for call in message.tool_calls or ():
                self._out.line(Span(f"[tool call: {one_line(call.name)}]", YELLOW), "\n", call.arguments)
            for output in message.tool_outputs or ():
                self._out.line(Span("[tool output]", YELLOW), "\n", output.content)
        elif has_tools and self._zone:
            self._out.line(Span("[tool traffic: add --all to see it]", DIM))
        self._out.line()

    def _wrapped(self, line: str) -> list[str]:
        import textwrap

        return textwrap.wrap(printable(line), self._width, break_long_words=False, break_on_hyphens=False)

    def _write_rule(self, message: Message, facts: list[str]) -> None:
        from rich.cells import cell_len

        who = printable(one_line(message.speaker or message.role.title()))
        address = printable(one_line(f"{self._session.id}#{message.number}"))
        # Facts give way from the end; the address stays whole, to be copied.
        while (spare := self._width - cell_len(" · ".join([who, *facts]) + address) - 2) < 2 and facts:
            facts.pop()
        self._out.line(
            Span(who, f"{BOLD};{_ROLE_COLOURS[message.role]}"),
            Span(f"{''.join(f' · {one_line(fact)}' for fact in facts)} {'─' * max(spare, 2)} ", DIM),
            Span(address, CYAN),
        )

    def _write_content(self, message: Message) -> None:
        text = message.content
        if message.role == "tool" or not 0 < len(text) <= self._still_to_render:
            self._out.line(text)
            return
        from cryo_daemon.cli.markdown import render, wrap

        self._still_to_render -= len(text)
        # Models write Markdown. People paste code and logs, which rendering would mangle.
        if message.role in ("model", "thought"):
            self._out.line(*render(text, self._width))
        else:
            self._out.line(wrap(text, self._width))
