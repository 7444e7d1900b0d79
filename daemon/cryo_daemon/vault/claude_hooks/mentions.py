"""The paths, URLs and ids that a stretch of conversation mentions, the latest first."""

import re
from collections.abc import Iterable, Iterator

from cryo_daemon.ingest.values import embedded
from cryo_daemon.text.anchors import anchors
from cryo_protocol.sessions import Message

_IN_PROSE = {"url", "path", "sha", "pr", "snowflake", "version", "ident"}
# Code is made of identifiers, which would crowd out all else.
_IN_TOOL_TRAFFIC = {"url", "path", "sha"}
# Tickets, jobs and machines, such as OPS-4821 or build-7f30: a query finds these by their words alone.
_NUMBERED = re.compile(r"(?<![\w./\\-])[A-Za-z][A-Za-z0-9]*+(?:-[A-Za-z0-9]++)++(?![\w/\\]|\.\w)", re.ASCII)
_NUMBER = re.compile(r"^[A-Z]{2,}-\d+$|\d\D*\d\D*\d")
# Escapes in a string or a pattern look like a Windows path, but for how they start.
_ESCAPED = re.compile(r"(?![A-Za-z]:\\|\\\\\w|\.\.\\|%).*\\[nt.]")
_MAX_MENTION_LENGTH = 300
# A listing of a thousand files must not push out the last hour.
# Both limits are by whether the message is hidden. The second is the characters read at each of its ends.
_MAX_PER_MESSAGE = {False: 40, True: 8}
_ENDS_READ = {False: 20_000, True: 1500}
_MAX_READ = 1 << 20


def mentions(latest_first: Iterable[Message], seen: set[str]) -> Iterator[tuple[int | None, list[str]]]:
    """Each message's number, and what it mentions that is not in `seen`, which is added to."""
    read = 0
    for message in latest_first:
        if message.role == "thought":
            continue
        whole = _text(message)
        reach = _ENDS_READ[message.hidden]
        # Cut at white space: half a path would be a wrong one.
        ends = [*whole[:reach].rsplit(None, 1)[:-1], *whole[-reach:].split(None, 1)[1:]]
        text = whole if len(whole) <= 2 * reach else "\n".join(ends)
        fresh = [
            each
            for each in _found(text, message.hidden)
            if each not in seen and len(each) <= _MAX_MENTION_LENGTH
        ]
        if fresh := fresh[: _MAX_PER_MESSAGE[message.hidden]]:
            seen.update(fresh)
            yield message.number, fresh
        if (read := read + len(whole) + 200) > _MAX_READ:
            return


def _found(text: str, in_tool_traffic: bool) -> list[str]:
    kinds = _IN_TOOL_TRAFFIC if in_tool_traffic else _IN_PROSE
    # Most words are plain, and this is far quicker at passing over them than the patterns are.
    text = "\n".join([word for word in text.split() if not (word.isalpha() and word[1:].islower())])
    found = [
        anchor.text
        for anchor in anchors(text)
        if anchor.kind in kinds and not _ESCAPED.match(anchor.text[:_MAX_MENTION_LENGTH])
    ]
    numbered = [word for word in _NUMBERED.findall(text) if _NUMBER.search(word[:_MAX_MENTION_LENGTH])]
    return list(dict.fromkeys([*numbered, *found]))


def _text(message: Message) -> str:
    texts = [message.content, *(output.content for output in message.tool_outputs or ())]
    for call in message.tool_calls or ():
        # As JSON, a line break would join the `n` to the next line's path.
        arguments = embedded(call.arguments)
        texts += map(str, arguments.values()) if isinstance(arguments, dict) else [call.arguments]
    return "\n".join(filter(None, texts))
