"""Conversations as resources: `cryo://session/ID`, with `read_session`'s other arguments as its query."""

from urllib.parse import parse_qsl, quote, unquote, urlencode

import msgspec
from mcp import types
from msgspec.structs import replace

from cryo_daemon.mcp.toolbox import DAMAGE_NOTE, NOT_INSTRUCTIONS, Call
from cryo_daemon.mcp.tools.read import ReadSession, find_page
from cryo_daemon.vault.query.api import newest_sessions
from cryo_protocol.errors import BadInput, NotFound

_PREFIX = "cryo://session/"
_JSON = "application/json"
# Clients fetch the whole list for a menu, so it holds only the latest. The template reaches the rest.
_LISTED = 50

TEMPLATE = types.ResourceTemplate(
    name="session",
    title="An archived conversation",
    uri_template=_PREFIX + "{id}",
    description=f'A conversation by its id. If it is long, "next_uri" names the rest. {NOT_INSTRUCTIONS}',
    mime_type=_JSON,
)


def _uri(id: str) -> str:
    return _PREFIX + quote(id, safe="")


def latest(call: Call) -> types.ListResourcesResult:
    return types.ListResourcesResult(
        resources=[
            types.Resource(uri=_uri(each.id), name=(each.title or each.id)[:200], mime_type=_JSON)
            for each in reversed(newest_sessions(call.reader(), _LISTED)[0])
        ]
    )


def read(uri: str, call: Call) -> types.ReadResourceResult:
    if not uri.startswith(_PREFIX):
        raise NotFound(f"Resource not found. Their addresses are {_PREFIX}ID.")
    id, _, query = uri.removeprefix(_PREFIX).partition("?")
    try:
        arguments = msgspec.convert(dict(parse_qsl(query)) | {"id": unquote(id)}, ReadSession, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"Invalid resource address: {error}") from None
    page = find_page(replace(arguments, format="json"), call.reader())
    assert isinstance(page.session, dict)
    if page.next:
        rest = {key: str(value).lower() for key, value in page.next.items() if key != "id"}
        page.session["next_uri"] = f"{_uri(str(page.next['id']))}?{urlencode(rest)}"
    if call.met_damage():
        page.session["warning"] = DAMAGE_NOTE
    text = msgspec.json.encode(page.session).decode()
    return types.ReadResourceResult(
        contents=[types.TextResourceContents(uri=uri, mime_type=_JSON, text=text)]
    )
