"""Cursor's agent transcripts. They have no ids and no times, so the file's name and date stand in."""

import re
from collections.abc import Iterator

from cryo_daemon.ingest.blocks import from_content, injected
from cryo_daemon.ingest.findings import Finding
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.log import Log, Memory
from cryo_daemon.ingest.rows import Rows
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.transcript import Transcript
from cryo_daemon.ingest.values import Object, as_object, digest
from cryo_protocol.sessions import Message

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SPEAKER = re.compile(r"^(user|assistant):[ \t]*$", re.MULTILINE)


class Cursor(Transcript):
    name = "cursor"
    description = "Cursor agent transcripts"
    source = "cursor"
    suffixes = (".jsonl", ".txt")

    def recognises(self, head: Head) -> bool:
        return _is_plain(head) or (
            not head.is_array
            and any("role" in row and "content" in as_object(row.get("message")) for row in head.objects)
        )

    def take(self, row: Object, log: Log) -> None:
        role, content = row.get("role"), as_object(row.get("message")).get("content")
        if role not in ("user", "assistant"):
            log.rows.unknown()
            return
        path = log.source.path
        if (conversation := log.current) is None:
            conversation = log.enter(
                path.stem if _UUID.fullmatch(path.stem) else f"cursor-{digest(path.stem, row)}"
            )
            if "agent-transcripts" in path.parts[1:]:
                conversation.project = path.parts[path.parts.index("agent-transcripts", 1) - 1]
            if path.parent.name == "subagents":
                conversation.parent = path.parent.parent.name or None
        conversation.saw(log.source.modified)
        pieces = from_content("user" if role == "user" else "model", content)
        log.add([each for piece in pieces for each in _unwrapped(piece)], None, None)

    def read(self, source: Source) -> Iterator[Finding]:
        if not _is_plain(source.head):
            yield from super().read(source)
            return
        _, *parts = _SPEAKER.split(source.text())
        log = Log(source, Rows(source.raw, source.name), Memory())
        for role, text in zip(parts[::2], parts[1::2], strict=True):
            log.rows.position.rows += 1
            self.take({"role": role, "message": {"content": text.strip()}}, log)
        yield from log.drain(lambda _: None, extend=False)


def _is_plain(head: Head) -> bool:
    """The older layout, in which a line names the speaker."""
    return head.opener == "u" and head.text.split(None, 1)[0] == "user:" and "<user_query>" in head.text


def _unwrapped(piece: Message) -> list[Message]:
    before, opened, rest = piece.content.partition("<user_query>")
    typed, closed, after = rest.rpartition("</user_query>")
    if piece.role != "user" or not (opened and closed):
        return [piece]
    return [injected(before.strip()), Message("user", typed.strip()), injected(after.strip())]


IMPORTER = Cursor()
