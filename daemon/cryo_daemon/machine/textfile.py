"""Editing a file that belongs to the user or to another program.

An edit changes the text and nothing else: the encoding, byte-order mark, mode and owner stay, and a link
stays a link. Line ends are not translated, so whoever adds lines uses `newline_of`. The file is replaced in
one step, and not at all if someone else has written to it since it was read.
"""

import codecs
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cryo_protocol.errors import BadInput, Refused

MAX_BYTES = 256 << 20
_BOMS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class TextFile:
    """A file's content at the time when this object was made. A missing file has empty text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = self._read()
        self.exists = self._content is not None
        content = self._content or b""
        self._bom = next(filter(content.startswith, _BOMS), b"")
        self._encoding = _BOMS.get(self._bom, "utf-8")
        try:
            self.text = content[len(self._bom) :].decode(self._encoding, "surrogateescape")
        except UnicodeError as error:
            raise BadInput(f"Cannot read {path}: {error}") from None

    def _read(self) -> bytes | None:
        try:
            status = self.path.stat()
            if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
                raise BadInput(f"{self.path} is not a regular file of at most {MAX_BYTES >> 20} MB.")
            return self.path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise BadInput(f"Cannot read {self.path}: {error.strerror}") from None

    @contextmanager
    def parsing(self, verb: str = "read") -> Iterator[None]:
        """Turns a parser's `ValueError` into a message that names the file."""
        try:
            yield
        except ValueError as error:
            raise BadInput(f"Cannot {verb} {self.path}: {error}") from None

    def check_writable(self) -> None:
        # A rename could replace a read-only file, but its owner made it so on purpose.
        if self.exists and not (self.path.stat().st_mode & 0o200 and os.access(self.path, os.W_OK)):
            raise Refused(f"{self.path} is read-only.")

    def save(self, text: str, new_mode: int = 0o600) -> None:
        if self.exists and text == self.text:
            return
        self.check_writable()
        content = self._bom + text.encode(self._encoding, "surrogateescape")
        target = Path(os.path.realpath(self.path))
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            old = target.stat() if self.exists else None
            temp = write_temp(target, content, stat.S_IMODE(old.st_mode) if old else new_mode)
            try:
                if old and hasattr(os, "chown"):
                    with suppress(PermissionError):
                        os.chown(temp, old.st_uid, old.st_gid)
                if self._read() != self._content:
                    raise Refused(f"Another program has just changed {self.path}. Try again.")
                os.replace(temp, target)
            finally:
                temp.unlink(missing_ok=True)
        except OSError as error:
            raise Refused(f"Cannot write {self.path}: {error.strerror}") from None
        self._content, self.text, self.exists = content, text, True


def write_temp(beside: Path, content: bytes, mode: int) -> Path:
    descriptor, name = tempfile.mkstemp(dir=beside.parent, prefix=".cryo-")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.chmod(name, mode)
    except OSError:
        os.unlink(name)
        raise
    return Path(name)


def newline_of(text: str) -> str:
    return "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"


def append(text: str, paragraph: str) -> str:
    """Add lines at the end, after a blank one."""
    newline = newline_of(text)
    gap = "" if not text else newline if text.endswith("\n") else newline * 2
    return text + gap + paragraph.replace("\n", newline)


def cut(text: str, start: int, end: int) -> str:
    """Take out whole lines, with the blank line that `append` put before them."""
    before = text[:start]
    if before.endswith(("\n\n", "\n\r\n")) or before in ("\n", "\r\n"):
        before = before[:-1].removesuffix("\r")
    return before + text[end:]
