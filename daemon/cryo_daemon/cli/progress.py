"""The `Task` that a command hands to the vault: a progress line on a terminal, and Ctrl-C."""

import time

from cryo_daemon.cli.caller import Caller
from cryo_daemon.text.printable import one_line, printable

# Work that ends within this time shows no progress line.
QUIET_SECONDS = 0.3
_REDRAW_SECONDS = 0.1
_BAR_CELLS = 30


class Progress:
    """Draws with a carriage return alone, so a command that is killed leaves the terminal as it was."""

    def __init__(self, caller: Caller) -> None:
        surroundings = caller.surroundings
        self._caller = caller
        self._wanted = (
            surroundings.stderr_is_terminal
            and surroundings.environ.get("TERM") != "dumb"
            and not surroundings.in_pager
        )
        self._cells = surroundings.width - 1
        self._started = time.monotonic()
        self._due = self._started + QUIET_SECONDS
        self._showing = False

    def check(self) -> None:
        self._caller.check()

    def progress(self, label: str, done: int, total: int | None) -> None:
        if not self._wanted or (now := time.monotonic()) < self._due:
            return
        from rich.cells import set_cell_size

        self._due = now + _REDRAW_SECONDS
        if total:
            share = min(done / total, 1)
            bar = ("━" * round(share * _BAR_CELLS)).ljust(_BAR_CELLS, "·")
            figures = f"{bar} {share:4.0%}" if self._cells > 2 * _BAR_CELLS else f"{share:4.0%}"
        else:
            figures = f"{done:,}"
        minutes, seconds = divmod(int(now - self._started), 60)
        line = f"{printable(one_line(label))}  {figures}  {minutes}:{seconds:02}"
        self._showing = True
        self._draw(set_cell_size(line, self._cells))

    def clear(self) -> None:
        """Make room for other output. The line comes back only once that output pauses."""
        if self._wanted:
            self._due = max(self._due, time.monotonic() + _REDRAW_SECONDS)
        if self._showing:
            self._showing = False
            self._draw(" " * self._cells)

    def _draw(self, line: str) -> None:
        self._caller.write(f"\r{line}\r".encode(), error=True)
        self._caller.flush()
