"""Where a hook that failed leaves its line for `cryo doctor`: the latest failure of each event.

The file has a fixed size and a slot for each event. It is written ahead of need and then only overwritten,
so a line fits on a full disk and hooks that fail at once need no lock. If the store's folder cannot take
it, it goes to the user's home. A line names no session and quotes no text.
"""

import os
import time

from cryo_protocol.address import daemon_name

NAME = "hooks.log"
# Whatever is not named here shares the first slot.
_SLOTS = (
    *("", "SessionStart", "UserPromptSubmit", "PostToolUse", "Stop", "StopFailure"),
    *("PreCompact", "PostCompact", "SessionEnd", "statusline", "session.compact", "session.measure"),
)
_WIDTH = 300
_BLANK = b" " * (_WIDTH - 1) + b"\n"


def reserve(store: str) -> None:
    try:  # noqa: SIM105
        os.close(_open(_paths(store)[0]))
    except OSError:
        pass


def note(store: str, event: str, cause: str) -> None:
    """Never fails."""
    words = ["".join(filter(str.isprintable, word)) for word in f"{event[:40]}: {cause[:_WIDTH]}".split()]
    line = f"{int(time.time())} {' '.join(words)}".encode(errors="replace")
    for path in _paths(store):
        try:
            descriptor = _open(path)
            try:
                os.lseek(descriptor, _WIDTH * (_SLOTS.index(event) if event in _SLOTS else 0), os.SEEK_SET)
                os.write(descriptor, line[: _WIDTH - 1].ljust(_WIDTH - 1) + b"\n")
            finally:
                os.close(descriptor)
        except OSError:
            continue
        return


def failures(store: str) -> list[tuple[int, str]]:
    """Each as its Unix time and `EVENT: cause`, the latest first."""
    found = []
    for path in _paths(store):
        try:
            with open(path, encoding="utf-8", errors="replace") as file:
                lines = [line.strip().partition(" ") for line in file]
        except OSError:
            continue
        found += [(int(moment), text) for moment, _, text in lines if moment.isdecimal()]
    return sorted(found, reverse=True)


def clear(store: str) -> None:
    for path in filter(os.path.isfile, _paths(store)):
        os.unlink(path)
    reserve(store)


def _paths(store: str) -> tuple[str, str]:
    spare = f".cryo-{daemon_name(store)[-8:]}-{NAME}"
    return os.path.join(store, NAME), os.path.join(os.path.expanduser("~"), spare)


def _open(path: str) -> int:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600)
    try:
        size = os.lseek(descriptor, 0, os.SEEK_END)
        if missing := (_BLANK * len(_SLOTS))[size:]:
            os.write(descriptor, missing)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
