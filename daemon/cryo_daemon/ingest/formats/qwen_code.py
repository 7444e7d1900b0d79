"""Qwen Code's transcripts: linked rows like Claude Code's, with content in parts like Gemini's."""

import re

from cryo_daemon.ingest.blocks import boilerplate, injected, peeled, thought, tool_call, tool_result
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.log import Log, TitleRank
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.transcript import Transcript
from cryo_daemon.ingest.usage import qwen_counts, token_usage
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
    spelled_out,
)
from cryo_protocol.sessions import Message, Role

# The rows in the user's role that the user typed. The others are notifications and scheduled prompts.
_TYPED = (None, "mid_turn_user_message", "realtime_message")
_REMINDER = re.compile(r"(?m)^[ \t]*<(system-reminder|qwen:user-prompt-submit-context)>")
_FILES_BEGIN = "--- Content from referenced files ---"


class QwenCode(Transcript):
    name = "qwen-code"
    description = "Qwen Code transcripts, with their subagents"
    source = "qwen-code"
    copies_history = True
    path_pattern = r"\.qwen/projects/[^/]+/chats/[^/.]+\.jsonl"

    def recognises(self, head: Head) -> bool:
        return not head.is_array and any(
            "sessionId" in row and ("systemPayload" in row or "parts" in as_object(row.get("message")))
            for row in head.objects
        )

    def take(self, row: Object, log: Log) -> None:
        kind, payload = row.get("type"), as_object(row.get("systemPayload"))
        if kind not in ("user", "assistant", "tool_result", "system"):
            log.rows.unknown()
            return
        main = as_label(row.get("sessionId")) or log.source.path.stem or digest(row)
        agent = as_label(row.get("agentId")) if row.get("isSidechain") else None
        conversation = log.enter(f"agent-{agent}-{main}" if agent else main)
        conversation.parent = main if agent else None
        conversation.project = conversation.project or as_label(row.get("cwd"))
        if "forkedFrom" in row:
            conversation.metadata_json = metadata(copied=True)
        # The place in the thread that follows each row.
        places = log.scratch.setdefault("places", {None: 0})
        if row.get("subtype") == "rewind":
            log.rewind(places.get(as_label(row.get("parentUuid")), log.place))
        name = as_label(row.get("uuid"))
        time, model = moment(row.get("timestamp")), as_label(row.get("model"))
        log.add(_pieces(row, payload), name, time, model)
        log.count(token_usage(name, time, model, qwen_counts(row.get("usageMetadata"))))
        places[name or ""] = log.place
        if row.get("subtype") == "custom_title" and "forkedFrom" not in row:
            log.entitle(as_text(payload.get("customTitle")), TitleRank.CHOSEN)
        elif agent and not row.get("parentUuid"):
            details = as_object(embedded(log.source.side_text(f"{log.source.path.stem}.meta.json")))
            log.entitle(as_text(details.get("description")), TitleRank.GENERATED)


def _pieces(row: Object, payload: Object) -> list[Message]:
    parts = _parts(row.get("message"))
    if row["type"] == "assistant":
        return [_piece("model", part) for part in parts]
    if row["type"] == "user" and row.get("subtype") in _TYPED:
        return _prompt(parts, as_text(payload.get("displayText")))
    if row.get("subtype") == "chat_compression":
        # The history that it leaves opens with the summary. The rest repeats files and recent turns.
        parts = [part for each in objects(payload.get("compressedHistory"))[:1] for part in _parts(each)]
    elif row.get("subtype") == "slash_command" and payload.get("phase") == "invocation":
        return [injected(as_text(payload.get("rawCommand")))]
    pieces = [_piece("system", part) for part in parts]
    answers = objects(as_object(as_object(row.get("toolCallResult")).get("resultDisplay")).get("answers"))
    for each in answers:
        pieces += [
            Message("model", as_text(each.get("question"))),
            Message("user", as_text(each.get("answer"))),
        ]
    return pieces


def _parts(message: object) -> list[Object]:
    return objects(as_object(message).get("parts"))


def _prompt(parts: list[Object], typed: str) -> list[Message]:
    """`typed` is given where the parts are an expansion of it."""
    pieces = [_piece("user", part) for part in parts]
    end = next((index for index, each in enumerate(pieces) if each.content.strip() == _FILES_BEGIN), None)
    attached = "".join(each.content for each in pieces[end:]) if end is not None else ""
    pieces = [each for p in pieces[:end] for each in ([p] if p.hidden else peeled(p.content, _REMINDER))]
    pieces = [boilerplate(p.content) if p.content.startswith("<system-reminder>") else p for p in pieces]
    if typed and all(each.content != typed for each in pieces):
        pieces = [
            Message("user", typed),
            *(each if each.hidden else injected(each.content) for each in pieces),
        ]
    return [*pieces, injected(attached)]


def _piece(role: Role, part: Object) -> Message:
    if call := as_object(part.get("functionCall")):
        return tool_call(call.get("name"), call.get("args"), call.get("id"))
    if result := as_object(part.get("functionResponse")):
        response = result.get("response")
        return tool_result(spelled_out(as_object(response).get("output", response)), result.get("id"))
    text = as_text(part.get("text"))
    if file := as_object(part.get("inlineData") or part.get("fileData")):
        text = placeholder("attachment", file.get("displayName") or file.get("mimeType"))
    if part.get("thought"):
        return thought(text)
    return injected(text) if role == "system" else Message(role, text)


IMPORTER = QwenCode()
