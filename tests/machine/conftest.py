"""No test may reach a real service manager: stand-ins come first on the PATH, and note what they are told."""

import os
import sys

import pytest

from tests.cli.conftest import shell  # noqa: F401

# With `obey`, the systemctl stand-in runs the unit's command as systemd would.
_STAND_IN = """#!/bin/sh
here=$(dirname "$0")
echo "$(basename "$0") $*" >> "$here/told"
if [ -f "$here/refuse" ] && echo "$*" | grep -qf "$here/refuse"; then echo "Access denied" >&2; exit 1; fi
if [ -f "$here/obey" ] && [ "$2" = restart ]; then
    eval "set -- $(sed -n 's/^ExecStart=//p' "$HOME/.config/systemd/user/$3")"
    "$@" < /dev/null > /dev/null 2>&1 &
fi
"""

collect_ignore_glob = ["test_*.py"] if sys.platform == "win32" else []


class Managers:
    def __init__(self, folder):
        self.folder = folder
        for name in ("systemctl", "launchctl", "schtasks"):
            (folder / name).write_text(_STAND_IN)
            (folder / name).chmod(0o755)

    def told(self):
        log = self.folder / "told"
        return log.read_text().splitlines() if log.exists() else []

    def refuse(self, word):
        (self.folder / "refuse").write_text(word)

    def obey(self):
        (self.folder / "obey").touch()


@pytest.fixture(autouse=True)
def managers(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("managers")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    for name in ("APPDATA", "LOCALAPPDATA", "ZDOTDIR", "DBUS_SESSION_BUS_ADDRESS", "OPENCODE_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("cryo_daemon.machine.paths.system", lambda: "linux")
    # The developer's own AI clients are on the PATH too.
    monkeypatch.setattr("cryo_daemon.machine.clients._PROGRAMS", {"codex": "stand-in-for-codex"})
    return Managers(folder)


@pytest.fixture
def system(monkeypatch):
    return lambda name: monkeypatch.setattr("cryo_daemon.machine.paths.system", lambda: name)


@pytest.fixture
def tree(home):
    """Everything under home but the stores: each file's mode and content, and each folder."""

    def look():
        return {
            str(path.relative_to(home)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
            for path in home.rglob("*")
            if path.relative_to(home).parts[0] not in ("db", ".cryo")
        }

    return look
