"""Marking the messages in which an agent reads this archive: its calls, their results, and our hooks' output.

Such a message is called an echo. It repeats text that the archive already has, so it is kept but is never a
search hit. A call is recognised by its tool's name or its command line, and a result by the id of its call.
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
    rf"|(?:.*[_.:/-])?(?:archive_(?:{_READS})|read_session|get_recent_sessions"
    r"|file_edits|past_commands|past_fixes|read_handover))"
)
# Zed gives only the tool's name, and other servers have a `search` too. Ours return these keys.
_BARE_TOOL = re.compile(_READS)
_OUR_RESULT = re.compile(r'"address": ?"[^"\n]+#\d+"|"id": ?"[^"\n]+",\s*"message_count":')
# Cline, Antigravity and Cursor call every MCP server through one tool, whose arguments name server and tool.
_GATEWAY = re.compile(r"(?i)(?:use|call)_?mcp_?tool")
_GATEWAY_KEYS = (("server_name", "tool_name"), ("ServerName", "ToolName"), ("server", "toolName"))
# Cline's older models write their arguments as XML elements.
_XML_ARGUMENT = re.compile(r"<(server_name|tool_name|command)>([^<]*)</\1>")
# A command line must do nothing but run `cryo`, or the output of its other commands would be lost to search.
_COMMAND = re.compile(
    rf"(?:cd [^;&|\n]+&& *)?(?:\w+=\S* )*(?:\S*/)?cryo(?:-vault)?(?: --db[ =]\S+)?"
    rf" (?:{_READS}|show|first|last|files|commands|fixes|handover)\b"
    r"""(?:[^;&\n"']|"[^"]*+"|'[^']*+'|(?<=>)&)*+"""
)
# Codex's models call tools from JavaScript, as in `await tools.mcp__cryo_vault__search({...})`.
_SCRIPTED_CALL = re.compile(r"""\btools(?:\.([\w$.]+)|\[["']([^"']+)["']\])\s*\(""")
_SCRIPTED_COMMAND = re.compile(
    r"""\s*\{\s*["']?(?:cmd|command)["']?\s*:\s*(["'`])((?:\\.|(?!\1)[^\\])*+)\1"""
)
# An interrupted call never gets a result, so only this many of the latest calls are remembered.
_MAX_AWAITED = 32


def mark_echoes(messages: list[Message], awaited: list[str]) -> None:
    """`awaited` holds the ids of recent calls to the archive, whose results may come in a later batch."""
    for message in messages:
        if message.role == "system":
            # A compaction summary may quote our tag. It has metadata, and a hook's output has none.
            message.echo |= not message.metadata_json and bool(_OURS.match(message.content))
        elif message.tool_calls and not message.content and all(map(asks_the_archive, message.tool_calls)):
            message.echo = True
            awaited += [call.id for call in message.tool_calls if call.id]
            del awaited[:-_MAX_AWAITED]
        elif message.tool_outputs and all(output.tool_call_id in awaited for output in message.tool_outputs):
            message.echo = True


def mark_echoes_by_result(messages: list[Message]) -> None:
    """Marks the calls that only their results show to be ours. It needs a whole conversation."""
    calls: dict[str | None, Message] = {}
    for message in messages:
        match message.tool_calls, message.tool_outputs:
            case [call], _ if call.id and not message.content and _BARE_TOOL.fullmatch(call.name):
                calls[call.id] = message
            case _, [output] if output.tool_call_id in calls and _OUR_RESULT.search(output.content, 0, 4000):
                message.echo = calls[output.tool_call_id].echo = True


def asks_the_archive(call: ToolCall) -> bool:
    if _TOOL.fullmatch(call.name[:200]):
        return True
    if "cryo" not in call.arguments and not _GATEWAY.fullmatch(call.name):
        return False
    if call.name.rpartition(".")[2] == "exec" and (calls := list(_SCRIPTED_CALL.finditer(call.arguments))):
        return all(map(_script_asks_the_archive, calls))
    is_xml = call.arguments.startswith("<")
    arguments = dict(_XML_ARGUMENT.findall(call.arguments)) if is_xml else as_object(embedded(call.arguments))
    if _GATEWAY.fullmatch(call.name):
        names = ("/".join(as_text(arguments.get(key)).strip() for key in keys) for keys in _GATEWAY_KEYS)
        return any(_TOOL.fullmatch(name[:200]) for name in names)
    command = arguments.get("command") or arguments.get("cmd") or arguments.get("CommandLine")
    words = [as_text(word) for word in as_list(command)]
    line = words[-1] if len(words) == 3 and words[1] in ("-c", "-lc") else " ".join(words) or as_text(command)
    return bool(_COMMAND.fullmatch(line.strip()))


def _script_asks_the_archive(call: re.Match[str]) -> bool:
    if _TOOL.fullmatch((call[1] or call[2])[:200]):
        return True
    command = _SCRIPTED_COMMAND.match(call.string, call.end())
    return bool(command and _COMMAND.fullmatch(re.sub(r"""\\(["'`])""", r"\1", command[2]).strip()))
