from collections.abc import Callable
from typing import NamedTuple

Span = tuple[int, int]


class Rule(NamedTuple):
    """One way to find a secret in UTF-8 text.

    `cue` is an RE2 pattern over bytes. `locate` gets the text and the span of one cue, and gives the span
    of the secret, if there is one. To keep a scan linear it may look only a bounded way beyond the cue,
    the span that it returns, or the next cue. Spans begin and end between characters.
    """

    kind: str
    cue: str
    locate: Callable[[bytes, int, int], Span | None]
