"""What the model is told.

All of it stands in one tag, by which the importer knows it when it comes back in the transcript.
It is worded as facts, because Claude treats a hook's commands with suspicion.
"""

import re

from cryo_daemon.ingest.echoes import OUR_TAG
from cryo_daemon.vault.claude_hooks.settings import compaction
from cryo_daemon.vault.core import privacy
from cryo_daemon.vault.core.vault import Vault

_KEEP = (
    "Keep identifiers exactly (paths, URLs, hashes, ids, commands, error lines), each decision with its "
    "reason, what the user asked for or ruled out, and every open thread with its next step. "
    "Leave out credentials."
)
_OUR_TAGS = re.compile(r"<(?=/?cryo-)", re.IGNORECASE)


def tagged(text: str, attributes: str = "") -> str:
    return f"<{OUR_TAG}{attributes}>\n{text}\n</{OUR_TAG}>"


def escape_tags(text: str) -> str:
    """Archived text must not be able to end the quotation that it stands in."""
    return _OUR_TAGS.sub("&lt;", text)


def introduction(id: str) -> str:
    return (
        f"Cryo Vault archives this session as {id}. Its MCP tool `save_handover` takes that session_id and "
        "a note, which comes back after the next compaction."
    )


def summary_instructions(vault: Vault) -> str:
    settings = compaction(vault)
    archived = (
        "The whole conversation stays in an archive, so name what can be looked up rather than copy it."
    )
    return tagged(_masked(vault, settings.voice, _KEEP, archived, settings.instructions))


def note_request(vault: Vault, id: str) -> str:
    how = f'A hand-over note is saved with `save_handover`, session_id "{id}". The user wants it so:'
    return _masked(vault, how, compaction(vault).voice, _KEEP)


def memory_request(vault: Vault, id: str) -> str:
    how = (
        "The user has turned on periodic memories, and one is due: a paragraph on what happened since the "
        f'last one, saved with `save_handover`, session_id "{id}", kind "memory". Nothing else is needed '
        "in this turn. The user wants it so:"
    )
    return _masked(vault, how, compaction(vault).voice, _KEEP)


def _masked(vault: Vault, *sentences: str) -> str:
    return privacy.redactor(vault.settings).text(" ".join(filter(None, sentences)))
