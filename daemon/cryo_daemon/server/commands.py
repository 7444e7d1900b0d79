"""Runs a shim's command line in a thread, with the shim as its terminal and its files.

Output is held back until there is plenty, so a short command's whole answer leaves in one write with its
exit code. Past that, the thread waits for the shim: a slow reader costs no memory and delays nobody else.
"""

import io
import os
import queue
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import trio
from msgspec import DecodeError, msgpack

from cryo_daemon.cli import app
from cryo_daemon.server import log
from cryo_daemon.server.connection import Connection, Hangup, as_failure
from cryo_daemon.server.origin import surroundings
from cryo_daemon.server.vault_handle import VaultHandle
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.errors import BadInput, Cancelled
from cryo_protocol.frames import Close, Exit, Frame, Input, Output, Read, Run

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_OUTPUT_PIECE = 1 << 17
_INPUT_PIECE = 1 << 20


async def serve(connection: Connection, request: Run, store: Path, vault_handle: VaultHandle) -> None:
    caller = RemoteCaller(connection, request, store, vault_handle)
    await connection.send(*await connection.attend(caller.run, caller.hear))


def outlives_caller(request: Run) -> bool:
    """Claude Code gives this hook little time, and no later one would archive the session's end."""
    return list(request.arguments[:2]) == [b"hook", b"SessionEnd"]


class RemoteCaller:
    """A `Caller`. Any thread may write; one at a time may read."""

    def __init__(self, connection: Connection, request: Run, store: Path, vault_handle: VaultHandle) -> None:
        self.surroundings = surroundings(request.origin, store, local=False)
        self._arguments = [os.fsdecode(word) for word in request.arguments]
        self._outlives_caller = outlives_caller(request)
        self._connection = connection
        self._vault_handle = vault_handle
        self._loop = trio.lowlevel.current_trio_token()
        self._sending = threading.RLock()
        self._held: list[tuple[bytearray, bool]] = []
        self._held_bytes = 0
        self._inputs: queue.SimpleQueue[Input | None] = queue.SimpleQueue()
        self._expecting = False
        self._handles = 0
        self._finished_files: list[Frame] = []
        self._stdin: BinaryIO | None = None

    def run(self) -> list[Frame]:
        """Returns the frames that remain to be sent."""
        ending: Frame
        try:
            ending = Exit(app.run(self._arguments, self))
        except Exception as error:
            if "CRYO_TRACEBACK" in self.surroundings.environ:
                self._held.append((bytearray(traceback.format_exc().encode(errors="replace")), True))
            ending = as_failure(log.explain(error, "A command"))
        with self._sending:
            return [*self._take_output(), ending]

    def hear(self, payload: bytearray | None) -> bool:
        if payload is None:
            self._inputs.put(None)
        elif self._expecting:
            self._expecting = False
            with suppress(DecodeError, UnicodeError, RecursionError):
                self._inputs.put(msgpack.decode(payload, type=Input))
                return True
        return False

    def write(self, data: bytes, *, error: bool = False) -> None:
        self.check()
        with self._sending:
            for start in range(0, len(data), _OUTPUT_PIECE):
                piece = data[start : start + _OUTPUT_PIECE]
                if not self._held or self._held[-1][1] != error:
                    self._held.append((bytearray(), error))
                self._held[-1][0].extend(piece)
                self._held_bytes += len(piece)
                if self._held_bytes >= _OUTPUT_PIECE:
                    self._send()

    def flush(self) -> None:
        self._send()

    def _take_output(self) -> list[Frame]:
        held, self._held, self._held_bytes = self._held, [], 0
        return [Output(bytes(data), error) for data, error in held]

    def _send(self, *frames: Frame) -> None:
        self.check()
        with self._sending:
            if everything := [*self._take_output(), *frames]:
                try:
                    trio.from_thread.run(self._connection.send, *everything, trio_token=self._loop)
                except Hangup:
                    raise Cancelled("The caller has gone.") from None

    def open(self, path: str) -> BinaryIO:
        # Standard input is opened once, or what one prompt read ahead would be lost to the next.
        if path == "-" and self._stdin and not self._stdin.closed:
            self.flush()
            return self._stdin
        self._handles += 1
        raw = _RemoteFile(self, self._handles, path)
        if path != "-":
            self.read(raw, 0)
        self.flush()
        file = io.BufferedReader(raw, _INPUT_PIECE)
        if path == "-":
            self._stdin = file
        return file

    def read(self, file: "_RemoteFile", size: int) -> bytes:
        finished, self._finished_files = self._finished_files, []
        self._expecting = True
        self._send(*finished, Read(file.handle, os.fsencode(file.path), size))
        if (answer := self._inputs.get()) is None:
            raise Cancelled("The caller has gone.")
        if answer.problem:
            raise BadInput(
                f"Cannot read {'standard input' if file.path == '-' else file.path}: {answer.problem}"
            )
        return answer.data[:size]

    def finish(self, file: "_RemoteFile") -> None:
        # Said with the next read: the collector may close a file in any thread, trio's included.
        self._finished_files.append(Close(file.handle))

    def check(self) -> None:
        self._connection.check()

    def vault(self, *, write: bool = False) -> Vault:
        if not self._outlives_caller:
            self.check()
        return self._vault_handle.vault(write=write)


class _RemoteFile(io.RawIOBase):
    def __init__(self, caller: RemoteCaller, handle: int, path: str) -> None:
        self._caller = caller
        self.handle = handle
        self.path = path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self._caller.read(self, min(len(view), _INPUT_PIECE))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        # The inherited one would ask the shim for 8 KB at a time.
        return b"".join(iter(lambda: self._caller.read(self, _INPUT_PIECE), b""))

    def close(self) -> None:
        if not self.closed:
            self._caller.finish(self)
        super().close()
