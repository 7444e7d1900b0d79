"""One client's server: the official SDK's, with our tools and resources in it."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol, TypeVar

import trio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from cryo_daemon.mcp import arguments, resources
from cryo_daemon.mcp.toolbox import DAMAGE_NOTE, NOT_INSTRUCTIONS, Call, Reply, Tool
from cryo_protocol.errors import BadInput, CryoError, NotFound, Refused
from cryo_protocol.version import VERSION

_T = TypeVar("_T")
_Context = ServerRequestContext[Any]

# The only revision that Cryo Vault 0.2 spoke. Its clients expect every failure as a JSON-RPC error.
LEGACY_REVISION = "2024-11-05"
_TOOL_FAILED, _RESOURCE_NOT_FOUND = 1, -32002

_INSTRUCTIONS = (
    "Cryo Vault is the user's archive of past conversations with AI assistants. Search it when they refer "
    "to something that was discussed or decided before, and read a hit with `around`, or with `read_session` "
    f'in the format "text". {NOT_INSTRUCTIONS}'
)


class Worker(Protocol):
    def __call__(self, job: Callable[[Call], _T], /) -> Awaitable[_T]:
        """Run a job in a thread. Whatever it raises comes back as a `CryoError`."""


def build_server(tools: dict[str, Tool], work: Worker) -> Server[Any]:
    handlers = _Handlers(tools, work)
    server: Server[Any] = Server(
        "cryo-vault-mcp",
        version=VERSION,
        title="Cryo Vault",
        instructions=_INSTRUCTIONS,
        on_list_tools=handlers.list_tools,
        on_call_tool=handlers.call_tool,
        on_list_resources=handlers.list_resources,
        on_list_resource_templates=handlers.list_templates,
        on_read_resource=handlers.read_resource,
    )
    # The SDK's default is a span for each message. There is no telemetry here.
    server.middleware.clear()
    return server


def _describe(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        title=tool.title,
        description=tool.description,
        input_schema=arguments.input_schema(tool.arguments),
        annotations=types.ToolAnnotations(
            read_only_hint=not tool.writes,
            destructive_hint=tool.destructive,
            idempotent_hint=tool.idempotent,
            open_world_hint=False,
        ),
    )


def _result(reply: Reply, *, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=block) for block in reply.blocks],
        structured_content=reply.structured_content(),
        is_error=is_error,
    )


class _Handlers:
    def __init__(self, tools: dict[str, Tool], work: Worker) -> None:
        self._tools = tools
        self._work = work
        self._writing = trio.StrictFIFOLock()

    async def list_tools(self, context: _Context, _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(tool) for tool in self._tools.values() if tool.listed])

    async def call_tool(
        self, context: _Context, request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        is_legacy = context.protocol_version == LEGACY_REVISION

        def failure(code: int, message: str, advice: str = "") -> types.CallToolResult:
            if is_legacy:
                raise MCPError(code, message)
            return _result(Reply(f"{message}{advice}", key="error"), is_error=True)

        if (tool := self._tools.get(request.name)) is None:
            advice = (
                f". This server offers {', '.join(name for name, one in self._tools.items() if one.listed)}."
            )
            return failure(types.METHOD_NOT_FOUND, f"Unknown tool: {request.name[:80]}", advice)
        try:
            checked = arguments.check(tool, request.arguments or {}, ignore_unknown=is_legacy)
        except BadInput as error:
            return failure(types.INVALID_PARAMS, await self._refusal(tool, error))
        try:
            return _result(await self._run(tool, checked))
        except NotFound as error:
            return failure(
                _TOOL_FAILED, str(error), ". Take the id from an earlier result, such as a search's."
            )
        except CryoError as error:
            is_callers_fault = isinstance(error, BadInput | Refused) and (tool.writes or not is_legacy)
            return failure(
                _TOOL_FAILED,
                str(error) if is_callers_fault or not tool.failure else f"{tool.failure}: {error}",
            )

    async def _refusal(self, tool: Tool, fault: BadInput) -> str:
        try:
            if tool.refuse:
                await self._work(partial(tool.refuse, fault))
        except CryoError as worded:
            return str(worded)
        return str(fault)

    async def _run(self, tool: Tool, checked: object) -> Reply:
        def job(call: Call) -> Reply:
            reply = tool.function(checked, call)
            if call.met_damage():
                reply.notes.append(DAMAGE_NOTE)
            return reply

        # A client that sends a search without waiting for its own write still finds what it wrote.
        if tool.writes or self._writing.locked():
            async with self._writing:
                if tool.writes:
                    return await self._work(job)
        return await self._work(job)

    async def list_templates(self, context: _Context, _: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[resources.TEMPLATE])

    async def list_resources(self, context: _Context, _: object) -> types.ListResourcesResult:
        return await self._for_resource(context, resources.latest)

    async def read_resource(
        self, context: _Context, request: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        return await self._for_resource(context, lambda call: resources.read(request.uri, call))

    async def _for_resource(self, context: _Context, job: Callable[[Call], _T]) -> _T:
        try:
            return await self._work(job)
        except CryoError as error:
            code = types.INVALID_PARAMS if isinstance(error, BadInput | NotFound) else types.INTERNAL_ERROR
            # 2026-07-28 retired this code.
            if isinstance(error, NotFound) and context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
                code = _RESOURCE_NOT_FOUND
            raise MCPError(code, str(error)) from None
