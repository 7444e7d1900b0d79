"""The client's half of the transport on Windows: a named pipe. It has the names of `unix.py`.

Anybody may create a pipe of any name. So nothing is sent until the pipe is known to be this user's own,
and its server may learn who we are but never act as us.
"""

import _thread
import _winapi
import ctypes
import msvcrt
import os
import sys
import time

from cryo_protocol import win32
from cryo_protocol.address import daemon_name

assert sys.platform == "win32"

_IDENTIFY_ONLY = 0x00100000 | 0x00010000  # SECURITY_SQOS_PRESENT, SECURITY_IDENTIFICATION
_ENDED = (109, 232, 233)  # ERROR_BROKEN_PIPE, ERROR_NO_DATA, ERROR_PIPE_NOT_CONNECTED
_PIECE = 1 << 16
# A pipe has no queue: while the daemon loads or leaves, clients wait for one of its ends to be free.
_BUSY_SECONDS, _RETRY_MILLISECONDS = 60.0, 50


def address(store: str) -> str:
    return rf"\\.\pipe\cryo-{win32.USER}-{daemon_name(os.path.normcase(store))}"


def check_owner(pipe: int, name: str) -> None:
    if win32.owner(pipe) != win32.USER:
        raise PermissionError(f"another user holds the name {name}")


def _until_any(events: list[int], seconds: float | None) -> bool:
    """False if time ran out. Ctrl-C interrupts this wait, unlike a blocking read."""
    milliseconds = _winapi.INFINITE if seconds is None else round(seconds * 1000)
    while True:
        try:
            return _winapi.WaitForMultipleObjects(events, False, milliseconds) != _winapi.WAIT_TIMEOUT
        except InterruptedError:
            pass  # The program has a handler of its own, which did not raise.


class Channel:
    """A pipe with a socket's interface. A read that was begun stays pending until `recv` collects it."""

    def __init__(self, handle: int) -> None:
        self.handle = handle
        self._seconds: float | None = None
        self._reading: _winapi.Overlapped | None = None

    def settimeout(self, seconds: float | None) -> None:
        self._seconds = seconds

    def sendall(self, data: bytes) -> None:
        try:
            self._finish(_winapi.WriteFile(self.handle, data, overlapped=True)[0])
        except OSError as error:
            raise (BrokenPipeError() if error.winerror in _ENDED else error) from None

    def arrival(self) -> int | None:
        """An event that is set once `recv` will not block. None if the pipe has ended."""
        try:
            self._reading = self._reading or _winapi.ReadFile(self.handle, _PIECE, overlapped=True)[0]
        except OSError as error:
            if error.winerror not in _ENDED:
                raise
        return self._reading.event if self._reading else None

    def recv(self, size: int) -> bytes:
        assert size >= _PIECE
        # After a timeout the read stays pending: cancelling it could drop bytes that have just arrived.
        if (event := self.arrival()) is not None and not _until_any([event], self._seconds):
            raise TimeoutError
        reading, self._reading = self._reading, None
        if reading is None:
            return b""
        try:
            self._finish(reading)
        except OSError as error:
            if error.winerror not in _ENDED:
                raise
            return b""
        return reading.getbuffer() or b""

    def _finish(self, operation: "_winapi.Overlapped") -> None:
        try:
            if not _until_any([operation.event], self._seconds):
                raise TimeoutError
        except BaseException:
            _abandon(operation)
            raise
        operation.GetOverlappedResult(True)

    def close(self) -> None:
        if self._reading:
            _abandon(self._reading)
        if self.handle:
            _winapi.CloseHandle(self.handle)
        self.handle, self._reading = 0, None


def _abandon(operation: "_winapi.Overlapped") -> None:
    """The system uses an operation's buffer until it has reported the end of it."""
    try:
        operation.cancel()
        operation.GetOverlappedResult(True)
    except OSError:
        pass


def peer(channel: Channel) -> tuple[str, int]:
    """The user and process at the other end, as the kernel knows them."""
    process = ctypes.c_ulong()
    win32.kernel32.GetNamedPipeServerProcessId(win32.Handle(channel.handle), ctypes.byref(process))
    return win32.owner(channel.handle), process.value


def connect(store: str, seconds: float = _BUSY_SECONDS) -> Channel | None:
    """A connection to the store's daemon, or None if none listens. `OSError` if we may not connect."""
    name, deadline = address(store), time.monotonic() + seconds
    access, flags = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE, _winapi.FILE_FLAG_OVERLAPPED
    while True:
        try:
            handle = _winapi.CreateFile(name, access, 0, 0, _winapi.OPEN_EXISTING, flags | _IDENTIFY_ONLY, 0)
            break
        except FileNotFoundError:
            return None
        except OSError as error:
            if error.winerror != _winapi.ERROR_PIPE_BUSY:
                raise
        if time.monotonic() >= deadline:
            raise TimeoutError(f"{name} has been busy for {seconds:g} s")
        win32.kernel32.WaitNamedPipeW(name, _RETRY_MILLISECONDS)
    try:
        check_owner(handle, name)
    except OSError:
        _winapi.CloseHandle(handle)
        raise
    return Channel(handle)


