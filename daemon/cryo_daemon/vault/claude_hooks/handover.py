"""The notes that the model writes: a hand-over for after the next compaction, and periodic memories."""

import contextlib
from collections.abc import Callable

from cryo_daemon.vault.claude_hooks import notes, session_state, transcript_import
from cryo_daemon.vault.claude_hooks.notes import MAX_NOTE_LENGTH, SessionOutline
from cryo_daemon.vault.claude_hooks.post_compaction import js_length
from cryo_daemon.vault.claude_hooks.settings import compaction
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.errors import BadInput, NotFound, Refused

_SECONDS_TO_CATCH_UP = 10.0


def save_note(vault: Vault, reader: Callable[[], Reader], id: str, note: str, *, is_memory: bool) -> int:
    """Only into a Claude Code session that the reader may see. Durable on return; gives the note's number."""
    if not note.strip():
        raise BadInput("The note is empty.")
    if js_length(note) > MAX_NOTE_LENGTH:
        raise BadInput(f"The note has {js_length(note)} characters. Shorten it to {MAX_NOTE_LENGTH}.")
    if is_memory and not compaction(vault).memories:
        raise Refused("Periodic memories are off. Leave out `kind` to save a hand-over note.")
    if session := session_state.session_states(vault).find(id):
        # In its first turn a session is not archived yet, and a memory's span should reach the present.
        with contextlib.suppress(BadInput):
            transcript_import.import_now(vault, session, "save_handover", _SECONDS_TO_CATCH_UP)
    outline = SessionOutline.of(reader(), id)
    if outline is None or outline.conversation.labels.importer != "claude-code":
        raise NotFound(
            f"No Claude Code session is archived as {id[:80]}. Give the whole id that Cryo Vault's hook "
            "named; if none was named, the user can add the plug-in with `cryo setup`."
        )
    return notes.add(vault, id, note, {"memory": _span(outline)} if is_memory else {"compaction": "handover"})


def _span(outline: SessionOutline) -> dict[str, object]:
    """All that came after the previous memory, described as the chronicle mod describes a memory's span."""
    earlier = list(outline.memories())
    span = outline.work[outline.work > (earlier[0] if earlier else 0)]
    ends = [entry for _, entry in outline.conversation.entries([*span[:1].tolist(), *span[-1:].tolist()])]
    if len(ends) < 2:
        raise BadInput("Nothing has been archived since the last memory, so no new one is needed.")
    metadata: dict[str, object] = {"level": 1, "ordinal": len(earlier)}
    for end, entry in zip(("from", "to"), ends, strict=True):
        metadata[f"{end}_uuid"] = (entry.id or "").partition("/")[0]
        if entry.created_at is not None:
            metadata[f"t_{end}"] = entry.created_at * 1000
    return metadata
