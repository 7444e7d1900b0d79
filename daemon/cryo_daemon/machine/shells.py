"""The installer's block in the user's shell files, which puts `cryo` on the PATH and loads its completion."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from cryo_daemon.machine import paths
from cryo_daemon.machine.change_log import Change, ChangeLog
from cryo_daemon.machine.marked_blocks import Markers
from cryo_daemon.machine.textfile import TextFile
from cryo_protocol.errors import BadInput

MARKERS = Markers("# >>> cryo-vault >>>", "# <<< cryo-vault <<<")


def startup_files() -> list[Path]:
    """The start-up files of the user's shell, and those of other shells that exist."""
    home, shell = Path.home(), Path(os.environ.get("SHELL", "")).name
    own = {
        "zsh": paths.folder_from("ZDOTDIR", home) / ".zshrc",
        "bash": home / ".bashrc",
        "fish": paths.xdg_config() / "fish/conf.d/cryo-vault.fish",
    }
    logins = [home / name for name in (".bash_profile", ".bash_login", ".profile")]
    files = [own[shell]] if shell in own else [home / ".profile"]
    files += [path for path in (own["zsh"], own["bash"], *logins) if path.exists()]
    # A login bash, as in macOS's Terminal, reads no .bashrc. A new .bash_profile would hide a later .profile.
    if shell == "bash" and not any(path.exists() for path in logins):
        files.append(home / ".profile")
    return list({os.path.realpath(path): path for path in files}.values())


def add_to_path(path: Path, prefix: Path, change_log: ChangeLog) -> None:
    file = TextFile(path)
    change_log.edit("path", file, MARKERS.with_block(file, _block(path, prefix)), mode=0o644)


def unlisted(prefix: Path, change_log: ChangeLog) -> list[Path]:
    """Files with a block for this prefix that the change log does not know, such as Cryo Vault 0.2's."""
    found = []
    for path in startup_files():
        with suppress(BadInput):
            file, folder = TextFile(path), str(prefix / "bin")
            blocks = "".join(file.text[start:end] for start, end in MARKERS.spans(file))
            if not change_log.find("path", path) and (folder in blocks or shlex.quote(folder) in blocks):
                found.append(path)
    return found


def undo(change: Change, change_log: ChangeLog) -> None:
    file = TextFile(Path(change.target))
    change_log.revert("path", file, MARKERS.without_block(file))


def _block(path: Path, prefix: Path) -> str:
    folder, completion = str(prefix / "bin"), str(prefix / paths.ENVIRONMENTS / "current/completions/cryo")
    if path.suffix == ".fish":
        folder, script = _fish_quote(folder), _fish_quote(f"{completion}.fish")
        return (
            f"contains -- {folder} $PATH; or set -gx PATH {folder} $PATH\n"
            f"if status is-interactive; and test -r {script}; source {script}; end"
        )
    folder, shell = shlex.quote(folder), "zsh" if path.name == ".zshrc" else "bash"
    script = shlex.quote(f"{completion}.{shell}")
    return (
        f'case ":$PATH:" in *:{folder}:*) ;; *) export PATH={folder}:"$PATH" ;; esac\n'
        f'if [ -n "${{{shell.upper()}_VERSION-}}" ] && [ -r {script} ]; then . {script}; fi'
    )


def _fish_quote(word: str) -> str:
    return "'" + word.replace("\\", "\\\\").replace("'", "\\'") + "'"
