"""The page's addresses, and what every answer has in common.

A browser that opens an address has no key to send, so it gets `shell.html`, which holds nothing of the
archive. Its script then asks for the same address with the key, and is given the view. See `access.py`.
"""

import io
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Protocol, TypeVar
from urllib.parse import quote, unquote

import msgspec
import trio
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from cryo_daemon.ui.access import PageAccess
from cryo_daemon.ui.rendering import render
from cryo_daemon.ui.upload import Reporting, Upload
from cryo_daemon.ui.views import activity, archive, conversation, downloads, search
from cryo_daemon.ui.views.actions import ACTIONS
from cryo_daemon.ui.visit import Download, Outcome, View, Visit
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.errors import BadInput, CryoError, NotFound, Refused

_T = TypeVar("_T")
_Handler = Callable[[Visit], View | Download | Outcome]

MAX_FORM_BYTES = 1 << 20
MAX_UPLOAD_BYTES = 64 << 30
MAX_DOWNLOAD_BYTES = 256 << 20
# A request for changes is answered after this long even if there are none.
_WAIT_SECONDS = 25

_VIEWS: dict[str, _Handler] = {
    "/": search.search,
    "/deleted": search.deleted,
    "/c/{id:path}": conversation.conversation,
    "/activity": activity.activity,
    "/file": activity.file,
    "/add": archive.add,
    "/status": archive.status,
    "/memories": archive.memories,
    "/part/facets": search.facets,
    "/part/messages": conversation.messages,
    "/part/message": conversation.message,
    "/part/step": conversation.step,
    "/part/matches": conversation.matches,
    "/part/outline": conversation.outline,
    "/part/relatives": conversation.relatives,
    "/part/resume": conversation.resume,
    "/part/memory": archive.memory,
    "/part/attachment": downloads.attachment,
}
_POSTS: dict[str, _Handler] = {
    **{f"/do/{name}": action for name, action in ACTIONS.items()},
    # It changes nothing, but a selection may be too long for an address.
    "/do/export": downloads.export,
}
_STATIC = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_STATUSES = {BadInput: 400, Refused: 403, NotFound: 404}
_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        b"form-action 'none'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (b"cache-control", b"no-store"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-dns-prefetch-control", b"off"),
]


class Host(Protocol):
    """What the page needs of the daemon."""

    vault: Vault
    access: PageAccess
    # How often the archive has changed.
    changes: int

    async def work(self, job: Callable[[Task], _T]) -> _T:
        """Run it in a thread, with a task that is cancelled when this call is."""

    async def until_change(self) -> None: ...

    def explain(self, error: Exception) -> Exception:
        """The error to show. A bug is logged too."""


