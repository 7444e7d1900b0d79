"""Antigravity's logs of steps, in `brain/ID/.system_generated/logs`.

It writes each step up to three times: whole in `transcript_full.jsonl`, cut to about 4 KB in
`transcript.jsonl`, and again under `chunks`. Only the best of these is read.
"""

import re
from collections.abc import Iterator

from cryo_daemon.ingest.blocks import boilerplate, injected, peeled, thought, tool_call, tool_result
from cryo_daemon.ingest.findings import Finding, Skipped
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.log import Log, StartAgain
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.transcript import Transcript
from cryo_daemon.ingest.values import Object, as_object, as_text, embedded, objects
from cryo_protocol.sessions import Message

_LOGS, _WHOLE, _CUT = ".system_generated", "transcript_full.jsonl", "transcript.jsonl"
_CONTEXT = re.compile(r"<(ADDITIONAL_METADATA|USER_SETTINGS_CHANGE)>")
_ANSWER = re.compile(r"(?m)^A\d+: ")
# Reminders, and summaries of other conversations.
_BOILERPLATE = ("EPHEMERAL_MESSAGE", "CONVERSATION_HISTORY", "KNOWLEDGE_ARTIFACTS")


class Antigravity(Transcript):
    name = "antigravity"
    description = "Antigravity conversations, from the editor or the CLI"
    source = "antigravity"
    path_pattern = r"\.system_generated/logs/transcript(_full)?\.jsonl"
    path_parts = 4

    def recognises(self, head: Head) -> bool:
        return not head.is_array and any(
            row.get("source") in ("USER_EXPLICIT", "MODEL") and "created_at" in row for row in head.objects
        )

    def read(self, source: Source) -> Iterator[Finding]:
        if _has_better_copy(source):
            yield Skipped(source.name, "it repeats part of the whole transcript in its `logs` folder")
        else:
            yield from super().read(source)

    def take(self, row: Object, log: Log) -> None:
        if "source" not in row:
            log.rows.unknown()
            return
        parts = log.source.path.parts
        conversation = log.current or log.enter(
            parts[parts.index(_LOGS, 1) - 1]
            if _LOGS in parts[1:]
            else log.source.derived_id("antigravity", row)
        )
        time = moment(row.get("created_at"))
        name = f"{row.get('step_index', log.rows.position.rows)}-{time}"
        text = as_text(row.get("content"))
        if row["source"] == "USER_EXPLICIT" and row.get("type", "USER_INPUT") == "USER_INPUT":
            _follow_rewind(row.get("step_index"), name, log)
            pieces = _prompt(text)
        elif row["source"] != "MODEL":
            pieces = [boilerplate(text) if row.get("type") in _BOILERPLATE else injected(text)]
        elif row.get("type", "PLANNER_RESPONSE") == "PLANNER_RESPONSE":
            pieces = [thought(as_text(row.get("thinking"))), Message("model", text)]
            # A result does not name its call, but results come in the order of the calls.
            log.notes["calls"] = []
            for index, call in enumerate(objects(row.get("tool_calls"))):
                arguments = {key: _unquoted(value) for key, value in as_object(call.get("args")).items()}
                conversation.project = conversation.project or as_text(arguments.get("Cwd")) or None
                log.notes["calls"].append(f"{name}-{index}")
                if call.get("name") == "ask_question":
                    questions = objects(arguments.get("questions"))
                    pieces += [Message("model", as_text(each.get("question"))) for each in questions]
                pieces.append(tool_call(call.get("name"), arguments, f"{name}-{index}"))
        else:
            pieces = [tool_result(text, log.notes["calls"].pop(0) if log.notes.get("calls") else None)]
            if row["type"] == "ASK_QUESTION":
                pieces += [Message("user", answer.strip()) for answer in _ANSWER.split(text)[1:]]
        log.add(pieces, name, time)


def _has_better_copy(source: Source) -> bool:
    if _LOGS in source.path.parts and "chunks" in source.path.parts[-3:]:
        return True
    if source.path.name != _CUT:
        return False
    return source.file.with_name(_WHOLE).is_file() if source.file else source.neighbour(_WHOLE) is not None


def _follow_rewind(index: object, name: str, log: Log) -> None:
    """After a rewind, the next prompt has the index of the one that it replaces."""
    if not isinstance(index, int):
        return
    if index <= log.notes.get("prompt", -1) and log.resumed:
        raise StartAgain
    log.notes["prompt"] = index
    # By index, the name of each prompt on the thread and the place before it.
    prompts: dict[int, tuple[str, int]] = log.scratch.setdefault("prompts", {})
    if index in prompts and prompts[index][0] != name:
        log.rewind(prompts[index][1])
        while index in prompts:
            prompts.popitem()
    prompts.setdefault(index, (name, log.place))


def _prompt(text: str) -> list[Message]:
    before, opened, rest = text.partition("<USER_REQUEST>")
    typed, closed, after = rest.rpartition("</USER_REQUEST>")
    if not (opened and closed):
        before, typed, after = "", rest or text, ""
    pieces = (boilerplate(each.content) if each.hidden else each for each in peeled(typed.strip(), _CONTEXT))
    return [injected(before.strip()), *pieces, boilerplate(after.strip())]


def _unquoted(value: object) -> object:
    """Earlier versions encode each argument as JSON a second time."""
    return (embedded(value) or value) if as_text(value).startswith(('"', "[{")) else value


IMPORTER = Antigravity()
