"""The one way out to a caller's standard output and error.

Text and style travel apart, as `Styled`s, until the last step. So whatever the text holds, only this module
writes escape sequences, and a terminal never gets a raw control character.
"""

from collections.abc import Iterable

import msgspec

from cryo_daemon.cli.caller import Caller
from cryo_daemon.cli.progress import Progress
from cryo_daemon.cli.render.wrapping import Styled as Styled
from cryo_daemon.cli.render.wrapping import wrapped
from cryo_daemon.text.printable import printable, printable_json

# Parameters of the terminal's SGR sequence. The basic colours follow the user's theme.
BOLD, DIM = "1", "2"
RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN = "31", "32", "33", "34", "35", "36"
MATCH = "1;33"

Piece = str | Styled


class Output:
    def __init__(self, caller: Caller, progress: Progress, *, error: bool) -> None:
        surroundings = caller.surroundings
        self._caller = caller
        self._progress = progress
        self._error = error
        self.is_terminal = surroundings.stderr_is_terminal if error else surroundings.stdout_is_terminal
        self.has_colour = (
            self.is_terminal
            and not surroundings.environ.get("NO_COLOR")
            and surroundings.environ.get("TERM") != "dumb"
        )
        self.width = surroundings.width
        self.lines_shown = 0
        # Scripts read the word "session" in lines that earlier releases printed to a pipe.
        self.conversation_noun = "conversation" if self.is_terminal else "session"

    def line(self, *pieces: Piece, hang: int | None = None) -> None:
        """Write the pieces and a newline. A terminal gets them wrapped, with a hanging indent of `hang`."""
        if self.is_terminal:
            self._paint(wrapped([*map(_printable, pieces), Styled("\n")], self.width - 1, hang))
        else:
            self.write(*pieces, "\n")

    def lines(self, lines: Iterable[str], *, hang: int | None = None) -> None:
        if listed := list(lines):
            self.line("\n".join(listed), hang=hang)

    def hint(self, advice: str) -> None:
        """A line for a person. A pipe does not get it."""
        if self.is_terminal:
            self.line(Styled(advice, DIM))

    def write(self, *pieces: Piece) -> None:
        """Write the pieces unwrapped. Only a piped standard output gets them verbatim."""
        if self.is_terminal or self._error:
            self._paint(map(_printable, pieces))
        else:
            texts = (piece if isinstance(piece, str) else piece.text for piece in pieces)
            # Surrogates stand for the bytes of an argument that was not UTF-8.
            self._send(b"".join([text.encode(errors="surrogateescape") for text in texts]))

    def json(self, value: object) -> None:
        """Write one compact line of JSON."""
        self.raw_json(msgspec.json.encode(value) + b"\n")

    def raw_json(self, data: bytes) -> None:
        """Write encoded JSON, cut at whole characters."""
        self._send(printable_json(data.decode()).encode() if self.is_terminal else data)

    def raw_text(self, data: bytes) -> None:
        """Write encoded text, cut at whole characters."""
        self._send(printable(data.decode()).encode() if self.is_terminal else data)

    def _paint(self, spans: Iterable[Styled]) -> None:
        painted = (
            f"\x1b[{style}m{text}\x1b[0m" if self.has_colour and style and text else text
            for text, style, _ in spans
        )
        text = "".join(painted)
        self.lines_shown += text.count("\n")
        self._send(text.encode())

    def _send(self, data: bytes) -> None:
        self._progress.clear()
        self._caller.write(data, error=self._error)


def _printable(piece: Piece) -> Styled:
    if isinstance(piece, str):
        return Styled(printable(piece))
    return Styled(printable(piece.text), piece.style, piece.whole)
