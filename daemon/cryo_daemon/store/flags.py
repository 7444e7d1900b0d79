"""A document's flags, and the corrections that a head makes to them.

Entries never change, but what we know of them does: a newer importer may read a message as another role
or as hidden, and a conversation may turn out to be a fork of another. The head records this as runs of
message numbers. Readers lay the runs over the flags that the entries were stored with, so a correction
rewrites no segment and changes no address or identity.
"""

import numpy as np
from msgspec import structs

from cryo_daemon.store.columns import Array
from cryo_daemon.store.records import Correction, Entry, HeadRecord

# The low bits hold the role's code, or HEAD for a title.
ROLE_BITS = 0b111
HEAD = 7
HIDDEN = 8
BRANCH = 16
ECHO = 32
MUTED = 64
INHERITED = 128
# A deleted message has all of these. It is so neither counted, nor shown, nor a hit.
REMOVED = HIDDEN | ECHO | MUTED | INHERITED


def flags_of(entry: Entry) -> int:
    return entry.role | HIDDEN * entry.hidden | ECHO * entry.echo | MUTED * entry.muted


def with_flags(entry: Entry, flags: int) -> Entry:
    if flags & ~BRANCH == flags_of(entry):
        return entry
    return structs.replace(
        entry,
        role=flags & ROLE_BITS,
        hidden=bool(flags & HIDDEN),
        echo=bool(flags & ECHO),
        muted=bool(flags & MUTED),
        inherited=bool(flags & INHERITED),
    )


def corrections_of(head: HeadRecord) -> list[Correction]:
    """All that a head says about its entries' flags, in the form that a table stores."""
    return [
        *head.corrections,
        *((first, last, INHERITED) for first, last in head.inherited),
        *((first, last, REMOVED) for first, last in head.removed),
    ]


def corrected(flags: Array, numbers: Array, corrections: Array) -> Array:
    """The flags of the entries with these numbers. `corrections` has rows of (first, last, flags)."""
    kinds = corrections[:, 2]
    replaced, values = _look_up(corrections[kinds & INHERITED == 0], numbers)
    inherited, _ = _look_up(corrections[kinds == INHERITED], numbers)
    result: Array = np.where(replaced, values | flags & BRANCH, flags) | inherited * (HIDDEN | INHERITED)
    if len(removed := corrections[kinds == REMOVED]):
        result |= _look_up(removed, numbers)[0] * REMOVED
    return result.astype(np.uint8)


def compressed(by_number: dict[int, int]) -> tuple[Correction, ...]:
    """Runs of consecutive numbers that have the same flags."""
    runs: list[Correction] = []
    for number, flags in sorted(by_number.items()):
        if runs and runs[-1][1:] == (number - 1, flags):
            runs[-1] = (runs[-1][0], number, flags)
        else:
            runs.append((number, number, flags))
    return tuple(runs)


def _look_up(runs: Array, numbers: Array) -> tuple[Array, Array]:
    """Whether each number lies in one of the sorted runs, and that run's flags."""
    runs = np.concatenate([np.zeros((1, 3), np.int64), runs])
    _, last, flags = runs[runs[:, 0].searchsorted(numbers, side="right") - 1].T
    return (numbers <= last) & (numbers > 0), flags
