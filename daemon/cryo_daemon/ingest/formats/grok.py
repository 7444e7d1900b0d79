"""Grok's data export, prod-grok-backend.json."""

import re

from cryo_daemon.ingest.blocks import stamped, thought, tool_result
from cryo_daemon.ingest.chats import artifact, attachment, chat_session, cited
from cryo_daemon.ingest.export_files import Reference
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Documents
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.tree import Node, arrange
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_list,
    as_object,
    as_text,
    embedded,
    objects,
    paragraphs,
    placeholder,
)
from cryo_protocol.sessions import Message, Role, Session

_CARD = re.compile(r"<grok:render\b[^<>]*>(?:\s*<argument\b[^<>]*>[^<]*</argument>)*+\s*</grok:render>")
_ARTIFACT = re.compile(r'<xaiArtifact\b(?:[^<>]*?\btitle="([^"]*)")?[^<>]*>\n?')


class Grok(Documents):
    name = "grok"
    description = "Grok data export: the zip, its folder, or prod-grok-backend.json"
    source = "grok"
    path_pattern = r"prod-grok-backend\.json"
    unread_arrays = (("media_posts", "Imagine posts"), ("projects", "projects"), ("tasks", "tasks"))

    def recognises(self, head: Head) -> bool:
        listed = objects(head.first.get("conversations")) or head.objects
        is_empty = head.has("conversations", "media_posts")
        return is_empty or any(item.keys() >= {"conversation", "responses"} for item in listed)

    def wrapper(self, head: Head) -> tuple[str, ...]:
        return ("conversations",) if "conversations" in head.first else ()

    def attachment_patterns(self, source: Source) -> tuple[str, ...]:
        return ("prod-mc-asset-server/*/content",)

    def attachment_key(self, relative: str) -> str:
        return relative.split("/")[-2]

    def convert(self, document: Object, source: Source) -> Session:
        header = document["conversation"]
        records = [each["response"] for each in objects(document.get("responses"))]
        records.sort(key=lambda record: _time(record.get("create_time")) or 0)
        names = [
            as_label(each.get("_id") or each.get("response_id")) or f"#{n}" for n, each in enumerate(records)
        ]
        known = set(names)
        is_tree = any(record.get("parent_response_id") for record in records)
        # Many prompts name a parent that is not exported. Whatever came before the first of them stands in.
        stand_ins: dict[str | None, str | None] = {}
        nodes: dict[str, Node] = {}
        for previous, name, record in zip([None, *names], names, records, strict=False):
            parent = as_label(record.get("parent_response_id"))
            if parent not in known:
                parent = stand_ins.setdefault(parent, previous) if is_tree else previous
            requested = as_object(as_object(record.get("metadata")).get("requestModelDetails"))
            model = as_label(record.get("model") or requested.get("modelId"))
            nodes[name] = (parent, stamped(_pieces(record), name, _time(record.get("create_time")), model))
            shown = next((message.id for message in nodes[name][1] if not message.hidden), None)
            for file in map(as_text, as_list(record.get("file_attachments"))):
                source.references.append(Reference(shown, file, file))
            for url in map(as_text, as_list(record.get("generated_image_urls"))):
                # It ends in ASSET/image.jpg.
                asset, _, file = "/".join(url.split("/")[-2:]).partition("/")
                source.references.append(Reference(shown, asset, f"{asset}-{file}"))
        return chat_session(
            header.get("id") or header.get("conversation_id"),
            header.get("title"),
            arrange(nodes, as_label(header.get("leaf_response_id"))),
            _time(header.get("create_time")),
            _time(header.get("modify_time")),
        )


def _time(value: object) -> int | None:
    """A plain time, or MongoDB's `{"$date": {"$numberLong": milliseconds}}`."""
    date = as_object(value).get("$date", value)
    return moment(as_object(date).get("$numberLong", date))


def _pieces(record: Object) -> list[Message]:
    role: Role = "user" if as_text(record.get("sender")).lower() == "human" else "model"
    text = as_text(record.get("message"))
    if role == "model":
        text = _ARTIFACT.sub(lambda tag: artifact(tag[1], None) + "\n\n", _CARD.sub("", text))
        text = text.replace("</xaiArtifact>", "").strip()
    traces = [record, *objects(record.get("agent_thinking_traces"))]
    results = objects(record.get("web_search_results"))
    cards = [as_object(embedded(card)) for card in as_list(record.get("card_attachments_json"))]
    cards += [as_object(card.get("image")) for card in cards]
    cards += objects(record.get("cited_web_search_results"))
    found = paragraphs(*(each.get(key) for each in results for key in ("title", "url", "preview")))
    return [
        thought(paragraphs(*dict.fromkeys(as_text(each.get("thinking_trace")) for each in traces))),
        *([tool_result(found)] if found else []),
        Message(role, text),
        *(attachment(role, name) for name in as_list(record.get("file_attachments"))),
        *(Message(role, placeholder("image", url)) for url in as_list(record.get("generated_image_urls"))),
        cited(card.get("url") or card.get("link") for card in cards),
    ]


IMPORTER = Grok()
