"""DeepSeek's data export. It has a `mapping` tree like ChatGPT's, but a message is a list of fragments."""

import re

from cryo_daemon.ingest.blocks import injected, stamped, thought, tool_result
from cryo_daemon.ingest.chats import attachment, chat_session
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import CONVERSATIONS_JSON, Documents
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.tree import Node, arrange
from cryo_daemon.ingest.values import Object, as_label, as_object, as_text, objects, paragraphs, spelled_out
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Session

_CITATION = re.compile(r"\[citation:(\d+)\]")


class DeepSeek(Documents):
    name = "deepseek"
    description = "DeepSeek data export: the zip, its folder, or conversations.json"
    source = "deepseek"
    path_pattern = CONVERSATIONS_JSON

    def recognises(self, head: Head) -> bool:
        return head.has("mapping", "inserted_at")

    def convert(self, document: Object, source: Source) -> Session:
        nodes: dict[str, Node] = {}
        for key, node in (document["mapping"] or {}).items():
            record = as_object(node.get("message"))
            if record and "fragments" not in record:
                raise BadInput('a message has no "fragments"')
            time, model = moment(record.get("inserted_at")), as_label(record.get("model"))
            nodes[key] = (as_label(node.get("parent")), stamped(_pieces(record), key, time, model))
        created, updated = document.get("inserted_at"), document.get("updated_at")
        return chat_session(document.get("id"), document.get("title"), arrange(nodes, None), created, updated)


def _pieces(record: Object) -> list[Message]:
    pieces = []
    urls: dict[str | None, str] = {}

    def link(citation: re.Match[str]) -> str:
        return f"[{citation[1]}]({url})" if (url := urls.get(citation[1])) else citation[0]

    files = objects(record.get("files"))
    for fragment in objects(record.get("fragments")):
        kind, text = as_text(fragment.get("type")), as_text(fragment.get("content"))
        if kind == "REQUEST":
            pieces.append(Message("user", text))
        elif kind.endswith("RESPONSE"):
            pieces.append(Message("model", _CITATION.sub(link, text)))
        elif kind == "THINK":
            pieces.append(thought(text))
        elif results := objects(fragment.get("results")):
            urls |= {as_label(each.get("cite_index")): as_text(each.get("url")) for each in results}
            fields = (each.get(key) for each in results for key in ("title", "url", "snippet"))
            pieces.append(tool_result(paragraphs(*fields)))
        elif "files" in fragment:
            files += objects(fragment["files"])
        else:
            pieces.append(injected(text or spelled_out(fragment)))
    return pieces + [attachment("user", file.get("file_name"), file.get("content")) for file in files]


IMPORTER = DeepSeek()
