"""The chronicle mod's mirror of Claude Code sessions: a file for each day, and one of memories."""

from cryo_daemon.ingest.blocks import flat_text, injected, tool_call, tool_result
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.log import Log
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.transcript import Transcript
from cryo_daemon.ingest.values import Object, as_label, as_list, as_text, digest, metadata
from cryo_protocol.sessions import Message

_MEMORY_FACTS = ("level", "ordinal", "from_uuid", "to_uuid", "t_from", "t_to")
_TELLING = ("event", "role", "level", "ordinal", "text", "summary", "tools", "results")


class ChronicleMirror(Transcript):
    name = "chronicle-mirror"
    description = "Mirrors and memories written by the chronicle mod"
    source = "chronicle"
    spans_files = True

    def recognises(self, head: Head) -> bool:
        return not head.is_array and (
            head.has("sid", "uuid", "role")
            or any("t" in row and row.get("event") in ("compaction", "memory") for row in head.objects)
        )

    def take(self, row: Object, log: Log) -> None:
        event = row.get("event")
        if event not in (None, "compaction", "memory"):
            return
        name = as_label(row.get("sid") or row.get("session")) or log.source.path.name.partition(".")[0]
        # Claude Code's own transcript has the same id, and neither should displace the other.
        log.enter(f"chronicle-{name}")
        if event == "compaction":
            pieces = [injected(as_text(row.get("summary")))]
            pieces[0].metadata_json = metadata(compaction="summary")
        elif event == "memory":
            pieces = [injected(as_text(row.get("text")))]
            pieces[0].metadata_json = metadata(
                memory={key: row[key] for key in _MEMORY_FACTS if key in row} or True
            )
        else:
            calls = (tool_call("tool", flat_text(call)) for call in as_list(row.get("tools")))
            pieces = [_said(row), *calls, *map(tool_result, as_list(row.get("results")))]
        time = moment(row.get("t"))
        # Row numbers would repeat from one day's file to the next, and several rows may share a time.
        log.add(pieces, as_label(row.get("uuid")) or digest(time, *map(row.get, _TELLING)), time)


def _said(row: Object) -> Message:
    text, origin = as_text(row.get("text")), row.get("origin") or ""
    if row.get("chronicle"):
        return injected(text)
    if row.get("queued"):
        return Message("user", text) if row["queued"] == "prompt" else injected(text)
    if row.get("role") == "assistant":
        return Message("model", text)
    if row.get("meta") or origin in ("plugin", "task-notification"):
        return injected(text)
    if origin == "peer":
        return Message("user", text, speaker="peer")
    typed = row.get("door") == "prompt" and origin in ("composer", "bridge", "")
    return Message("user", text) if typed else injected(text)


IMPORTER = ChronicleMirror()
