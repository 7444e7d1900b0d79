"""The chats that Google AI Studio saves in Drive, one to a file. The file's name is the title."""

import base64
from collections.abc import Iterator

from cryo_daemon.ingest.blocks import injected, stamped, thought, tool_call, tool_result
from cryo_daemon.ingest.chats import attachment, chat_session, cited
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Documents
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import Object, as_object, as_text, objects, spelled_out
from cryo_protocol.sessions import Message, Role, Session


class AiStudio(Documents):
    name = "ai-studio"
    description = 'Google AI Studio\'s chats, from the folder "Google AI Studio" in Drive'
    source = "ai-studio"
    folder = "Google AI Studio"
    path_parts = 2

    def recognises(self, head: Head) -> bool:
        return head.has("chunkedPrompt")

    def convert(self, document: Object, source: Source) -> Session | None:
        chunks = objects(document["chunkedPrompt"].get("chunks"))
        if not chunks:
            return None
        model = as_text(as_object(document.get("runSettings")).get("model")).removeprefix("models/") or None
        instructions = injected(as_text(as_object(document.get("systemInstruction")).get("text")))
        messages = stamped([instructions], None, None)
        for chunk in chunks:
            messages += stamped(list(_pieces(chunk)), None, moment(chunk.get("createTime")), model)
        title = source.path.name.removesuffix(".json")
        # The file holds no id. A branched chat begins like its original, and differs in its name.
        opening = next((message.content for message in messages if not message.hidden), "")
        created = moment(chunks[0].get("createTime"))
        # Older files have no times, so the file's own date stands in.
        modified = None if chunks[-1].get("createTime") else source.modified
        return chat_session(
            source.derived_id("ai-studio", title, opening), title, messages, created or modified, modified
        )


def _pieces(chunk: Object) -> Iterator[Message]:
    role: Role = "model" if chunk.get("role") == "model" else "user"
    text = as_text(chunk.get("text"))
    yield thought(text) if chunk.get("isThought") else Message(role, text)
    for key, value in chunk.items():
        fields = as_object(value)
        if key.startswith(("drive", "youtube")):
            yield attachment(role, fields.get("name") or fields.get("id"))
        elif key.startswith("inline"):
            is_text = as_text(fields.get("mimeType")).startswith("text/")
            pasted = base64.b64decode(as_text(fields.get("data"))) if is_text else b""
            yield attachment(role, fields.get("name"), pasted.decode(errors="replace"))
        elif key == "executableCode":
            yield tool_call("code", fields.get("code", value))
        elif key == "codeExecutionResult":
            yield tool_result(fields.get("output", value))
        elif key == "grounding":
            yield cited(each.get("uri") for each in objects(fields.get("groundingSources")))
        elif key == "errorMessage":
            yield injected(spelled_out(value))


IMPORTER = AiStudio()
