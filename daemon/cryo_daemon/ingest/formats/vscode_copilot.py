"""VS Code's chat sessions: one JSON object, or a log of edits to replay."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from cryo_daemon.ingest.blocks import (
    common_model,
    first_prompt,
    flat_text,
    injected,
    stamped,
    thought,
    tool_call,
    tool_result,
)
from cryo_daemon.ingest.findings import Finding, Found
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import MISSHAPEN, Documents, Kind
from cryo_daemon.ingest.rows import Rows
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_list,
    as_object,
    as_text,
    embedded,
    objects,
    paragraphs,
)
from cryo_protocol.sessions import Message, Session

_SNAPSHOT, _SET, _APPEND, _DELETE = range(4)


class VsCodeCopilot(Documents):
    name = "vscode-copilot"
    description = "VS Code Copilot chat sessions and exported chats"
    source = "vscode-copilot"
    kind: Kind = "agent"

    def recognises(self, head: Head) -> bool:
        chat = as_object(head.first["v"]) if _is_log(head) else head.first
        return "requests" in chat and bool(chat.keys() & {"responderUsername", "sessionId"})

    def convert(self, document: Object, source: Source) -> Session | None:
        requests = objects(document.get("requests"))
        if not requests:
            return None
        messages = [message for index, each in enumerate(requests) for message in _turn(each, index)]
        folder = None
        if source.path.parent.name == "chatSessions":
            folder = as_object(embedded(source.neighbour("../workspace.json"))).get("folder")
        return Session(
            as_label(document.get("sessionId")) or as_label(requests[0].get("requestId")) or "",
            as_label(document.get("customTitle")) or first_prompt(messages),
            model=common_model(messages),
            created_at=moment(document.get("creationDate") or requests[0].get("timestamp")),
            messages=messages,
            updated_at=_finished(requests[-1]),
            project=unquote(as_text(folder).removeprefix("file://")) or None,
        )

    def read(self, source: Source) -> Iterator[Finding]:
        if not _is_log(source.head):
            yield from super().read(source)
            return
        holder: Object = {}
        rows = Rows(source.utf8(), source.name)
        for row in rows:
            try:
                _replay(row, holder)
            except MISSHAPEN:
                rows.unknown()
        if session := self.convert(as_object(holder.get("chat")), source):
            yield Found(session)
        yield from rows.report()


def _is_log(head: Head) -> bool:
    return head.first.get("kind") == _SNAPSHOT and "v" in head.first


def _replay(row: Object, holder: Object) -> None:
    *path, last = ["chat", *as_list(row.get("k"))]
    target: Any = holder
    for key in path:
        target = target[key]
    kind = row["kind"]
    if kind in (_SNAPSHOT, _SET):
        target[last] = row.get("v")
    elif kind == _APPEND:
        items = target.setdefault(last, []) if isinstance(target, dict) else target[last]
        items[row.get("i", len(items)) :] = as_list(row.get("v"))
    elif kind == _DELETE:
        target[last] = None
    else:
        raise LookupError


def _finished(request: Object) -> int | None:
    """Later than the request's own time, so that a finished reply displaces one caught half written."""
    began = moment(request.get("timestamp"))
    if began is None or not request.get("result"):
        return began
    elapsed = moment(as_object(as_object(request["result"]).get("timings")).get("totalElapsed")) or 0
    return began + elapsed // 1000 + 1


def _turn(request: Object, index: int) -> list[Message]:
    name, time = as_label(request.get("requestId")) or f"request-{index}", moment(request.get("timestamp"))
    asked = Message(
        "user", flat_text(as_object(request.get("message")).get("text") or request.get("message"))
    )
    prose: list[str] = []
    hidden: list[Message] = []
    for item in objects(request.get("response")):
        kind = item.get("kind")
        if kind in (None, "markdownContent", "markdownVuln"):
            prose.append(_value(item.get("content") or item))
        elif kind == "inlineReference":
            prose.append(f"`{as_text(item.get('name')) or _name(item.get('inlineReference'))}`")
        elif kind == "thinking":
            hidden.append(thought(flat_text(item.get("value"))))
        elif kind == "toolInvocationSerialized":
            said = _value(item.get("pastTenseMessage") or item.get("invocationMessage"))
            details = paragraphs(said, flat_text(item.get("toolSpecificData")))
            hidden.append(tool_call(item.get("toolId"), details, item.get("toolCallId")))
            if prose and not prose[-1].endswith("\n"):
                prose.append("\n\n")
        elif kind == "textEditGroup":
            edits = (
                as_text(edit.get("text")) for group in as_list(item.get("edits")) for edit in objects(group)
            )
            hidden.append(
                tool_call("edit", paragraphs(as_object(item.get("uri")).get("path"), "".join(edits)))
            )
    result = as_object(request.get("result"))
    hidden += _rounds(as_object(result.get("metadata")))
    hidden.append(injected(as_text(as_object(result.get("errorDetails")).get("message"))))
    model = as_text(request.get("modelId")).removeprefix("copilot/") or None
    return [
        *stamped([asked], name, time),
        *stamped(hidden, f"{name}/work", time, model),
        *stamped([Message("model", "".join(prose).strip())], f"{name}/reply", time, model),
    ]


def _rounds(details: Object) -> Iterator[Message]:
    """The calls as the model made them, and what came back."""
    results = as_object(details.get("toolCallResults"))
    for each in objects(details.get("toolCallRounds")):
        for call in objects(each.get("toolCalls")):
            yield tool_call(call.get("name"), call.get("arguments"), call.get("id"))
            if text := "".join(_strings(results.get(as_text(call.get("id"))))):
                yield tool_result(text, call.get("id"))


def _strings(tree: object) -> Iterator[str]:
    """The text in a tree of rendered prompt elements."""
    if isinstance(tree, str):
        yield tree
    elif isinstance(tree, list):
        for child in tree:
            yield from _strings(child)
    elif isinstance(tree, dict):
        if tree.get("lineBreakBefore"):
            yield "\n"
        yield from _strings([tree.get(key) for key in ("content", "value", "node", "children", "text")])


def _value(text: object) -> str:
    return as_text(text.get("value") if isinstance(text, dict) else text)


def _name(reference: object) -> str:
    target = as_object(reference)
    path = as_text(target.get("path") or as_object(target.get("uri")).get("path"))
    return as_text(target.get("name")) or path.rpartition("/")[2]


IMPORTER = VsCodeCopilot()
