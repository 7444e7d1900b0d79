"""Reading tool calls as steps, each with the outcome that its result reports."""

from collections.abc import Iterator, Sequence

import numpy as np

from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import INHERITED
from cryo_daemon.store.records import id_of
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.text.tool_calls import actions_of, full_path, outcome_of
from cryo_daemon.vault.activity.diffs import diff_lines
from cryo_daemon.vault.core import filter_masks
from cryo_daemon.vault.core.addresses import Address
from cryo_daemon.vault.core.call_table import MAX_RESULT_DISTANCE
from cryo_daemon.vault.core.reader import Reader
from cryo_protocol.activity import Step
from cryo_protocol.archive import Filters
from cryo_protocol.sessions import ToolCall

_VERBS = {"read": "Read", "edit": "Edit", "search": "Search", "subagent": "Subagent"}


def session_steps(
    reader: Reader, id: str, first: int | None = None, last: int | None = None, *, diffs: bool = False
) -> list[Step]:
    """The steps on the thread between two message numbers, less those that a fork inherited."""
    numbers = reader.numbers(id, hidden=True, first=first, last=last)
    inherited = reader.conversation(id).flags & INHERITED
    return steps_at(reader, id, sorted(number for number in numbers if not inherited[number]), diffs=diffs)


def steps_at(reader: Reader, id: str, numbers: Sequence[int], *, diffs: bool = False) -> list[Step]:
    """The steps of the messages with these ascending numbers. Later ones are read only for their results."""
    conversation = reader.conversation(id)
    project = reader.summarise(reader.conv(id)).project
    steps: list[Step] = []
    # By a call's id: its steps, until its result is found or is too far away.
    awaited: dict[str | None, list[Step]] = {}
    wanted = set(numbers)

    def to_read() -> Iterator[int]:
        for number, following in zip(numbers, [*numbers[1:], conversation.count + 1], strict=False):
            yield number
            for later in range(number + 1, following):
                if all(later - own[0].number > MAX_RESULT_DISTANCE for own in awaited.values()):
                    awaited.clear()
                    break
                yield later

    for number, entries, index in conversation.locate(to_read()):
        reader.task.check()
        if any(first <= number <= last for first, last in conversation.removed):
            continue  # The user has deleted it, so it is no call's outcome either.
        entry = entries[index]
        if entry.tool_calls and number in wanted:
            shown = (
                reader.masking.entry(entries, index, conversation.key, number) if reader.masking else entry
            )
            for call in shown.tool_calls or ():
                awaited[call[2]] = own = steps_in(ToolCall(*call), project, diffs=diffs)
                for step in own:
                    step.session_id, step.number, step.created_at = id, number, entry.created_at
                steps += own
        # Only a status is taken from a result, so it needs no masking.
        for call_id, result in entry.tool_outputs or ():
            for step in awaited.pop(call_id, ()):
                step.result_number, (step.failed, step.exit_status) = number, outcome_of(step.kind, result)
    return steps


def steps_in(call: ToolCall, project: str | None, *, diffs: bool = False) -> list[Step]:
    """What a call asks for, without its address or outcome."""
    steps = []
    for action in actions_of(call.name, call.arguments):
        subject = full_path(action.subject, project) if action.kind in ("read", "edit") else action.subject
        steps.append(step := Step("", 0, action.kind, call.name, subject))
        if action.kind == "edit":
            lines = diff_lines(action)
            step.added, step.removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
            step.diff = "\n".join(lines) if diffs else None
    return steps


def describe(step: Step, project: str | None = None) -> tuple[str, str, str]:
    """The three parts of a step's line: a verb, the subject, and a remark such as `+3 −1` or `exit 1`."""
    verb = "$" if step.kind == "command" else _VERBS.get(step.kind, step.tool)
    subject = within_project(step.subject, project) if step.kind in ("read", "edit") else step.subject
    if step.failed:
        return verb, subject, f"exit {step.exit_status}" if step.exit_status else "failed"
    return verb, subject, line_counts(step.added, step.removed)


def line_counts(added: int | None, removed: int | None) -> str:
    return " ".join(f"{sign}{count}" for sign, count in (("+", added), ("−", removed)) if count)


def within_project(path: str, project: str | None) -> str:
    return path.removeprefix(f"{full_path(project, None)}/") if project else path


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: max(0, length - 1)].rstrip() + "…"


def times_of(reader: Reader, docs: Array) -> Array:
    """Each document's own time, else its conversation's start, else `NO_TIME`."""
    catalog = reader.snapshot.catalog
    times = catalog.times()[docs]
    return np.where(times == NO_TIME, catalog.created_at[catalog.conv_of[docs]], times)


def chosen_docs(reader: Reader, docs: Array, filters: Filters, within: Address | None = None) -> Array:
    """A mask of the documents that pass the filters, each by its own time.

    `within` limits them to a range of messages, or to a whole session with its subagents.
    """
    catalog, among = reader.snapshot.catalog, reader.passing(filters)
    chosen: Array = among[catalog.conv_of[docs]]
    if within:
        is_named = np.arange(catalog.size) == reader.conv(within.id)
        if within.first is None and within.last is None:
            is_named = filter_masks.with_subagents(catalog, is_named)
        chosen &= is_named[catalog.conv_of[docs]]
        if within.first is not None:
            chosen &= catalog.numbers[docs] >= within.first
        if within.last is not None:
            chosen &= catalog.numbers[docs] <= within.last
    if filters.after is not None or filters.before is not None:
        chosen &= filter_masks.within(times_of(reader, docs), filters)
    return chosen


def time_order(reader: Reader, docs: Array) -> Array:
    """The positions of the documents, oldest first."""
    catalog = reader.snapshot.catalog
    arrived = catalog.arrived[catalog.conv_of[docs]]
    return np.lexsort((catalog.numbers[docs], arrived, times_of(reader, docs)))


def address_of(reader: Reader, doc: int) -> tuple[str, int]:
    catalog = reader.snapshot.catalog
    return id_of(catalog.describe(catalog.conv_of.item(doc))[0]), catalog.number_at(doc)


def steps_of_docs(reader: Reader, docs: Array, *, diffs: bool = False) -> list[Step]:
    """The steps of these distinct documents, in their order. Each conversation is opened once."""
    places = {address_of(reader, doc): place for place, doc in enumerate(docs.tolist())}
    numbers: dict[str, list[int]] = {}
    for id, number in sorted(places):
        numbers.setdefault(id, []).append(number)
    steps = [step for id, own in numbers.items() for step in steps_at(reader, id, own, diffs=diffs)]
    return sorted(steps, key=lambda step: places[step.session_id, step.number])
