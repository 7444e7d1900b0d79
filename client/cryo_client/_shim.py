"""What the shims share: finding the store, describing the caller, and writing and exiting plainly.

A command should take little longer than an empty Python, so no module that a shim loads on its way to
the daemon may import anything that is not built in. A test holds that.
"""

import os
import sys
import time

from cryo_protocol.address import choose_store, locate_store

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_FORWARDED_VARIABLES = ("TZ", "TERM", "COLORTERM", "NO_COLOR", "FORCE_COLOR")
BAD_USAGE, _PIPE_CLOSED = 2, 141

if sys.platform == "win32":
    from cryo_client import _windows

    _INTERRUPTED, is_terminal, write = _windows.INTERRUPTED, _windows.is_terminal, _windows.write
else:
    _INTERRUPTED, is_terminal = 130, os.isatty

    def write(descriptor: int, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(descriptor, rest) :]
            except BlockingIOError:
                # Some parents, Node among them, leave their pipes non-blocking.
                import select

                select.select([], [descriptor], [])


class Invocation:
    """A command line, with `--db` taken out from wherever it stood."""

    def __init__(self, words: list[str]) -> None:
        self.arguments: list[str] = []
        given = None
        rest = iter(words)
        for word in rest:
            if word == "--":
                self.arguments += [word, *rest]
            elif word == "--db" or word.startswith("--db="):
                given = next(rest, "") if word == "--db" else word.removeprefix("--db=")
                if not given:
                    complain("Option '--db' needs the path of a folder.")
                    # Claude Code takes a hook's exit code 2 as an order to block the user's prompt.
                    os._exit(0 if "hook" in self.arguments[:1] else BAD_USAGE)
            else:
                self.arguments.append(word)
        self.store_as_given = choose_store(given)
        self.store = locate_store(self.store_as_given)
        self._kept: tuple[list[bool], int] | None = None

    def has_flag(self, *flags: str) -> bool:
        for word in self.arguments:
            if word == "--" or word in flags:
                return word != "--"
        return False

    def keep_terminals(self) -> None:
        """Remember the terminals as they are now, before output is redirected to a pager."""
        self._kept = _terminals()

    def origin(self) -> list[object]:
        """The fields of `frames.Origin`."""
        terminals, columns = self._kept or _terminals()
        environ = [
            [os.fsencode(name), os.fsencode(os.environ[name])]
            for name in os.environ
            if name in _FORWARDED_VARIABLES or name.startswith("CRYO_")
        ]
        if self._kept:
            environ.append([b"CRYO_IN_PAGER", b"1"])
        return [
            os.fsencode(_working_folder()),
            os.fsencode(self.store_as_given),
            *terminals,
            columns,
            time.localtime().tm_gmtoff,
            environ,
        ]


def _working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        # It was removed. Commands that name no relative path still work.
        return os.environ.get("PWD") or os.devnull


def _terminals() -> tuple[list[bool], int]:
    """Whether each standard stream is a terminal, and how wide."""
    terminals = [is_terminal(descriptor) for descriptor in (0, 1, 2)]
    return terminals, _columns(terminals)


def _columns(terminals: list[bool]) -> int:
    wanted = os.environ.get("COLUMNS", "")
    if wanted.isdecimal() and len(wanted) < 5 and int(wanted):
        return int(wanted)
    for descriptor in (1, 2):
        if terminals[descriptor]:
            return os.get_terminal_size(descriptor).columns or 80
    return 80


def complain(message: str) -> None:
    text = f"Error: {message}"
    if is_terminal(2) and "\n" not in text:
        import textwrap

        width = max(_terminals()[1], 20) - 1
        text = textwrap.fill(
            text, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
        )
    write(2, f"{text}\n".encode(errors="backslashreplace"))


def run_and_exit(action: "Callable[[], int]") -> None:
    """End the process with the action's exit code, skipping the interpreter's slow teardown."""
    if None in (sys.stdin, sys.stdout, sys.stderr):
        # Fill the closed streams, or the socket would be given one of their descriptors.
        while os.open(os.devnull, os.O_RDWR) < 2:
            pass
    try:
        code = action()
    except BrokenPipeError:
        code = _PIPE_CLOSED
    except KeyboardInterrupt:
        code = _die_of_interrupt()
    except Exception as error:
        from cryo_protocol.errors import CryoError

        if not isinstance(error, CryoError | OSError):
            raise
        file, cause = getattr(error, "filename", None), getattr(error, "strerror", None) or str(error)
        complain(f"{file}: {cause}" if file else cause)
        code = 1
    os._exit(code)


def _die_of_interrupt() -> int:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if is_terminal(2) and os.environ.get("TERM") != "dumb":
        # The command may have been cut off with a colour on, or the cursor hidden by a progress bar.
        write(2, b"\x1b[0m\x1b[?25h\n")
    if sys.platform != "win32":
        # A shell stops its loop or script only if the command died of the signal.
        signal.raise_signal(signal.SIGINT)
    return _INTERRUPTED
