"""A throwaway machine for one scenario: Linux namespaces with only loopback, a new home and the mock model.

The test stays outside and runs commands inside, each with an empty environment. Closing the sandbox kills
its first process, and the kernel then ends all the others.
"""

import json
import os
import pwd
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from tests.clients import mock_model
from tests.conftest import BIN

HOME = "/home/dev"
PROJECT = f"{HOME}/project"
PACKAGES = "/run/packages"
MODEL_URL = f"http://127.0.0.1:{mock_model.PORT}"


def eventually(check, seconds=60):
    """Repeats `check` until no assertion in it fails, and returns its result."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)


class Sandbox:
    def __init__(self, folder, packages, project="project"):
        """`home` and `project` are where the test sees HOME and `cwd`, which is usually PROJECT."""
        self.home, self.project, self._mock = folder / "home", folder / "home" / project, folder / "mock"
        self.packages, self.cwd = packages, f"{HOME}/{project}"
        self.project.mkdir(parents=True)
        self._mock.mkdir()
        self._scripts = {}
        self.script()
        (self._mock / "requests.jsonl").touch()
        node = Path(shutil.which("node")).resolve().parent
        self.env = {
            "HOME": HOME,
            "PATH": f"{BIN}:{node}:/usr/bin:/bin",
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
        }
        programs = [
            node,
            sys.prefix,
            sys.base_prefix,
            *(path for path in sys.path if Path(path).is_absolute()),
        ]
        mounts = {str(path): str(path) for path in programs if Path(path).is_dir()}
        mounts |= {HOME: str(self.home), mock_model.FOLDER: str(self._mock), PACKAGES: str(packages)}
        unshare = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
        self._unshare = subprocess.Popen(
            [*unshare, sys.executable, Path(__file__).with_name("sandbox_init.py"), json.dumps(mounts)],
            stdout=subprocess.PIPE,
            env={"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "HOME": pwd.getpwuid(os.getuid()).pw_dir},
        )
        assert self._unshare.stdout.readline() == b"ready\n", "the sandbox needs unprivileged user namespaces"
        pid = self._unshare.pid
        self._init = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()
        self.run("git", "init", "--quiet")

    def close(self):
        self._unshare.kill()
        self._unshare.communicate()

    def run(self, *command, stdin="", check=True):
        """Runs a command in the project, and returns its standard output."""
        enter = [
            "nsenter",
            "--target",
            self._init,
            "--user",
            "--preserve-credentials",
            "--net",
            "--mount",
            "--pid",
        ]
        variables = [f"{name}={value}" for name, value in self.env.items()]
        done = subprocess.run(
            [*enter, "env", "-i", "-C", self.cwd, *variables, *command],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert not (check and done.returncode), (
            f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}"
        )
        return done.stdout

    def write(self, path, content):
        """Writes text, or anything else as JSON, to a path below the home."""
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        (self.home / path).write_text(content if isinstance(content, str) else json.dumps(content, indent=2))

    def script(self, **steps_by_tag):
        self._scripts |= steps_by_tag
        (self._mock / "scripts.new").write_text(json.dumps(self._scripts))
        (self._mock / "scripts.new").replace(self._mock / "scripts.json")

    def requests(self, tag):
        """The bodies of the requests that the model has had for this tag, in order."""
        whole_lines = (self._mock / "requests.jsonl").read_text().split("\n")[:-1]
        return [request["body"] for request in map(json.loads, whole_lines) if request["tag"] == tag]


class Terminal:
    """An interactive program in tmux."""

    def __init__(self, sandbox, *command):
        self._sandbox = sandbox
        self._tmux("new-session", "-d", "-x", "160", "-y", "60", *command)

    def _tmux(self, *arguments, check=True):
        return self._sandbox.run("tmux", "-f", "/dev/null", *arguments, check=check)

    def screen(self):
        return re.sub(r"\s*\n", "\n", self._tmux("capture-pane", "-p", "-J"))

    def wait_for(self, text, shown=True):
        def shows():
            screen = self.screen()
            assert (text in screen) == shown, (
                f"{text!r} is {'not' if shown else 'still'} on the screen:\n{screen}"
            )
            return screen

        return eventually(shows)

    def press(self, *keys):
        for key in keys:
            time.sleep(0.6)  # The clients take keys that come faster for a paste.
            self._tmux("send-keys", key)

    def type(self, line):
        self._tmux("send-keys", "-l", line)
        self.wait_for(line[:100])
        self.press("Enter")

    def wait_for_exit(self):
        def ended():
            assert not self._tmux("list-sessions", check=False), self.screen()

        eventually(ended)
