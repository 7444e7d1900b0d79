"""The page of limits gives the figures that the code holds."""

import pkgutil
import re

import pytest

from cryo_daemon.ingest.limits import TOO_DEEP
from cryo_daemon.vault.write.originals import OriginalSettings
from tests.docs.manual import read

UNITS = {"": 1, "MB": 1 << 20, "GB": 1 << 30}
# For each row, its figures in order: a value, or the name of a constant.
ROWS = {
    "A conversation or a transcript": [],
    "Recognising a format": [".ingest.limits:MAX_HEAD"],
    "One message, with its tool calls": [".ingest.limits:MESSAGE"],
    "One JSON element, line or text file": [".ingest.limits:ELEMENT"],
    "JSON nesting": [int(re.search(r"\d+", TOO_DEEP)[0])],
    "Zips within zips": [".ingest.limits:ZIP_DEPTH"],
    "An inner zip": [".ingest.zips:_SMALL_ZIP"],
    "A zip's unpacked size": [".ingest.limits:EXPANSION_RATIO", ".ingest.limits:EXPANSION_FLOOR"],
    "An attachment": [OriginalSettings().max_attachment_mb * UNITS["MB"]],
    "A title": [".vault.core.mark_limits:MAX_TITLE_LENGTH"],
    "A tag": [".vault.core.mark_limits:MAX_TAG_LENGTH"],
    "Tags on a conversation": [".vault.core.mark_limits:MAX_TAGS"],
    "A note": [".vault.core.mark_limits:MAX_NOTE_LENGTH"],
    "Deleted messages in a conversation": [".vault.core.mark_limits:MAX_DELETED_MESSAGES"],
    "A query": [".search.ranking:MAX_QUERY_LENGTH"],
    "Known secrets": [".text.known_secrets:MAX_FILE_BYTES", ".text.known_secrets:MAX_SECRETS"],
    "An MCP message": ["cryo_protocol.lite:MAX_MCP_LINE"],
    "A hook's payload": ["cryo_client._hook:_MAX_PAYLOAD_BYTES"],
    "A Python client's request or answer": ["cryo_protocol.lite:MAX_FRAME"],
    "A memory": [
        ".vault.memory.rules.payloads:MAX_PAYLOAD_BYTES",
        ".vault.memory.rules.records:MAX_SUMMARY_LENGTH",
    ],
    "A hand-over note": [".vault.claude_hooks.notes:MAX_NOTE_LENGTH"],
    "An upload to the page": [".ui.app:MAX_UPLOAD_BYTES"],
    "A download from the page": [".ui.app:MAX_DOWNLOAD_BYTES"],
    "Rendered Markdown": [".text.markdown:_MAX_TEXT_LENGTH", ".text.markdown:_MAX_LINES"],
    "`--mode meaning`": [".search.vector_scores:_MAX_CONVERSATIONS"],
    "`cryo fixes`": [".vault.activity.fixes:_MAX_CANDIDATES", ".vault.activity.fixes:_WINDOW"],
}


def stated():
    rows = re.findall(r"(?m)^\| (.+?) \| (.+) \|$", read("docs/reference/limits.md"))
    return dict(rows[1:])


def value_of(figure):
    if not isinstance(figure, str):
        return figure
    return pkgutil.resolve_name(f"cryo_daemon{figure}" if figure.startswith(".") else figure)


def test_every_row_is_checked():
    assert list(stated()) == list(ROWS)


@pytest.mark.parametrize("row", ROWS)
def test_a_row_has_the_figures_of_the_code(row):
    figures = re.findall(r"(\d[\d,]*) ?([MG]B|)", re.sub(r"Python [\d.]+", "", stated()[row]))
    in_prose = [int(number.replace(",", "")) * UNITS[unit] for number, unit in figures]
    assert in_prose == [value_of(figure) for figure in ROWS[row]]
