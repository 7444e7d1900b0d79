"""Cline and its forks, Roo Code and Kilo Code. Each rewrites a whole file of Anthropic-style messages.

The extensions' file is a bare array, and Cline's newer one wraps the array in an object. In both, the user's
role also carries tool results and editor context, and what was typed stands in a tag. Older models wrote
their tool calls into their text, as XML.
"""

import re
from collections.abc import Iterator

from cryo_daemon.ingest import originals
from cryo_daemon.ingest.blocks import (
    boilerplate,
    common_model,
    first_prompt,
    flat_text,
    from_content,
    injected,
    stamped,
    thought,
    tool_call,
    tool_result,
)
from cryo_daemon.ingest.echoes import asks_the_archive
from cryo_daemon.ingest.findings import Failed, Finding, Found
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Documents, Kind
from cryo_daemon.ingest.jsonstream import JsonStream
from cryo_daemon.ingest.source import Source, decoded
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_object,
    as_text,
    embedded,
    metadata,
    objects,
)
from cryo_protocol.sessions import Message, Session

_TASK_FILE = "api_conversation_history.json"
_FORKS = {"rooveterinaryinc.roo-cline": "roo-code", "kilocode.kilo-code": "kilo-code"}
# At most a few sentences of the program's come before the tag, and only other tags after it. A file that a
# tool has read may hold such a tag too, but seldom in that position.
_TYPED = re.compile(
    r"(?s)(.{0,400}?(?:^|\n))<(task|user_message|user_input|user_command|feedback|answer)(?: [^<>]*)?>"
    r"(.*)</\2>\s*((?:<[a-z_]+[ >].*)?)"
)
_RESULT = re.compile(r"(?s)\[[a-z_]+.{0,4000}?\] Result:")
_EDITOR_STATE = "<environment_details>"
# What a mention or an attachment expands to.
_ATTACHED = re.compile(r"<(?:[a-z]+_content|workspace_diagnostics|terminal_output|git_[a-z_]+)[ >]")
_FILE_RESULT = "[read_file"
# A code fence, in which nothing is a call; reasoning; or a tool's tag that opens with a parameter's.
_XML = re.compile(r"(?m)^[ \t]*(?:(```)|<(thinking)>|<([a-z]+(?:_[a-z]+)+)>(?=\s*<[a-z_]+>))")
# The tools through which the model speaks to the user, and the parameter that holds its words.
_SPEECH = {
    "attempt_completion": "result",
    "ask_followup_question": "question",
    "ask_question": "question",
    "plan_mode_respond": "response",
    "plan_mode_response": "response",
    "act_mode_respond": "response",
    "submit_and_exit": "summary",
}
_FOLDER = re.compile(r"# Current (?:Working|Workspace) Directory \((.+)\) Files")


class Cline(Documents):
    name = "cline"
    description = "Cline, Roo Code and Kilo Code tasks"
    source = "cline"
    copies_history = True
    kind: Kind = "agent"
    suffixes = (".json",)
    path_parts = 4
    path_pattern = r"api_conversation_history\.json|sessions/[^/]+/[^/]+\.messages\.json"

    def recognises(self, head: Head) -> bool:
        first = head.first
        if not head.is_array:
            return first.keys() >= {"version", "updated_at", "agent", "sessionId", "messages"}
        opening = flat_text(first.get("content")) if first.get("role") == "user" else ""
        return opening.startswith(("<task>", "<user_message>")) or _EDITOR_STATE in opening

    def read(self, source: Source) -> Iterator[Finding]:
        if not source.head.is_array:
            yield from super().read(source)
            return
        stream, records = JsonStream(source.utf8()), []
        for record in stream.elements():
            if isinstance(record, dict):
                records.append(record)
            else:
                yield Failed(f"{source.name}, {stream.place()}", "it is not a message", conversation=False)
        original = originals.of_value(records)
        if session := self.convert({"messages": records}, source):
            yield Found(session, originals=[original])

    def convert(self, document: Object, source: Source) -> Session | None:
        records = objects(document.get("messages"))
        if not records:
            return None
        return _session(document, records, source) if "sessionId" in document else _task(records, source)


def _session(document: Object, records: list[Object], source: Source) -> Session:
    parent = as_label(as_object(document.get("origin")).get("parentThreadId"))
    manifest = _manifest(document, source)
    details = as_object(manifest.get("metadata"))
    title = as_text(details.get("title"))
    messages = stamped([boilerplate(as_text(document.get("system_prompt")))], "system", None)
    for record in records:
        pieces = _pieces(record, is_typed=True)
        messages += stamped(pieces, as_label(record.get("id")), moment(record.get("ts")), _model(record))
    return Session(
        str(document["sessionId"]),
        title if title and not title.startswith("/") else first_prompt(messages),
        metadata_json=metadata(copied="fork" in details),
        model=common_model(messages),
        created_at=moment(records[0].get("ts") or manifest.get("started_at")),
        messages=messages,
        updated_at=moment(document.get("updated_at")),
        project=as_label(manifest.get("cwd")),
        parent=parent,
    )


def _manifest(document: Object, source: Source) -> Object:
    """It describes the lead's session. A subagent takes only its folder and its start from there."""

    def shared(data: bytes) -> Object:
        fields = as_object(embedded(decoded(data)))
        return {key: fields[key] for key in ("cwd", "started_at") if key in fields}

    name = f"{source.path.parent.name}.json"
    if document.get("agent") == "lead":
        return as_object(embedded(source.side_text(name)))
    return as_object(source.excerpt(name, str(document["sessionId"]), shared))


