"""All that is known of one step: its call, its diff, its output and the subagent that it started."""

import contextlib

import msgspec
from msgspec import Struct

from cryo_daemon.vault.activity.steps import steps_at, steps_in
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.reading.relatives import subagents_of
from cryo_daemon.vault.reading.window import message_at
from cryo_protocol.activity import Step
from cryo_protocol.archive import Summary
from cryo_protocol.errors import NotFound


class StepDetail(Struct):
    step: Step
    arguments: str
    # None if the call has no result.
    output: str | None
    subagents: list[Summary]


def step_detail(reader: Reader, id: str, number: int, index: int) -> StepDetail:
    """`index` counts the steps of that message."""
    calls = [call for call in message_at(reader, id, number).tool_calls or () for _ in steps_in(call, None)]
    if index >= len(calls):
        raise NotFound(f"{id}#{number} has no such tool call")
    call, step, output = calls[index], steps_at(reader, id, [number], diffs=True)[index], None
    if step.result_number:
        with contextlib.suppress(NotFound):  # The result has been deleted.
            outputs = message_at(reader, id, step.result_number).tool_outputs or ()
            output = "\n".join(one.content for one in outputs if one.tool_call_id == call.id)
    # No client's call names its subagent's transcript, but that begins with the call's prompt.
    started = [
        one
        for one in (subagents_of(reader, id) if step.kind == "subagent" else ())
        if one.preview and _holds(call.arguments, one.preview)
    ]
    return StepDetail(step, call.arguments, output, started)


def _holds(arguments: str, text: str) -> bool:
    try:
        values = msgspec.json.decode(arguments, type=dict[str, object]).values()
    except (ValueError, RecursionError):
        return text in arguments
    return any(isinstance(value, str) and text in value for value in values)
