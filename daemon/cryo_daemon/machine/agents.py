"""Where the coding agents keep their transcripts."""

import os
from pathlib import Path
from typing import NamedTuple

from cryo_daemon.machine import paths
from cryo_daemon.vault.watch.watches import Watch


class Agent(NamedTuple):
    title: str
    # Its name in `clients.known`.
    client: str
    watch: Watch


def present() -> list[Agent]:
    """The agents whose transcript folder exists on this machine."""
    claude, codex, gemini = paths.claude_code() / "projects", paths.codex(), paths.gemini_cli() / "tmp"
    cursor = Path.home() / ".cursor/projects"
    opencode = paths.folder_from("XDG_DATA_HOME", Path.home() / ".local/share") / "opencode"
    known = [
        Agent("Claude Code", "claude-code", Watch(str(claude), include=("*.jsonl",))),
        Agent("Codex", "codex", Watch(str(codex / "sessions"))),
        Agent("Codex (archived)", "codex", Watch(str(codex / "archived_sessions"))),
        Agent("Gemini CLI", "gemini-cli", Watch(str(gemini), include=("*/chats/*",))),
        Agent("Cursor", "cursor", Watch(str(cursor), include=("*/agent-transcripts/*",))),
        Agent("opencode", "opencode", Watch(str(opencode), exclude=("*/*",), include=("opencode.db",))),
    ]
    for editor, client in (("Code", "vscode"), ("Code - Insiders", "vscode-insiders")):
        storage = str(paths.app_settings() / editor / "User/workspaceStorage")
        known.append(Agent(f"Copilot in VS {editor}", client, Watch(storage, include=("*/chatSessions/*",))))
    return [agent for agent in known if os.path.isdir(agent.watch.path)]
