"""Finds every secret in a text, in linear time.

One pass of an RE2 set says which rules have a cue in the text. For most texts that is none, and the scan is
over. Only the rules that were named then run, each on its own.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import re2

from cryo_daemon.text.secrets import contexts, shapes

# Where secrets overlap, the earliest rule here gives its kind to the whole.
_RULES = [*shapes.RULES, *contexts.RULES, shapes.LONG_TOKEN]
_LONG_TOKEN = len(_RULES) - 1
_MARKER = re.compile(rb"\[redacted:[a-z-]{1,24}\]")


class Secret(NamedTuple):
    start: int
    end: int
    kind: str


class Scanner:
    """The rules, together with some secrets known by value."""

    def __init__(self, known: Iterable[bytes]) -> None:
        longest_first = sorted(known, key=len, reverse=True)
        self._known = _compile(b"|".join(map(re2.escape, longest_first))) if longest_first else None

    def suspects(self, data: bytes) -> bool:
        """False if neither `data` nor any run of its lines holds a secret."""
        return bool(_cued(data) or (self._known and self._known.search(data)))

    def find(self, data: bytes) -> list[Secret]:
        """The secrets in order, overlapping ones joined. What is already redacted is left alone."""
        cued = _cued(data)
        if not cued and not self._known:
            return []
        found = [(*span, rank) for rank in cued for span in _spans(rank, data)]
        found += [(*span, len(_RULES)) for span in self._known_spans(data)]
        if not found:
            return []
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
        return [
            Secret(start, end, _RULES[rank].kind if rank < len(_RULES) else "known")
            for start, end, rank in joined
        ]

    def _known_spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        position = 0
        while self._known and (match := self._known.search(data, position)):
            yield match.span()
            # Not from its end: another known secret may begin inside this one.
            position = match.start() + 1


def _cued(data: bytes) -> list[int]:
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


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = True
    options.log_errors = False
    # A ceiling, not an allocation. Thousands of known secrets do not compile under the default.
    options.max_mem = 64 << 20
    return options


def _compile(pattern: bytes) -> Any:
    return re2.compile(pattern, _options())


@cache
def _cue(rank: int) -> Any:
    return _compile(_RULES[rank].cue.encode())


@cache
def _cues() -> Any:
    cues = re2.Set.SearchSet(_options())
    for rule in _RULES:
        cues.Add((shapes.LONG_TOKEN_HINT if rule is shapes.LONG_TOKEN else rule.cue).encode())
    cues.Compile()
    return cues
