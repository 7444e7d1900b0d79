"""The system calls behind `disk.py` and `lock.py` on Windows, with the same behaviour as `unix.py`:

- An open file can be renamed or removed, and stays readable, because we open it with FILE_SHARE_DELETE.
- A removed file's name is free at once. Some file systems keep a name until the last reader closes the file,
  so it is first renamed to `*.removed`, which `names` leaves out.
- A name that is replaced has its old content or its new, except as `replace` says.

Virus scanners and indexers briefly open new files without that flag, so a refused operation is retried.
"""

import _winapi
import contextlib
import ctypes
import msvcrt
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

from cryo_protocol import win32

assert sys.platform == "win32"

_PRIVATE_FILE = win32.Security(f"D:P(A;;FA;;;{win32.USER})")
_PRIVATE_FOLDER = win32.Security(f"D:P(A;OICI;FA;;;{win32.USER})")
_REMOVED = re.compile(r"[0-9a-f]{16}\.removed")
_RETRY_SECONDS = 2.0

_SHARE_ALL = 0x7
_DISPOSITIONS = {0: 3, os.O_CREAT: 4, os.O_CREAT | os.O_TRUNC: 2}  # OPEN_EXISTING, OPEN_ALWAYS, CREATE_ALWAYS
_FILE_FLAG_BACKUP_SEMANTICS = 0x02000000  # It is needed to open a folder.
_PROTECTED_ACL = 0x80000004
_LOCK_VIOLATION, _END_OF_FILE = 33, 38
_NOT_SUPPORTED = (1, 50)  # ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED
# A locked byte cannot be read by others, so the lock is on one far past the end.
_LOCKED_BYTE = 1 << 30

win32.kernel32.CreateFileW.restype = ctypes.c_ssize_t

sync = os.fsync


class _Overlapped(ctypes.Structure):
    _fields_ = (("status", win32.Handle * 2), ("offset", ctypes.c_uint64), ("event", win32.Handle))


def _open(path: Path, access: int, disposition: int, flags: int = 0) -> int:
    security = ctypes.byref(_PRIVATE_FILE)
    handle: int = win32.kernel32.CreateFileW(
        str(path), access, _SHARE_ALL, security, disposition, flags, None
    )
    if handle == -1:
        error = ctypes.WinError(ctypes.get_last_error())
        error.filename = str(path)
        raise error
    return handle


def open_file(path: Path, flags: int) -> int:
    """A binary descriptor. A file that this creates is readable only by the user."""
    access = _winapi.GENERIC_READ | (_winapi.GENERIC_WRITE if flags & (os.O_WRONLY | os.O_RDWR) else 0)
    handle = _open(path, access, _DISPOSITIONS[flags & (os.O_CREAT | os.O_TRUNC)])
    return msvcrt.open_osfhandle(handle, flags & os.O_APPEND | os.O_NOINHERIT)


def read_at(descriptor: int, length: int, offset: int) -> bytes:
    handle, buffer, size = msvcrt.get_osfhandle(descriptor), bytearray(length), ctypes.c_ulong()
    view = ctypes.c_char.from_buffer(buffer) if length else ctypes.c_char()
    position = _Overlapped(offset=offset)
    done = win32.kernel32.ReadFile(
        win32.Handle(handle), ctypes.byref(view), length, ctypes.byref(size), ctypes.byref(position)
    )
    win32.check(done or ctypes.get_last_error() == _END_OF_FILE)
    return bytes(memoryview(buffer)[: size.value])


def names(folder: Path) -> list[str]:
    return [name for name in os.listdir(folder) if not _REMOVED.fullmatch(name)]


def replace(old: Path, new: Path) -> None:
    """Windows will not rename onto a file that is open.

    Readers keep numbered files open, so such a target is removed first. That is safe, because the only ones
    that are replaced can be made again. Other files, such as the manifest, are open only briefly, so we
    retry.
    """
    if new.stem.isdecimal() and old.exists():
        remove(new)
    _retry(lambda: os.replace(old, new))


def remove(path: Path) -> None:
    removed = path.with_name(f"{os.urandom(8).hex()}.removed")
    with contextlib.suppress(FileNotFoundError):
        _retry(lambda: os.rename(path, removed))
        _retry(lambda: _delete(removed))


def _delete(path: Path) -> None:
    try:
        path.unlink()
    except PermissionError:
        path.chmod(0o600)  # Files copied from read-only media keep that mark, which forbids deleting.
        path.unlink()


def _retry(action: Callable[[], None]) -> None:
    deadline, pause = time.monotonic() + _RETRY_SECONDS, 0.001
    while True:
        try:
            return action()
        except PermissionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(pause * 2, 0.1)


def finish_removals(folder: Path) -> None:
    """Delete files that a crash left between the two steps of `remove`. Those still being read refuse."""
    for name in filter(_REMOVED.fullmatch, os.listdir(folder)):
        with contextlib.suppress(OSError):
            _delete(folder / name)


def sync_folder(folder: Path) -> None:
    handle = _open(folder, _winapi.GENERIC_WRITE, _winapi.OPEN_EXISTING, _FILE_FLAG_BACKUP_SEMANTICS)
    try:
        flushed = win32.kernel32.FlushFileBuffers(win32.Handle(handle))
        win32.check(flushed or ctypes.get_last_error() in _NOT_SUPPORTED)
    finally:
        _winapi.CloseHandle(handle)


def make_private(folder: Path) -> None:
    """Files made in the folder later inherit this. FAT and exFAT have no permissions to set."""
    descriptor = win32.Handle(_PRIVATE_FOLDER.descriptor)
    done = win32.advapi32.SetFileSecurityW(str(folder), _PROTECTED_ACL, descriptor)
    win32.check(done or ctypes.get_last_error() in _NOT_SUPPORTED)


def try_lock(descriptor: int) -> bool:
    """The lock lasts until the descriptor is closed."""
    locked = win32.kernel32.LockFile(win32.Handle(msvcrt.get_osfhandle(descriptor)), _LOCKED_BYTE, 0, 1, 0)
    win32.check(locked or ctypes.get_last_error() == _LOCK_VIOLATION)
    return bool(locked)
