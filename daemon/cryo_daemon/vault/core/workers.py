"""Worker processes, for work that would otherwise hold the daemon's interpreter or keep its memory.

A worker runs `function(host, *arguments)`, where calls on `host` run on an object in the daemon.
Workers read the store and write temporary files; they publish nothing themselves. A worker exits the moment
its pipe to the daemon closes, so none outlives a killed daemon.
"""

import contextlib
import functools
import gc
import os
import pickle
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from typing import IO, Any, TypeVar

from cryo_daemon.vault.core.task import CHECK_SECONDS, UNATTENDED, Task
from cryo_protocol.errors import CryoError, DaemonFailure

T = TypeVar("T")

_CALL, _RETURN, _RAISE, _GONE = "call", "return", "raise", "gone"
# Bulk work frees and allocates large arrays all the time. With these, glibc keeps their memory, and in huge
# pages, instead of asking the system for every page again.
_MALLOC_TUNING = ":".join(
    f"glibc.malloc.{setting}"
    for setting in ("hugetlb=1", "top_pad=0x400000", "mmap_threshold=0x1000000", "trim_threshold=0x4000000")
)


class _Channel:
    """Pickles over two pipes between our own processes. A thread reads, so that waiting can time out."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], on_end: Callable[[], object]) -> None:
        self._outgoing = outgoing
        self.received: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(incoming, on_end), daemon=True).start()

    def send(self, kind: str, content: object) -> None:
        with contextlib.suppress(OSError):  # The listener reports that the other side has gone.
            self._outgoing.write(pickle.dumps((kind, content), pickle.HIGHEST_PROTOCOL))
            self._outgoing.flush()

    def _listen(self, incoming: IO[bytes], on_end: Callable[[], object]) -> None:
        try:
            with incoming, contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
                while True:
                    self.received.put(pickle.load(incoming))
        finally:
            self.received.put((_GONE, None))
            on_end()


class Worker:
    """One process, for any number of calls, one at a time. Closing it ends it at once."""

    def __init__(self, *, background: bool = False) -> None:
        import subprocess

        program = f"from {__name__} import serve; serve({background})"
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | (subprocess.IDLE_PRIORITY_CLASS if background else 0)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-X", "utf8", "-c", program],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={"GLIBC_TUNABLES": _MALLOC_TUNING, **os.environ, "OPENBLAS_NUM_THREADS": "1"},
                creationflags=flags,
            )
        except OSError as error:
            raise DaemonFailure(f"Cannot start a worker process: {error.strerror}") from None
        assert self._process.stdin is not None and self._process.stdout is not None
        self._channel = _Channel(self._process.stdout, self._process.stdin, lambda: None)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self, function: Callable[..., T], *arguments: object, host: object = None, task: Task = UNATTENDED
    ) -> T:
        """After any exception the worker must be closed."""
        self._channel.send(_CALL, (function, arguments))
        while True:
            task.check()
            try:
                kind, content = self._channel.received.get(timeout=CHECK_SECONDS)
            except queue.Empty:
                continue
            if kind == _CALL:
                name, positional, named = content
                self._channel.send(_RETURN, getattr(host, name)(*positional, **named))
            elif kind == _RETURN:
                result: T = content
                return result
            elif kind == _RAISE:
                raise content
            else:
                self._channel.received.put((kind, content))  # Or a later call would wait for ever.
                status = self._process.wait()
                raise DaemonFailure(
                    f"A worker process ended with status {status}, perhaps for lack of memory."
                )

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            assert self._process.stdin is not None
            self._process.stdin.close()


def in_worker(
    function: Callable[..., T],
    *arguments: object,
    host: object = None,
    task: Task = UNATTENDED,
    background: bool = False,
) -> T:
    """`function(host, *arguments)` in a fresh process; with `background`, at low priority."""
    with contextlib.closing(Worker(background=background)) as worker:
        return worker.call(function, *arguments, host=host, task=task)


class _HostProxy:
    def __init__(self, channel: _Channel) -> None:
        self._channel = channel

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(self._ask, name)

    def _ask(self, name: str, *positional: object, **named: object) -> Any:
        self._channel.send(_CALL, (name, positional, named))
        return self._channel.received.get()[1]


def serve(background: bool) -> None:
    """The worker's side."""
    # The bulk of what workers allocate is trees without cycles, which a collection only walks.
    gc.set_threshold(200_000, 50, 100)
    if sys.platform != "win32":
        # Even foreground work has a lower priority than a search.
        os.nice(19 if background else 5)
    # Whatever a library prints must not land in the pipe.
    outgoing = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # On Windows, a library that looks at standard input as it loads would wait for our read of it to end.
    incoming = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    channel = _Channel(incoming, outgoing, lambda: os._exit(0))
    # Import the heavy modules while the daemon is still sending the first call.
    import cryo_daemon.vault.core.indexes  # noqa: F401

    while True:
        function, arguments = channel.received.get()[1]
        try:
            channel.send(_RETURN, function(_HostProxy(channel), *arguments))
        except (CryoError, OSError) as error:
            channel.send(_RAISE, error)
        except MemoryError:
            channel.send(_RAISE, DaemonFailure("A worker process ran out of memory."))
        except Exception:
            channel.send(_RAISE, RuntimeError(f"In a worker:\n{traceback.format_exc()}"))
