"""A Slack workspace's export. Each channel is one conversation, to which each day's file adds."""

import re
from collections.abc import Iterator
from functools import lru_cache

from cryo_daemon.ingest import originals
from cryo_daemon.ingest.export_files import Reference
from cryo_daemon.ingest.findings import Failed, Finding, Found
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Importer, Kind
from cryo_daemon.ingest.jsonstream import JsonStream
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_object,
    as_text,
    embedded,
    objects,
    paragraphs,
    placeholder,
    spelled_out,
)
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Session

_REFERENCE = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_ACCESS_TOKEN = re.compile(r"[?&]t=xox[\w-]+")
_NOTICES = ("channel_", "group_", "pinned_", "bot_add", "bot_remove")


class Slack(Importer):
    name = "slack"
    description = "A Slack workspace's export: the zip or its folder"
    source = "slack"
    kind: Kind = "people"
    path_parts = 2

    def recognises(self, head: Head) -> bool:
        return head.is_array and any("ts" in each and each.get("type") == "message" for each in head.objects)

    def attachment_patterns(self, source: Source) -> tuple[str, ...]:
        """Slack's own export only links to files. slackdump downloads them, in one of these layouts."""
        return "attachments/*", "../__uploads/*/*"

    def attachment_key(self, relative: str) -> str:
        return relative.split("/")[-2] if "__uploads/" in relative else relative.split("/")[-1].split("-")[0]

    def read(self, source: Source) -> Iterator[Finding]:
        records = []
        stream = JsonStream(source.utf8())
        for record in stream.elements():
            if isinstance(record, BadInput):
                yield Failed(f"{source.name}, {stream.place()}", str(record), conversation=False)
            else:
                records.append(record)
        # The links to files carry a token that opens all of the workspace's.
        text = _ACCESS_TOKEN.sub("", spelled_out(records))
        folder, words = source.path.parent.name or "channel", set(re.findall(r"[\w-]+", text))
        users = _used_names(source, "../users.json", words, None)
        channels = _used_names(source, "../channels.json", words, folder)
        messages = []
        for record in objects(records):
            if (message := _message(record, users, channels)).content:
                messages.append(message)
            for file in objects(record.get("files")):
                source.references.append(
                    Reference(message.id, as_text(file.get("id")), as_label(file.get("name")))
                )
        if messages:
            name = next((key for key, known in channels.items() if known == folder), folder)
            began, ended = messages[0].created_at, messages[-1].created_at
            session = Session(
                f"slack-{name}", f"#{folder}", created_at=began, messages=messages, updated_at=ended
            )
            original = originals.of_value(embedded(text), f"{session.id}/{source.path.name}")
            yield Found(session, extends=True, originals=[original])


def _used_names(source: Source, listing: str, ids: set[str], own_name: str | None) -> dict[str, str]:
    def used(data: bytes) -> dict[str, str]:
        names = _names(data)
        own = [key for key, name in names.items() if name == own_name] if own_name else []
        return {key: names[key] for key in [*own, *sorted(ids & names.keys())]}

    return as_object(source.excerpt(listing, source.path.name, used))


@lru_cache(2)
def _names(listing: bytes) -> dict[str, str]:
    """The names of users or channels, by id."""
    return {
        as_text(each.get("id")): _name(each.get("profile")) or _name(each)
        for each in objects(embedded(listing))
    }


def _name(profile: object) -> str:
    fields = as_object(profile)
    return as_text(fields.get("display_name") or fields.get("real_name") or fields.get("name"))


def _texts_in(blocks: object) -> Iterator[str]:
    waiting = [blocks]
    while waiting:
        if isinstance(value := waiting.pop(), str):
            yield value
        elif isinstance(value, list):
            waiting += reversed(value)
        elif isinstance(value, dict):
            waiting.append([value.get(key) for key in ("text", "fields", "elements")])


def _message(record: Object, users: dict[str, str], channels: dict[str, str]) -> Message:
    def resolved(found: re.Match[str]) -> str:
        target, label = found[1], found[2]
        if target[0] in "@#":
            return target[0] + (
                (users if target[0] == "@" else channels).get(target[1:]) or label or target[1:]
            )
        if target[0] == "!":
            return label or f"@{target[1:]}"
        return f"{label} ({target})" if label and label not in target else target

    quoted = (each.get("text") or each.get("fallback") for each in objects(record.get("attachments")))
    # A person's blocks repeat the text. An app may post blocks alone.
    said = record.get("text") or paragraphs(*_texts_in(record.get("blocks")))
    text = _REFERENCE.sub(resolved, paragraphs(said, *quoted))
    text = _ACCESS_TOKEN.sub("", text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
    files = (placeholder("attachment", each.get("name")) for each in objects(record.get("files")))
    name, thread, user = (
        as_label(record.get("ts")),
        as_label(record.get("thread_ts")),
        as_text(record.get("user")),
    )
    notice = as_text(record.get("subtype")).startswith(_NOTICES)
    return Message(
        "system" if notice else "user",
        paragraphs(text, *files),
        id=name,
        parent_id=thread if thread != name else None,
        created_at=moment(record.get("ts")),
        speaker=users.get(user)
        or _name(record.get("user_profile"))
        or as_label(record.get("username") or user),
        hidden=notice,
    )


IMPORTER = Slack()
