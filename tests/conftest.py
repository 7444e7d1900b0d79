"""Every test gets a throwaway home. `cryo` runs the installed launcher against a throwaway store."""

import json
import os
import subprocess
import sysconfig
import time
from pathlib import Path

import pytest

from cryo_protocol import calls
from cryo_protocol.address import locate_store

BIN = Path(sysconfig.get_path("scripts"))
# Variables through which a test could reach the real user's files, or be coloured by their terminal.
_LEAKS = (
    *("CRYO_", "XDG_", "CLAUDE_", "CODEX_", "GEMINI_", "COPILOT_", "CLINE_", "QWEN_", "PI_CODING_"),
    *("NO_COLOR", "FORCE_COLOR", "COLORTERM", "COLUMNS"),
)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(_LEAKS)]:
        monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    return folder


class Cryo:
    """Commands run in `home`, on the store `db`, with the environment `env`, which a test may change."""

    bin = BIN

    def __init__(self, home):
        self.home = home
        self.db = home / "db"
        self.env = {**os.environ, "CRYO_DB_PATH": str(self.db), "TZ": "UTC", "LANG": "C.UTF-8"}

    def _command(self, args, program="cryo"):
        return [BIN / program, *(arg if isinstance(arg, bytes) else str(arg) for arg in args)]

    def run(self, *args, stdin="", env=None, cwd=None, timeout=120):
        """`stdin` is text or bytes. The output is text, with its line ends untouched."""
        done = subprocess.run(
            self._command(args),
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            cwd=cwd or self.home,
            env=self.env | (env or {}),
            timeout=timeout,
        )
        done.stdout, done.stderr = (data.decode(errors="replace") for data in (done.stdout, done.stderr))
        return done

    def ok(self, *args, **how):
        """The standard output of a command that must succeed."""
        done = self.run(*args, **how)
        assert done.returncode == 0, f"cryo {args} exited {done.returncode}: {done.stderr}"
        return done.stdout

    def add(self, sessions):
        return self.ok("add", stdin=json.dumps(sessions))

    def popen(self, *args, program="cryo", **how):
        """A running command. Unless `how` says otherwise, its three streams are pipes of bytes."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            self._command(args, program), **pipes | {"cwd": self.home, "env": self.env} | how
        )

    def client(self):
        from cryo_client import Client

        return Client(self.db)

    def configure(self, toml):
        self.db.mkdir(mode=0o700, exist_ok=True)
        (self.db / "config.toml").write_text(toml)

    def status(self):
        """The daemon's status, or None if none runs."""
        return calls.status(locate_store(str(self.db)))

    def stop(self, db=None):
        calls.stop(locate_store(str(db or self.db)))

    @staticmethod
    def until(condition, seconds=30):
        """Wait for `condition()` to be true, and return it."""
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, f"still not so after {seconds} s"
            time.sleep(0.02)
        return result


@pytest.fixture
def cryo(home):
    """Stops the daemons of `db` and `~/.cryo` afterwards. For any other store, call `cryo.stop(path)`."""
    cryo = Cryo(home)
    yield cryo
    cryo.stop()
    cryo.stop(home / ".cryo")
