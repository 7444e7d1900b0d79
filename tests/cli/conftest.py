"""`shell` runs commands in this process, on a real vault: many cases for the price of no daemon."""

import io
import json
import re
from types import SimpleNamespace

import pytest

from cryo_daemon.cli.app import run
from cryo_daemon.cli.caller import Surroundings
from cryo_protocol.errors import BadInput


class Caller:
    def __init__(self, shell, stdin, terminal, columns, environ):
        self.shell, self.stdin = shell, stdin
        self.streams = {False: bytearray(), True: bytearray()}
        self.surroundings = Surroundings(
            cwd=shell.home,
            store=shell.home / "db",
            store_as_given="db",
            stdin_is_terminal=False,
            stdout_is_terminal=terminal,
            stderr_is_terminal=terminal,
            columns=columns,
            utc_offset=int(environ.pop("offset", 0)),
            environ={"TZ": "UTC", "TERM": "xterm"} | environ,
            local=False,
        )

    def write(self, data, *, error=False):
        self.streams[error] += data

    def flush(self):
        pass

    def check(self):
        pass

    def open(self, path):
        if path != "-":
            raise BadInput(f"Cannot read {path}")
        return io.BufferedReader(io.BytesIO(self.stdin.encode()))

    def vault(self, *, write=False):
        return self.shell.vault()


class Shell:
    def __init__(self, home):
        self.home = home
        self.opened = None

    def vault(self):
        from cryo_daemon.vault.core.vault import Vault

        if self.opened is None:
            (self.home / "db").mkdir(mode=0o700, exist_ok=True)
            self.opened = Vault.open(self.home / "db")
        return self.opened

    def caller(self, stdin="", terminal=False, columns=80, **environ):
        return Caller(self, stdin, terminal, columns, environ)

    def run(self, *arguments, **how):
        caller = self.caller(**how)
        code = run([str(argument) for argument in arguments], caller)
        out, err = (bytes(stream).decode(errors="surrogateescape") for stream in caller.streams.values())
        return SimpleNamespace(code=code, out=out, err=err)

    def ok(self, *arguments, **how):
        done = self.run(*arguments, **how)
        assert (done.code, done.err) == (0, "")
        return done.out

    def screen(self, *arguments, **how):
        """What a terminal shows, without its colours."""
        return re.sub(r"\x1b\[[0-9;]+m", "", self.ok(*arguments, terminal=True, **how))

    def found(self, *arguments):
        return re.findall(r"(?m)^\[(.+?)\] ", self.ok(*arguments))

    def add(self, *sessions):
        self.ok("add", stdin=json.dumps(sessions))

    @staticmethod
    def chat(name, *contents, **fields):
        """Turns alternate between user and model. A dict gives more of a message than its content."""
        messages = [
            {"role": ("user", "model")[n % 2]} | (said if isinstance(said, dict) else {"content": said})
            for n, said in enumerate(contents)
        ]
        return {"id": name, "title": f"Chat {name}", "messages": messages} | fields


@pytest.fixture
def shell(home):
    shell = Shell(home)
    yield shell
    if shell.opened:
        shell.opened.close()
