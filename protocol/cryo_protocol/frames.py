"""Everything that crosses the socket. A frame is a 4-byte big-endian length, then one of these.

A connection carries one request. The client sends `Hello` and the request at once. The daemon sends
`Welcome` *before* it starts on the request, so a client that saw none may safely send it again.

    Status   -> Reply
    Stop     -> the connection closes once the store's lock is free
    Call     -> Reply
    Run      -> any number of Output, Read (answered by Input) and Close; then Exit
    OpenMcp  -> McpTaken(0); then McpLine, McpTaken and McpReply for as long as both sides like

`Failure` may take the place of any answer. A client cancels by hanging up.

Frames are MessagePack arrays, and a reader ignores fields past those that it knows. `Hello`, `Welcome`,
`Failure`, `Status`, `Stop` and `Reply` never change, so that any version can ask after any other and
stop it. Paths and arguments travel as bytes, because they need not be UTF-8.
"""

from msgspec import Raw, Struct

from cryo_protocol import lite


class Frame(Struct, array_like=True):
    pass


class Hello(Frame, tag=lite.HELLO):
    protocol: int
    version: str


class Welcome(Frame, tag=lite.WELCOME):
    protocol: int
    version: str


class Failure(Frame, tag=lite.FAILURE):
    # The name of a class in `errors.py`.
    kind: str
    message: str


class Status(Frame, tag=lite.STATUS):
    pass


class Stop(Frame, tag=lite.STOP):
    pass


class Call(Frame, tag=lite.CALL):
    # One of the Structs in `requests.py`.
    request: Raw


class Reply(Frame, tag=lite.REPLY):
    result: Raw


class Origin(Struct, array_like=True):
    """The process that a shim runs in."""

    cwd: bytes
    store_as_given: bytes
    stdin_is_terminal: bool
    stdout_is_terminal: bool
    stderr_is_terminal: bool
    columns: int
    utc_offset: int
    environ: list[tuple[bytes, bytes]]


class Run(Frame, tag=lite.RUN):
    arguments: list[bytes]
    origin: Origin


class Output(Frame, tag=lite.OUTPUT):
    data: bytes
    error: bool


class Exit(Frame, tag=lite.EXIT):
    code: int


class Read(Frame, tag=lite.READ):
    """Asks for up to `size` bytes. Input is pulled, so a command takes none that it does not want."""

    # The daemon's number for the file, which the shim opens at its first mention.
    handle: int
    # "-" is standard input.
    path: bytes
    size: int


class Input(Frame, tag=lite.INPUT):
    # Empty at the end of the file.
    data: bytes
    # Why the file cannot be opened or read.
    problem: str | None


class Close(Frame, tag=lite.CLOSE):
    handle: int


class OpenMcp(Frame, tag=lite.OPEN_MCP):
    arguments: list[bytes]
    origin: Origin
    # The handshake that the AI client made with an earlier daemon. It is replayed, and not answered.
    handshake: list[bytes]


class McpLine(Frame, tag=lite.MCP_LINE):
    """One line from the AI client. The shim numbers lines from 1, and need not understand them."""

    serial: int
    line: bytes


class McpTaken(Frame, tag=lite.MCP_TAKEN):
    """Sent before work on a line starts, so a line that was never taken may be sent to the next daemon."""

    serial: int
    # The method's name, if the line is part of the handshake.
    handshake: str | None


class McpReply(Frame, tag=lite.MCP_REPLY):
    # The line that this settles, or 0.
    serial: int
    # Empty if that line needs no answer.
    line: bytes


Opening = Status | Stop | Call | Run | OpenMcp


class DaemonStatus(Struct, kw_only=True):
    """The answer to `Status`. Keys are only ever added, with defaults."""

    pid: int
    version: str
    store: str
    # False while the store's folder does not exist.
    store_is_open: bool
    address: str
    # False under `cryo daemon run`, which never idles out.
    on_demand: bool
    stopping: bool
    started_at: int
    clients: int
    # What each background service has to say, by name.
    services: dict[str, dict[str, object]] = {}
    problems: list[str] = []
