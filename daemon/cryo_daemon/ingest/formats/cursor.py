"""Cursor's agent transcripts. The file's name is the id, and only newer prompts carry a time."""

import re
from collections.abc import Iterator

from cryo_daemon.ingest import originals
from cryo_daemon.ingest.blocks import from_content, injected
from cryo_daemon.ingest.findings import Finding
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.log import Log, Memory
from cryo_daemon.ingest.rows import Rows
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.transcript import Transcript
from cryo_daemon.ingest.values import Object, as_object, spelled_out
from cryo_protocol.sessions import Message

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIMESTAMP = re.compile(r"<timestamp>([^<]*)</timestamp>")
# A whole text block of context, such as <open_and_recently_viewed_files>.
_CONTEXT = re.compile(r"(?s)\s*<(?:[a-z]+_[a-z_]+|timestamp|rules)[ >].*</[a-z_]+>\s*")
_SPEAKER = re.compile(r"^(user|assistant):[ \t]*$", re.MULTILINE)


class Cursor(Transcript):
    name = "cursor"
    description = "Cursor agent transcripts"
    source = "cursor"
    version = 2
    suffixes = (".jsonl", ".txt")
    path_parts = 5

    def recognises(self, head: Head) -> bool:
        return _is_plain(head) or (
            not head.is_array
            and any("role" in row and "content" in as_object(row.get("message")) for row in head.objects)
        )

    def take(self, row: Object, log: Log) -> None:
        role, content = row.get("role"), as_object(row.get("message")).get("content")
        if row.get("type") == "turn_ended":
            if log.current and row.get("error"):
                log.add([injected(spelled_out(row["error"]))], None, log.notes.get("time"))
            return
        if role not in ("user", "assistant"):
            log.rows.unknown()
            return
        path = log.source.path
        if (conversation := log.current) is None:
            conversation = log.enter(
                path.stem if _UUID.fullmatch(path.stem) else log.source.derived_id("cursor", path.stem, row)
            )
            if "agent-transcripts" in path.parts[1:]:
                conversation.project = path.parts[path.parts.index("agent-transcripts", 1) - 1]
            if path.parent.name == "subagents":
                conversation.parent = path.parent.parent.name or None
        blocks = from_content("user" if role == "user" else "model", content)
        pieces = [piece for block in blocks for piece in _unwrapped(block)]
        if role == "user":
            stamps = (_TIMESTAMP.search(piece.content) for piece in pieces if piece.role == "system")
            stamp = next(filter(None, stamps), None)
            log.notes["time"] = moment(re.sub("[()]", "", stamp[1]), log.source.zone) if stamp else None
        # A reply takes the time of its prompt, and the file's date says when the last one ended.
        log.add(pieces, None, log.notes.get("time"))
        conversation.saw(log.source.modified)

    def read(self, source: Source) -> Iterator[Finding]:
        if not _is_plain(source.head):
            yield from super().read(source)
            return
        _, *parts = _SPEAKER.split(whole := source.text())
        log = Log(source, Rows(source.raw, source.name), Memory())
        for role, text in zip(parts[::2], parts[1::2], strict=True):
            log.rows.position.rows += 1
            self.take({"role": role, "message": {"content": text.strip()}}, log)
        for found in log.drain(lambda _: None, extend=False):
            found.originals = [originals.of_text(whole + "\n")]
            yield found


def _is_plain(head: Head) -> bool:
    """The older layout, in which a line names the speaker."""
    return head.opener == "u" and head.text.split(None, 1)[0] == "user:" and "<user_query>" in head.text


def _unwrapped(piece: Message) -> list[Message]:
    before, opened, rest = piece.content.partition("<user_query>")
    typed, closed, after = rest.rpartition("</user_query>")
    if piece.role != "user":
        return [piece]
    if not (opened and closed):
        return [injected(piece.content) if _CONTEXT.fullmatch(piece.content) else piece]
    return [injected(before.strip()), Message("user", typed.strip()), injected(after.strip())]


IMPORTER = Cursor()
