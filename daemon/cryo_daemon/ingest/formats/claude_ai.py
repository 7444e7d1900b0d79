"""claude.ai's data export with its design chats, and single conversations that browser extensions save."""

from cryo_daemon.ingest.blocks import first_prompt, from_block, injected, stamped
from cryo_daemon.ingest.chats import artifact, attachment, cited
from cryo_daemon.ingest.formats.native import is_design_chat
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import CONVERSATIONS_JSON, Documents
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.tree import Node, arrange
from cryo_daemon.ingest.values import Object, as_label, as_object, as_text, embedded, metadata, objects
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Role, Session


class ClaudeAi(Documents):
    name = "claude-ai"
    description = "claude.ai data export: the zip, its folder, or conversations.json"
    source = "claude-ai"
    version = 2
    path_pattern = rf"{CONVERSATIONS_JSON}|design_chats/[^/]+\.json"
    changes_documents = False

    def recognises(self, head: Head) -> bool:
        return head.has("chat_messages") or any(map(is_design_chat, head.objects))

    def convert(self, document: Object, source: Source) -> Session:
        records, title = document.get("chat_messages"), as_label(document.get("name"))
        if records is None and "messages" in document:
            records = list(map(_design_message, document["messages"]))
            # A design chat that was never named is called "Chat".
            title = None if document.get("title") == "Chat" else as_label(document.get("title"))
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
            nodes[name] = (parent, _messages(record, uuid))
            previous = name
        messages = arrange(nodes, as_label(document.get("current_leaf_message_uuid")))
        return Session(
            as_label(document.get("uuid")) or "",
            title or first_prompt(messages),
            model=as_label(document.get("model")),
            created_at=moment(document.get("created_at")),
            metadata_json=metadata(summary=document.get("summary")),
            messages=messages,
            updated_at=moment(document.get("updated_at")),
            project=as_label(as_object(document.get("project")).get("name") or document.get("project_uuid")),
        )


def _design_message(record: Object) -> Object:
    """A design chat's message, in the shape of an ordinary one."""
    content = as_object(record.get("content"))
    blocks = objects(content.get("contentBlocks"))
    if not any(block.get("type") == "text" for block in blocks):
        blocks.append({"text": content.get("content") if content else record.get("content")})
    files = objects(content.get("attachments"))
    attachments = [
        {"file_name": file.get("name"), "extracted_content": file.get("content")} for file in files
    ]
    return record | {"sender": record.get("role"), "content": blocks, "attachments": attachments}


def _messages(record: Object, uuid: str | None) -> list[Message]:
    time = moment(record.get("created_at"))
    messages = stamped(_pieces(record), uuid, time)
    # This comes after the ids are given, since a file would otherwise be joined to the text around it.
    for message in messages:
        if message.tool_calls and message.tool_calls[0].name == "create_file":
            given = as_object(embedded(message.tool_calls[0].arguments))
            if text := as_text(given.get("file_text")):
                message.content = artifact(as_text(given.get("path")).rpartition("/")[2], text)
                message.tool_calls, message.hidden = None, False
    citations = [
        citation
        for block in objects(record.get("content"))
        for citation in objects(block.get("citations") or as_object(block.get("input")).get("md_citations"))
    ]
    urls = (each.get("url") or as_object(each.get("details")).get("url") for each in citations)
    return messages + stamped([cited(urls)], uuid and f"{uuid}/sources", time)


def _pieces(record: Object) -> list[Message]:
    role: Role = "model" if as_text(record.get("sender")).lower() == "assistant" else "user"
    # The flat text repeats the blocks, mixed with thinking and with notices.
    blocks = objects(record.get("content")) or [{"text": record.get("text")}]
    pieces = [_piece(role, block) for block in blocks if block.get("type") != "token_budget"]
    named = set()
    for file in objects(record.get("attachments")) + objects(record.get("files")):
        name, pasted = as_text(file.get("file_name")), file.get("extracted_content")
        if pasted or name not in named:
            pieces.append(attachment(role, name, pasted))
        named.add(name)
    return pieces


def _piece(role: Role, block: Object) -> Message:
    given = as_object(block.get("input"))
    if block.get("name") == "artifacts" and as_text(given.get("content")):
        return Message(role, artifact(given.get("title"), given["content"]))
    piece = from_block(role, block)
    return injected(piece.content) if block.get("type") == "injected_prompt_block" else piece


IMPORTER = ClaudeAi()
