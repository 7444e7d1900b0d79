"""Markdown and text notes, each a conversation of passages. Read only when asked for by name."""

import re
from collections.abc import Iterator

from cryo_daemon.ingest import originals
from cryo_daemon.ingest.findings import Finding, Found, Unrecognised
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Importer, Kind
from cryo_daemon.ingest.markup import front_matter
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import date_order, moment
from cryo_daemon.ingest.values import metadata
from cryo_protocol.sessions import Message, Session

_PASSAGE = 1500
_SHORT_TAIL = 200
_TIME_FIELDS = ("create_time", "date", "timestamp", "created")
_HEADING = re.compile(r"#{1,6} ")


class MarkdownFolder(Importer):
    name = "markdown-folder"
    description = "Markdown and text notes (only with --importer)"
    source = "notes"
    kind: Kind = "notes"
    suffixes = (".md", ".markdown", ".mdx", ".txt")
    path_parts = 1

    def recognises(self, head: Head) -> bool:
        return False

    def accepts(self, source: Source) -> bool:
        return source.path.suffix.lower() in self.suffixes and not source.path.name.startswith(".")

    def read(self, source: Source) -> Iterator[Finding]:
        if "\0" in source.head.text:
            raise Unrecognised("it is not text")
        fields, body = front_matter(text := source.text())
        messages = [Message("user", passage) for passage in _passages(body)]
        if not messages:
            return
        stamps = [fields[name] for name in _TIME_FIELDS if name in fields]
        order = source.options.date_order or date_order(stamps)
        times = (moment(stamp, source.zone, order) for stamp in stamps)
        yield Found(
            Session(
                # By its place, so that an edited note stays the same conversation.
                source.derived_id("note", str(source.path)) if source.path.name else "",
                fields.get("title") or source.path.stem or None,
                created_at=next(filter(None, times), source.modified),
                metadata_json=metadata(front_matter=fields),
                messages=messages,
                updated_at=source.modified,
            ),
            originals=[originals.of_text(text + "\n")],
        )


def _passages(text: str) -> list[str]:
    """Paragraphs packed to about _PASSAGE characters. A heading begins a new one; no paragraph is cut."""
    passages: list[list[str]] = []
    size = 0
    fenced = False
    paragraphs = [
        paragraph for each in re.split(r"\n[ \t]*\n", text) if (paragraph := each.strip("\n")).strip()
    ]
    for index, paragraph in enumerate(paragraphs):
        tail = index == len(paragraphs) - 1 and len(paragraph) < _SHORT_TAIL
        full = size + len(paragraph) > _PASSAGE and not tail
        if not passages or (not fenced and (full or _HEADING.match(paragraph))):
            passages.append([])
            size = 0
        passages[-1].append(paragraph)
        size += len(paragraph) + 2
        fenced ^= len(re.findall(r"(?m)^```", paragraph)) % 2 == 1
    return ["\n\n".join(passage) for passage in passages]


IMPORTER = MarkdownFolder()
