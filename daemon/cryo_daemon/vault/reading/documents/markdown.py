"""A conversation as Markdown. Each message stays word for word as it was written."""

import re
from collections.abc import Iterable, Iterator

from markdown_it import MarkdownIt

from cryo_daemon.text.markdown import is_everyday_size
from cryo_daemon.text.printable import one_line
from cryo_daemon.vault.reading.documents import message_facts, session_facts, speaker
from cryo_protocol.sessions import Message, Session

_AS_VIEWERS_PARSE = MarkdownIt("commonmark").enable("table")
_MAY_REACH_OUT = re.compile(r"<|!\[|```|~~~|\]:")
_ACTIVE = {"html_block", "html_inline", "image"}


def conversation(session: Session, messages: Iterable[Message]) -> Iterator[str]:
    yield f"# {_literal(session.title or 'Untitled')}\n\n{_literal(session_facts(session))}\n\n"
    for message in messages:
        yield f"## {_literal(f'{speaker(message)} · {message_facts(message)}')}\n\n"
        if text := message.content:
            yield f"{text if _keeps_to_itself(text) else _fenced(text)}\n\n"


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>&~]|^#|#$", r"\\\g<0>", one_line(text))


def _keeps_to_itself(text: str) -> bool:
    """False if a viewer would run its HTML, fetch its images, or let it hide or swallow other text."""
    if not _MAY_REACH_OUT.search(text):
        return True
    if not is_everyday_size(text):
        return False
    definitions: dict[str, object] = {}
    tokens = _AS_VIEWERS_PARSE.parse(f"{text}\n\n# next", definitions)
    kinds = {part.type for token in tokens for part in (token, *(token.children or ()))}
    return tokens[-1].type == "heading_close" and not kinds & _ACTIVE and not definitions.get("references")


def _fenced(text: str) -> str:
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}\n{text}\n{fence}"
