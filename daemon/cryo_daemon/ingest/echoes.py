"""An agent's own questions to this archive, the answers, and what our hooks told it.

They are kept, but must never be hits.
"""

import re

from cryo_daemon.ingest.values import as_list, as_object, as_text, embedded
from cryo_protocol.sessions import Message, ToolCall

# All that our hooks give a model stands in this tag, which the client may wrap in a few words of its own.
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
# Calls whose results have not come yet. One that was interrupted never gets any.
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
    arguments = as_object(embedded(call.arguments))
    command = arguments.get("command") or arguments.get("cmd")
    words = [as_text(word) for word in as_list(command)]
    line = words[-1] if len(words) == 3 and words[1] in ("-c", "-lc") else " ".join(words) or as_text(command)
    return bool(_COMMAND.fullmatch(line.strip()))
