"""`cryo`: forwards a command line to the daemon, and relays its output, input and exit code."""

import os
import sys

from cryo_client._shim import Invocation, is_terminal, run_and_exit, write
from cryo_protocol import link, lite

# These concern the caller's machine or the daemon itself, so they must not start one.
# `pick` needs the caller's keyboard and `ui` its browser. They start the daemon themselves.
_LOCAL_COMMANDS = (
    "help",
    "completion",
    "importers",
    "daemon",
    "setup",
    "doctor",
    "rules",
    "restore",
    "pick",
    "ui",
)
# The commands that have `--pager`.
PAGED_COMMANDS = ("around", "commands", "drill", "files", "first", "fixes", "last", "search", "show")


def main() -> None:
    run_and_exit(lambda: _route_through_pager(Invocation(sys.argv[1:])))


def main_mcp() -> None:
    words = sys.argv[1:]
    run_and_exit(lambda: _route(Invocation(words if words in (["-V"], ["--version"]) else ["mcp", *words])))


def _route_through_pager(invocation: Invocation) -> int:
    wanted = os.environ.get("CRYO_PAGER") or invocation.has_flag("--pager")
    if wanted and "".join(invocation.arguments[:1]) in PAGED_COMMANDS and is_terminal(1):
        from cryo_client._pager import paged

        return paged(invocation, lambda: _route(invocation))
    return _route(invocation)


def _route(invocation: Invocation) -> int:
    command = invocation.arguments[0] if invocation.arguments else "help"
    if command in _LOCAL_COMMANDS or command.startswith("-") or invocation.has_flag("-h", "--help"):
        return _run_here(invocation, None)
    if invocation.arguments[:2] in (
        ["sync", "init"],
        ["sync", "join"],
    ):  # They read the caller's credentials.
        return _run_here(invocation, None)
    if command in ("hook", "statusline"):
        from cryo_client._hook import run

        return run(invocation)
    if command == "mcp":
        from cryo_client._mcp import serve

        return serve(invocation)
    try:
        connection = send(invocation)
    except Exception as error:
        from cryo_protocol.errors import CryoError, Refused

        if isinstance(error, Refused):
            return _run_here(invocation, str(error))
        if isinstance(error, CryoError) and command == "recall" and "--json" in invocation.arguments:
            import json

            # Its callers read every failure from standard output.
            write(1, json.dumps({"ok": False, "error": str(error), "kind": "db"}).encode() + b"\n")
        raise
    return relay(connection)


def _run_here(invocation: Invocation, refusal: str | None) -> int:
    from cryo_daemon import local

    return local.run(invocation.arguments, invocation.store, invocation.origin(), refusal)


def send(invocation: Invocation, timeout: float = link.PATIENCE) -> link.Link:
    request = [lite.RUN, [os.fsencode(word) for word in invocation.arguments], invocation.origin()]
    return link.request(invocation.store, lite.encode(request), timeout)


def relay(connection: link.Link) -> int:
    """Serve a running command until it ends. Returns its exit code."""
    files: dict[int, int] = {}
    while True:
        tag, *fields = connection.receive()
        if tag == lite.OUTPUT:
            write(2 if fields[1] else 1, fields[0])
        elif tag == lite.EXIT:
            return int(fields[0])
        elif tag == lite.READ:
            _send_file_chunk(connection, files, *fields[:3])
        elif tag == lite.CLOSE and (descriptor := files.pop(fields[0], 0)):
            link.transport.close(descriptor)


def _send_file_chunk(
    connection: link.Link, files: dict[int, int], handle: int, path: bytes, size: int
) -> None:
    try:
        if handle not in files:
            files[handle] = 0 if path == b"-" else os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        # Watch the daemon too: a pipe may stay silent for ever.
        if not link.transport.wait(connection.channel, files[handle])[1]:
            return
        answer = [lite.INPUT, link.transport.read(files[handle], size), None]
    except OSError as error:
        answer = [lite.INPUT, b"", error.strerror]
    connection.send(lite.encode(answer))
