"""Conversations as one HTML page that needs no other file, runs nothing and fetches nothing."""

import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape, unescape

from cryo_daemon.text.markdown import PARSER, is_safe_to_parse, loses_letters
from cryo_daemon.text.printable import printable
from cryo_daemon.vault.query.documents import message_facts, session_facts, speaker
from cryo_protocol.sessions import Message, Session

CLOSING = "</body>\n</html>\n"

_HEAD = """<!DOCTYPE html>
<html>
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 48rem; margin: 2rem auto; padding: 0 1rem; }
body, pre { overflow-wrap: anywhere; }
article { margin-bottom: 4rem; }
section, article > details { margin: 1rem 0; padding: .5rem 1rem; border-left: 3px solid #8886; }
section.user { border-color: #2a9d6f; background: #8881; }
section.model { border-color: #4a7fd6; }
section :is(h1, h2, h3) { font-size: 1.1rem; }
small, summary { opacity: .7; }
pre, .text { white-space: pre-wrap; }
pre { padding: .6rem; background: #8882; border-radius: 4px; }
code, pre { font: 14px/1.4 ui-monospace, monospace; }
table { border-collapse: collapse; }
td, th { border: 1px solid #8886; padding: .2rem .5rem; overflow-wrap: normal; }
</style>
"""


def opening(titles: Sequence[str | None]) -> str:
    """The page's start and, for several conversations, their list."""
    names = [_text(title or "Untitled") for title in titles]
    title = names[0] if len(names) == 1 else f"{len(names)} conversations"
    start = f"{_HEAD}<title>{title}</title>\n</head>\n<body>\n"
    if len(names) == 1:
        return start
    items = "".join(f'<li><a href="#c{position}">{name}</a></li>\n' for position, name in enumerate(names, 1))
    return f"{start}<nav><h1>{title}</h1>\n<ol>\n{items}</ol></nav>\n"


def conversation(position: int, session: Session, messages: Iterable[Message]) -> Iterator[str]:
    """Hidden messages, branches and tool traffic are there, folded."""
    yield f'<article id="c{position}">\n<h1 dir="auto">{_text(session.title or "Untitled")}</h1>\n'
    yield f"<p><small>{_text(session_facts(session))}</small></p>\n"
    for message in messages:
        heading = f"<b>{_text(speaker(message))}</b> <small>{_text(message_facts(message))}</small>"
        if message.hidden or message.branch:
            yield f"<details><summary>{heading}</summary>\n{_body(message)}</details>\n"
        else:
            yield f'<section class="{message.role}"><header>{heading}</header>\n{_body(message)}</section>\n'
    yield "</article>\n"


def _body(message: Message) -> str:
    traffic = [(f"Tool call: {call.name}", call.arguments) for call in message.tool_calls or ()]
    traffic += [("Tool output", output.content) for output in message.tool_outputs or ()]
    folded = "".join(
        f"<details><summary>{_text(label)}</summary><pre>{_text(text)}</pre></details>\n"
        for label, text in traffic
    )
    if message.role == "model" and (rendered := _rendered(printable(message.content))):
        return f'<div dir="auto">{rendered}</div>\n{folded}'
    return f'<div dir="auto" class="text">{_text(message.content)}</div>\n{folded}'


def _rendered(text: str) -> str | None:
    if not is_safe_to_parse(text):
        return None
    tokens = PARSER.parse(text)
    page: str = PARSER.renderer.render(tokens, PARSER.options, {})
    # `info` is a list item's number or a code block's language.
    shown = unescape(re.sub("<[^>]*>", "", page)) + "".join(token.info for token in tokens)
    return None if loses_letters(text, shown) else page


def _text(text: str) -> str:
    return escape(printable(text))
