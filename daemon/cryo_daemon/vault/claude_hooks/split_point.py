"""Where the mod cuts a conversation: what comes before is summarised, and the rest is kept whole."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta, Struct

from cryo_daemon.vault.claude_hooks.notes import BYTES_PER_TOKEN

_MIN_KEPT, _MAX_KEPT = 60_000, 120_000
_MAX_WINDOW_SHARE = 0.3
_MIN_SUMMARISED = 6


class MessageShape(Struct):
    """A message in the window, without its text."""

    role: str
    bytes: Annotated[int, Meta(ge=0, le=1 << 40)]
    # The ids of the tool calls that it makes, and of those that it answers.
    calls: list[str] = []
    results: list[str] = []


def keep_from(messages: Sequence[MessageShape], window: float | None, tokens: float | None) -> int | None:
    """The index of the first message to keep, or None if there is no good cut. `tokens` is their sum."""
    after = list(itertools.accumulate((message.bytes for message in reversed(messages)), initial=0))[::-1]
    if not after[0]:
        return None
    # Code and reasoning take more tokens than their visible bytes suggest.
    rate = min(max((tokens or 0) / after[0], 1 / BYTES_PER_TOKEN), 2 / BYTES_PER_TOKEN)
    # Keep at most half, because a compaction that frees too little is followed by another at once.
    max_kept = min(
        _MAX_KEPT, _MAX_WINDOW_SHARE * (window or _MAX_KEPT / _MAX_WINDOW_SHARE), after[0] * rate / 2
    )
    cuts = [at for at in _safe_cuts(messages) if at >= _MIN_SUMMARISED and after[at] * rate <= max_kept]
    # Prefer a cut at a prompt, unless that would keep too little.
    enough = min(_MIN_KEPT, 0.9 * max_kept)
    at_prompts = [at for at in cuts if messages[at].role == "user" and after[at] * rate >= enough]
    return next(iter(at_prompts or cuts), None)


def _safe_cuts(messages: Sequence[MessageShape]) -> Iterator[int]:
    """The API refuses a result without its call, and the rows of one reply belong together."""
    answered = {id: at for at, message in enumerate(messages) for id in message.results}
    open_until = -1
    for at, message in enumerate(messages):
        in_a_reply = at and message.role == messages[at - 1].role == "assistant"
        if at > open_until and not message.results and not in_a_reply:
            yield at
        open_until = max([open_until, *(answered.get(id, -1) for id in message.calls)])
