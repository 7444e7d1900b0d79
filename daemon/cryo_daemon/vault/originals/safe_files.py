"""Writing files whose names come from stored text. Nothing is overwritten, or written outside the target."""

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cryo_daemon.text.os_errors import reason
from cryo_protocol.errors import BadInput

_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f/\\:*?"<>|\u202a-\u202e\u2066-\u2069]|^\.+$|[. ]$')
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")
_MAX_NAME_BYTES = 240


class Written(Struct):
    id: str
    path: str | None
    outcome: Literal["written", "present", "failed"]
    # Why it failed, or what the file lacks.
    note: str | None = None


def safe_name(name: str) -> str:
    """The name itself if every system takes it as one file's name. Different names stay different."""
    if name and not (_UNSAFE.search(name) or _DEVICE.match(name)) and len(name.encode()) <= _MAX_NAME_BYTES:
        return name
    stem, suffix = os.path.splitext(_UNSAFE.sub("_", name))
    stem = stem.encode()[:150].decode(errors="ignore").replace(".", "_")
    return f"{stem}-{hashlib.sha256(name.encode()).hexdigest()[:8]}{suffix[:10].rstrip('. ')}"


def write_new(path: Path, within: Path, content: Iterable[bytes], is_same: Callable[[Path], bool]) -> bool:
    """Returns False if the same file is already there. Raises `BadInput` if another one is."""
    temp = None
    try:
        if not Path(os.path.realpath(path.parent)).is_relative_to(os.path.realpath(within)):
            raise BadInput(f"it would lie outside {within}")
        if not os.path.lexists(path):
            os.makedirs(path.parent, mode=0o700, exist_ok=True)
            descriptor, temp = tempfile.mkstemp(dir=path.parent, prefix=".cryo-", suffix=".part")
            with open(descriptor, "wb") as file:
                file.writelines(content)
            if not os.path.lexists(path):
                os.rename(temp, path)
                return True
        if path.is_file() and is_same(path):
            return False
        raise BadInput("a different file is there, and was left as it is")
    except OSError as error:
        raise BadInput(reason(error)) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temp or "")
