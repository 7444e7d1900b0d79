"""A user with a home of their own, who runs the installers; and a project for them to install."""

import functools
import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryo_protocol import calls
from cryo_protocol.address import locate_store
from cryo_protocol.version import VERSION

ROOT = Path(__file__).parents[2]
CHAT = json.dumps({"id": "a", "title": "Kept", "messages": [{"role": "user", "content": "quokka"}]})
_PROJECT = (
    "protocol client daemon packaging systemd launchd pyproject.toml README.md LICENSE install.sh install.ps1"
)
_TOOLS = "sh bash cat curl dirname basename env find git grep head mkdir mktemp readlink rm rmdir sed uname"


class User:
    """Their PATH holds only the stand-in managers, the usual tools, a Python, and what `give` adds."""

    def __init__(self, home, tools):
        self.home, self.tools, self.prefix = home, tools, home / ".cryo-vault"
        home.mkdir(parents=True)
        self.env = os.environ | {"HOME": str(home), "PATH": str(tools), "SHELL": "/bin/bash"}
        for name in _TOOLS.split():
            if found := shutil.which(name):
                self.give(name, found)
        self.give("python3", os.path.realpath(sys.executable))

    def give(self, name, program):
        (self.tools / name).symlink_to(program)

    def run(self, *command, stdin="", **env):
        return subprocess.run(
            list(map(str, command)),
            input=stdin,
            env=self.env | env,
            cwd=self.home,
            capture_output=True,
            text=True,
        )

    def ok(self, *command, **how):
        done = self.run(*command, **how)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def in_new_shell(self, line, stdin=""):
        # Not a login shell: the system's profile would put the real service manager on the PATH.
        return self.ok("bash", "-c", f". ~/.bashrc; {line}", stdin=stdin)

    def daemon(self):
        return calls.status(locate_store(str(self.home / ".cryo")))

    def stop(self):
        calls.stop(locate_store(str(self.home / ".cryo")))

    def files(self):
        """What is in their home, but for the archive and other programs' caches."""
        return {
            str(path.relative_to(self.home)): path.is_file() and path.read_bytes()
            for path in self.home.rglob("*")
            if path.relative_to(self.home).parts[0] not in (".cryo", ".cache", ".local")
        }

    def start_mcp(self):
        """The server of the snippet, started as a desktop app would: without a shell or a PATH."""
        server = json.loads((self.prefix / "mcp-config.snippet.json").read_text())["mcpServers"]["cryo-vault"]
        for_vscode = json.loads((self.prefix / "mcp-config.vscode.snippet.json").read_text())
        assert for_vscode == {"servers": {"cryo-vault": server}}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [server["command"], *server["args"]], env={"HOME": str(self.home)} | server["env"], **pipes
        )


def titles_found(mcp):
    params = {"name": "search", "arguments": {"query": "quokka"}}
    print(
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}),
        file=mcp.stdin,
        flush=True,
    )
    return [
        hit["title"] for hit in json.loads(json.loads(mcp.stdout.readline())["result"]["content"][0]["text"])
    ]


def make_repository(folder):
    """This project tagged v9.0.0, and v9.10.0 which is newer than v9.2.0, which is broken."""

    def git(*arguments):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *who, *arguments], cwd=folder, check=True, capture_output=True)

    folder.mkdir(parents=True)
    for name in _PROJECT.split():
        copy = functools.partial(shutil.copytree, ignore=shutil.ignore_patterns("__pycache__"))
        (copy if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    version, main = folder / "protocol/cryo_protocol/version.py", folder / "daemon/cryo_daemon/__main__.py"
    version_text, main_text = version.read_text(), main.read_text()
    git("init")
    for tag in ("9.0.0", "9.2.0", "9.10.0"):
        version.write_text(version_text.replace(f'"{VERSION}"', f'"{tag}"'))
        main.write_text("import a_library_that_is_missing" if tag == "9.2.0" else main_text)
        git("add", "--all")
        git("commit", "--message", tag)
        git("tag", f"v{tag}")
    git("repack", "-ad")
    git("update-server-info")
    return folder


@contextmanager
def serving(folder):
    class Quiet(SimpleHTTPRequestHandler):
        extensions_map = {".ps1": "text/plain"}  # noqa: RUF012

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
