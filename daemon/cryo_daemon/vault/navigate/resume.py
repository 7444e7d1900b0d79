"""The command or URL that reopens a conversation in the program that it came from."""

import contextlib
import re
import shlex
import sys
from pathlib import PurePath

import msgspec

from cryo_daemon.text.printable import printable
from cryo_daemon.vault.core.reader import Reader
from cryo_protocol.errors import NotFound, Refused
from cryo_protocol.sessions import Session

_CHATGPT, _CLAUDE_AI, _CLAUDE_CODE = "https://chatgpt.com/c/", "https://claude.ai/chat/", "claude --resume "
# What goes before the id: by importer, by a Nexus note's provider, or else by source.
_PREFIXES = {
    "chatgpt": _CHATGPT,
    "chatgpt-export": _CHATGPT,
    "claude": _CLAUDE_AI,
    "claude-ai": _CLAUDE_AI,
    "claude-code": _CLAUDE_CODE,
    "chronicle-mirror": _CLAUDE_CODE,
    "codex": "codex resume ",
    "copilot-cli": "copilot --resume=",
    "gemini-cli": "gemini --resume ",
    "goose": "goose session --resume --session-id ",
    "llm": "llm chat --cid ",
    "opencode": "opencode --session ",
    "pi": "pi --session ",
    "qwen-code": "qwen --resume ",
}
# Real ids have this form, which needs no quoting in a URL or in any shell.
_PLAIN_ID = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)


class _NexusMetadata(msgspec.Struct):
    provider: str = ""


def resume_target(reader: Reader, id: str, project: str | None = None) -> str:
    """A subagent cannot be resumed by itself, so its parent is. Raises `Refused` if there is no way."""
    session = reader.header(id)
    origin = session.importer or session.source or ""
    if origin == "nexus-markdown":
        with contextlib.suppress(msgspec.DecodeError):
            origin = msgspec.json.decode(session.metadata_json, type=_NexusMetadata).provider.lower()
    if session.parent:
        with contextlib.suppress(NotFound):
            session.project = reader.header(session.parent).project
    session.project = project or session.project
    name = session.parent or session.id
    if origin == "goose":
        name = name.removeprefix("goose-").rpartition("-")[0]
    if origin == "chronicle-mirror":
        name = name.removeprefix("chronicle-")
    if origin not in _PREFIXES or not _PLAIN_ID.fullmatch(name):
        where = f" in {session.source}" if session.source else ""
        raise Refused(f"There is no known way to reopen this conversation{where}. Read it with `cryo show`.")
    target = _PREFIXES[origin] + name
    return target if target.startswith("https://") else _change_folder(session) + target


def _change_folder(session: Session) -> str:
    if not session.project or not PurePath(session.project).is_absolute():
        return ""
    # Quoting does not help here: pasted into a terminal, control characters act as key presses.
    if printable(session.project) != session.project or re.search("[\t\n]", session.project):
        raise Refused("This conversation's folder name holds control characters: no command is safe.")
    if sys.platform == "win32":  # For PowerShell, to which curly quotes are quotes too.
        return "cd -LiteralPath '{}'; ".format(re.sub("(['‘’‚‛])", r"\1\1", session.project))
    # Within single quotes, fish takes a backslash for an escape. Outside them all shells agree.
    parts = (part and shlex.quote(part) for part in session.project.split("\\"))
    return "cd {} && ".format("\\\\".join(parts))
