"""`cryo hook` and `cryo statusline`, which Claude Code runs and waits for.

Whatever happens, they exit 0 in time, because Claude Code takes exit code 2 to mean "block this prompt".
They print the daemon's whole answer or none of it. Anything that can hang runs in a thread, which is
abandoned at the timeout.
"""

import _thread
import os

from cryo_client._shim import Invocation, write
from cryo_protocol import link, lite

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

# Seconds. Claude Code allows 1.5 at the end of a session; the other limits are the plug-in's own.
_TIMEOUTS = {"SessionEnd": 1.2, "statusline": 2.0, "SessionStart": 8.0, "session.compact": 8.0}
_DEFAULT_TIMEOUT = 4.0
_MAX_PAYLOAD_BYTES = 64 << 20


class _HookRequest:
    """Reads standard input, and asks the daemon about it."""

    def __init__(self, invocation: Invocation, event: str) -> None:
        self._invocation = invocation
        self._event = event
        self._timeout = _TIMEOUTS.get(event, _DEFAULT_TIMEOUT)
        self.payload: bytes | None = None
        self._answer = b""
        self._problem = ""
        self._read, self._done = _thread.allocate_lock(), _thread.allocate_lock()
        self._read.acquire()
        self._done.acquire()
        _thread.start_new_thread(self._run, ())

    def await_payload(self) -> bytes:
        self._read.acquire(timeout=self._timeout)
        return self.payload or b""

    def await_answer(self) -> bytes:
        if not self._done.acquire(timeout=self._timeout):
            waited = f"in {self._timeout:g} s."
            if self.payload is None:
                self.report(f"Standard input has not ended {waited}")
            else:
                self.report(f"The daemon has not answered {waited} If this recurs, run `cryo daemon status`.")
            return b""
        if self._problem:
            self.report(self._problem)
        return self._answer

    def report(self, problem: str) -> None:
        from cryo_protocol import hook_log

        if not os.isatty(0):  # Somebody who tries the command by hand has broken no hook.
            hook_log.note(self._invocation.store, self._event, problem)
        _ignoring_errors(lambda: write(2, f"Error: {problem}\n".encode(errors="replace")))

    def _run(self) -> None:
        try:
            try:
                self.payload = _standard_input()
            finally:
                self._read.release()
            self._ask(self.payload)
        except Exception as error:
            self._problem = str(error) or type(error).__name__
        finally:
            self._done.release()

    def _ask(self, payload: bytes) -> None:
        # The payload goes in the request, so the work is done even if this process is killed a moment later.
        words = [*map(os.fsencode, self._invocation.arguments), b"--input", payload]
        request = lite.encode([lite.RUN, words, self._invocation.origin()])
        connection = link.request(self._invocation.store, request)
        streams = [b"", b""]
        while (frame := connection.receive())[0] != lite.EXIT:
            if frame[0] == lite.OUTPUT:
                streams[frame[2]] += frame[1]
        self._answer = streams[0]
        if frame[1]:
            self._problem = streams[1].decode(errors="replace").removeprefix("Error: ").strip()


def run(invocation: Invocation) -> int:
    command, *rest = invocation.arguments
    if command == "statusline":
        _ignoring_errors(lambda: write(1, _status_line(_HookRequest(invocation, command), rest)))
    else:
        _ignoring_errors(
            lambda: write(1, _HookRequest(invocation, rest[0] if rest else "hook").await_answer())
        )
    return 0


def _ignoring_errors(action: "Callable[[], object]") -> None:
    try:  # noqa: SIM105
        action()
    except Exception:
        pass  # Claude Code has stopped listening, or no thread can be had.


def _standard_input() -> bytes:
    if os.isatty(0):
        raise ValueError("This command is for Claude Code, which gives it JSON on standard input.")
    payload = bytearray()
    while True:
        try:
            more = os.read(0, 1 << 16)
        except BlockingIOError:
            link.transport.wait(None, 0)
            continue
        if not more:
            return bytes(payload)
        payload += more
        if len(payload) > _MAX_PAYLOAD_BYTES:
            raise ValueError(f"The payload is over {_MAX_PAYLOAD_BYTES >> 20} MB.")


def _status_line(request: _HookRequest, arguments: list[str]) -> bytes:
    """The user's own status line, followed by our meter. Theirs is shown even if ours fails."""
    words = [part for word in arguments for part in word.split("=", word.startswith("--after="))]
    if "--after" not in words[:-1]:
        return request.await_answer()
    import shutil
    import subprocess

    # Claude Code's own choice of shell.
    shell = ["/bin/sh", "-c"]
    if os.name == "nt":
        shell = ["sh", "-c"] if shutil.which("sh") else ["powershell", "-NoProfile", "-Command"]
    command = [*shell, words[words.index("--after") + 1]]
    try:
        theirs = subprocess.run(command, input=request.await_payload(), stdout=subprocess.PIPE).stdout
    except OSError as error:
        request.report(f"Cannot run your own status line: {error.strerror}")
        theirs = b""
    return b"  ".join(filter(None, [theirs.rstrip(b"\r\n"), request.await_answer()]))
