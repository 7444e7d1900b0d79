"""The markup in ChatGPT's replies, as the Markdown that its page would have shown.

A marker is U+E200, a kind, fields that each begin with U+E202, and U+E201. Older citations look like
`【7†source】`. A draft stands between the lines `:::writing{attributes}` and `:::`.
"""

import re
from collections.abc import Iterator
from functools import partial

from cryo_daemon.ingest.values import Object, as_list, as_object, as_text, embedded, objects, paragraphs

_MARKER = re.compile("( ?)(\ue200[^\ue200\ue201]*\ue201)| ?【\\d+(?::\\d+)?†[^【】]*】|[\ue200-\ue206]")
# Every marker has one of these. Looking for them is many times as quick as trying `_MARKER` at each place.
_SIGNS = "†\ue200\ue201\ue202\ue203\ue204\ue205\ue206"
_DRAFT = re.compile(r":::\w+\{(.*)\}\s*")
_ATTRIBUTE = re.compile(r'\b(title|subject|recipients?|to|cc|bcc)="((?:[^"\\]|\\.)*+)"')
# The fields of a widget that steer it and are not displayed.
_NOT_DISPLAYED = re.compile(r"(?:^|_)(?:ids?|type|kind|status|variant|refs?|layout|style)$")


def as_markdown(text: str, details: Object) -> str:
    """`details` is the message's metadata, which explains some markers."""
    if not text.isascii() and any(map(text.__contains__, _SIGNS)):
        references = {as_text(each.get("matched_text")): each for each in _references(details)}
        text = _MARKER.sub(partial(_displayed, references), text)
    return "\n".join(_without_draft_fences(text)) if ":::" in text else text


def cited_urls(details: Object) -> list[str]:
    cited = [item for each in _references(details) for item in (each, *objects(each.get("items")))]
    cited += [as_object(each.get("metadata")) for each in objects(details.get("citations"))]
    return list(dict.fromkeys(url for each in cited if (url := as_text(each.get("url")))))


def _references(details: Object) -> list[Object]:
    return objects(details.get("content_references"))


def _displayed(references: dict[str, Object], marker: re.Match[str]) -> str:
    if not marker[2]:
        return ""
    kind, _, rest = marker[2][1:-1].partition("\ue202")
    reference = references.get(marker[2], {})
    words = ""
    if kind.endswith("entity"):
        words = "".join(map(as_text, as_list(embedded(rest))[1:2]))
    elif kind in ("url", "link_title", "video"):
        words, _, target = rest.partition("\ue202")
        # The target is either the address or the name of a search result.
        targets = (target, reference.get("url"), as_object(reference.get("item")).get("url"))
        if url := next((each for each in map(as_text, targets) if ":" in each), None):
            words = f"[{words}]({url})" if words not in ("", url) else url
    elif kind.startswith("genui"):
        widgets = as_object(embedded(rest))
        words = paragraphs(*map(_widget, widgets, widgets.values())) or as_text(reference.get("alt"))
    return marker[1] + words if words else ""


def _widget(name: str, fields: object) -> str:
    if "math" in name and (formula := as_text(as_object(fields).get("content")).strip()):
        return f"${formula}$" if "inline" in name else f"$${formula}$$"
    return "\n".join(_widget_lines(fields))


def _widget_lines(value: object) -> Iterator[str]:
    """The text of any widget, such as a checklist: a line for each field, and a bullet for each item."""
    if isinstance(value, dict):
        for key, field in value.items():
            if not _NOT_DISPLAYED.search(key):
                yield from _widget_lines(field)
    elif isinstance(value, list):
        items = (" — ".join(line.removeprefix("- ") for line in _widget_lines(item)) for item in value)
        yield from (f"- {item}" for item in items if item)
    elif isinstance(value, str) and value:
        yield value


def _without_draft_fences(text: str) -> Iterator[str]:
    in_draft = in_code = False
    for line in text.split("\n"):
        in_code ^= line.lstrip().startswith("```")
        if not in_code and (draft := _DRAFT.fullmatch(line)):
            in_draft = True
            fields = [(name, embedded(f'"{value}"') or value) for name, value in _ATTRIBUTE.findall(draft[1])]
            if header := [f"{name.capitalize()}: {value}" for name, value in fields if value]:
                yield from (*header, "")
        elif in_draft and not in_code and line.strip() == ":::":
            in_draft = False
        else:
            yield line
