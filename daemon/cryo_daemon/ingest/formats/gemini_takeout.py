"""Gemini's part of Google Takeout's My Activity. Each prompt is a conversation of its own.

Only some exports name a prompt's conversation. Its address is kept as metadata and does not decide the id,
so that a prompt is stored once whichever exports hold it.
"""

import html
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from cryo_daemon.ingest import originals
from cryo_daemon.ingest.blocks import stamped
from cryo_daemon.ingest.export_files import Reference
from cryo_daemon.ingest.findings import Finding, Found
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Documents
from cryo_daemon.ingest.markup import html_text
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import (
    Object,
    as_list,
    as_text,
    headline,
    metadata,
    objects,
    paragraphs,
    placeholder,
)
from cryo_protocol.sessions import Message, Session

_PRODUCT = re.compile(r"Gemini|Bard")
_PROMPTED = re.compile(r"Prompted\s")
# Labels are translated, so a record counts as a prompt unless its label is one of these.
_NO_PROMPT = re.compile(r"(Used|Gave feedback|Selected|Cleared)\b")
_CARD = '<div class="outer-cell'
_GEMINI_CARD = re.compile(r'mdl-typography--title">[^<]{0,40}(Gemini|Bard)')
_CELL = re.compile(r'<div class="content-cell[^>]*>')
_LINKED_FILE = re.compile(r'(?:href|src)="([^"/:]+)"')
_DATE_LINE = re.compile(r"<br>([^<]{0,40}\d{4}[^<]{0,20}\d:\d\d:\d\d[^<]{0,20})(?=<|$)")


class GeminiTakeout(Documents):
    name = "gemini-takeout"
    description = "Gemini's activity from Google Takeout: the zip, MyActivity.json or MyActivity.html"
    source = "gemini"
    path_pattern = r"Gemini Apps/My ?Activity\.(json|html)"
    version = 2
    suffixes = (".json", ".html")

    def recognises(self, head: Head) -> bool:
        if head.opener == "<":
            return _CARD in head.text and bool(_GEMINI_CARD.search(head.text))
        return any("time" in record and _is_gemini(record) for record in head.objects)

    def attachment_patterns(self, source: Source) -> tuple[str, ...]:
        is_in_export = "Takeout" in source.path.parts or _PRODUCT.search(source.path.parent.name)
        return ("*",) if is_in_export else ()

    def convert(self, document: Object, source: Source) -> Session | None:
        if not _is_gemini(document):
            return None
        files = (placeholder("attachment", name) for name in as_list(document.get("attachedFiles")))
        notes = (each.get("name") for each in objects(document.get("subtitles")))
        pages = [as_text(each.get("html")) for each in objects(document.get("safeHtmlItem"))]
        reply = paragraphs(*map(html_text, pages))
        time = moment(document.get("time"))
        session = _session(
            source, as_text(document.get("title")), paragraphs(*notes, *files), reply, str(time), time
        )
        if session and session.messages:
            _refer(
                source, 0, map(as_text, [*as_list(document.get("attachedFiles")), document.get("imageFile")])
            )
            _refer(source, len(session.messages) - 1, _linked_files("".join(pages)))
        if session and (details := objects(document.get("details"))):
            session.metadata_json = metadata(url=details[0].get("url"))
        return session

    def read(self, source: Source) -> Iterator[Finding]:
        if source.head.opener != "<":
            yield from super().read(source)
            return
        for card in source.text().split(_CARD)[1:]:
            cells = _CELL.split(card)
            if len(cells) < 2 or not _GEMINI_CARD.search(cells[0]):
                continue
            asked, stamp, reply = (*_DATE_LINE.split(cells[1], 1), "", "")[:3]
            time = moment(html_text(stamp), source.zone, source.options.date_order)
            if session := _session(source, html_text(asked), "", html_text(reply), stamp, time):
                if session.messages:
                    # What was uploaded is linked beside the prompt, and shown in a later cell.
                    _refer(source, 0, _linked_files("".join([asked, *cells[2:]])))
                    _refer(source, len(session.messages) - 1, _linked_files(reply))
                yield Found(session, originals=[originals.of_text(_CARD + card)])


def _linked_files(page: str) -> list[str]:
    return [unquote(html.unescape(name)) for name in _LINKED_FILE.findall(page)]


def _refer(source: Source, index: int, names: Iterable[str]) -> None:
    source.references += [Reference(index, name) for name in names if name]


def _is_gemini(record: Object) -> bool:
    return any(
        _PRODUCT.search(as_text(name)) for name in (record.get("header"), *as_list(record.get("products")))
    )


def _session(
    source: Source, label: str, notes: str, reply: str, stamp: str, time: int | None
) -> Session | None:
    """The id is derived from `stamp`, which must not depend on the reader's time zone."""
    if not reply and (not label or _NO_PROMPT.match(label)):
        return None
    prompt = label[found.end() :] if (found := _PROMPTED.match(label)) else label
    messages = stamped([Message("user", paragraphs(prompt, notes)), Message("model", reply)], None, time)
    return Session(
        source.derived_id("gemini", stamp, prompt.split()),
        headline(prompt),
        created_at=time,
        messages=messages,
    )


IMPORTER = GeminiTakeout()
