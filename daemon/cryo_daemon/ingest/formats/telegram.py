"""Telegram Desktop's result.json: one chat, or a whole account's."""

from cryo_daemon.ingest.export_files import Reference
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Documents, Kind
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_object,
    as_text,
    digest,
    objects,
    paragraphs,
    placeholder,
)
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Session

_MEDIA_FOLDERS = (
    "photos",
    "files",
    "video_files",
    "voice_messages",
    "round_video_messages",
    "stickers",
    "contacts",
)


class Telegram(Documents):
    name = "telegram"
    description = "Telegram Desktop's result.json"
    source = "telegram"
    path_pattern = r"(ChatExport|DataExport)_[^/]*/result\.json"
    kind: Kind = "people"

    def recognises(self, head: Head) -> bool:
        first = head.first
        if head.partial and "personal_information" in first and "about" in first:
            return True
        chats = objects(as_object(first.get("chats")).get("list")) or [first]
        records = (record for chat in chats for record in objects(chat.get("messages")))
        return any("date_unixtime" in each or each.keys() >= {"date", "type", "text"} for each in records)

    def wrapper(self, head: Head) -> tuple[str, ...]:
        return () if "messages" in head.first else ("chats", "list")

    def attachment_patterns(self, source: Source) -> tuple[str, ...]:
        return tuple(f"{above}{folder}/*" for above in ("", "chats/*/") for folder in _MEDIA_FOLDERS)

    def convert(self, document: Object, source: Source) -> Session:
        if not isinstance(document.get("messages"), list):
            raise BadInput('it has no "messages" list')
        records = objects(document["messages"])
        messages = [message for record in records if (message := _message(record, source)).content]
        title = as_label(document.get("name")) or as_text(document.get("type")).replace("_", " ").capitalize()
        began = messages[0].created_at if messages else None
        name = as_label(document.get("id")) or digest(title, began)
        return Session(f"telegram-{name}", title or None, created_at=began, messages=messages)


def _message(record: Object, source: Source) -> Message:
    time = moment(record.get("date_unixtime")) or moment(record.get("date"), source.zone)
    text = _text(record.get("text"))
    message = Message("user", text, id=as_label(record.get("id")), created_at=time)
    message.parent_id = as_label(record.get("reply_to_message_id"))
    message.speaker = as_label(record.get("from") or record.get("actor") or record.get("from_id"))
    for key in ("photo", "file", "thumbnail", "contact_vcard"):
        if path := as_text(record.get(key)):
            source.references.append(Reference(message.id, path))
    if record.get("type") == "service":
        action = as_text(record.get("action")).replace("_", " ")
        message.role, message.hidden, message.content = (
            "system",
            True,
            paragraphs(action, record.get("title"), text),
        )
    elif file := as_text(record.get("file_name") or record.get("photo") or record.get("file")):
        # "(File not included…)" stands where an export left the file out.
        name = record.get("sticker_emoji") or (None if file.startswith("(") else file.rpartition("/")[2])
        message.content = paragraphs(text, placeholder("attachment", name))
    elif poll := as_object(record.get("poll")):
        answers = (answer.get("text") for answer in objects(poll.get("answers")))
        message.content = paragraphs(text, placeholder("poll", poll.get("question")), *answers)
    return message


def _text(text: object) -> str:
    if isinstance(text, list):
        return "".join(map(_text, text))
    if isinstance(text, dict):
        target = as_text(text.get("href"))
        return as_text(text.get("text")) + (f" ({target})" if target else "")
    return as_text(text)


IMPORTER = Telegram()
