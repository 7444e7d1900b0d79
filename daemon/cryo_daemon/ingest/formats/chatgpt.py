"""ChatGPT's data export."""

import re

from cryo_daemon.ingest.blocks import common_model
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import CONVERSATIONS_JSON, Documents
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
    metadata,
    objects,
    paragraphs,
    placeholder,
    spelled_out,
)
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Role, Session, ToolCall

_ROLES: dict[str, Role] = {"assistant": "model", "system": "system", "tool": "tool"}
_SPOKEN = ("text", "multimodal_text", "code", "")
_REASONING = ("thoughts", "reasoning_recap")
# Where the content types that have no `parts` keep their text, in reading order.
_TEXT_KEYS = (
    *("title", "url", "name", "text", "summary", "result", "content"),
    *("user_profile", "user_instructions", "model_set_context", "repo_summary", "structured_context"),
)
_MARKER = re.compile(" ?\ue200([^\ue200\ue201]*)\ue201| ?【\\d+(?::\\d+)?†[^【】]*】|[\ue200-\ue206]")


class ChatGPT(Documents):
    name = "chatgpt"
    description = "ChatGPT data export: the zip, its folder, or conversations.json"
    source = "chatgpt-export"
    path_pattern = CONVERSATIONS_JSON

    def recognises(self, head: Head) -> bool:
        listed = objects(head.first.get("conversations")) or head.objects
        return head.is_empty_array or any(map(_is_conversation, listed))

    def wrapper(self, head: Head) -> tuple[str, ...]:
        wrapped = not head.is_array and "conversations" in head.first and "mapping" not in head.first
        return ("conversations",) if wrapped else ()

    def convert(self, document: Object, source: Source) -> Session:
        name = as_label(document.get("conversation_id")) or as_label(document.get("id"))
        mapping = document.get("mapping")
        if (
            mapping is None
            and name
            and document.keys() & {"title", "create_time"}
            and "messages" not in document
        ):
            mapping = {}
        if not isinstance(mapping, dict):
            raise BadInput('it has no "mapping" of messages')
        nodes: dict[str, Node] = {}
        for key, node in mapping.items():
            if not isinstance(node, dict):
                raise BadInput('a node of its "mapping" is not a JSON object')
            parent, record = as_label(node.get("parent")), node.get("message")
            if record is not None and not isinstance(record, dict):
                raise BadInput("a message is not a JSON object")
            message = _message(record, key, parent) if record else None
            nodes[key] = (parent, [message] if message else [])
        messages = arrange(nodes, as_label(document.get("current_node")))
        title = document.get("title")
        gizmo = as_text(document.get("gizmo_id"))
        in_project = gizmo.startswith("g-p-")
        return Session(
            name or "",
            title if isinstance(title, str) else None,
            model=common_model(messages, as_label(document.get("default_model_slug"))),
            created_at=moment(document.get("create_time")),
            metadata_json=metadata(gizmo_id=gizmo) if gizmo and not in_project else "",
            messages=messages,
            updated_at=moment(document.get("update_time")),
            project=gizmo if in_project else None,
        )


def _is_conversation(item: Object) -> bool:
    mapping = item.get("mapping")
    if not isinstance(mapping, dict):
        return "current_node" in item or item.keys() >= {"conversation_id", "create_time", "title"}
    # Other programs have a "mapping" too.
    if item.keys() & {"current_node", "create_time", "conversation_id"}:
        return True
    nodes = objects(list(mapping.values()))
    return any("message" in node for node in nodes) if mapping else bool(item.keys() & {"id", "title"})


def _message(record: Object, key: str, parent: str | None) -> Message | None:
    author, content = as_object(record.get("author")), record.get("content")
    if not isinstance(content, dict):
        content = {"parts": [content]}
    role = _ROLES.get(as_text(author.get("role")).lower(), "user")
    kind = as_text(content.get("content_type"))
    text = _text(content)
    message = Message(role, text, None, None, as_label(record.get("id")) or key, parent)
    message.created_at = moment(record.get("create_time"))
    message.hidden = role in ("system", "tool") or kind not in _SPOKEN
    details = as_object(record.get("metadata"))
    if role == "model":
        message.model = as_label(details.get("model_slug"))
        recipient = record.get("recipient") or "all"
        if kind in _REASONING:
            message.role = "thought"
        elif recipient != "all" and text:
            _address(message, as_text(recipient))
        elif not text.isascii():
            _resolve_markers(message, details)
    elif role == "tool":
        # A generated image is the reply that the user saw.
        message.hidden = not (kind == "multimodal_text" and text.startswith("[image"))
        if tool := as_label(author.get("name")):
            message.metadata_json = metadata(name=tool)
    elif kind.endswith("editable_context"):
        message.role = "system"
    if details:
        _add_details(message, details)
    return message if message.content or message.tool_calls else None


def _text(content: Object) -> str:
    parts = as_list(content.get("parts"))
    if len(parts) == 1 and len(content) <= 2 and type(parts[0]) is str:
        return parts[0]
    thoughts = (
        paragraphs(each.get("summary"), each.get("content")) for each in objects(content.get("thoughts"))
    )
    return paragraphs(*map(_part, parts), *thoughts, *map(content.get, _TEXT_KEYS))


def _part(part: object) -> str:
    if not isinstance(part, dict):
        return spelled_out(part)
    kind = as_text(part.get("content_type"))
    if kind == "image_asset_pointer":
        prompt = as_object(as_object(part.get("metadata")).get("dalle")).get("prompt")
        return paragraphs(placeholder("image", as_text(part.get("asset_pointer")).rpartition("/")[2]), prompt)
    # A recording stands beside its transcription.
    return "" if kind.endswith("asset_pointer") else _text(part)


def _address(message: Message, recipient: str) -> None:
    """Makes a tool call of a message. A new Canvas document shows, as it did to the user."""
    document = as_object(embedded(message.content)) if recipient == "canmore.create_textdoc" else {}
    if as_text(document.get("content")):
        message.content = paragraphs(placeholder("canvas", document.get("name")), document["content"])
    else:
        message.tool_calls = [ToolCall(recipient, message.content)]
        message.content, message.hidden = "", True


def _resolve_markers(message: Message, details: Object) -> None:
    text = message.content
    if "\ue200" in text or "\ue203" in text or "†" in text:
        message.content = _MARKER.sub(_marked_words, text)
        references = objects(details.get("content_references"))
        cited = [item for each in references for item in (each, *objects(each.get("items")))]
        cited += [as_object(each.get("metadata")) for each in objects(details.get("citations"))]
        urls = dict.fromkeys(url for each in cited if (url := as_text(each.get("url"))))
        message.metadata_json = metadata(sources=list(urls))


def _marked_words(marker: re.Match[str]) -> str:
    """The part of a marker that belongs to the sentence."""
    kind, _, rest = (marker[1] or "").partition("\ue202")
    words = ""
    if kind.endswith("entity"):
        words = "".join(map(as_text, as_list(embedded(rest))[1:2]))
    elif kind in ("url", "link_title", "video"):
        words = rest.partition("\ue202")[0]
    return f" {words}" if words and marker[0].startswith(" ") else words


def _add_details(message: Message, details: Object) -> None:
    if details.get("is_visually_hidden_from_conversation"):
        message.hidden = True
    if not message.content and (instructions := as_object(details.get("user_context_message_data"))):
        message.content, message.hidden = paragraphs(*instructions.values()), True
    if attachments := objects(details.get("attachments")):
        names = (placeholder("attachment", each.get("name")) for each in attachments)
        message.content = paragraphs(message.content, *names)


IMPORTER = ChatGPT()
