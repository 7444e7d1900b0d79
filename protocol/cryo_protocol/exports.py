"""What can be taken out of the archive, and what an export reports."""

from typing import Literal

from msgspec import Struct

from cryo_protocol.archive import Filters, Problem, Query

# "rows" is JSON Lines with the columns of "csv".
Format = Literal["jsonl", "markdown", "html", "csv", "rows"]


class ExportChoice(Struct, frozen=True, omit_defaults=True):
    # Ids, their starts, or addresses. None chooses every conversation.
    ids: tuple[str, ...] | None = None
    # Only the conversations that pass these filters, and that this search finds.
    among: Filters = Filters()
    search: Query | None = None
    # Give only what `cryo show` shows of each address, masked. Otherwise an address means its conversation.
    share: bool = False


class NoteTally(Struct):
    """What became of the notes in a folder."""

    new: int = 0
    updated: int = 0
    unchanged: int = 0
    # The paths of notes that are out of date, and were left alone because the user has edited them.
    edited: list[str] = []
    # The attachments that were new to the folder.
    attachments: int = 0
    problems: list[Problem] = []


class CodeBlock(Struct):
    # The N of its message's address.
    number: int
    language: str | None
    code: str
