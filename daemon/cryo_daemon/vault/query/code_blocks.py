"""The fenced code in messages. Lines are scanned, because a parser would change tabs and line ends."""

import re
from collections.abc import Iterator

from cryo_daemon.vault.core.addresses import Address
from cryo_daemon.vault.core.reader import Reader
from cryo_protocol.exports import CodeBlock

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
# A fence may stand in a quote or a list item. Backticks later in the line make it a code span instead.
_OPENING = re.compile(r"([ \t>]*+(?:(?:[-*+]|[0-9]{1,9}[.)]) ++)?)(`{3,}+(?!.*`)|~{3,}+)[ \t]*+(\S*+)")


def code_blocks(reader: Reader, address: Address, *, hidden: bool = False) -> list[CodeBlock]:
    """Those of the messages that `show` shows at the address, in order."""
    id, first, last = address
    everything = hidden or address.number is not None
    return [
        CodeBlock(message.number or 0, language or None, code)
        for message in reader.messages(id, hidden=everything, branches=everything, first=first, last=last)
        for language, code in fenced_code(message.content)
    ]


def fenced_code(text: str) -> Iterator[tuple[str, str]]:
    """Each block's language and code. One that is never closed, as in a cut reply, runs to the end."""
    lines = (match[0] for match in _LINE.finditer(text))
    for line in lines:
        if not (opening := _OPENING.match(line)):
            continue
        margin, fence, language = opening.groups()
        quotes = margin[: margin.rfind(">") + 1].count(">")
        indent = len(margin.rpartition(">")[2])
        prefix = re.compile(rf"(?:[ \t]*+>){{{quotes}}}[ \t]{{0,{indent}}}")
        closing = re.compile(rf" {{0,3}}{fence[0]}{{{len(fence)},}}\s*")
        code = []
        for quoted in lines:
            if not (start := prefix.match(quoted)) or closing.fullmatch(quoted, start.end()):
                break
            code.append(quoted[start.end() :])
        yield language, "".join(code)
