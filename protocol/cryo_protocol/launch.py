"""Starting a daemon, and learning whether it started.

The new process's output is a pipe to whoever started it. It ends that output with a verdict between two
NULs: `ready`, or an error's class and message. Anything else is Python's own account of a crash.
"""

import os
import sys
import time

from cryo_protocol.link import PATIENCE, failure, transport

READY = "ready"

# These count only if they are set before the process starts.
_TUNING = {
    # The index multiplies no matrices, and a pool of threads is slow to start.
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would give each request's thread a heap of its own, and keep them all.
    "MALLOC_ARENA_MAX": "1",
}


def verdict(kind: str, message: str = "") -> bytes:
    return f"\0{kind} {message}\0".encode(errors="replace")


def _command(store: str, mode_flag: str) -> list[str]:
    # -P: a file in the caller's folder must never be imported in place of a library.
    return [sys.executable, "-P", "-X", "utf8", "-m", "cryo_daemon", mode_flag, store]


def become_daemon(store: str) -> None:
    """Serve the store in this process, in the foreground."""
    transport.become(_command(store, "--foreground"), _TUNING | dict(os.environ))


def start(store: str, patience: float = PATIENCE) -> None:
    """Return once a daemon listens for the store: a new one, or the winner of a race with it."""
    try:
        output = transport.spawn(_command(store, "--on-demand"), _TUNING | dict(os.environ))
    except OSError as error:
        kind = "Refused" if isinstance(error, PermissionError) else "DaemonFailure"
        raise failure(kind, f"Cannot start the daemon with {sys.executable}: {error.strerror}") from None
    try:
        said = _read_verdict(output, patience)
    finally:
        transport.close(output)
    if not said.endswith("\0"):
        cause = said.strip().rpartition("\n")[2] or "it was killed"
        raise failure("DaemonFailure", f"The daemon failed to start: {cause}\n`cryo daemon run` shows more.")
    kind, _, message = said.split("\0")[-2].partition(" ")
    if kind != READY:
        raise failure(kind, message)


def _read_verdict(output: int, timeout: float) -> str:
    said, deadline = b"", time.monotonic() + timeout
    while said.count(b"\0") < 2:
        if not transport.wait(None, output, max(0, deadline - time.monotonic()))[1]:
            message = f"The daemon has not started in {timeout:g} s. `cryo daemon run` shows why."
            raise failure("DaemonFailure", message)
        if not (more := transport.read(output, 1 << 16)):
            break
        said += more
    return said.decode(errors="replace")
