"""Open WebUI's exported chats."""

import html
import re

from cryo_daemon.ingest.blocks import flat_text, injected, stamped, thought, tool_call, tool_result
from cryo_daemon.ingest.chats import attachment, chat_session, cited
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Documents
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.tree import Node, arrange
from cryo_daemon.ingest.values import Object, as_label, as_object, as_text, embedded, objects, spelled_out
from cryo_protocol.sessions import Message, Session

# Reasoning and tool calls are written into a reply's text as collapsed HTML blocks.
_BLOCK = re.compile(r'<details type="(\w+)"([^<>]*)>\s*(?:<summary>[^<]*</summary>)?')
_ATTRIBUTE = re.compile(r'\b(\w+)="([^"]*)"')
_QUOTE_MARK = re.compile(r"^> ?", re.MULTILINE)


class OpenWebUi(Documents):
    name = "open-webui"
    description = "Open WebUI's exported chats"
    source = "open-webui"
    path_pattern = r"(all-chats|chat)-export-\d{13}\.json"

    def recognises(self, head: Head) -> bool:
        chats = (as_object(item.get("chat")) for item in head.objects)
        return any("messages" in as_object(chat.get("history")) for chat in chats)

    def convert(self, document: Object, source: Source) -> Session:
        chat = document["chat"]
        history = chat["history"]
        nodes: dict[str, Node] = {}
        for key, record in (history["messages"] or {}).items():
            time, model = moment(record.get("timestamp")), as_label(record.get("model"))
            parent = as_label(record.get("parentId")) or "system"
            nodes[key] = (parent, stamped(_pieces(record), key, time, model))
        instructions = injected(as_text(as_object(chat.get("params")).get("system")))
        nodes["system"] = (None, stamped([instructions], "system", None))
        return chat_session(
            document.get("id") or chat.get("id"),
            document.get("title") or chat.get("title"),
            arrange(nodes, as_label(history.get("currentId"))),
            document.get("created_at") or chat.get("timestamp"),
            document.get("updated_at"),
        )


def _pieces(record: Object) -> list[Message]:
    text, files = flat_text(record.get("content")), objects(record.get("files"))
    if record.get("role") == "user":
        return [Message("user", text), *(attachment("user", file.get("name")) for file in files)]
    if record.get("role") != "assistant":
        return [injected(text)]
    sources = [each for source in objects(record.get("sources")) for each in objects(source.get("metadata"))]
    return [
        # Newer versions list the steps of a reply in `output`, and repeat them in the text.
        *(list(map(_step, objects(record.get("output")))) or _steps_in(text)),
        *(attachment("model", file.get("name")) for file in files),
        cited(source.get("source") for source in sources),
        injected(spelled_out(as_object(record.get("error")).get("content"))),
    ]


def _step(item: Object) -> Message:
    kind = item.get("type")
    if kind == "message":
        return Message("model", flat_text(item.get("content")))
    if kind == "reasoning":
        return thought(flat_text(item.get("content") or item.get("summary")))
    if kind == "function_call":
        return tool_call(item.get("name"), item.get("arguments"), item.get("call_id"))
    if kind == "function_call_output":
        return tool_result(item.get("output"), item.get("call_id"))
    return injected(flat_text(item))


def _steps_in(text: str) -> list[Message]:
    pieces = []
    at = 0
    while (block := _BLOCK.search(text, at)) and (end := text.find("</details>", block.end())) >= 0:
        pieces.append(Message("model", text[at : block.start()].strip()))
        body = html.unescape(text[block.end() : end]).strip()
        if block[1] == "reasoning":
            pieces.append(thought(_QUOTE_MARK.sub("", body)))
        else:
            fields = {name: _decoded(value) for name, value in _ATTRIBUTE.findall(block[2])}
            is_call = "arguments" in fields
            result = fields.get("result") or fields.get("output") or (body if is_call else None)
            call = tool_call(fields.get("name", block[1]), fields.get("arguments", body), fields.get("id"))
            pieces += [call, *([tool_result(result, fields.get("id"))] if result else [])]
        at = end + len("</details>")
    return [*pieces, Message("model", text[at:].strip())]


def _decoded(attribute: str) -> object:
    """Most attributes are JSON, escaped for HTML."""
    text = html.unescape(attribute)
    return embedded(text) or text


IMPORTER = OpenWebUi()
