"""How full the context window is, and the one warning at each level.

Claude Code compacts well before the model's window is full, and gives its status line and its mods different
percentages. So every reading is worked out here from its tokens, against the limit that the mod reports.
"""

import contextlib
from typing import Annotated

from msgspec import Meta, Struct

from cryo_daemon.vault.claude_hooks import notes
from cryo_daemon.vault.claude_hooks.notes import SessionOutline
from cryo_daemon.vault.claude_hooks.session_state import ContextFill, SessionState
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.errors import NotFound, StoreFailure

CONTEXT_LEVELS = (75, 90)

_Count = Annotated[float, Meta(ge=0, le=1e12)]


class Window(Struct):
    """A reading, from the status line or the mod."""

    context_window_size: _Count | None = None
    used_percentage: _Count | None = None
    total_input_tokens: _Count | None = None
    # Only from the mod: where Claude Code compacts, or the whole window if it does not.
    token_limit: _Count | None = None


def record(session: SessionState, reading: Window) -> None:
    if reading.token_limit:
        session.token_limit = reading.context_window_size, reading.token_limit
    if reading.used_percentage is None:
        session.fill = None
        return
    session.fill = ContextFill(min(100, int(reading.used_percentage)))
    size, limit = session.token_limit or (None, None)
    if limit and (tokens := reading.total_input_tokens) and size == reading.context_window_size:
        percent = min(100, int(100 * tokens / limit))
        # The status line can be drawn before the mod reports a new limit. Claude Code's own percentage, which
        # it rounds, is never the higher one unless the limit has fallen.
        if percent + 1 >= session.fill.percent:
            session.fill = ContextFill(percent, (int(tokens), int(limit)))


def context_level(fill: ContextFill | None) -> int:
    return max((each for each in CONTEXT_LEVELS if fill and fill.percent >= each), default=0)


def describe(fill: ContextFill) -> str:
    counts = " ({:,} of {:,} usable tokens)".format(*fill.tokens) if fill.tokens else ""
    return f"The context window is {fill.percent}% full{counts}."


def take_warning(vault: Vault, session: SessionState, fill: ContextFill) -> bool:
    """True once for each level between two compactions, even if the daemon is restarted meanwhile."""
    if not (reached := context_level(fill)):
        return False
    with session.warning_lock:
        if session.warned is None:
            session.warned = _last_warning(vault, session.id)
        if reached <= session.warned:
            return False
        session.warned = reached
    with contextlib.suppress(NotFound, StoreFailure):  # At worst it is given twice.
        notes.add(vault, session.id, describe(fill), {"compaction": "warning", "level": reached}, echo=True)
    return True


def _last_warning(vault: Vault, id: str) -> int:
    if outline := SessionOutline.of(vault.reader(), id):
        for number, metadata in outline.noted():
            if metadata.get("compaction") == "warning" and metadata.get("level") in CONTEXT_LEVELS:
                return 0 if outline.was_compacted_after(number) else int(metadata["level"])
    return 0
