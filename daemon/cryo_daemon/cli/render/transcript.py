"""One conversation, written out: Cryo Vault 0.2's lines for a pipe, and a page to read on a terminal."""

from collections.abc import Sequence

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.output import BLUE, BOLD, CYAN, DIM, GREEN, MAGENTA, YELLOW, Styled
from cryo_daemon.cli.render.formatting import caller_zone, local_time, plain_title
from cryo_daemon.cli.render.steps import write_diff, write_step
from cryo_daemon.cli.render.wrapping import cells, series, wrapped_prose
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line, printable
from cryo_daemon.text.projects import short_project
from cryo_daemon.text.times import format_utc
from cryo_protocol.activity import Step
from cryo_protocol.sessions import Marks, Message, Session, ToolCall

_ROLE_COLOURS = {"user": GREEN, "model": BLUE, "system": YELLOW, "thought": MAGENTA, "tool": YELLOW}
_MAX_PAGE_WIDTH = 100
# Rendering is slow and holds the daemon's interpreter lock, so text past this much is written as it is.
_MAX_RENDERED_CHARACTERS = 300_000


class Transcript:
    def __init__(self, cli: Invocation, session: Session, *, tools: bool, raw: bool) -> None:
        self._out = cli.out
        self._session = session
        self._tools = tools
        self._raw = raw
        self._zone = caller_zone(cli.surroundings) if cli.out.is_terminal else None
        self._width = min(cli.out.width, _MAX_PAGE_WIDTH) - 1
        self._still_to_render = _MAX_RENDERED_CHARACTERS if cli.out.is_terminal and not raw else 0

    def write_heading(self, count: int, among: int = 0) -> None:
        """`count` messages follow, out of `among` if they are a part of the conversation."""
        session, out = self._session, self._out
        if self._zone:
            began = None if session.created_at is None else local_time(session.created_at, self._zone)
            facts = (
                began,
                session.source,
                session.model,
                short_project(session.project),
                "private" if session.private else None,
                counted(count, "message") if among <= count else f"{count:,} of {counted(among, 'message')}",
            )
            marks = session.marks or Marks()
            title = Styled(plain_title(session.title).strip() or "Untitled", BOLD)
            out.line(Styled("★ " * marks.starred, YELLOW), title)
            out.line(Styled(one_line(session.id), CYAN, whole=True))
            out.line(*series([one_line(fact) for fact in facts if fact], " ·", DIM))
            if marks.tags:
                out.line(*series([f"#{tag}" for tag in marks.tags], "", YELLOW))
            if marks.note:
                out.write(Styled(wrapped_prose(printable(f"Note: {marks.note}"), self._width), YELLOW), "\n")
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

    def write_message(self, message: Message, steps: Sequence[Step] = ()) -> None:
        """`steps` stand for the message's own calls, where those are not written out."""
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
                self._write_call(call)
            for output in message.tool_outputs or ():
                self._out.write(Styled("[tool output]", YELLOW), "\n", output.content, "\n")
        elif self._zone:
            for step in steps:
                write_step(self._out, step, self._session.project)
            if has_tools and not steps:
                self._out.line(Styled("[tool traffic: add --all to see it]", DIM))
        self._out.line()

    def write_steps(self, steps: Sequence[Step]) -> None:
        """A line for each of the calls that lie between two messages."""
        for step in steps:
            write_step(self._out, step, self._session.project, lead="  ", tail=f"#{step.number}")
        if steps:
            self._out.line()

    def _write_call(self, call: ToolCall) -> None:
        """A terminal gets an edit as a diff and a command as it was typed."""
        self._out.write(Styled(f"[tool call: {one_line(call.name)}]", YELLOW), "\n")
        steps = []
        if self._zone and not self._raw:
            from cryo_daemon.vault.activity.api import steps_in

            steps = steps_in(call, self._session.project, diffs=True)
        # The arguments of a script say more than the commands in it.
        if call.name == "exec" or not any(step.diff or step.kind == "command" for step in steps):
            self._out.write(call.arguments, "\n")
            return
        for step in steps:
            if step.kind == "command":
                self._out.write(Styled("$ ", YELLOW), step.subject, "\n")
            else:
                write_step(self._out, step, self._session.project)
                write_diff(self._out, step.diff)

    def _write_rule(self, message: Message, facts: list[str]) -> None:
        who = printable(one_line(message.speaker or message.role.title()))
        address = printable(one_line(f"{self._session.id}#{message.number}"))
        if cells(who + address) + 4 > self._width:
            address = f"#{message.number}"
        # When the line is too long, drop details from the end. The address stays, since users copy it.
        while (spare := self._width - cells(" · ".join([who, *facts]) + address) - 2) < 2 and facts:
            facts.pop()
        self._out.line(
            Styled(who, f"{BOLD};{_ROLE_COLOURS[message.role]}"),
            Styled(f"{''.join(f' · {one_line(fact)}' for fact in facts)} {'─' * max(spare, 2)} ", DIM),
            Styled(address, CYAN),
        )

    def _write_content(self, message: Message) -> None:
        text = message.content
        if message.role == "tool" or not 0 < len(text) <= self._still_to_render:
            self._out.write(text, "\n")
            return
        self._still_to_render -= len(text)
        # Models write Markdown. People paste code and logs, which rendering would mangle.
        if message.role in ("model", "thought") and self._out.has_colour:
            from cryo_daemon.cli.render.markdown import render

            self._out.write(*render(text, self._width), "\n")
        else:
            self._out.write(wrapped_prose(printable(text), self._width), "\n")
