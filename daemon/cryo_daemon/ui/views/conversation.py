"""One conversation, and the parts of it that are fetched when they are wanted."""

from collections import defaultdict

from msgspec import structs

from cryo_daemon.ui.views.search import query_of
from cryo_daemon.ui.visit import View, Visit
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.navigate.api import resume_target
from cryo_daemon.vault.originals.api import Attachment, attachments_of, is_gone_from_client
from cryo_daemon.vault.query.api import search_messages
from cryo_daemon.vault.reading import api as reading
from cryo_protocol.archive import Snippet
from cryo_protocol.errors import NotFound, Refused

# Messages before and after the one that is opened, and in each further stretch. Hidden ones count.
_BEFORE, _AFTER, _MORE = 6, 12, 40
_MAX_MATCHES = 500
_PROMPTS = 60
_RELATED = 5


def conversation(visit: Visit) -> View:
    reader, at = visit.reader(), visit.number("at")
    given = visit.text("id") or visit.path.removeprefix("/c/")
    try:
        id = reader.resolve(given)
    except NotFound:
        advice = "If you deleted it, look under Deleted, in the menu."
        raise NotFound(f"No conversation has the id {given}. {advice}") from None
    return View(
        "conversation",
        session=reader.header(id),
        summary=reader.summarise(reader.conv(id)),
        window=reading.read_window(reader, id, at, _BEFORE, _AFTER, via=visit.number("via")),
        attachments=_attachments(reader, id),
        side=None,
    )


def messages(visit: Visit) -> View:
    """The messages on one side of `at`, which the page has already."""
    reader, id, at, side = visit.reader(), visit.text("id"), visit.number("at"), visit.text("side")
    before, after = (_MORE, 0) if side == "earlier" else (0, _MORE)
    window = reading.read_window(reader, id, at, before, after, via=visit.number("via"))
    window.items = [item for item in window.items if item.message.number != at]
    return View(
        "messages", session=reader.header(id), window=window, attachments=_attachments(reader, id), side=side
    )


def message(visit: Visit) -> View:
    return View(
        "message", message=reading.message_at(visit.reader(), visit.text("id"), visit.number("at") or 0)
    )


def step(visit: Visit) -> View:
    reader, id = visit.reader(), visit.text("id")
    detail = reading.step_detail(reader, id, visit.number("at") or 0, visit.number("step") or 0)
    return View("step", detail=detail)


def matches(visit: Visit) -> View:
    query = structs.replace(query_of(visit), limit=_MAX_MATCHES, count=False)
    results = search_messages(visit.reader(), query, visit.text("id"))
    snippets = [hit.snippet for hit in results.hits if hit.snippet]
    return View(
        "matches",
        numbers=sorted(snippet.number for snippet in snippets),
        words=sorted({word for snippet in snippets for word in _highlighted_words(snippet)}),
        is_cut=not results.total_is_exact,
    )


def _highlighted_words(snippet: Snippet) -> list[str]:
    """Ranges that touch are one word: `table` and its form `tables` give `table` and `s`."""
    words, done = list[str](), None
    for start, end in snippet.highlights:
        words.append((words.pop() if start == done else "") + snippet.text[start:end].lower())
        done = end
    return words


def outline(visit: Visit) -> View:
    start, side = visit.number("start"), visit.text("side")
    count = _PROMPTS
    if start is not None and side == "earlier":
        start, count = max(0, start - count), min(start, count)
    found = reading.outline_of(
        visit.reader(), visit.text("id"), count, start=start, near=visit.number("at") or 0
    )
    return View("outline", outline=found, side=side)


def relatives(visit: Visit) -> View:
    reader, id = visit.reader(), visit.text("id")
    return View(
        "relatives",
        subagents=reading.subagents_of(reader, id),
        related=reading.related_sessions(reader, id, _RELATED),
    )


def resume(visit: Visit) -> View:
    reader, id = visit.reader(), visit.text("id")
    try:
        target, why_not = resume_target(reader, id), None
    except Refused as refusal:
        target, why_not = None, str(refusal).partition(" Read it")[0]
    return View(
        "resume", target=target, why_not=why_not, is_gone=is_gone_from_client(reader, id, visit.homes)
    )


def _attachments(reader: Reader, id: str) -> dict[int, list[Attachment]]:
    """By the number of their message. Those of the conversation as a whole are under 0."""
    grouped = defaultdict(list)
    for one in attachments_of(reader, id):
        grouped[one.number or 0].append(one)
    return dict(grouped)
