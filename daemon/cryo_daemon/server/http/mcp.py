"""Reads a request's JSON as a line over stdio is read. The SDK alone refuses half a surrogate pair."""

import contextlib
import re

import msgspec
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cryo_daemon.ingest.values import parse_line
from cryo_protocol import lite
from cryo_protocol.errors import BadInput

_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


def mending(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        await app(scope, lambda: _whole(receive), send)

    return serve


async def _whole(receive: Receive) -> Message:
    """The body in one message. What is too long or no JSON is passed on as it came, for the SDK to refuse."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message["body"]
        if len(body) > lite.MAX_MCP_LINE:
            return {**message, "body": bytes(body)}
        if not message["more_body"]:
            return {**message, "body": _mended(bytes(body))}
    return message


def _mended(body: bytes) -> bytes:
    if _SURROGATE.search(body):
        with contextlib.suppress(ValueError, BadInput):
            return msgspec.json.encode(parse_line(body))
    return body
