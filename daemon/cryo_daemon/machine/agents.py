"""Where the coding agents keep their transcripts."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cryo_daemon.machine import paths
from cryo_daemon.vault.watch.watches import Watch


class Agent(NamedTuple):
    title: str
    # Its name in `clients.known`.
    client: str
    watch: Watch


def present(expected: Collection[str] = ()) -> list[Agent]:
    """The agents whose transcript folder exists, and optional watches for the `expected` clients' others."""
    return [
        agent if exists else agent._replace(watch=replace(agent.watch, optional=True))
        for agent in known()
        if (exists := os.path.isdir(agent.watch.path)) or agent.client in expected
    ]


def known() -> list[Agent]:
    claude, codex, gemini = paths.claude_code() / "projects", paths.codex(), paths.gemini_cli() / "tmp"
    cursor = Path.home() / ".cursor/projects"
    opencode = paths.folder_from("XDG_DATA_HOME", Path.home() / ".local/share") / "opencode"
    agents = [
        Agent("Claude Code", "claude-code", Watch(str(claude), include=("*.jsonl",))),
        Agent("Codex", "codex", Watch(str(codex / "sessions"))),
        Agent("Codex (archived)", "codex", Watch(str(codex / "archived_sessions"))),
        Agent("Gemini CLI", "gemini-cli", Watch(str(gemini), include=("*/chats/*",))),
        Agent("Cursor", "cursor", Watch(str(cursor), include=("*/agent-transcripts/*",))),
        Agent("opencode", "opencode", Watch(str(opencode), exclude=("*/*",), include=("opencode.db",))),
    ]
    for editor, client in (("Code", "vscode"), ("Code - Insiders", "vscode-insiders")):
        title, user = f"Copilot in VS {editor}", paths.app_settings() / editor / "User"
        with_folder = Watch(str(user / "workspaceStorage"), include=("*/chatSessions/*",))
        without_folder = Watch(str(user / "globalStorage/emptyWindowChatSessions"))
        agents += [
            Agent(title, client, with_folder),
            Agent(f"{title} (no folder open)", client, without_folder),
        ]
    return agents
