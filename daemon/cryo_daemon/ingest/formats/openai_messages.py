"""Data sets in the style of OpenAI's chat interface: one list of messages to a line."""

from cryo_daemon.ingest.blocks import first_prompt
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Documents
from cryo_daemon.ingest.native import parse_session
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.values import Object, objects
from cryo_protocol.sessions import Session


class OpenAiMessages(Documents):
    name = "openai-messages"
    description = "JSON Lines of OpenAI-style `messages`"
    source = "openai-messages"

    def recognises(self, head: Head) -> bool:
        if head.can_grow:  # Cryo Vault's own sessions may begin in the same way.
            return False
        return any("role" in message for item in head.objects for message in objects(item.get("messages")))

    def convert(self, document: Object, source: Source) -> Session:
        session = parse_session(document)
        for message in session.messages:
            message.hidden = message.hidden or message.role not in ("user", "model") or not message.content
        session.title = session.title or first_prompt(session.messages)
        return session


IMPORTER = OpenAiMessages()
