"""Paths on the command line, which are the caller's: the daemon has another folder and other streams."""

import glob
import os
import re
from pathlib import Path

from cryo_protocol.errors import BadInput

# One letter before the colon is a Windows drive, and a digit after it is a time of day.
_REMOTE = re.compile(r"[^/\\:]{2,}:(?!\d)")


def caller_path(cwd: Path, text: str) -> Path:
    """Expands a `~` that the shell left, as it does in quotes, unless a file has that very name."""
    is_literal = not text.startswith("~") or os.path.lexists(cwd / Path(text).parts[0])
    return cwd / (text if is_literal else os.path.expanduser(text))


def local_path(cwd: Path, text: str) -> Path:
    """A path to write to. Refuses `host:/path` and URLs, by which the user means another machine."""
    if _REMOTE.match(text):
        raise BadInput(
            f"{text} seems to be on another machine, and only local paths can be written. "
            f"Mount it or copy the result there. For a local name with a colon, write ./{text}"
        )
    return caller_path(cwd, text)


def names_a_stream(path: Path) -> bool:
    """True of paths such as /dev/stdout, which mean something else in each process."""
    return os.path.abspath(path).startswith(("/dev/fd", "/dev/std", "/proc/"))


def with_wildcards_expanded(cwd: Path, paths: list[str]) -> list[str]:
    """Windows's shells leave `*` and `?` to the program. What matches nothing is kept, to be reported."""

    def matches(pattern: str) -> list[str]:
        is_wild = "*" in pattern or "?" in pattern
        return sorted(glob.glob(pattern.replace("[", "[[]"), root_dir=cwd)) if is_wild else []

    return [path for given in paths for path in matches(given) or [given]]


def readable_path(cwd: Path, given: str) -> Path | None:
    """The path, if the daemon can read it directly. None means that the caller must stream the file.

    The caller can pass on a file that the daemon may not open, but not a folder.
    """
    path = caller_path(cwd, given)
    if given in ("-", "") or names_a_stream(path):
        return None
    return path if os.path.isdir(path) or (os.path.isfile(path) and _can_open(path)) else None


def _can_open(path: Path) -> bool:
    # On macOS and Windows the mode bits alone do not decide, so try it.
    try:
        path.open("rb").close()
    except OSError:
        return False
    return True
