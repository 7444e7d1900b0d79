"""Runs a shim's command line in a thread, with the shim as its terminal and its files.

Output is buffered, so a short command's whole answer leaves in one write with its exit code. When the buffer
is full, the thread waits for the shim, so a slow reader costs no memory and delays nobody else.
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
from msgspec import msgpack

from cryo_daemon.cli import app
from cryo_daemon.server import log
from cryo_daemon.server.connection import UNREADABLE, Connection, Hangup, as_failure
from cryo_daemon.server.origin import surroundings
from cryo_daemon.server.vault_handle import VaultHandle
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.errors import BadInput, Cancelled
from cryo_protocol.frames import Close, Exit, Frame, Input, Output, Read, Run

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_OUTPUT_BUFFER_BYTES = 1 << 17
_READ_BYTES = 1 << 20


async def serve(connection: Connection, request: Run, store: Path, vault_handle: VaultHandle) -> None:
    caller = RemoteCaller(connection, request, store, vault_handle)
    await connection.send(*await connection.run_job(caller.run, caller.on_frame))


def outlives_caller(request: Run) -> bool:
    """Claude Code soon kills this hook, and no later hook would archive the end of the session."""
    return list(request.arguments[:2]) == [b"hook", b"SessionEnd"]


class RemoteCaller:
    """A `Caller` reached through a connection. Any thread may write, but only one at a time may read."""

    def __init__(self, connection: Connection, request: Run, store: Path, vault_handle: VaultHandle) -> None:
        self.surroundings = surroundings(request.origin, store, local=False)
        self._arguments = [os.fsdecode(word) for word in request.arguments]
        self._outlives_caller = outlives_caller(request)
        self._connection = connection
        self._vault_handle = vault_handle
        self._loop = trio.lowlevel.current_trio_token()
        self._sending = threading.RLock()
        # Runs of output, each with whether it is for standard error.
        self._buffer: list[tuple[bytearray, bool]] = []
        self._buffered_bytes = 0
        self._inputs: queue.SimpleQueue[Input | None] = queue.SimpleQueue()
        self._awaiting_input = False
        self._handles = 0
        self._unsent_closes: list[Frame] = []
        self._stdin: BinaryIO | None = None

    def run(self) -> list[Frame]:
        """Returns the frames that remain to be sent."""
        ending: Frame
        try:
            ending = Exit(app.run(self._arguments, self))
        except Exception as error:
            if "CRYO_TRACEBACK" in self.surroundings.environ:
                self._buffer.append((bytearray(traceback.format_exc().encode(errors="replace")), True))
            ending = as_failure(log.explain(error, "A command"))
        with self._sending:
            return [*self._take_output(), ending]

    def on_frame(self, payload: bytearray | None) -> bool:
        if payload is None:
            self._inputs.put(None)
        elif self._awaiting_input:
            self._awaiting_input = False
            with suppress(*UNREADABLE):
                self._inputs.put(msgpack.decode(payload, type=Input))
                return True
        return False

    def write(self, data: bytes, *, error: bool = False) -> None:
        self.check()
        with self._sending:
            for start in range(0, len(data), _OUTPUT_BUFFER_BYTES):
                piece = data[start : start + _OUTPUT_BUFFER_BYTES]
                if not self._buffer or self._buffer[-1][1] != error:
                    self._buffer.append((bytearray(), error))
                self._buffer[-1][0].extend(piece)
                self._buffered_bytes += len(piece)
                if self._buffered_bytes >= _OUTPUT_BUFFER_BYTES:
                    self._send()

    def flush(self) -> None:
        self._send()

    def _take_output(self) -> list[Frame]:
        runs, self._buffer, self._buffered_bytes = self._buffer, [], 0
        return [Output(bytes(data), error) for data, error in runs]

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
            self.read(raw, 0)  # Raises now if the shim cannot open it.
        self.flush()
        file = io.BufferedReader(raw, _READ_BYTES)
        if path == "-":
            self._stdin = file
        return file

    def read(self, file: "_RemoteFile", size: int) -> bytes:
        closes, self._unsent_closes = self._unsent_closes, []
        self._awaiting_input = True
        self._send(*closes, Read(file.handle, os.fsencode(file.path), size))
        if (answer := self._inputs.get()) is None:
            raise Cancelled("The caller has gone.")
        if answer.problem:
            name = "standard input" if file.path == "-" else file.path
            raise BadInput(f"Cannot read {name}: {answer.problem}")
        return answer.data[:size]

    def close_file(self, file: "_RemoteFile") -> None:
        # This is sent with the next read, because the garbage collector may call it in trio's own thread.
        self._unsent_closes.append(Close(file.handle))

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
        data = self._caller.read(self, min(len(view), _READ_BYTES))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        # The inherited one would ask the shim for 8 KB at a time.
        return b"".join(iter(lambda: self._caller.read(self, _READ_BYTES), b""))

    def close(self) -> None:
        if not self.closed:
            self._caller.close_file(self)
        super().close()
