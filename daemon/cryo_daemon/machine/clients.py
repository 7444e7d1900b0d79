"""The AI clients that can be given the MCP server: where each keeps its servers, and in what shape."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

from cryo_daemon.machine import paths

SERVER_NAME = "cryo-vault"
_PROGRAMS = {"claude-code": "claude", "codex": "codex", "gemini-cli": "gemini", "opencode": "opencode"}


class AiClient(NamedTuple):
    name: str
    title: str
    file: Path
    # Any one of these shows that the client has been run.
    traces: tuple[Path, ...]
    table: str = "mcpServers"
    # What its entries give as their "type", if they have one.
    kind: str | None = None

    @property
    def is_present(self) -> bool:
        return any(path.exists() for path in (self.file, *self.traces))

    @property
    def is_on_path(self) -> bool:
        """This finds a terminal client that is installed, but has never been run."""
        return self.name in _PROGRAMS and shutil.which(_PROGRAMS[self.name]) is not None

    def entry(self, command: list[str]) -> dict[str, Any]:
        if self.kind == "local":
            return {"type": self.kind, "command": command}
        return ({"type": self.kind} if self.kind else {}) | {"command": command[0], "args": command[1:]}


def command_of(entry: dict[str, Any]) -> list[str]:
    """Empty for a server that is reached by URL."""
    command, arguments = entry.get("command") or [], entry.get("args")
    words = command if isinstance(command, list) else [command]
    return [str(word) for word in (*words, *(arguments if isinstance(arguments, list) else ()))]


def known() -> list[AiClient]:
    home, apps = Path.home(), paths.app_settings()
    claude = paths.folder_from("CLAUDE_CONFIG_DIR", home) / ".claude.json"
    desktop = claude_desktop()
    codex, gemini = paths.codex(), paths.gemini_cli()
    opencode = paths.xdg_config() / "opencode"
    code, beta = apps / "Code/User", apps / "Code - Insiders/User"
    return [
        AiClient("claude-code", "Claude Code", claude, (paths.claude_code() / "projects",), kind="stdio"),
        AiClient("claude-desktop", "Claude Desktop", desktop / "claude_desktop_config.json", (desktop,)),
        AiClient("codex", "Codex", codex / "config.toml", (codex,), "mcp_servers"),
        AiClient("cursor", "Cursor", home / ".cursor/mcp.json", (home / ".cursor",)),
        AiClient("vscode", "VS Code", code / "mcp.json", (code,), "servers", "stdio"),
        AiClient("vscode-insiders", "VS Code Insiders", beta / "mcp.json", (beta,), "servers", "stdio"),
        AiClient("gemini-cli", "Gemini CLI", gemini / "settings.json", (gemini / "tmp",)),
        _antigravity(home / ".gemini"),
        AiClient("opencode", "opencode", _opencode(opencode), (opencode,), "mcp", "local"),
    ]


def claude_desktop() -> Path:
    if paths.system() == "win32":
        # When it is installed as an MSIX package, it has its own copy of AppData.
        local = paths.folder_from("LOCALAPPDATA", Path.home() / "AppData/Local")
        for folder in sorted(local.glob("Packages/Claude_*/LocalCache/Roaming/Claude")):
            return folder
    return paths.app_settings() / "Claude"


def _antigravity(gemini: Path) -> AiClient:
    shared, earlier = gemini / "config", gemini / "antigravity"
    folder = earlier if earlier.is_dir() and not shared.is_dir() else shared
    traces = (earlier, gemini / "antigravity-cli")
    return AiClient("antigravity", "Antigravity", folder / "mcp_config.json", traces)


def _opencode(folder: Path) -> Path:
    commented = folder / "opencode.jsonc"
    return commented if commented.exists() else folder / "opencode.json"
