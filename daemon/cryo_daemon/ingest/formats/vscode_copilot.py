"""VS Code's chat sessions: one JSON object, or a log of edits to replay."""

from collections.abc import Iterator
from typing import Any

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
from cryo_daemon.ingest.tree import Node, arrange
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_list,
    as_object,
    as_text,
    embedded,
    objects,
    paragraphs,
    path_of_uri,
)
from cryo_protocol.sessions import Message, Session

_SNAPSHOT, _SET, _APPEND, _DELETE = range(4)

# Requests by id, each with the id of the request before it, or "" for the first.
History = dict[str, tuple[str, Object]]


class VsCodeCopilot(Documents):
    name = "vscode-copilot"
    description = "VS Code Copilot chat sessions and exported chats"
    source = "vscode-copilot"
    kind: Kind = "agent"
    version = 2
    path_parts = 2

    def recognises(self, head: Head) -> bool:
        chat = as_object(head.first["v"]) if _is_log(head) else head.first
        return "requests" in chat and bool(chat.keys() & {"responderUsername", "sessionId"})

    def convert(self, document: Object, source: Source) -> Session | None:
        return _session(document, {}, source)

    def read(self, source: Source) -> Iterator[Finding]:
        if not _is_log(source.head):
            yield from super().read(source)
            return
        holder: Object = {}
        history: History = {}
        rows = Rows(source.utf8(), source.name)
        for row in rows:
            try:
                _replay(row, holder)
                _remember(row, as_list(holder["chat"].get("requests")), history)
            except MISSHAPEN:
                rows.unknown()
        if session := _session(as_object(holder.get("chat")), history, source):
            yield Found(session, originals=[rows.original(f"{session.id}/{source.path.name}")])
        yield from rows.report()


def _session(chat: Object, history: History, source: Source) -> Session | None:
    """The requests in `history` that the chat no longer has were undone or replaced, and become branches."""
    requests = objects(chat.get("requests"))
    nodes: dict[str, Node] = {"": (None, [])}
    leaf = ""
    for index, request in enumerate(requests):
        name = as_label(request.get("requestId")) or f"request-{index}"
        key = f"#{index}" if name in nodes else name
        nodes[key], leaf = (leaf, _turn(request, name)), key
    undone = {name: entry for name, entry in history.items() if name not in nodes}
    nodes |= {name: (parent, _turn(request, name)) for name, (parent, request) in undone.items()}
    first = next(iter(requests or [request for _, request in undone.values()]), None)
    if first is None:
        return None
    messages = arrange(nodes, leaf)
    folder = None
    if source.path.parent.name == "chatSessions":
        folder = source.excerpt("../workspace.json", "", lambda data: as_object(embedded(data)).get("folder"))
    # An undo has no time. Each counts as a second, so that this copy displaces the one from before it.
    finished = (_finished(requests[-1]) if requests else None) or 0
    later = [time for _, request in undone.values() if (time := _finished(request) or 0) >= finished]
    return Session(
        as_label(chat.get("sessionId")) or as_label(first.get("requestId")) or "",
        as_label(chat.get("customTitle")) or first_prompt(messages),
        model=common_model(messages),
        created_at=moment(chat.get("creationDate") or first.get("timestamp")),
        messages=messages,
        updated_at=max([finished, *later]) + len(later) if finished or any(later) else None,
        project=path_of_uri(folder) or None,
    )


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


def _remember(row: Object, requests: list[Any], history: History) -> None:
    """Notes the requests that a row has put into the chat. Later rows change them in place."""
    path = as_list(row.get("k"))
    if len(path) > 2 or path[:1] not in ([], ["requests"]):
        return
    start = len(requests) - len(as_list(row.get("v"))) if row["kind"] == _APPEND else 0
    for index in range(start, len(requests)):
        if name := as_label(as_object(requests[index]).get("requestId")):
            before = as_object(requests[index - 1]) if index else {}
            history[name] = (as_label(before.get("requestId")) or "", requests[index])


def _finished(request: Object) -> int | None:
    """Later than the request's own time, so that a finished reply displaces one caught half written."""
    began = moment(request.get("timestamp"))
    if began is None or not request.get("result"):
        return began
    elapsed = moment(as_object(as_object(request["result"]).get("timings")).get("totalElapsed")) or 0
    return began + elapsed // 1000 + 1


def _turn(request: Object, name: str) -> list[Message]:
    time = moment(request.get("timestamp"))
    asked = Message(
        "user", flat_text(as_object(request.get("message")).get("text") or request.get("message"))
    )
    prose: list[str] = []
    hidden: list[Message] = []
    questions: list[Message] = []
    for item in objects(request.get("response")):
        kind = item.get("kind")
        if kind in (None, "markdownContent", "markdownVuln"):
            prose.append(_value(item.get("content") or item))
        elif kind == "inlineReference":
            prose.append(f"`{as_text(item.get('name')) or _name(item.get('inlineReference'))}`")
        elif kind == "questionCarousel":
            questions += _questions(item)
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
        *stamped(questions, f"{name}/questions", time, model),
        *stamped([Message("model", "".join(prose).strip())], f"{name}/reply", time, model),
    ]


def _questions(carousel: Object) -> Iterator[Message]:
    """Each question that the model asked, and the user's answer."""
    answers = as_object(carousel.get("data"))
    for question in objects(carousel.get("questions")):
        yield Message("model", paragraphs(question.get("title"), _value(question.get("message"))))
        answer = answers.get(as_text(question.get("id")))
        given = answer if isinstance(answer, dict) else {"freeformValue": answer}
        labels = {
            flat_text(each.get("value")): each.get("label") for each in objects(question.get("options"))
        }
        chosen = map(flat_text, [given.get("selectedValue"), *as_list(given.get("selectedValues"))])
        text = paragraphs(
            *(labels.get(value) or value for value in chosen), flat_text(given.get("freeformValue"))
        )
        yield injected(text) if carousel.get("autoReply") else Message("user", text)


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
