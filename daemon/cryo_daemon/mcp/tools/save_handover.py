from typing import Annotated, Literal

from msgspec import Struct

from cryo_daemon.mcp.toolbox import Call, Reply, about, tool
from cryo_daemon.vault.claude_hooks.api import MAX_NOTE_LENGTH, save_note
from cryo_daemon.vault.memory.api import Operation, Tier, gate


class SaveHandover(Struct):
    """In Claude Code: save a note that you get back after this session is compacted. Keep identifiers,
    decisions with their reasons, and open threads. A later note takes its place."""

    session_id: Annotated[str, about("This session's id, as Cryo Vault's hook gave it.")]
    note: Annotated[str, about(f"At most {MAX_NOTE_LENGTH} characters.")]
    kind: Annotated[Literal["handover", "memory"], about("memory only when a hook asks for one.")] = (
        "handover"
    )


@tool("Save a hand-over note", writes=True)
def save_handover(arguments: SaveHandover, call: Call) -> Reply:
    # The note comes back as the model's own words, which tool output must never pass for.
    gate(Tier[call.access.tier], Operation.HAND_OVER, "episodic")
    id, is_memory = arguments.session_id, arguments.kind == "memory"
    number = save_note(call.vault(write=True), call.reader, id, arguments.note, is_memory=is_memory)
    then = (
        "`drill` shows the messages behind it." if is_memory else "It comes back after the next compaction."
    )
    return Reply(f"Saved as {id}#{number}. {then}")
