"""Showing a command's output a screen at a time. Only on request: a program at a terminal cannot press q."""

import contextlib
import os
import shlex
import subprocess
from collections.abc import Callable

from cryo_client._shim import Invocation, complain

# Pass colours through, and leave at once, with the text still on the screen, if it all fits.
_LESS = "FRX"


def paged(invocation: Invocation, command: Callable[[], int]) -> int:
    """Run `command` with its output going to the pager, laid out for the terminal. Returns its exit code."""
    on_windows = os.name == "nt"
    chosen = os.environ.get("CRYO_PAGER") or os.environ.get("PAGER") or ("more.com" if on_windows else "less")
    try:
        words = chosen if on_windows else shlex.split(chosen) or [chosen]
        pager = subprocess.Popen(words, stdin=subprocess.PIPE, env={"LESS": _LESS} | os.environ)
    except (OSError, ValueError) as error:
        complain(f"Cannot start the pager {chosen!r}: {getattr(error, 'strerror', error)}. Set CRYO_PAGER.")
        return 1
    assert pager.stdin
    # Errors follow the text into the pager, which would otherwise draw over them.
    screens = {descriptor: os.dup(descriptor) for descriptor in (1, 2) if os.isatty(descriptor)}
    invocation.keep_terminals()
    for descriptor in screens:
        os.dup2(pager.stdin.fileno(), descriptor)
    try:
        return command()
    except BrokenPipeError:
        return 0  # They have read enough.
    finally:
        for descriptor, screen in screens.items():
            os.dup2(screen, descriptor)
        pager.stdin.close()
        while pager.returncode is None:
            # Ctrl-C is the pager's to answer, and the terminal is its own until it leaves.
            with contextlib.suppress(KeyboardInterrupt):
                pager.wait()
