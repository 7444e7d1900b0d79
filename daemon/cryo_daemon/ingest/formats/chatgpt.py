"""ChatGPT's data export."""

import re
from functools import lru_cache

from cryo_daemon.ingest.blocks import common_model, first_prompt
from cryo_daemon.ingest.export_files import Reference
from cryo_daemon.ingest.formats.chatgpt_markup import as_markdown, cited_urls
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
from cryo_protocol.sessions import Marks, Message, Role, Session, ToolCall

_ROLES: dict[str, Role] = {"assistant": "model", "system": "system", "tool": "tool"}
_SPOKEN = ("text", "multimodal_text", "code", "")
_REASONING = ("thoughts", "reasoning_recap")
# Where the content types that have no `parts` keep their text, in reading order.
_TEXT_KEYS = (
    *("title", "url", "name", "text", "summary", "result", "content"),
    *("user_profile", "user_instructions", "model_set_context", "repo_summary", "structured_context"),
)
_REPORT = "/report"
# A file's name begins with its id, and may go on with the name that it was uploaded under.
_FILE_ID = re.compile(r"file[-_][A-Za-z0-9]+")


class ChatGPT(Documents):
    name = "chatgpt"
    description = "ChatGPT data export: the zip, its folder, or conversations.json"
    source = "chatgpt-export"
    version = 2
    path_pattern = CONVERSATIONS_JSON
    changes_documents = False

    def recognises(self, head: Head) -> bool:
        listed = objects(head.first.get("conversations")) or head.objects
        return head.is_empty_array or any(map(_is_conversation, listed))

    def wrapper(self, head: Head) -> tuple[str, ...]:
        wrapped = not head.is_array and "conversations" in head.first and "mapping" not in head.first
        return ("conversations",) if wrapped else ()

    def attachment_patterns(self, source: Source) -> tuple[str, ...]:
        """Recordings lie in a folder that is named by their conversation's id."""
        return "file[-_]*", "dalle-generations/*", "user-*/*", "*-*-*-*-*/*/file[-_]*"

    def attachment_key(self, relative: str) -> str:
        found = _FILE_ID.match(relative.rpartition("/")[2])
        return found[0] if found else relative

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
            nodes[key] = (parent, _messages(record, key, parent, source) if record else [])
        leaf = as_label(document.get("current_node"))
        if name and nodes:
            reports = source.excerpt("library_files.json", name, lambda data: _report_files(data).get(name))
            _add_report_files(objects(reports), nodes, leaf, source)
        messages = arrange(nodes, leaf)
        _hide_repeated_reports(messages)
        gizmo = as_text(document.get("gizmo_id"))
        in_project = gizmo.startswith("g-p-")
        return Session(
            name or "",
            as_text(document.get("title")) or first_prompt(messages),
            model=common_model(messages, as_label(document.get("default_model_slug"))),
            created_at=moment(document.get("create_time")),
            metadata_json=metadata(gizmo_id=not in_project and gizmo, is_starred=document.get("is_starred")),
            messages=messages,
            updated_at=moment(document.get("update_time")),
            project=gizmo if in_project else None,
            marks=Marks(starred=True) if document.get("is_starred") is True else None,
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


def _messages(record: Object, key: str, parent: str | None, source: Source) -> list[Message]:
    """A node's message, and the report that it carries. The files that it refers to are noted in `source`."""
    if "author" not in record and "content" not in record:
        raise BadInput("a message has no author and no content: this may be another program's export")
    content, details = record.get("content"), as_object(record.get("metadata"))
    message = _message(record, key, parent, details)
    messages = [message] if message else []
    has_pointers = type(content) is dict and dict in map(type, as_list(content.get("parts")))
    if (has_pointers or "attachments" in details) and (files := _files(record)):
        names = _uploaded_names(source.neighbour("conversation_asset_file_names.json"))
        for file, given in files.items():
            shown = as_label(given) or as_label(names.get(f"{file}.dat"))
            source.references.append(Reference(message.id if message else None, file, shown))
    if widget := details.get("chatgpt_sdk"):
        messages += _report(as_object(widget), key, moment(record.get("create_time")))
    return messages


def _message(record: Object, key: str, parent: str | None, details: Object) -> Message | None:
    """`details` is the record's metadata."""
    author, content = as_object(record.get("author")), record.get("content")
    if not isinstance(content, dict):
        content = {"parts": [content]}
    role = _ROLES.get(as_text(author.get("role")).lower(), "user")
    kind = as_text(content.get("content_type"))
    text = _text(content)
    message = Message(role, text, None, None, as_label(record.get("id")) or key, parent)
    message.created_at = moment(record.get("create_time"))
    message.hidden = role in ("system", "tool") or kind not in _SPOKEN
    if role == "model":
        message.model = as_label(details.get("model_slug"))
        recipient = record.get("recipient") or "all"
        if kind in _REASONING:
            message.role = "thought"
        elif recipient != "all" and text:
            _address(message, as_text(recipient))
        elif (shown := as_markdown(text, details)) != text:
            message.content, message.metadata_json = shown, metadata(sources=cited_urls(details))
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
    """Turns a message into a tool call. A Canvas document that is written whole stays a reply."""
    document = as_object(embedded(message.content)) if recipient.startswith("canmore.") else {}
    rewrites = [each for each in objects(document.get("updates")) if each.get("pattern") == ".*"]
    if text := as_text(rewrites[-1].get("replacement") if rewrites else document.get("content")):
        message.content = paragraphs(placeholder("canvas", document.get("name")), text)
    else:
        message.tool_calls = [ToolCall(recipient, message.content)]
        message.content, message.hidden = "", True


def _report(widget: Object, key: str, time: int | None) -> list[Message]:
    """The Deep Research report in a widget's state, if there is one."""
    state = widget.get("widget_state")
    record = as_object(as_object(embedded(state) or state).get("report_message"))
    report = _message(record | {"author": {"role": "assistant"}}, key, key, as_object(record.get("metadata")))
    if report is None:
        return []
    report.id, report.created_at, report.hidden = key + _REPORT, report.created_at or time, False
    return [report]


def _files(record: Object) -> dict[str, object]:
    """The ids of the files that a message refers to, and their names where it gives them."""
    files: dict[str, object] = {}
    for part in objects(as_object(record.get("content")).get("parts")):
        # A voice or video turn has its pointers one level down.
        for each in objects([part, *part.values(), *as_list(part.get("frames_asset_pointers"))]):
            if found := _FILE_ID.match(as_text(each.get("asset_pointer")).rpartition("/")[2]):
                files[found[0]] = None
    for upload in objects(as_object(record.get("metadata")).get("attachments")):
        files[as_text(upload.get("id"))] = upload.get("name")
    return files


@lru_cache(1)
def _uploaded_names(listing: bytes | None) -> Object:
    return as_object(embedded(listing))


@lru_cache(1)
def _report_files(library: bytes) -> dict[str, list[Object]]:
    """By conversation, the library's entries for its reports."""
    files: dict[str, list[Object]] = {}
    for entry in objects(embedded(library)):
        if entry.get("library_artifact_type") == "deep_research_report":
            files.setdefault(as_text(entry.get("origination_thread_id")), []).append(entry)
    return files


def _add_report_files(
    entries: list[Object], nodes: dict[str, Node], leaf: str | None, source: Source
) -> None:
    for entry in entries:
        file_id, origin = as_text(entry.get("file_id")), as_text(entry.get("origination_message_id"))
        if not re.fullmatch(r"[\w-]+", file_id):
            continue
        key = next(key for key in (origin, leaf, *reversed(nodes)) if key and key in nodes)
        for report in _report(as_object(embedded(source.side_file(f"{file_id}.dat"))), file_id, None):
            if all(message.content != report.content for _, own in nodes.values() for message in own):
                report.parent_id = key
                nodes[key][1].append(report)


def _hide_repeated_reports(messages: list[Message]) -> None:
    """A later message can carry the same widget again."""
    seen = set()
    for message in messages:
        if message.id and message.id.endswith(_REPORT):
            message.hidden = message.content in seen
            seen.add(message.content)


def _add_details(message: Message, details: Object) -> None:
    if details.get("is_visually_hidden_from_conversation"):
        message.hidden = True
    if not message.content and (instructions := as_object(details.get("user_context_message_data"))):
        message.content, message.hidden = paragraphs(*instructions.values()), True
    if attachments := objects(details.get("attachments")):
        names = (placeholder("attachment", each.get("name")) for each in attachments)
        message.content = paragraphs(message.content, *names)


IMPORTER = ChatGPT()
