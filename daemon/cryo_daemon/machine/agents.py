"""Where the coding agents keep their transcripts."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cryo_daemon.machine import clients, paths
from cryo_daemon.vault.watch.watches import Watch

_EDITORS = ("Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf")
_CLINE_EXTENSIONS = {
    "Cline": "saoudrizwan.claude-dev",
    "Roo Code": "rooveterinaryinc.roo-cline",
    "Kilo Code": "kilocode.kilo-code",
}


class Agent(NamedTuple):
    title: str
    # Its name in `clients.known`, if it can be given the MCP server.
    client: str
    watch: Watch


def present(expected: Collection[str] = ()) -> list[Agent]:
    """The agents whose transcript folder exists. For `expected` clients, a missing one is optional."""
    return [
        agent if exists else agent._replace(watch=replace(agent.watch, optional=True))
        for agent in known()
        if (exists := os.path.isdir(agent.watch.path)) or agent.client in expected
    ]


def homes() -> dict[str, Path]:
    """By importer, the folders of the clients that take a restored transcript back."""
    return {"claude-code": paths.claude_code(), "codex": paths.codex(), "gemini-cli": paths.gemini_cli()}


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
    return [*agents, *_others()]


def _others() -> Iterator[Agent]:
    home, apps, system = Path.home(), paths.app_settings(), paths.system()
    data = paths.folder_from("XDG_DATA_HOME", home / ".local/share")
    copilot = paths.folder_from("COPILOT_HOME", home / ".copilot") / "session-state"
    yield Agent("Copilot CLI", "copilot-cli", _watch(copilot, "events.jsonl", exclude="*/*/*"))
    pi = paths.folder_from("PI_CODING_AGENT_DIR", home / ".pi/agent") / "sessions"
    yield Agent("pi", "pi", _watch(paths.folder_from("PI_CODING_AGENT_SESSION_DIR", pi), "*.jsonl"))
    qwen = paths.folder_from("QWEN_RUNTIME_DIR", paths.folder_from("QWEN_HOME", home / ".qwen"))
    yield Agent("Qwen Code", "qwen-code", _watch(qwen / "projects", "*/chats/*.jsonl", "agent-*.jsonl"))

    cline = paths.folder_from("CLINE_DATA_DIR", paths.folder_from("CLINE_DIR", home / ".cline") / "data")
    yield Agent("Cline", "cline", _watch(cline / "sessions", "*.messages.json"))
    for editor in _EDITORS:
        for title, extension in _CLINE_EXTENSIONS.items():
            tasks = apps / editor / "User/globalStorage" / extension / "tasks"
            watch = _watch(tasks, "api_conversation_history.json", exclude="*/*/*")
            yield Agent(f"{title} in {editor}", "cline", watch)

    for variant in ("antigravity", "antigravity-ide", "antigravity-cli"):
        brain = _watch(home / ".gemini" / variant / "brain", "*/logs/transcript*.jsonl")
        yield Agent("Antigravity", "antigravity", brain)
    # Cowork runs Claude Code in a folder of its own for each session. Claude Desktop's
    # other chats are not there, so this watch must not count as theirs.
    cowork = clients.claude_desktop() / "local-agent-mode-sessions"
    yield Agent(
        "Claude Cowork", "claude-cowork", _watch(cowork, "*/.claude/projects/*.jsonl", exclude="outputs")
    )

    local = paths.folder_from("LOCALAPPDATA", home / "AppData/Local")
    zed = {"darwin": apps / "Zed", "win32": local / "Zed"}.get(system, data / "zed")
    goose = apps / "Block/goose/data" if system == "win32" else data / "goose"
    for title, client, database in (
        ("Cursor's editor", "cursor", apps / "Cursor/User/globalStorage/state.vscdb"),
        ("Goose", "goose", goose / "sessions/sessions.db"),
        ("Zed", "zed", zed / "threads/threads.db"),
    ):
        yield Agent(title, client, _watch(database.parent, database.name, exclude="*/*"))


def _watch(folder: Path, *include: str, exclude: str | None = None) -> Watch:
    return Watch(str(folder), exclude=(exclude,) if exclude else (), include=include)
