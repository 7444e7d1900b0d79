from typing import Annotated

from msgspec import Struct, structs

from cryo_daemon.mcp.filter_fields import day_zone_of, filters_of, with_filters
from cryo_daemon.mcp.toolbox import Call, Reply, about, tool
from cryo_daemon.text.times import format_utc
from cryo_daemon.vault.activity import api as activity
from cryo_daemon.vault.navigate.api import size_budget
from cryo_protocol.activity import Grouping, Step, Turn
from cryo_protocol.archive import Filters

_LINE_LENGTH = 200
_FEW_FILTERS = ("model", "role", "edited", "file", "starred", "tag", "machine")
_WHOLE = "read_session gives any address whole, with include_hidden."


def _line(step: Step) -> str:
    verb, subject, remark = activity.describe(step)
    return f"{verb[:60]} {activity.shortened(subject, _LINE_LENGTH)}" + (f" ({remark})" if remark else "")


def _shape(step: Step) -> dict[str, object]:
    time = {} if step.created_at is None else {"time": format_utc(step.created_at)}
    return {"address": step.address, **time, "step": _line(step)}


def _said(turn: Turn | None) -> str | None:
    return activity.shortened(turn.text, _LINE_LENGTH) if turn else None


def _listed(shapes: list[dict[str, object]], total: int, key: str) -> Reply:
    kept = size_budget.first_that_fit(shapes)
    notes = [f"These are {len(kept)} of {total}. Narrow the filters for others."] * (len(kept) < total)
    return Reply(kept, *notes, _WHOLE if kept else "Nothing matches.", key=key)


@with_filters(without=_FEW_FILTERS)
class FileEdits(Struct):
    """The edits that coding agents made to a file, newest first, each with the prompt that led to it."""

    path: Annotated[str, about("A whole path or its last parts; * is a wildcard.", min_length=1)]
    filters: Filters = Filters()


@tool("Edits to a file", returns_archived_text=True, aliases={"file": "path", "file_path": "path"})
def file_edits(arguments: FileEdits, call: Call) -> Reply:
    path = activity.path_from(call.cwd, arguments.path) if call.cwd else arguments.path
    history = activity.file_history(call.reader(), path, filters_of(arguments, call))
    shapes = [_shape(edit.step) | {"prompt": _said(edit.prompt)} for edit in reversed(history.edits)]
    return _listed(shapes, history.total, "edits")


@with_filters(without=_FEW_FILTERS)
class PastCommands(Struct):
    """Shell commands that coding agents ran, newest first."""

    text: Annotated[str, about("Only commands that contain this.")] = ""
    failed: bool = False
    filters: Filters = Filters()


@tool("Commands that were run", returns_archived_text=True, aliases={"query": "text"})
def past_commands(arguments: PastCommands, call: Call) -> Reply:
    filters = filters_of(arguments, call)
    steps = activity.commands_run(call.reader(), arguments.text, filters, failed=arguments.failed)
    return _listed([_shape(step) for step in reversed(steps)], len(steps), "commands")


@with_filters(without=_FEW_FILTERS)
class PastFixes(Struct):
    """Where an error occurred before, and what was run and edited next."""

    error: Annotated[str, about("The error's text, as it was printed.")]
    filters: Filters = Filters()


@tool("What followed an error", returns_archived_text=True, aliases={"query": "error"})
def past_fixes(arguments: PastFixes, call: Call) -> Reply:
    shapes: list[dict[str, object]] = [
        {
            "address": f"{fix.session.id}#{fix.error.number}",
            "error": fix.error.text,
            "cause": fix.cause and _line(fix.cause),
            "remark": _said(fix.remark),
            "then": [f"#{step.number} {_line(step)}" for step in fix.steps],
            "command_then_passed": fix.resolved,
        }
        for fix in activity.fixes_for(call.reader(), arguments.error, filters_of(arguments, call))
    ]
    return _listed(shapes, len(shapes), "fixes")


class ReadHandover(Struct):
    """A short account of a session, to continue its work: prompts, files changed, last commands and turns."""

    id: Annotated[str, about("A session's id, or the start of one.")]


@tool("Account of a session", returns_archived_text=True, aliases={"session_id": "id"})
def read_handover(arguments: ReadHandover, call: Call) -> Reply:
    return Reply(activity.handover_of(call.reader(), arguments.id).text)


@with_filters(without=_FEW_FILTERS)
class TokenUsage(Struct):
    """The tokens that coding agents used, with a cost estimated from list prices."""

    by: Grouping = "model"
    filters: Filters = Filters()


@tool("Token usage")
def token_usage(arguments: TokenUsage, call: Call) -> Reply:
    filters, zone = filters_of(arguments, call), day_zone_of(arguments, call)
    found = activity.usage_report(call.reader(), arguments.by, filters, zone)
    rows = found.rows[::-1] if arguments.by in ("day", "week", "month") else found.rows
    total, *shapes = (
        {name: value for name, value in structs.asdict(row).items() if value or name == "estimated_cost_usd"}
        for row in (found.total, *rows)
    )
    kept = size_budget.first_that_fit(shapes)
    notes = [f"These are {len(kept)} of {len(rows)} rows. The total covers all."] * (len(kept) < len(rows))
    return Reply({"total": total, "rows": kept}, *notes)
