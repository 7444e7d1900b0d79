import os
import subprocess
import sys
from typing import Annotated

import typer

from cryo_daemon.cli.invocation import Invocation

# With no display, `webbrowser` would start a browser for terminals, which cannot show the page.
_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")


def ui(
    cli: Invocation,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the link.")] = False,
    stop: Annotated[
        bool, typer.Option("--stop", help="Stop serving the page, and sign every browser out.")
    ] = False,
) -> None:
    """Open the archive in your browser.

    The page is served on this machine only. Its link works once, within ten minutes. That browser then
    stays signed in, so its bookmarks work whenever the daemon runs.

    Examples:
        cryo ui
        cryo ui --no-open
    """
    from cryo_daemon.machine.agents import homes
    from cryo_protocol import calls, requests

    store = cli.surroundings.store
    if stop:
        was_open = store.exists() and calls.call(str(store), requests.ClosePage())
        cli.out.line("Closed the page." if was_open else "The page is not open.")
        return
    folders = {importer: os.fsencode(folder) for importer, folder in homes().items()}
    link = calls.call(str(store), requests.OpenPage(folders))
    cli.out.write(link, "\n")
    has_display = sys.platform in ("darwin", "win32") or any(map(os.environ.get, _DISPLAY_VARIABLES))
    if no_open or not has_display:
        cli.err.hint("Open this link in a browser on this machine. It works once, within ten minutes.")
        return
    # In a process of its own, because `webbrowser` waits for some browsers to exit. The link goes through a
    # pipe, since other users can read a command line.
    opener = subprocess.Popen(
        [sys.executable, "-I", "-c", "import webbrowser; webbrowser.open(input())"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert opener.stdin
    with opener.stdin:
        opener.stdin.write(f"{link}\n".encode())
    cli.err.hint("Opening it in your browser.")
