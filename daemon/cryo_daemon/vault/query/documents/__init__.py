"""Conversations as documents for people to read. Stored text never becomes markup that runs or loads."""

from cryo_daemon.text.times import format_utc
from cryo_protocol.sessions import Message, Session


def session_facts(session: Session) -> str:
    began = None if session.created_at is None else format_utc(session.created_at)
    return " · ".join(filter(None, (began, session.source, session.model, session.project, session.id)))


def speaker(message: Message) -> str:
    return message.speaker or message.role.title()


def message_facts(message: Message) -> str:
    when = None if message.created_at is None else format_utc(message.created_at)
    marks = ["hidden"] * message.hidden + ["branch"] * message.branch
    return " · ".join(filter(None, (f"#{message.number}", *marks, when, message.model)))
