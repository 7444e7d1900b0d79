"""Notes that the Nexus AI Chat Importer wrote into an Obsidian vault. They keep the provider's ids."""

import re
from collections.abc import Iterator

from cryo_daemon.ingest import originals
from cryo_daemon.ingest.blocks import common_model
from cryo_daemon.ingest.findings import DateOrder, Finding, Found
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Importer
from cryo_daemon.ingest.markup import front_matter
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import date_order, has_am_or_pm, moment
from cryo_daemon.ingest.values import metadata, placeholder
from cryo_protocol.sessions import Message, Session

_HEADER = re.compile(
    r"^(?:(?P<level>#{3,4}) [^,\n]{1,60}, on (?P<on>[^\n;]{0,30}\d:\d\d[^\n;]{0,20});?"
    r"|> ?\[!nexus_(?P<side>user|agent)\][-+]? ?(?:\*\*(?P<who>[^\n*]*)\*\*)?(?: - )?(?P<at>.*))[ \t]*$",
    re.MULTILINE,
)
_UID = re.compile(r"^>* ?<!-- UID: (\S+) -->[ \t]*$", re.MULTILINE)
_TITLE = re.compile(r"^# Title: (.*)$", re.MULTILINE)
_CALLOUT = re.compile(r"^>+ ?\[!nexus_(\w+)\][-+]? *(?:\*\*([^\n*]*)\*\*)?", re.MULTILINE)


class NexusMarkdown(Importer):
    name = "nexus-markdown"
    description = "Obsidian notes written by the Nexus AI Chat Importer"
    source = "nexus"
    suffixes = (".md",)
    path_parts = 1

    def recognises(self, head: Head) -> bool:
        fields, body = front_matter(re.sub(r"\r\n?", "\n", head.text)) if head.opener == "-" else ({}, "")
        return "conversation_id" in fields and "artifact_id" not in fields and bool(_HEADER.search(body))

    def read(self, source: Source) -> Iterator[Finding]:
        fields, body = front_matter(text := source.text())
        headers = list(_HEADER.finditer(body))
        stamps = [header["on"] or header["at"] for header in headers]
        zone = source.zone
        order = source.options.date_order or date_order(stamps) or _likely_order(fields, headers, source)
        messages = []
        ends = [header.start() for header in headers[1:]] + [len(body)]
        for header, stamp, end in zip(headers, stamps, ends, strict=False):
            message = _message(header, body[header.end() : end])
            message.created_at = moment(stamp, zone, order)
            messages += [message] if message.content else []
        title = _TITLE.search(body, 0, headers[0].start() if headers else len(body))
        yield Found(
            Session(
                fields.get("conversation_id", ""),
                title[1].strip() if title else fields.get("aliases") or source.path.stem or None,
                model=common_model(messages, fields.get("models", "").split(",")[0].strip("[]\"' ") or None),
                created_at=moment(fields.get("create_time"), zone, order),
                metadata_json=metadata(provider=fields.get("provider")),
                messages=messages,
                updated_at=moment(fields.get("update_time"), zone, order),
            ),
            originals=[originals.of_text(text + "\n")],
        )


def _likely_order(fields: dict[str, str], headers: list[re.Match[str]], source: Source) -> DateOrder:
    """For message times that can be read both ways."""
    if not headers:
        return "mdy"
    first, created = headers[0]["on"] or headers[0]["at"], fields.get("create_time", "")
    orders: tuple[DateOrder, ...] = ("dmy", "mdy")
    if date_order([created]) == "ymd" and (began := moment(created)):
        return min(orders, key=lambda order: abs((moment(first, source.zone, order) or 0) - began))
    month_first = headers[0]["level"] or (fields.get("provider") == "chatgpt" and has_am_or_pm(first))
    return "mdy" if month_first else "dmy"


def _message(header: re.Match[str], body: str) -> Message:
    replied = header["level"] == "####" or header["side"] == "agent"
    uid = _UID.search(body)
    body = _UID.sub("", body).strip().removesuffix("\n---")
    body = _CALLOUT.sub(lambda callout: f"> {placeholder(callout[1], callout[2])}", body)
    prefix = r"(?m)^>{1,2} ?" if header["level"] == "####" else r"(?m)^> ?"
    model = (header["who"] or "").partition(" · ")[2]
    text = re.sub(prefix, "", body).strip()
    return Message("model" if replied else "user", text, id=uid[1] if uid else None, model=model or None)


IMPORTER = NexusMarkdown()
