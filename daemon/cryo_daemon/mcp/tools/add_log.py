import io
import json
import os
from typing import Annotated, Any

from msgspec import Meta, Struct

from cryo_daemon.ingest.findings import Options
from cryo_daemon.mcp.toolbox import Call, Reply, about, tool
from cryo_daemon.vault.write.api import ImportReport, import_path, import_stream
from cryo_protocol.errors import BadInput, Refused

_MAX_PROBLEMS = 5
_SHAPE = (
    '{"title": "...", "messages": [{"role": "user", "content": "..."}, {"role": "model", "content": "..."}]}'
)


class AddLog(Struct):
    """Save a conversation to the user's archive. Always give it a specific title of 3-7 words that says
    what it was about, never a placeholder such as "Untitled", "Chat" or "New conversation". Saving again
    under the same id adds only the new messages."""

    data: Annotated[
        dict[str, Any] | Annotated[list[Any], Meta(extra_json_schema={"items": {"type": "object"}})] | str,
        about(
            'A session: {"title", "messages": [{"role": "user"|"model"|"system"|"tool", "content"}]}, '
            'with optional "id", "source", "model" and "created_at" (Unix seconds). Or an array of them, '
            "a ChatGPT export, or any of these as a JSON string."
        ),
    ]
    is_file_path: Annotated[bool, about("True if data is the path of a chat export or transcript.")] = False


@tool(
    "Save a conversation", writes=True, idempotent=True, aliases={"input": "data"}, failure="Ingestion failed"
)
def add_log(arguments: AddLog, call: Call) -> Reply:
    report = _from_file(arguments.data, call) if arguments.is_file_path else _from_value(arguments.data, call)
    tally = report.tally
    kept = tally.new + tally.grown + tally.unchanged
    # A problem's location may be an id from the file, and a model is shown nothing of a file's content.
    causes = [
        problem.cause if arguments.is_file_path else f"{problem.where}: {problem.cause}"[:300]
        for problem in tally.problems[:_MAX_PROBLEMS]
    ]
    if causes and not kept:
        raise BadInput(f"Ingestion failed: {'; '.join(causes)}")
    if report.single:
        named_by_us = [id for id in tally.ids if not arguments.is_file_path and id not in str(arguments.data)]
        return Reply(
            "Session saved.", *(f"Its id is {id}. Give that id to add to it later." for id in named_by_us)
        )
    if report.importers.keys() == {"chatgpt"}:
        outcome = f"Imported {kept}/{kept + tally.failed} conversations from ChatGPT export."
    else:
        outcome = f"Imported {kept} sessions."
    counts = f"{tally.new} new, {tally.grown} grown, {tally.unchanged} unchanged, {tally.failed} failed."
    return Reply(outcome, "\n".join([counts, *causes]))


def _from_value(data: object, call: Call) -> ImportReport:
    text = data if isinstance(data, str) else json.dumps(data)
    try:
        return import_stream(
            call.vault(write=True),
            io.BytesIO(text.encode()),
            "data",
            Options(),
            call.task,
            client=call.audience,
        )
    except BadInput as error:
        raise BadInput(
            f"Input processing failed: {str(error).rstrip('.')}. Send {_SHAPE}, or a path with is_file_path."
        ) from None


def _from_file(data: object, call: Call) -> ImportReport:
    if call.cwd is None:
        raise Refused("Input processing failed: file paths are not taken over HTTP. Send the data itself.")
    if not isinstance(data, str):
        raise BadInput("Input processing failed: with is_file_path, data must be a path, as a string.")
    path = call.cwd / os.path.expanduser(data.replace("\0", "\ufffd"))
    # One answer for a file that is missing, unreadable or no chat, so that this tells nothing about files.
    refusal = BadInput(
        f"Input processing failed: {str(path)[:300]!r} is not a readable file in a known chat format. "
        "`cryo add` with that path tells the user why."
    )
    if not os.path.isfile(path):
        raise refusal
    try:
        return import_path(
            call.vault(write=True), path, "the file", Options(), call.task, client=call.audience
        )
    except BadInput:
        raise refusal from None
