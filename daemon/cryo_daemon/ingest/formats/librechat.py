"""A conversation that LibreChat exported as JSON: a flat list of messages, or a nested tree."""

from cryo_daemon.ingest.blocks import flat_text, injected, stamped, thought, tool_call, tool_result
from cryo_daemon.ingest.chats import attachment, chat_session
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Documents
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.tree import Node, arrange
from cryo_daemon.ingest.values import Object, as_label, as_object, as_text, objects
from cryo_protocol.sessions import Message, Role, Session


class LibreChat(Documents):
    name = "librechat"
    description = "LibreChat's conversations, exported as JSON"
    source = "librechat"

    def recognises(self, head: Head) -> bool:
        return any("isCreatedByUser" in record for item in head.objects for record in _top_level(item))

    def convert(self, document: Object, source: Source) -> Session:
        options = as_object(document.get("options"))
        instructions = injected(as_text(options.get("promptPrefix") or options.get("system")))
        nodes: dict[str, Node] = {"system": (None, stamped([instructions], "system", None))}
        # Both layouts are written depth first with the newest sibling last, so the last message shows.
        name = "system"
        waiting = _top_level(document)[::-1]
        while waiting:
            record = waiting.pop()
            parent = as_label(record.get("parentMessageId")) or name
            name = as_label(record.get("messageId")) or f"#{len(nodes)}"
            time, model = moment(record.get("createdAt")), record.get("model") or options.get("model")
            messages = stamped(_pieces(record), name, time, as_label(model))
            nodes[name] = (parent if parent in nodes else "system", messages)
            waiting += objects(record.get("children"))[::-1]
        return chat_session(document.get("conversationId"), document.get("title"), arrange(nodes, name), None)


def _top_level(document: Object) -> list[Object]:
    return objects(document.get("messagesTree") or document.get("messages"))


def _pieces(record: Object) -> list[Message]:
    role: Role = "user" if record.get("isCreatedByUser") else "model"
    text = as_text(record.get("text"))
    if record.get("error") and text:
        return [injected(text)]
    parts = objects(record.get("content"))
    pieces = [piece for part in parts for piece in _part(role, part)]
    if not any(part.get("type") == "text" for part in parts):
        pieces.append(Message(role, text))
    files = objects(record.get("files"))
    return pieces + [attachment(role, file.get("filename"), file.get("text")) for file in files]


def _part(role: Role, part: Object) -> list[Message]:
    """A part keeps its value under the name of its type."""
    kind = as_text(part.get("type"))
    value = part.get(kind, part)
    fields = as_object(value)
    if kind == "tool_call":
        call = fields | as_object(fields.get(as_text(fields.get("type"))))
        arguments = call.get("args") or call.get("arguments") or call.get("input")
        output = call.get("output") or call.get("outputs")
        return [
            tool_call(call.get("name") or call.get("type"), arguments, call.get("id")),
            *([tool_result(output, call.get("id"))] if output else []),
        ]
    if kind.startswith("image"):
        return [attachment(role, fields.get("filename"))]
    text = flat_text(fields.get("value", value))
    return [Message(role, text) if kind == "text" else thought(text) if kind == "think" else injected(text)]


IMPORTER = LibreChat()