class _BackgroundRead:
    """One read of a file, in a thread: Windows cannot wait for a console or a plain pipe to have data."""

    def __init__(self, descriptor: int) -> None:
        self.outcome: bytes | OSError = b""
        self.event: int = win32.kernel32.CreateEventW(None, True, False, None)
        win32.check(self.event)
        # On a copy of the descriptor, which could not be closed during the read.
        _thread.start_new_thread(self._read, (os.dup(descriptor),))

    def _read(self, descriptor: int) -> None:
        try:
            # Unlike `os.read`, this gives what is typed at a console as UTF-8.
            with open(descriptor, "rb", buffering=0) as file:
                self.outcome = file.read(1 << 20)
        except OSError as error:
            self.outcome = b"" if error.winerror in _ENDED else error
        win32.kernel32.SetEvent(win32.Handle(self.event))

    def __del__(self) -> None:
        _winapi.CloseHandle(self.event)


_readings: dict[int, _BackgroundRead] = {}


def send(channel: Channel, data: bytes) -> None:
    channel.sendall(data)


def wait(channel: Channel | None, descriptor: int | None, seconds: float | None = None) -> tuple[bool, bool]:
    """Block until the channel or the file can be read, or has ended; say which."""
    from_channel = from_file = None
    if channel and (from_channel := channel.arrival()) is None:
        return True, False
    if descriptor is not None:
        if descriptor not in _readings:
            _readings[descriptor] = _BackgroundRead(descriptor)
        from_file = _readings[descriptor].event
    _until_any([event for event in (from_channel, from_file) if event], seconds)
    return _is_set(from_channel), _is_set(from_file)


def _is_set(event: int | None) -> bool:
    return event is not None and _winapi.WaitForSingleObject(event, 0) == _winapi.WAIT_OBJECT_0


def read(descriptor: int, size: int) -> bytes:
    """Only after `wait` has said that the file can be read."""
    reading = _readings.pop(descriptor)
    if isinstance(reading.outcome, OSError):
        raise reading.outcome
    data, reading.outcome = reading.outcome[:size], reading.outcome[size:]
    if reading.outcome:
        _readings[descriptor] = reading
    return data


def close(descriptor: int) -> None:
    _readings.pop(descriptor, None)
    os.close(descriptor)


def is_unread(descriptor: int) -> bool:
    """True once nobody is left to read what is written to a pipe."""
    local_information, state, closing = 24, 8, 4  # FilePipeLocalInformation, its NamedPipeState
    status, facts = (win32.Handle * 2)(), (ctypes.c_ulong * 10)()
    handle = win32.Handle(msvcrt.get_osfhandle(descriptor))
    ctypes.WinDLL("ntdll").NtQueryInformationFile(
        handle, status, facts, ctypes.sizeof(facts), local_information
    )
    return bool(facts[state] == closing)


def spawn(command: list[str], environment: dict[str, str]) -> int:
    """Start a program, detached. Returns a descriptor from which to read its output."""
    import subprocess

    def start(flags: int) -> None:
        # A hidden console, not none: a venv's python.exe starts the real one, which would open a window.
        flags |= subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        child = subprocess.Popen(
            command,
            env=environment,
            cwd=neutral_folder(),
            stdin=subprocess.DEVNULL,
            stdout=writing,
            stderr=writing,
            creationflags=flags,
        )
        child.returncode = 0  # Nobody waits for it, and Python need not warn of that.

    reading, writing = os.pipe()
    try:
        try:
            # Terminals and AI clients end their children together, as a job.
            start(subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except PermissionError:
            start(0)
    except OSError:
        os.close(reading)
        raise
    finally:
        os.close(writing)
    return reading


def neutral_folder() -> str:
    """Nobody can remove a process's working folder, or eject its drive."""
    return os.environ.get("SYSTEMROOT", "\\")


def become(command: list[str], environment: dict[str, str]) -> None:
    """Run another program and end as it does, which is the nearest that Windows has to `exec`."""
    import signal
    import subprocess

    for interruption in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(interruption, lambda *_: None)  # The console sends them to the child as well.
    os.chdir(neutral_folder())
    child = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, stdout=1, stderr=2)
    os._exit(ctypes.c_int(child.returncode).value)
