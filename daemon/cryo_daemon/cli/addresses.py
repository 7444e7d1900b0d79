"""`ID`, `ID#N` and `ID#N-M` as arguments."""

import re
from typing import TYPE_CHECKING, NamedTuple

from cryo_daemon.cli.options import as_text
from cryo_protocol.errors import BadInput, NotFound

if TYPE_CHECKING:
    from cryo_daemon.vault.reader import Reader

_RANGE = re.compile(r"([0-9]{1,18})|([0-9]{1,18})?(?:-|\.\.)([0-9]{1,18})?")


class Address(NamedTuple):
    id: str
    # Inclusive message numbers; None leaves that end open.
    first: int | None = None
    last: int | None = None


def parse_range(text: str) -> tuple[int | None, int | None] | None:
    """The ends of `7`, `3-7`, `3-` or `-7`; None for any other text."""
    if not (match := _RANGE.fullmatch(text)):
        return None
    first, last = match[1] or match[2], match[1] or match[3]
    return (int(first) if first else None, int(last) if last else None)


def resolve_address(reader: "Reader", argument: str) -> Address:
    """Raises as `Reader.resolve` does. An id may itself end in `#3`, and then it wins."""
    text = as_text(argument)
    name, _, suffix = text.rpartition("#")
    if not name or not (ends := parse_range(suffix)):
        return Address(reader.resolve(text))
    try:
        if reader.resolve(text) == text:
            return Address(text)
    except (NotFound, BadInput):
        pass
    return Address(reader.resolve(name), *ends)
