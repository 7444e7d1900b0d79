"""A reader of the guide: a throwaway home with invented chats in it, and a terminal to type commands in."""

import contextlib
import fcntl
import json
import os
import pty
import re
import runpy
import struct
import subprocess
import termios
import tomllib
import zipfile
from datetime import UTC, datetime
from pathlib import Path

from tests.activity.rig import Transcript
from tests.conftest import BIN, Cryo

DEMO = Path(__file__).parents[2] / "packaging/demo"
COLUMNS = 100
QUESTION = re.compile(rb"(?i)(\(y/n\)|\bkey\b[^\n]*): \Z")


class Reader(Cryo):
    """Uses `~/.cryo`, as the guide does."""

    def __init__(self, home):
        super().__init__(home)
        self.db = home / ".cryo"
        path = os.pathsep.join([str(BIN), os.environ["PATH"]])
        self.env = {"HOME": str(home), "PATH": path, "TZ": "UTC", "LANG": "C.UTF-8"}
        self.env |= {"TERM": "xterm", "NO_COLOR": "1"}

    def type(self, command, answers=()):
        """The exit code of a shell command, and what is left on the screen."""
        answers = iter(answers)
        screen, terminal = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 50, COLUMNS, 0, 0))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        shell = ["bash", "-e", "-o", "pipefail", "-c", command]
        with subprocess.Popen(
            shell, cwd=self.home, env=self.env, start_new_session=True, **streams
        ) as process:
            os.close(terminal)
            written = b""
            # Linux ends a terminal's output with an error.
            with contextlib.suppress(OSError):
                while chunk := os.read(screen, 65536):
                    written += chunk
                    if QUESTION.search(written):
                        os.write(screen, f"{next(answers, '')}\n".encode())
        os.close(screen)
        text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", written.decode()).replace(str(self.home), "~")
        # A progress line is overwritten after a carriage return.
        return process.returncode, "\n".join(line.rpartition("\r")[2] for line in text.split("\r\n"))


def write_export(home):
    chats = tomllib.loads((DEMO / "chats.toml").read_text(encoding="utf-8"))["chat"]
    convert = runpy.run_path(str(DEMO / "demo.py"))["as_chatgpt_writes_it"]
    (home / "Downloads").mkdir()
    with zipfile.ZipFile(home / "Downloads/chatgpt-export.zip", "w") as export:
        export.writestr("conversations.json", json.dumps([convert(chat) for chat in chats]))


def write_transcript(home):
    folder = home / ".claude/projects/-work-kiln"
    folder.mkdir(parents=True)
    start = datetime(2025, 10, 6, 9, tzinfo=UTC).timestamp()
    session = Transcript(folder, "a032db5a-df02-44d7-ab1e-fb024213ecc4", start=start)
    session.prompt("Make the build pass.")
    session.run("go build ./...", 'Exit code 1\n./fire.go:4:2: "os" imported and not used')
    session.edit("/work/kiln/fire.go", old='import "fmt"\nimport "os"', new='import "fmt"')
    session.run("go build ./...")
    answer = [{"type": "text", "text": "It builds now. I removed an unused import."}]
    session.reply(answer, input_tokens=12_000, output_tokens=900)
    session.save()
