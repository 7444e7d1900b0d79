"""What the exports of chat services have in common: a tree of turns, attachments, artifacts and sources."""

from collections.abc import Iterable

from cryo_daemon.ingest.blocks import common_model, first_prompt
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import as_label, paragraphs, placeholder
from cryo_protocol.sessions import Message, Role, Session


def chat_session(
    name: object, title: object, messages: list[Message], created: object, updated: object = None
) -> Session:
    """Some services do not update a conversation's time for every message, so the messages count too."""
    times = [moment(updated), *(message.created_at for message in messages)]
    return Session(
        as_label(name) or "",
        as_label(title) or first_prompt(messages),
        model=common_model(messages),
        created_at=moment(created),
        messages=messages,
        updated_at=max(filter(None, times), default=None),
    )


def attachment(role: Role, name: object, text: object = None) -> Message:
    return Message(role, paragraphs(placeholder("attachment", name), text))


def artifact(title: object, text: object) -> str:
    return paragraphs(placeholder("artifact", title), text)


def cited(urls: Iterable[object]) -> Message:
    """The addresses that a reply cites, each once. Its text is empty if there are none."""
    lines = dict.fromkeys(f"- {url}" for url in urls if isinstance(url, str) and url.startswith("http"))
    return Message("model", "\n".join([placeholder("sources"), *lines]) if lines else "")
