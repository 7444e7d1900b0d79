"""Peak memory of each command on one huge message, and what the daemon keeps afterwards. Linux only.

    python -m tests.bench.huge_message [--characters 100000000] [--kinds words,russian] [--cryo PATH]

A figure is the peak resident memory of the largest process (the command, the daemon or a worker) as a
multiple of the message's size in UTF-8. The target is 8. Each command gets a new daemon, and "kept" is the
most that any of them still had resident once its work was over.
"""

import argparse
import base64
import contextlib
import json
import random
import re
import string
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tests.bench.compare.ours import LAUNCHER, Cryo
from tests.bench.compare.timing import resident_mb

BLOCK = 1_000_000
# The daemon is given this long to come back to about its usual size.
MAX_IDLE_SECONDS, SMALL_DAEMON_MB = 8, 80


def repeated(block, characters):
    return (block * (characters // len(block) + 1))[:characters]


def prose(alphabet, characters, space=" "):
    """A block of words from a vocabulary of 50,000, repeated so that dense packing is quick."""
    choose = random.Random(0)
    vocabulary = ["".join(choose.choices(alphabet, k=choose.randint(2, 9))) for _ in range(50_000)]
    lines = (space.join(choose.choices(vocabulary, k=12)) + ".\n" for _ in range(BLOCK // 80))
    return repeated("".join(lines), characters)


KINDS = {
    "words": lambda count: prose(string.ascii_lowercase, count),
    "one-word": lambda count: repeated("abcdefghij", count),
    "russian": lambda count: prose("абвгдеёжзиклмнопрстуфхцчшыэюя", count),
    "chinese": lambda count: prose([chr(code) for code in range(0x4E00, 0x5A00)], count, "，"),
    # One such character makes Python hold every character of the text in four bytes.
    "emoji": lambda count: prose(string.ascii_lowercase, count - 1) + "🙂",
    # Nearly every word is new.
    "base64": lambda count: base64.b64encode(random.Random(0).randbytes(count * 3 // 4)).decode(),
    "tool-output": lambda count: prose(string.ascii_lowercase, count) + "\npassword = 'Zx81kQp0vLm3'\n",
}


def write_input(path, kind, text):
    """With non-Latin text escaped, as in ChatGPT's export."""
    if kind == "tool-output":
        call = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "make"}}
        result = {"type": "tool_result", "tool_use_id": "t", "content": text}
        rows = [
            {"type": role, "sessionId": "huge", "uuid": role, "message": {"role": role, "content": [block]}}
            for role, block in (("assistant", call), ("user", result))
        ]
    else:
        rows = [{"id": "huge", "title": "Huge", "messages": [{"role": "user", "content": text}]}]
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def status_bytes(pid, field):
    """Zero if the process has ended."""
    with contextlib.suppress(OSError):
        if found := re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return 1024 * int(found[1])
    return 0


def measure(launcher, env, arguments):
    """The largest peak of any process in bytes, and the MB that the daemon and its workers keep."""

    def daemon(*arguments):
        done = subprocess.run([launcher, "daemon", *arguments], env=env, check=True, capture_output=True)
        return done.stdout

    daemon("start")
    try:
        process, peak = psutil.Process(json.loads(daemon("status", "--json"))["pid"]), 0
        with subprocess.Popen([launcher, *arguments], env=env, stdout=subprocess.DEVNULL) as command:
            while command.poll() is None:
                pids = [command.pid, *(worker.pid for worker in process.children())]
                peak = max(peak, *(status_bytes(pid, "VmHWM") for pid in pids))
                time.sleep(0.05)
        if command.returncode:
            raise SystemExit(f"cryo {arguments[0]} exited with status {command.returncode}")
        deadline = time.monotonic() + MAX_IDLE_SECONDS
        while resident_mb(process.pid) > SMALL_DAEMON_MB and time.monotonic() < deadline:
            time.sleep(0.2)
        return max(peak, status_bytes(process.pid, "VmHWM")), resident_mb(process.pid)
    finally:
        daemon("stop")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--characters", type=int, default=100_000_000)
    parser.add_argument("--kinds", default=",".join(KINDS))
    parser.add_argument("--skip", default="", help="commands to leave out, such as optimise")
    parser.add_argument("--cryo", type=Path, default=LAUNCHER, help="the launcher of another installation")
    options = parser.parse_args()
    for kind in options.kinds.split(","):
        with tempfile.TemporaryDirectory() as name:
            path, env = Path(name, "huge.jsonl"), Cryo(Path(name)).env
            text = KINDS[kind](options.characters) + " Straße needle"
            size = len(text.encode())
            write_input(path, kind, text)
            del text
            commands = {
                "add": ["add", path],
                "search": ["search", "needle", "--snippets"],
                "show": ["show", "huge", "--all"],
                "export": ["export"],
                "optimise": ["optimise", "--yes"],
            }
            print(f"{kind}, {size / 1e6:.0f} MB:", end="", flush=True)
            most_kept = 0
            for command, arguments in commands.items():
                if command not in options.skip.split(","):
                    peak, kept = measure(options.cryo, env, arguments)
                    most_kept = max(most_kept, kept)
                    print(f" {command} {peak / size:.1f},", end="", flush=True)
            print(f" kept {most_kept:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
