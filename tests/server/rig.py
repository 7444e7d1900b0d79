"""Ways to provoke a test's own daemon."""

import json
import socket
import subprocess
from pathlib import Path

from cryo_protocol import lite
from cryo_protocol.version import PROTOCOL, VERSION

HELLO = lite.framed(lite.encode([lite.HELLO, PROTOCOL, VERSION]))


def chat(id, *contents, **fields):
    messages = [{"role": ("user", "model")[n % 2], "content": text} for n, text in enumerate(contents)]
    return {"id": id, "title": f"Chat {id}", "messages": messages, **fields}


def dial(cryo):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(30)
    connection.connect(cryo.status().address)
    return connection


def read_to_end(connection):
    try:
        return b"".join(iter(lambda: connection.recv(1 << 16), b""))
    except ConnectionResetError:
        return b""


def preloading(cryo, code):
    """An environment in which every Python process first runs `code`."""
    folder = cryo.home / f"preload-{abs(hash(code))}"
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": str(folder)}


def as_version(cryo, version, protocol=PROTOCOL):
    return preloading(
        cryo, f"import cryo_protocol.version as v; v.VERSION, v.PROTOCOL = {version!r}, {protocol}"
    )


def open_stream(cryo, id="live", text="numbat"):
    """A running `add --stream` that has had one message stored, and waits for more."""
    process = cryo.popen("add", "--stream")
    events = [
        {"type": "session_start", "session_id": id},
        {"type": "message", "session_id": id, "message": {"role": "user", "content": text}},
    ]
    process.stdin.write("".join(json.dumps(event) + "\n" for event in events).encode())
    process.stdin.flush()
    cryo.until(lambda: cryo.status() and f"[{id}]" in cryo.ok("search", text))
    return process


def is_alive(pid):
    """A zombie, which a container's init may leave for long, counts as dead."""
    if Path("/proc/self").exists():
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def children(pid):
    listed = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True).stdout
    return [int(child) for child, parent in map(str.split, listed.splitlines()) if int(parent) == pid]
