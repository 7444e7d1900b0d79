"""How full the context window is, and the one warning at each level."""

import contextlib

from cryo_daemon.vault.claude_hooks import notes
from cryo_daemon.vault.claude_hooks.notes import SessionOutline
from cryo_daemon.vault.claude_hooks.session_state import ContextFill, SessionState
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.errors import NotFound, StoreFailure

CONTEXT_LEVELS = (75, 90)


def context_level(fill: ContextFill | None) -> int:
    return max((each for each in CONTEXT_LEVELS if fill and fill.percent >= each), default=0)


def describe(fill: ContextFill) -> str:
    return f"The context window is {fill.percent}% full" + (
        f" ({fill.window:,} tokens in all)." if fill.window else "."
    )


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
