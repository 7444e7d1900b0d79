"""Running a verifier that the operator registered.

A caller chooses which one, and can shorten its time and its output. What else it sends reaches the program
only as JSON on standard input: never as a command, an argument or a variable.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from msgspec import Struct

from cryo_daemon.vault.memory.rules.errors import Denied
from cryo_daemon.vault.memory.rules.settings import Verifier

_TIMED_OUT, _NOT_EXECUTABLE, _NOT_FOUND = -1, 126, 127
_POLL_SECONDS = 0.02
# This much is read past the cap, so that a secret which lies across it is masked before it is cut.
_OVERRUN_BYTES = 8192


class VerifierRun(Struct):
    exit_code: int
    stdout: str
    stderr: str
    overflow_flag: bool = False

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not self.overflow_flag


def run(
    verifier: Verifier,
    store: Path,
    workdir: str | None,
    input_json: str,
    masked: Callable[[str], str],
    check: Callable[[], None],
) -> VerifierRun:
    """`workdir` must lie in the verifier's own. `check` raises to cancel."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as stdin:
        home = (store / Path(verifier.workdir or scratch).expanduser()).resolve()
        program, *arguments = verifier.command
        if os.path.dirname(program):
            # A path is never resolved in the caller's folder, or the caller could choose the program.
            program = str((home if verifier.workdir else store) / Path(program).expanduser())
        folder = _inside(home, workdir)
        environment = {"PATH": os.defpath, "HOME": scratch, "TMPDIR": scratch, "LANG": "C.UTF-8"}
        flags = 0
        if sys.platform == "win32":
            # Many programs do not start without SYSTEMROOT.
            environment["SYSTEMROOT"] = os.environ.get("SYSTEMROOT", "")
            environment |= dict.fromkeys(("USERPROFILE", "TEMP", "TMP"), scratch)
            flags = subprocess.CREATE_NO_WINDOW
        stdin.write(input_json.encode())
        stdin.seek(0)
        try:
            process = subprocess.Popen(
                [program, *arguments],
                cwd=folder,
                env=environment | verifier.env,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                creationflags=flags,
            )
        except (OSError, ValueError) as error:
            code = _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE
            return VerifierRun(code, "", masked(f"Cannot start the verifier: {error}"))
        exit_code, outputs = _collect_output(process, verifier, check)
    stdout, stderr = (masked(output.decode(errors="replace")) for output in outputs)
    if sum(map(len, outputs)) <= (cap := verifier.output_cap_bytes):
        return VerifierRun(exit_code, stdout, stderr)
    stdout = _cut(stdout, cap)
    return VerifierRun(exit_code, stdout, _cut(stderr, cap - len(stdout.encode())), overflow_flag=True)


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def _inside(home: Path, workdir: str | None) -> Path:
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        if (folder := (home / (workdir or "")).resolve()).is_relative_to(home):
            return folder
    raise Denied("workdir lies outside the folder that is registered for this verifier.", code="PATH_ESCAPE")


def _collect_output(
    process: "subprocess.Popen[bytes]", verifier: Verifier, check: Callable[[], None]
) -> tuple[int, tuple[bytearray, bytearray]]:
    cap, outputs = verifier.output_cap_bytes + _OVERRUN_BYTES, (bytearray(), bytearray())

    def collect(pipe: IO[bytes], output: bytearray) -> None:
        with pipe:
            while len(output) <= cap and (chunk := os.read(pipe.fileno(), cap + 1)):
                output += chunk

    def overflowed() -> bool:
        return sum(map(len, outputs)) > cap

    readers = [
        threading.Thread(target=collect, args=pair, daemon=True)
        for pair in zip((process.stdout, process.stderr), outputs, strict=True)
    ]
    for reader in readers:
        reader.start()
    deadline, code = time.monotonic() + verifier.timeout_s, None
    try:
        while code is None and not overflowed() and time.monotonic() < deadline:
            check()
            with contextlib.suppress(subprocess.TimeoutExpired):
                code = process.wait(_POLL_SECONDS)
    finally:
        _kill(process)
    for reader in readers:
        reader.join(1)  # A process that left the group may hold the pipe open.
    if code is None:
        code = process.returncode if overflowed() else _TIMED_OUT
    return code, outputs


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """Kill the process and whatever it started."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
