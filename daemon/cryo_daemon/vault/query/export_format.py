"""Which format an export has, by the name of its file."""

import re
from pathlib import Path

from cryo_protocol.errors import BadInput
from cryo_protocol.exports import Format

# By the name of a format, or by a file's extension.
_FORMATS: dict[str, Format] = {
    "jsonl": "jsonl",
    "markdown": "markdown",
    "md": "markdown",
    "html": "html",
    "htm": "html",
    "csv": "csv",
    "rows": "rows",
}
# Extensions of formats that we do not write. Any other, such as .bak or .txt, gets the default.
_OTHER_FORMATS = re.compile(
    r"tsv|pdf|rtf|epub|(doc|xls|ppt)x?|od[ts]|xml|ya?ml|toml|org|rst|tex|parquet|sqlite3?|db"
    r"|zip|t?gz|zst|xz|bz2|7z|tar|png|jpe?g|svg"
)


def export_format(asked: str | None, output: Path | None, *, share: bool) -> Format:
    """The format that was asked for, or else the one that the file's extension names."""
    name = asked or (output.suffix[1:].lower() if output else "")
    if output and _OTHER_FORMATS.fullmatch(name):
        raise BadInput(
            f"Cannot export as {name}: {output.name} would not hold what its name says. "
            "Name a .jsonl, .md, .html or .csv file, or choose one of those with --format."
        )
    return _FORMATS.get(name, "markdown" if share else "jsonl")
