"""Excerpts, overviews and hits cut down for a model's context: about 6,000 characters of plain values."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from cryo_daemon.store.records import entry_of
from cryo_daemon.text.times import format_utc
from cryo_protocol.archive import Summary
from cryo_protocol.recall import Drilled, Excerpt, Overview
from cryo_protocol.sessions import Message

Shape = dict[str, Any]

BUDGET = 5400
_MAX_LABEL_LENGTH = 120
_MAX_LABELS = 10
_MAX_PERIODS = 31
# The size of a message without its text, and the shortest text that is worth giving.
_OVERHEAD, _MIN_TEXT = 80, 60


def of_session(summary: Summary) -> Shape:
    labels = {"title": summary.title, "source": summary.source}
    return {"id": summary.id} | {name: text[:_MAX_LABEL_LENGTH] for name, text in labels.items() if text}


def of_excerpt(excerpt: Excerpt, tools: bool, budget: int = BUDGET) -> Shape:
    """Long messages are cut to share the budget. If there are too many, those nearest the target stay."""
    shape, messages = of_session(excerpt.session), excerpt.messages
    budget -= size(shape)
    most = max(1, budget // (_OVERHEAD + _MIN_TEXT))
    at = next((at for at, message in enumerate(messages) if message.number == excerpt.target), 0)
    start = max(0, min(at - most // 2, len(messages) - most))
    kept = messages[start : start + most]
    texts = [entry_of(one).text() if tools or one.hidden else one.content for one in kept]
    # The message that was asked for is worth several of its neighbours.
    weights = [4 if message.number == excerpt.target else 1 for message in kept]
    cut = _truncate_to_fit(texts, weights, budget - _OVERHEAD * len(kept))
    shape["messages"] = [
        _of_message(excerpt, message, part, len(text) - len(part))
        for message, text, part in zip(kept, texts, cut, strict=True)
    ]
    facts = {
        "at_start": excerpt.at_start and not start,
        "at_end": excerpt.at_end and start + most >= len(messages),
        "left_out": len(messages) - len(kept),
    }
    return shape | {name: fact for name, fact in facts.items() if fact}


def of_drilled(drilled: Drilled, tools: bool) -> Shape:
    [text] = _truncate_to_fit([drilled.memory.text], [1], BUDGET // 4)
    excerpts = drilled.excerpts[:_MAX_LABELS]
    share = (BUDGET - size(text)) // max(1, len(excerpts))
    return {
        "key": drilled.memory.key,
        "memory": text + "…" * (text != drilled.memory.text),
        "excerpts": [of_excerpt(excerpt, tools, share) for excerpt in excerpts],
    }


def is_cut(excerpt: Shape) -> bool:
    return "left_out" in excerpt or any("cut" in message for message in excerpt["messages"])


def of_overview(overview: Overview) -> Shape:
    shape: Shape = {"session_count": overview.session_count, "message_count": overview.message_count}
    for name in ("sources", "roles", "projects"):
        counts = itertools.islice(getattr(overview, name).items(), _MAX_LABELS)
        shape[name] = {_tail_of(label): count for label, count in counts}
    shape["activity"] = periods(overview.days, _MAX_PERIODS)
    busiest = [
        of_session(one.session) | {"messages": one.message_count, "first": one.first}
        for one in overview.busiest
    ]
    shape["busiest"] = first_that_fit(busiest, BUDGET // 3)
    memories = [
        {"key": one.key, **_time_field(one.created_at), "text": one.text[:240]} for one in overview.memories
    ]
    shape["memories"] = first_that_fit(memories, BUDGET - size(shape))
    if left_out := len(memories) - len(shape["memories"]):
        shape["memories_left_out"] = left_out
    return shape


def periods(days: dict[str, int], most: int) -> dict[str, int]:
    """By day, month or year: the finest of which there are at most `most`."""
    for digits in (10, 7, 4):
        counts: Counter[str] = Counter()
        for day, count in days.items():
            counts[day[:digits]] += count
        if len(counts) <= most:
            break
    return dict(sorted(counts.items())[-most:])


def first_that_fit(shapes: Sequence[Shape], budget: int = BUDGET) -> list[Shape]:
    """The longest prefix that fits the budget, but at least one shape."""
    totals = itertools.accumulate(size(shape) + 1 for shape in shapes)
    return list(shapes[: max(1, sum(total <= budget for total in totals))])


def size(value: object) -> int:
    return len(msgspec.json.encode(value))


def _of_message(excerpt: Excerpt, message: Message, text: str, cut: int) -> Shape:
    facts = {
        "speaker": message.speaker and message.speaker[:_MAX_LABEL_LENGTH],
        "target": message.number == excerpt.target,
        "hidden": message.hidden,
        "branch": message.branch,
        "hidden_before": excerpt.passed_over.get(message.number or 0),
        "cut": cut,
    }
    given = {name: fact for name, fact in facts.items() if fact}
    return {
        "number": message.number,
        "role": message.role,
        **_time_field(message.created_at),
        **given,
        "text": text,
    }


def _tail_of(label: str) -> str:
    """Shortens a label from the front, since the end of a path says the most."""
    return label if len(label) <= _MAX_LABEL_LENGTH // 2 else "…" + label[-_MAX_LABEL_LENGTH // 2 :]


def _time_field(seconds: int | None) -> Shape:
    return {} if seconds is None else {"time": format_utc(seconds)[:16] + "Z"}


def _truncate_to_fit(texts: list[str], weights: list[int], budget: int) -> list[str]:
    """The texts, cut to fit together: each has its share, and what one does not need goes to the others."""
    parts, weight_left = list(texts), sum(weights)
    for index in sorted(range(len(texts)), key=lambda index: len(texts[index]) / weights[index]):
        share = max(_MIN_TEXT, budget * weights[index] // weight_left)
        part = texts[index][:share]
        while (cost := size(part) - 2) > share:
            part = part[: len(part) * share // cost]
        parts[index], budget, weight_left = part, budget - cost, weight_left - weights[index]
    return parts
