"""Parses the addresses `ID`, `ID#N` and `ID#N-M` for every front end."""

import contextlib
import re
from typing import NamedTuple

from cryo_daemon.vault.core.reader import Reader
from cryo_protocol.errors import NotFound

_RANGE = re.compile(r"([0-9]{1,18})|([0-9]{1,18})?(?:-|\.\.)([0-9]{1,18})?")


class Address(NamedTuple):
    id: str
    # Inclusive message numbers; None leaves that end open.
    first: int | None = None
    last: int | None = None

    @property
    def number(self) -> int | None:
        """The one message that it names, if it names just one."""
        return self.first if self.first == self.last else None


def parse_range(text: str) -> tuple[int | None, int | None] | None:
    """The ends of `7`, `3-7`, `3-` or `-7`; None for any other text."""
    if not (match := _RANGE.fullmatch(text)):
        return None
    first, last = match[1] or match[2], match[1] or match[3]
    return (int(first) if first else None, int(last) if last else None)


def resolve_address(reader: Reader, text: str) -> Address:
    """Raises as `Reader.resolve` does. An id may itself end in `#3`, and then it wins."""
    name, _, suffix = text.rpartition("#")
    if not name or not (ends := parse_range(suffix)):
        return Address(reader.resolve(text))
    with contextlib.suppress(NotFound):
        reader.conversation(text)
        return Address(text)
    return Address(reader.resolve(name), *ends)
