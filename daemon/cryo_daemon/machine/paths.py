"""Where things are on this machine, and how other programs should start this installation."""

import os
import sys
import sysconfig
from pathlib import Path

LAUNCHERS = {"cryo": "main", "cryo-vault": "main", "cryo-vault-mcp": "main_mcp"}
# The installers keep Python environments in this folder of their prefix.
ENVIRONMENTS = "cryo-envs"


def system() -> str:
    """`sys.platform`, behind a call so that one system's tests can follow another's paths."""
    return sys.platform


def folder_from(variable: str, default: Path) -> Path:
    return Path(os.path.abspath(os.path.expanduser(os.environ.get(variable) or default)))


def xdg_config() -> Path:
    return folder_from("XDG_CONFIG_HOME", Path.home() / ".config")


def app_settings() -> Path:
    """Where desktop apps keep their settings."""
    if system() == "darwin":
        return Path.home() / "Library/Application Support"
    return folder_from("APPDATA", Path.home() / "AppData/Roaming") if system() == "win32" else xdg_config()


def claude_code() -> Path:
    return folder_from("CLAUDE_CONFIG_DIR", Path.home() / ".claude")


def codex() -> Path:
    return folder_from("CODEX_HOME", Path.home() / ".codex")


def gemini_cli() -> Path:
    return folder_from("GEMINI_CLI_HOME", Path.home()) / ".gemini"


def is_default_store(store: Path) -> bool:
    return store.resolve() == (Path.home() / ".cryo").resolve()


def short(path: Path | str) -> str:
    """The path with `~` for the home folder. It is for display only."""
    path = Path(path)
    return str("~" / path.relative_to(Path.home()) if path.is_relative_to(Path.home()) else path)


def bundled(name: str) -> Path:
    """A file or folder that ships in the wheel, named by its path in the repository."""
    package = Path(__file__).parents[1]
    return (package / "bundled" if (package / "bundled").is_dir() else package.parents[1]) / name


def prefix() -> Path | None:
    """The installer's prefix, if an installer made this environment."""
    environments = Path(sys.prefix).parent
    return environments.parent if environments.name == ENVIRONMENTS else None


def installation() -> Path:
    """A path that identifies this installation across upgrades."""
    return prefix() or Path(sys.prefix)


def launcher(name: str) -> Path:
    """The launcher's path, which stays the same across upgrades. Without an installer, it may not exist."""
    folder = root / "bin" if (root := prefix()) else Path(sysconfig.get_path("scripts"))
    return folder / (f"{name}.exe" if system() == "win32" else name)


def without_launcher(name: str, python: Path | str = sys.executable) -> list[str]:
    entry = LAUNCHERS[name]
    return [str(python), "-P", "-c", f"from cryo_client._relay import {entry}; {entry}()"]


def command(name: str) -> list[str]:
    """What a service manager or an AI client, which have neither our PATH nor a shell, should run."""
    return [str(launcher(name))] if can_start(launcher(name)) else without_launcher(name)


def cryo_on(store: Path) -> list[str]:
    return [*command("cryo"), "--db", str(store)]


def can_start(program: Path) -> bool:
    """Whether it can be run. A script cannot if its interpreter is gone or has a space in its path."""
    try:
        with program.open("rb") as file:
            first = file.readline(4096)
    except OSError:
        return False
    interpreter = first[2:].split()[:1] if first.startswith(b"#!") else []
    return os.access(program, os.X_OK) and all(map(os.path.isfile, interpreter))