def _task(records: list[Object], source: Source) -> Session:
    """The file has neither an id nor, in Cline, any time. Its folder is named by one or the other."""
    path = source.path
    name = path.parent.name if path.name == _TASK_FILE and path.parent.parent.name == "tasks" else None
    item = as_object(embedded(source.side_text("history_item.json")))
    messages: list[Message] = []
    for record in records:
        pieces = _pieces(record, is_typed=False)
        key = f"{record['ts']}-{record.get('role')}" if record.get("ts") else None
        messages += stamped(pieces, key, moment(record.get("ts")), _model(record))
    _mark_xml_echoes(messages)
    folder = _FOLDER.search(flat_text(records[0].get("content")))
    return Session(
        name or source.derived_id("cline", records[0]),
        first_prompt(messages),
        source=next((_FORKS[part] for part in path.parts if part in _FORKS), None),
        model=common_model(messages),
        created_at=moment(records[0].get("ts") or name) or source.modified,
        messages=messages,
        updated_at=moment(records[-1].get("ts")) or source.modified,
        project=as_label(item.get("workspace")) or (folder[1] if folder else None),
        parent=as_label(item.get("parentTaskId")),
    )


def _mark_xml_echoes(messages: list[Message]) -> None:
    """A call in XML has no id. A reply makes only one, so the results that follow it are its own."""
    is_ours = False
    for message in messages:
        if message.tool_calls:
            is_ours = all(not call.id and asks_the_archive(call) for call in message.tool_calls)
        elif message.tool_outputs:
            message.echo = is_ours


def _model(record: Object) -> str | None:
    info = as_object(record.get("modelInfo"))
    return as_label(info.get("id") or info.get("modelId"))


def _pieces(record: Object, *, is_typed: bool) -> list[Message]:
    """`is_typed` says whether text in the user's role that stands in no tag is the user's."""
    content, flags = record.get("content"), as_object(record.get("metadata"))
    if record.get("isSummary") or flags.get("kind") == "compaction_summary":
        return [injected(flat_text(content))]
    if flags.get("userRunSpan") == 0 and "tool_result" not in (b.get("type") for b in objects(content)):
        return [boilerplate(flat_text(content))]
    if record.get("role") == "user":
        return list(_input(from_content("user", content), is_typed))
    if isinstance(content, list):
        content = [b | {"type": "thinking"} if b.get("type") == "reasoning" else b for b in objects(content)]
    return [each for piece in from_content("model", content) for each in _output(piece)]


def _input(pieces: list[Message], is_typed: bool) -> Iterator[Message]:
    """A result that is plain text has a heading, and may go on in the blocks after it."""
    heading = ""
    for piece in pieces:
        output = piece.tool_outputs[0] if piece.tool_outputs else None
        text = output.content if output else piece.content
        if _RESULT.match(text) or text.startswith(_EDITOR_STATE):
            heading = text if _RESULT.match(text) else ""
        is_file = heading.startswith(_FILE_RESULT) and not text.startswith("The user")
        if found := None if is_file else _TYPED.fullmatch(text):
            yield boilerplate(found[1].strip())
            yield from _without_notice(found[3].strip())
            yield _context(found[4])
        elif output:
            yield piece
            # Roo reports a refusal or an approval as JSON, with what the user typed beside it.
            verdict = as_object(embedded(text)) if text.startswith('{"status"') else {}
            yield Message("user", as_text(verdict.get("feedback")))
        elif heading:
            yield tool_result(text)
        else:
            yield piece if is_typed or text == "[image]" else _context(text)


def _context(text: str) -> Message:
    return injected(text) if _ATTACHED.search(text) else boilerplate(text)


def _without_notice(typed: str) -> list[Message]:
    notice, end, rest = typed.partition("</mode_notice>")
    if notice.startswith("<mode_notice>") and end:
        return [boilerplate(notice + end), Message("user", rest.strip())]
    return [Message("user", typed)]


def _output(piece: Message) -> Iterator[Message]:
    if piece.tool_calls:
        call = piece.tool_calls[0]
        words = as_object(embedded(call.arguments)).get(_SPEECH[call.name]) if call.name in _SPEECH else ""
        yield from (Message("model", as_text(words)), piece)
    elif piece.hidden:
        yield piece
    else:
        yield from _xml_calls(piece.content)


def _xml_calls(text: str) -> Iterator[Message]:
    taken = at = 0
    is_fenced = False
    while found := _XML.search(text, at):
        at, tag = found.end(), found[2] or found[3]
        is_fenced ^= bool(found[1])
        if is_fenced or not tag:
            continue
        # A reply that was interrupted leaves its tag open.
        end = text.find(f"</{tag}>", at) % (len(text) + 1)
        body = text[at:end].strip()
        yield Message("model", text[taken : found.start()].strip())
        if name := _SPEECH.get(tag):
            yield Message("model", body.partition(f"<{name}>")[2].partition(f"</{name}>")[0].strip())
        yield thought(body) if tag == "thinking" else tool_call(tag, body)
        taken = at = end + len(f"</{tag}>")
    yield Message("model", text[taken:].strip())


IMPORTER = Cline()
