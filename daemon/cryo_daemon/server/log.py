"""`daemon.log`, which never holds a query or a conversation's text.

An exception's message or a library's log line may quote either, so only their type and their place in the
code are logged. Whatever is passed to `logger` is written as it is: pass no user text.
"""

import logging
import os
import traceback
from contextlib import suppress
from pathlib import Path

from cryo_protocol.errors import CryoError

NAME = "daemon.log"
# When the log reaches this size it replaces the one before it.
MAX_BYTES = 256 << 10

logger = logging.getLogger("cryo")


class _TextFreeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        ours = record.name.partition(".")[0] in ("cryo", "cryo_daemon")
        message = record.getMessage() if ours else f"{record.name}, line {record.lineno}"
        error = record.exc_info and record.exc_info[1]
        stack = _stack_lines(error) if error else []
        return "\n".join([f"{self.formatTime(record)} {record.levelname} {message}", *stack])


def _stack_lines(error: BaseException) -> list[str]:
    frames = [
        f"    {frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    nested = [line for each in inner for line in _stack_lines(each)]
    return [f"  {type(error).__name__}", *frames[-30:], *nested]


class _BoundedFile(logging.Handler):
    """Unlike `RotatingFileHandler`, this keeps no file open in a store that the user may move or remove."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        # A full disk is no reason to fail a read.
        with suppress(OSError):
            with self._path.open("a", encoding="utf-8", errors="replace") as file:
                file.write(self.format(record) + "\n")
                full = file.tell() >= MAX_BYTES
            if full:
                os.replace(self._path, self._path.with_suffix(".old.log"))


def _add(handler: logging.Handler) -> None:
    handler.setFormatter(_TextFreeFormatter())
    logging.getLogger().addHandler(handler)


def start(*, to_stderr: bool) -> None:
    logger.setLevel(logging.INFO)
    logging.getLogger("cryo_daemon").setLevel(logging.INFO)
    _add(logging.StreamHandler() if to_stderr else logging.NullHandler())


def write_to(store: Path) -> None:
    if not any(isinstance(handler, _BoundedFile) for handler in logging.getLogger().handlers):
        _add(_BoundedFile(store / NAME))


def explain(error: Exception, doing: str) -> CryoError:
    """The error to show to the client. Anything but a `CryoError` is a bug, and is logged too."""
    if isinstance(error, CryoError):
        return error
    logger.error("%s failed", doing, exc_info=error)
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    place = f"{Path(frame.f_code.co_filename).name}:{line}"
    return CryoError(
        f"This is a bug in Cryo Vault: {type(error).__name__} at {place}. See {NAME} in the store."
    )
