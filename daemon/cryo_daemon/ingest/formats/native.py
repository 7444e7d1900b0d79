"""Cryo Vault's own sessions: an object, an array, or JSON Lines."""

from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Documents
from cryo_daemon.ingest.native import parse_session
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.values import Object, as_object, objects
from cryo_protocol.sessions import Session

_OWN_KEYS = {"id", "title", "source", "created_at", "metadata_json"}
# Where `cryo restore --to` puts one line of a data set in OpenAI's style.
_RESTORED_LINE = "openai-messages/*-*-*-*-*.json"


class Native(Documents):
    name = "native"
    description = "Cryo Vault sessions, and what `cryo export` writes"
    source = None

    def recognises(self, head: Head) -> bool:
        if head.can_grow:
            # Only a sure sign counts, since the rest of the head may show another format.
            return any(
                _has_roles(item) and (head.is_array or item.keys() & _OWN_KEYS) for item in head.objects
            )
        if not any(_is_session(item, head.partial) for item in head.objects):
            return False
        # Lines of nothing but messages are a data set in OpenAI's style.
        is_alone = len(head.objects) == 1 and not (head.file and head.file.match(_RESTORED_LINE))
        return head.is_array or is_alone or any(item.keys() & _OWN_KEYS for item in head.objects)

    def convert(self, document: Object, source: Source) -> Session:
        return parse_session(document)


def _is_session(item: Object, may_be_cut: bool) -> bool:
    messages = item.get("messages")
    if messages == []:
        # Other formats have empty chats too.
        return not ("projectHash" in item or "info" in item or item.keys() >= {"name", "type"})
    return (may_be_cut and messages in ([{}], [{"content": None}])) or _has_roles(item)


def _has_roles(item: Object) -> bool:
    has_roles = any("role" in message for message in objects(item.get("messages")))
    return has_roles and not is_design_chat(item)


def is_design_chat(item: Object) -> bool:
    """claude.ai's design chats look like our sessions, but a message's content is an object of its own."""
    contents = (as_object(message.get("content")) for message in objects(item.get("messages")))
    return any(content.keys() & {"role", "contentBlocks"} for content in contents)


IMPORTER = Native()
