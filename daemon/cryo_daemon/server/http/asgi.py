"""Just enough HTTP/1.1 to serve one ASGI application on trio. The SDK's choice, uvicorn, needs asyncio."""

from collections.abc import Callable
from http import HTTPStatus

import h11
import trio
from starlette.types import ASGIApp, Message

from cryo_daemon.server import log

# An HTTP status and its explanation.
Refusal = tuple[int, str]
# Checks a request's path and headers before any of its body is read.
RequestCheck = Callable[[str, dict[str, str]], Refusal | None]

_MAX_CONNECTIONS = 64
# Seconds for which a client may stall, or keep a connection that it is not using.
_TIMEOUT = 30.0
# Seconds for which a request runs on after the client's end closes, since a few clients still read then.
_HANGUP_GRACE = 2.0


async def serve(
    listeners: list[trio.SocketListener], app: ASGIApp, check: RequestCheck, grace: float = _HANGUP_GRACE
) -> None:
    connections: set[trio.SocketStream] = set()

    async def handle(stream: trio.SocketStream) -> None:
        if len(connections) >= _MAX_CONNECTIONS:
            return
        connections.add(stream)
        try:
            await _HttpConnection(stream, grace).serve(app, check)
        except* (h11.ProtocolError, trio.BrokenResourceError, trio.TooSlowError):
            pass
        except* Exception as errors:
            log.explain(errors, "An HTTP request")
        finally:
            connections.remove(stream)

    await trio.serve_listeners(handle, listeners)


class _HttpConnection:
    def __init__(self, stream: trio.SocketStream, grace: float) -> None:
        self._stream = stream
        self._grace = grace
        try:
            self._peer = stream.socket.getpeername()
        except OSError:
            raise trio.BrokenResourceError from None
        self._http = h11.Connection(h11.SERVER)
        self._body_read = trio.Event()
        self._answered = trio.Event()

    async def serve(self, app: ASGIApp, check: RequestCheck) -> None:
        while isinstance(request := await self._next_event(), h11.Request):
            path, _, query = request.target.decode("latin-1").partition("?")
            headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
            if refusal := check(path, headers):
                await self._refuse(*refusal)
                return
            scope = {
                "type": "http",
                "asgi": {"version": "3.0"},
                "http_version": request.http_version.decode(),
                "method": request.method.decode(),
                "scheme": "http",
                "path": path,
                "query_string": query.encode("latin-1"),
                "headers": list(request.headers),
                "client": self._peer,
            }
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._cancel_on_hangup, nursery.cancel_scope)
                await app(scope, self._receive, self._respond)
                nursery.cancel_scope.cancel()
            if self._http.our_state is not h11.DONE or self._http.their_state is not h11.DONE:
                await self._linger()
                return
            self._http.start_next_cycle()
            self._body_read, self._answered = trio.Event(), trio.Event()

    async def _cancel_on_hangup(self, request: trio.CancelScope) -> None:
        """Without this, a costly search would keep its worker after the client had gone."""
        await self._body_read.wait()
        data = await self._stream.receive_some()
        self._http.receive_data(data)
        if not data:
            request.deadline = trio.current_time() + self._grace

    async def _next_event(self) -> object:
        with trio.fail_after(_TIMEOUT):
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(await self._stream.receive_some())
        return event

    async def _send(self, event: h11.Event) -> None:
        with trio.fail_after(_TIMEOUT):
            await self._stream.send_all(self._http.send(event) or b"")

    async def _receive(self) -> Message:
        if self._http.their_state is not h11.SEND_BODY:
            await self._answered.wait()
            return {"type": "http.disconnect"}
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        event = await self._next_event()
        if not isinstance(event, h11.Data):
            self._body_read.set()
        body = bytes(event.data) if isinstance(event, h11.Data) else b""
        return {"type": "http.request", "body": body, "more_body": isinstance(event, h11.Data)}

    async def _respond(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            status = HTTPStatus(message["status"])
            await self._send(
                h11.Response(status_code=status, headers=message["headers"], reason=status.phrase)
            )
            return
        if body := message.get("body"):
            await self._send(h11.Data(body))
        if not message.get("more_body"):
            await self._send(h11.EndOfMessage())
            self._answered.set()

    async def _refuse(self, status: int, why: str) -> None:
        body = f"{why}\n".encode()
        headers = [
            ("content-type", "text/plain"),
            ("content-length", str(len(body))),
            ("connection", "close"),
        ]
        if status == HTTPStatus.UNAUTHORIZED:
            headers.append(("www-authenticate", "Bearer"))
        await self._respond({"type": "http.response.start", "status": status, "headers": headers})
        await self._respond({"type": "http.response.body", "body": body})
        await self._linger()

    async def _linger(self) -> None:
        """Closing on a request that is still arriving would reset the connection, and lose our answer."""
        await self._stream.send_eof()
        with trio.move_on_after(1):
            while await self._stream.receive_some():
                pass
