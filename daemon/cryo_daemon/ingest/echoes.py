"""Marking echoes: an agent's questions to this archive, the answers, and what our hooks told it.

They repeat text that the archive already has, so they are kept but are never hits.
"""

import re

from cryo_daemon.ingest.values import as_list, as_object, as_text, embedded
from cryo_protocol.sessions import Message, ToolCall

# Our hooks put their output inside this tag. The client may add a few words before it.
OUR_TAG = "cryo-vault"
_OURS = re.compile(rf"(?s).{{0,500}}?<{OUR_TAG}(?: part=[^<>]*)?>\n")
_READS = "search|recall|around|overview|associate|drill|stats"
# Clients put the server's name before an MCP tool's, each in its own way. Some leave it out.
_TOOL = re.compile(
    rf"(?i)(?:.*(?:cryo|chronicle).*[_.:/-](?:{_READS})"
    rf"|(?:.*[_.:/-])?(?:archive_(?:{_READS})|read_session|get_recent_sessions))"
)
# A command line that does other work too stays findable.
_COMMAND = re.compile(
    rf"(?:cd [^;&|\n]+&& *)?(?:\w+=\S* )*(?:\S*/)?cryo(?:-vault)?(?: --db[ =]\S+)?"
    rf" (?:{_READS}|show|first|last)\b"
    r"""(?:[^;&\n"']|"[^"]*+"|'[^']*+'|(?<=>)&)*+"""
)
# Codex's models call tools from JavaScript, as in `await tools.mcp__cryo_vault__search({...})`.
_SCRIPTED_CALL = re.compile(r"""\btools(?:\.([\w$.]+)|\[["']([^"']+)["']\])\s*\(""")
_SCRIPTED_COMMAND = re.compile(
    r"""\s*\{\s*["']?(?:cmd|command)["']?\s*:\s*(["'`])((?:\\.|(?!\1)[^\\])*+)\1"""
)
# The number of unanswered calls to remember. An interrupted call never gets a result.
_MAX_AWAITED = 32


def mark_echoes(messages: list[Message], awaited: list[str]) -> None:
    """`awaited` carries the ids of recent calls from one batch of messages to the next."""
    for message in messages:
        if message.role == "system":
            # A summary has metadata, and may quote the tag.
            message.echo |= not message.metadata_json and bool(_OURS.match(message.content))
        elif message.tool_calls and not message.content and all(map(_asks_the_archive, message.tool_calls)):
            message.echo = True
            awaited += [call.id for call in message.tool_calls if call.id]
            del awaited[:-_MAX_AWAITED]
        elif message.tool_outputs and all(output.tool_call_id in awaited for output in message.tool_outputs):
            message.echo = True


def _asks_the_archive(call: ToolCall) -> bool:
    if _TOOL.fullmatch(call.name[:200]):
        return True
    if "cryo" not in call.arguments:
        return False
    if call.name.rpartition(".")[2] == "exec" and (calls := list(_SCRIPTED_CALL.finditer(call.arguments))):
        return all(map(_script_asks_the_archive, calls))
    arguments = as_object(embedded(call.arguments))
    command = arguments.get("command") or arguments.get("cmd")
    words = [as_text(word) for word in as_list(command)]
    line = words[-1] if len(words) == 3 and words[1] in ("-c", "-lc") else " ".join(words) or as_text(command)
    return bool(_COMMAND.fullmatch(line.strip()))


def _script_asks_the_archive(call: re.Match[str]) -> bool:
    if _TOOL.fullmatch((call[1] or call[2])[:200]):
        return True
    command = _SCRIPTED_COMMAND.match(call.string, call.end())
    return bool(command and _COMMAND.fullmatch(re.sub(r"""\\(["'`])""", r"\1", command[2]).strip()))
