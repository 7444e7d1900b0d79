"""Replaces every secret in a text by a marker, in linear time.

One pass of an RE2 set says which rules have a cue in the text. For most texts that is none, and the scan is
over. Only the rules that were named then run, each on its own.
"""

import io
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import re2

from cryo_daemon.text.secrets import contexts, shapes

# Where secrets overlap, the earliest rule here gives its kind to the whole.
_RULES = [*shapes.RULES, *contexts.RULES, shapes.LONG_TOKEN]
KINDS = [*(rule.kind for rule in _RULES), "known"]
_LONG_TOKEN = len(_RULES) - 1
_MARKER = re.compile(rb"\[redacted:[a-z-]{1,24}\]")

_OPTIONS = re2.Options()
_OPTIONS.encoding = re2.Options.Encoding.LATIN1
_OPTIONS.never_capture = True
_OPTIONS.log_errors = False
# This is a limit, not an allocation. Thousands of known secrets do not compile under the default.
_OPTIONS.max_mem = 64 << 20


class Scanner:
    """The rules, together with some secrets known by value."""

    def __init__(self, known: Iterable[bytes]) -> None:
        pattern = b"|".join(map(re2.escape, sorted(known, key=len, reverse=True)))
        self._known = re2.compile(pattern, _OPTIONS) if pattern else None

    def may_match(self, data: bytes) -> bool:
        """False if neither `data` nor any run of its lines holds a secret."""
        return bool(_matching_rules(data) or (self._known and self._known.search(data)))

    def redact(self, data: bytes) -> bytes:
        """The same object if it holds no secret. Overlapping secrets get one marker, and old markers stay."""
        found = [(*span, rank) for rank in _matching_rules(data) for span in _spans(rank, data)]
        position = 0
        while self._known and (match := self._known.search(data, position)):
            found.append((match.start(), match.end(), len(_RULES)))
            position = match.start() + 1  # Another known secret may begin inside this one.
        if not found:
            return data
        markers = [marker.span() for marker in _MARKER.finditer(data)]
        joined: list[tuple[int, int, int]] = []
        for start, end, rank in sorted(found):
            nearest = bisect_right(markers, (end, 0)) - 1
            if nearest >= 0 and markers[nearest][1] > start:
                continue
            if joined and start < joined[-1][1]:
                start, earlier_end, earlier_rank = joined.pop()
                end, rank = max(end, earlier_end), min(rank, earlier_rank)
            joined.append((start, end, rank))
        return _with_markers(data, joined) if joined else data


def _with_markers(data: bytes, secrets: list[tuple[int, int, int]]) -> bytes:
    # A view and a buffer spare a huge text two more copies.
    view, redacted, position = memoryview(data), io.BytesIO(), 0
    for start, end, rank in secrets:
        redacted.writelines((view[position:start], f"[redacted:{KINDS[rank]}]".encode()))
        position = end
    redacted.write(view[position:])
    return redacted.getvalue()


def _matching_rules(data: bytes) -> list[int]:
    ranks: list[int] = _cues().Match(data) or []
    if _LONG_TOKEN in ranks and not shapes.has_long_run(data):
        ranks.remove(_LONG_TOKEN)
    return ranks


def _spans(rank: int, data: bytes) -> Iterator[tuple[int, int]]:
    cue, locate = _cue(rank), _RULES[rank].locate
    position = 0
    while match := cue.search(data, position):
        position = match.end()
        if span := locate(data, *match.span()):
            yield span
            position = max(position, span[1])


@cache
def _cue(rank: int) -> Any:
    return re2.compile(_RULES[rank].cue.encode(), _OPTIONS)


@cache
def _cues() -> Any:
    cues = re2.Set.SearchSet(_OPTIONS)
    for rule in _RULES:
        cues.Add((shapes.LONG_TOKEN_HINT if rule is shapes.LONG_TOKEN else rule.cue).encode())
    cues.Compile()
    return cues
