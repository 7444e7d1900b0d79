"""The chats in the Cursor editor's key-value database.

`composerData:CHAT` describes a chat and lists its messages ("bubbles"), which are at `bubbleId:CHAT:BUBBLE`.
Early chats hold their bubbles inline. A bubble that is not listed was rewound, or is a stale copy of a
listed one.
"""

from collections.abc import Iterator
from pathlib import Path

from cryo_daemon.ingest.blocks import (
    common_model,
    first_prompt,
    injected,
    stamped,
    thought,
    tool_call,
    tool_result,
)
from cryo_daemon.ingest.database import Database, TableRows
from cryo_daemon.ingest.importer import Kind
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.sqlite import Connection
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.tree import Node, arrange
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_list,
    as_object,
    as_text,
    digest,
    embedded,
    objects,
    path_of_uri,
)
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Session

_USER = 1
# The keys that begin with a prefix and a colon. Unlike LIKE, this uses the index.
_UNDER = "from cursorDiskKV where key > ?1 || ':' and key < ?1 || ';'"


class CursorIde(Database):
    name = "cursor-ide"
    description = "The Cursor editor's chats: state.vscdb"
    source = "cursor"
    kind: Kind = "agent"
    suffixes = ("state.vscdb",)
    path_pattern = r"Cursor/User/globalStorage/state\.vscdb"
    schemas = ({"cursorDiskKV": {"key", "value"}},)

    def conversation_ids(self, db: Connection) -> list[str]:
        return [row["key"].partition(":")[2] for row in db.select(f"select key {_UNDER}", "composerData")]

    def kept_elsewhere(self, source: Source) -> tuple[set[str], str]:
        """A transcript of the same chat has no message ids, so reading both would double every message."""
        homes = Path(source.path).parents[4:6] if source.options.importer is None else ()
        names = {path.stem for home in homes for path in _transcripts(home)}
        return names, "chats that are read from their transcripts in ~/.cursor/projects instead"

    def revision_of(self, db: Connection, conversation_id: str) -> object:
        bubbles = db.select(f"select count(*), max(rowid) {_UNDER}", f"bubbleId:{conversation_id}")
        return [_composer(db, conversation_id), bubbles]

    def rows_of(self, db: Connection, conversation_id: str) -> TableRows:
        bubbles = db.select(f"select * {_UNDER} order by rowid", f"bubbleId:{conversation_id}")
        return {"cursorDiskKV": [*bubbles, *_composer(db, conversation_id)]}

    def convert(self, document: Object, source: Source) -> Session | None:
        *rest, composer = document["cursorDiskKV"]
        chat = _value(composer)
        bubbles = {row["key"].split(":", 2)[2]: _value(row) for row in rest}
        inline = {
            as_label(bubble.get("bubbleId")) or f"row-{index}": bubble
            for index, bubble in enumerate(objects(chat.get("conversation")))
        }
        listed = [as_text(each.get("bubbleId")) for each in objects(chat.get("fullConversationHeadersOnly"))]
        unfinished = as_list(chat.get("generatingBubbleIds"))
        bubbles = {name: bubble for name, bubble in (inline | bubbles).items() if name not in unfinished}
        messages = _arranged(bubbles, listed or list(inline))
        if not messages:
            return None
        times = [moment(chat.get("lastUpdatedAt")), *(message.created_at for message in messages)]
        return Session(
            composer["key"].partition(":")[2],
            as_label(chat.get("name")) or first_prompt(messages),
            model=common_model(messages, as_label(as_object(chat.get("modelConfig")).get("modelName"))),
            created_at=moment(chat.get("createdAt")),
            messages=messages,
            updated_at=max(filter(None, times), default=None),
            project=next(filter(None, map(_project, bubbles.values())), None),
            parent=as_label(as_object(chat.get("subagentInfo")).get("parentComposerId")),
        )


def _transcripts(home: Path) -> Iterator[Path]:
    return home.glob(".cursor/projects/*/agent-transcripts/**/*.*")


def _composer(db: Connection, conversation_id: str) -> list[Object]:
    return db.select("select * from cursorDiskKV where key = ?", f"composerData:{conversation_id}")


def _value(row: Object) -> Object:
    """Cursor leaves a null where it has deleted something."""
    if not isinstance(value := embedded(row["value"] or "{}"), dict):
        raise BadInput("one of its rows is not a JSON object")
    return value


def _arranged(bubbles: dict[str, Object], listed: list[str]) -> list[Message]:
    """A rewound bubble follows the one that was written before it."""
    written = sorted(bubbles, key=lambda name: _time(bubbles[name]) or 0)
    messages = {name: _messages(name, bubbles[name]) for name in written}
    thread = dict.fromkeys(name for name in listed or written if name in bubbles)
    shown = {_said(messages[name]) for name in thread}
    written = [name for name in written if name in thread or _said(messages[name]) not in shown]
    parents = dict(zip(written, [None, *written], strict=False))
    parents |= zip(thread, [None, *thread], strict=False)
    nodes: dict[str, Node] = {name: (parents[name], messages[name]) for name in written}
    return arrange(nodes, next(reversed(thread), None))


def _said(messages: list[Message]) -> str:
    return digest([(each.role, each.content, each.tool_calls, each.tool_outputs) for each in messages])


def _time(bubble: Object) -> int | None:
    sent = as_object(bubble.get("timingInfo")).get("clientRpcSendTime")
    return moment(bubble.get("createdAt") or bubble.get("timestamp") or sent)


def _messages(name: str, bubble: Object) -> list[Message]:
    """Each piece has an id that does not depend on the others, since a bubble is filled in over time."""
    text, tool = as_text(bubble.get("text") or bubble.get("rawText")), as_object(bubble.get("toolFormerData"))
    pieces = {f"{name}/thought": thought(as_text(as_object(bubble.get("thinking")).get("text")))}
    for index, block in enumerate(objects(bubble.get("allThinkingBlocks"))):
        pieces[f"{name}/thought-{index}"] = thought(as_text(block.get("text")))
    if bubble.get("isSimulatedMsg"):
        pieces[name] = injected(text)
    else:
        pieces[name] = Message("user" if bubble.get("type") == _USER else "model", text)
    if tool.get("name"):
        call_id = tool.get("toolCallId") or name
        pieces[f"{name}/call"] = tool_call(tool["name"], tool.get("rawArgs") or tool.get("params"), call_id)
        if result := tool.get("result") or tool.get("error"):
            pieces[f"{name}/result"] = tool_result(result, call_id)
    model = as_label(as_object(bubble.get("modelInfo")).get("modelName"))
    return [
        message for key, piece in pieces.items() for message in stamped([piece], key, _time(bubble), model)
    ]


def _project(bubble: Object) -> str:
    uri = next(iter(as_list(bubble.get("workspaceUris"))), None)
    return path_of_uri(uri) or as_text(bubble.get("workspaceProjectDir"))


IMPORTER = CursorIde()
