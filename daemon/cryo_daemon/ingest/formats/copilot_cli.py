"""GitHub Copilot CLI's logs of events. A subagent's events lie among its parent's.

A rewind cuts the file short, so the store keeps what was rewound only if it had read it before.
"""

import re

from cryo_daemon.ingest.blocks import boilerplate, injected, thought, tool_call, tool_result
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.log import Conversation, Log, TitleRank
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.transcript import Transcript
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_object,
    as_text,
    digest,
    embedded,
    metadata,
    objects,
    placeholder,
)
from cryo_protocol.sessions import Message

# The events that hold a program's text, and the field in which they hold it.
_INJECTED = {
    "session.compaction_complete": "summaryContent",
    "session.error": "message",
    "session.handoff": "summary",
    "subagent.failed": "error",
    "system.notification": "content",
}
_BOILERPLATE = ("system.message", "skill.invoked")
# The other events of these families repeat what has been said, or say nothing of the conversation.
_BOOKKEEPING = (
    *("session.", "model.", "hook.", "permission.", "subagent.", "skill.", "mcp.", "external_tool."),
    *("assistant.turn_", "assistant.fusion_", "tool.execution_", "tool_search.", "human_response.", "abort"),
)
_ANSWER = re.compile(r"User (?:responded|selected): ")
_NAME = re.compile(r"(?m)^(?:name|summary): +([^|>\s].*?)\s*$")


class CopilotCli(Transcript):
    name = "copilot-cli"
    description = "GitHub Copilot CLI sessions, with their subagents"
    source = "copilot-cli"
    copies_history = True
    path_pattern = r"session-state/[^/]+/events\.jsonl"

    def recognises(self, head: Head) -> bool:
        return head.first.get("type") == "session.start" and "sessionId" in as_object(head.first.get("data"))

    def take(self, row: Object, log: Log) -> None:
        kind, data = as_text(row.get("type")), as_object(row.get("data"))
        if kind == "session.start":
            log.notes["main"] = as_label(data.get("sessionId"))
            log.notes["project"] = as_label(as_object(data.get("context")).get("cwd"))
        conversation = _enter(row, data, log)
        pieces = _pieces(kind, data, log, is_subagent=bool(conversation.parent))
        log.add(pieces, as_label(row.get("id")), moment(row.get("timestamp")), as_label(data.get("model")))
        if kind == "subagent.started" and conversation.parent:
            log.entitle(as_text(data.get("agentDescription")), TitleRank.GENERATED)
        elif data.get("infoType") == "fork" and as_text(data.get("message")).startswith("Forked from"):
            conversation.metadata_json = metadata(copied=True)

    def finish(self, log: Log) -> None:
        if log.notes.get("main"):
            log.enter(log.notes["main"])
            # Until it has a better name, a session is named after its first prompt, which may be a command.
            if not (name := _workspace_name(log)).startswith("/"):
                log.entitle(name, TitleRank.GENERATED)


def _enter(row: Object, data: Object, log: Log) -> Conversation:
    main = log.notes["main"] = log.notes.get("main") or log.source.path.parent.name or digest(row)
    agent = as_label(row.get("agentId") or data.get("parentToolCallId"))
    conversation = log.enter(f"agent-{agent}-{main}" if agent else main)
    conversation.parent, conversation.project = main if agent else None, log.notes.get("project")
    return conversation


def _pieces(kind: str, data: Object, log: Log, *, is_subagent: bool) -> list[Message]:
    text = as_text(data.get("content"))
    match kind:
        case "user.message":
            if data.get("isAutopilotContinuation") or (
                data.get("source", "user") != "user" and not is_subagent
            ):
                return [injected(text)]
            files = (
                placeholder("attachment", each.get("displayName"))
                for each in objects(data.get("attachments"))
            )
            return [Message("user", each) for each in (text, *files)]
        case "assistant.message":
            calls = objects(data.get("toolRequests"))
            log.notes.setdefault("questions", []).extend(
                call.get("toolCallId") for call in calls if call.get("name") == "ask_user"
            )
            return [
                thought(as_text(data.get("reasoningText"))),
                Message("model", text),
                *(piece for call in calls for piece in _call(call)),
            ]
        case "assistant.reasoning":
            return [thought(text)]
        case "tool.user_requested":
            return [tool_call(data.get("toolName"), data.get("arguments"), data.get("toolCallId"))]
        case "tool.execution_complete":
            return [_result(data, log)]
        case "permission.completed":
            return [Message("user", as_text(as_object(data.get("result")).get("feedback")))]
        case "session.task_complete":
            return [Message("model", as_text(data.get("summary")))]
    if kind in _INJECTED:
        return [injected(as_text(data.get(_INJECTED[kind])))]
    if kind in _BOILERPLATE:
        return [boilerplate(text)]
    if not kind.startswith(_BOOKKEEPING):
        log.rows.unknown()
    return []


def _call(call: Object) -> list[Message]:
    question = as_object(call.get("arguments")).get("question") if call.get("name") == "ask_user" else ""
    return [
        Message("model", as_text(question)),
        tool_call(call.get("name"), call.get("arguments"), call.get("toolCallId")),
    ]


def _result(data: Object, log: Log) -> Message:
    result, call_id = data.get("result"), data.get("toolCallId")
    content = as_object(result).get("content", result) or as_object(data.get("error")).get("message")
    if call_id in log.notes.get("questions", ()):
        log.notes["questions"].remove(call_id)
        if found := _ANSWER.match(as_text(content)):
            return Message("user", as_text(content)[found.end() :])
    return tool_result(content, call_id)


def _workspace_name(log: Log) -> str:
    """The session's name is in a flat YAML file beside the log."""
    found = _NAME.search(log.source.side_text("workspace.yaml"))
    name = found[1] if found else ""
    if name.startswith("'"):
        return name[1:].removesuffix("'").replace("''", "'")
    return as_text(embedded(name)) if name.startswith('"') else name


IMPORTER = CopilotCli()
