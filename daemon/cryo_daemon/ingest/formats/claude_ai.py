"""claude.ai's data export, and single conversations that browser extensions save."""

from cryo_daemon.ingest.blocks import first_prompt, from_block, injected, stamped
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import CONVERSATIONS_JSON, Documents
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.tree import Node, arrange
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_object,
    as_text,
    metadata,
    objects,
    paragraphs,
    placeholder,
)
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Role, Session


class ClaudeAi(Documents):
    name = "claude-ai"
    description = "claude.ai data export: the zip, its folder, or conversations.json"
    source = "claude-ai"
    path_pattern = CONVERSATIONS_JSON

    def recognises(self, head: Head) -> bool:
        return head.has("chat_messages")

    def convert(self, document: Object, source: Source) -> Session:
        records = document.get("chat_messages")
        if records is None and "uuid" in document:
            records = []
        if not isinstance(records, list) or len(objects(records)) != len(records):
            raise BadInput('its "chat_messages" is not a list of messages')
        nodes: dict[str, Node] = {}
        previous = None
        for index, record in enumerate(records):
            uuid = as_label(record.get("uuid"))
            name = uuid if uuid and uuid not in nodes else f"#{index}"
            parent = as_label(record.get("parent_message_uuid")) or previous
            nodes[name] = (parent, stamped(_pieces(record), uuid, moment(record.get("created_at"))))
            previous = name
        messages = arrange(nodes, as_label(document.get("current_leaf_message_uuid")))
        return Session(
            as_label(document.get("uuid")) or "",
            as_label(document.get("name")) or first_prompt(messages),
            model=as_label(document.get("model")),
            created_at=moment(document.get("created_at")),
            metadata_json=metadata(summary=document.get("summary")),
            messages=messages,
            updated_at=moment(document.get("updated_at")),
            project=as_label(as_object(document.get("project")).get("name") or document.get("project_uuid")),
        )


def _pieces(record: Object) -> list[Message]:
    role: Role = "model" if as_text(record.get("sender")).lower() == "assistant" else "user"
    # The flat text repeats the blocks, mixed with thinking and with notices.
    blocks = objects(record.get("content")) or [{"text": record.get("text")}]
    pieces = [_piece(role, block) for block in blocks if block.get("type") != "token_budget"]
    named = set()
    for file in objects(record.get("attachments")) + objects(record.get("files")):
        name, pasted = as_text(file.get("file_name")), file.get("extracted_content")
        if pasted or name not in named:
            pieces.append(Message(role, paragraphs(placeholder("attachment", name), pasted)))
        named.add(name)
    return pieces


def _piece(role: Role, block: Object) -> Message:
    given = as_object(block.get("input"))
    if block.get("name") == "artifacts" and as_text(given.get("content")):
        return Message(role, paragraphs(placeholder("artifact", given.get("title")), given["content"]))
    piece = from_block(role, block)
    return injected(piece.content) if block.get("type") == "injected_prompt_block" else piece


IMPORTER = ClaudeAi()