class PageApp:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._static = {path.name: path for path in _STATIC.iterdir() if path.suffix in _TYPES}
        self._uploads: dict[str, Upload] = {}
        self._run_id = secrets.token_hex(4)
        self._public = Router(
            [
                Route("/static/{name}", self._static_file),
                Route("/do/sign-in", self._sign_in, methods=["POST"]),
                Route("/part/proof", self._proof),
            ],
            redirect_slashes=False,
            default=self._guarded,
        )
        self._private = Router(
            [
                *(Route(path, self._endpoint(view)) for path, view in _VIEWS.items()),
                *(Route(path, self._endpoint(action), methods=["POST"]) for path, action in _POSTS.items()),
                Route("/do/import", self._import, methods=["POST"]),
                Route("/part/progress", self._progress),
                Route("/part/changes", self._changes),
            ],
            redirect_slashes=False,
            default=_failure(NotFound("There is no such page."), 404),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *_HEADERS]}
            elif scope["method"] == "HEAD":
                message = {**message, "body": b""}
            await send(message)

        scope["path"], scope["body"] = unquote(scope["path"]), b""
        if scope["path"] != "/do/import":
            # Only once the body is read does the server notice that a browser has hung up.
            body = bytearray()
            while (message := await receive()).get("more_body") and len(body) <= MAX_FORM_BYTES:
                body += message["body"]
            if len(body) > MAX_FORM_BYTES:
                too_large = BadInput(f"A request may hold at most {MAX_FORM_BYTES >> 20} MB.")
                return await _failure(too_large, 413)(scope, receive, send_with_headers)
            scope["body"] = bytes(body)
        return await self._public(scope, receive, send_with_headers)

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        authorization = Request(scope).headers.get("authorization")
        if (
            authorization is None
            and scope["method"] == "GET"
            and not scope["path"].startswith(("/part/", "/do/"))
        ):
            await HTMLResponse(render(View("shell")))(scope, receive, send)
        elif self._host.access.admits(authorization or ""):
            await self._private(scope, receive, send)
        else:
            await _failure(Refused("This browser is not signed in. Run `cryo ui`."), 401)(
                scope, receive, send
            )

    async def _static_file(self, request: Request) -> Response:
        if path := self._static.get(request.path_params["name"]):
            return Response(await trio.Path(path).read_bytes(), media_type=_TYPES[path.suffix])
        return _failure(NotFound("There is no such file."), 404)

    async def _sign_in(self, request: Request) -> Response:
        assert request.client
        try:
            return _json(
                self._host.access.redeem(request.scope["body"].decode("latin-1"), request.client.port)
            )
        except Refused as refusal:
            return _failure(refusal, 403)

    async def _proof(self, request: Request) -> Response:
        return _json(self._host.access.proof(request.query_params.get("challenge", "")))

    async def _changes(self, request: Request) -> Response:
        """Answers with the archive's state as soon as that is not `since`."""
        with trio.move_on_after(_WAIT_SECONDS):
            if request.query_params.get("since") == self._state():
                await self._host.until_change()
        return _json(self._state())

    def _state(self) -> str:
        return f"{self._run_id}-{self._host.changes}"

    async def _progress(self, request: Request) -> Response:
        upload = self._uploads.get(request.query_params.get("upload", ""))
        return _json(upload and upload.position)

    async def _import(self, request: Request) -> Response:
        length = request.headers.get("content-length", "")
        if not length or "transfer-encoding" in request.headers or int(length) > MAX_UPLOAD_BYTES:
            limit = (
                f"An upload must state its length, of at most {MAX_UPLOAD_BYTES >> 30} GB. Use `cryo add`."
            )
            return _failure(BadInput(limit), 413)
        name = request.query_params.get("upload", "")
        self._uploads[name] = upload = Upload(request.receive)

        def store(visit: Visit) -> View:
            visit.task = Reporting(visit.task, upload)
            return archive.upload(visit, io.BufferedReader(upload))

        try:
            response = await self._answer(request, store, request.query_params)
            await upload.drain()
            return response
        finally:
            self._uploads.pop(name, None)

    def _endpoint(self, handler: _Handler) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            fields = QueryParams(request.scope["body"]) if request.method == "POST" else request.query_params
            return await self._answer(request, handler, fields)

        return endpoint

    async def _answer(self, request: Request, handler: _Handler, fields: QueryParams) -> Response:
        host, zone = self._host, request.headers.get("x-time-zone", "UTC")

        def job(task: Task) -> Response:
            visit = Visit(host.vault, task, request.scope["path"], fields, zone, host.access.homes)
            answer = handler(visit)
            if isinstance(answer, Download):
                return _download(answer, visit)
            if isinstance(answer, Outcome):
                return _json(answer)
            if visit.text("format") == "json":
                return _json({**answer.data, "damage": visit.damage})
            task.check()
            warning = render(View("damage", damage=visit.damage)) if visit.damage else ""
            return HTMLResponse((warning + render(answer, visit)).encode(errors="replace"))

        state = self._state()
        try:
            response = await host.work(job)
        except Exception as error:
            await trio.lowlevel.checkpoint()
            shown = host.explain(error)
            return _failure(shown, next((n for kind, n in _STATUSES.items() if isinstance(shown, kind)), 500))
        response.headers["x-state"] = state
        return response


def _download(download: Download, visit: Visit) -> Response:
    content = io.BytesIO()

    def write(data: bytes) -> None:
        if content.tell() + len(data) > MAX_DOWNLOAD_BYTES:
            raise BadInput(
                f"The page saves at most {MAX_DOWNLOAD_BYTES >> 20} MB at once. "
                "Use `cryo export` or `cryo attachments`."
            )
        content.write(data)

    download.produce(write)
    if visit.damage:
        raise CryoError(f"The file would be incomplete: {visit.damage[0]}. Run `cryo repair`.")
    # Whatever it is, no browser may take it for a page.
    disposition = f"attachment; filename*=UTF-8''{quote(download.name, safe='', errors='replace')}"
    return Response(
        content.getbuffer(), 200, {"content-disposition": disposition}, "application/octet-stream"
    )


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


def _failure(error: Exception, status: int) -> Response:
    return Response(str(error).encode(errors="replace"), status, media_type="text/plain")
