"""The tokens that replies used: how two readings of one reply merge, and a part's replies as columns.

Usage belongs to a conversation, not to a message. A source writes one reply as several rows, reports its
tokens before or after them, and reports subagents' replies whose text it does not have. So a delta carries
a list of replies beside its entries, and stored messages never change when their usage arrives.

A reply is known by a hash of its id at the source. Readings of it merge by taking the greatest of each count
and the earliest time, so the result does not depend on their order or their number.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from cryo_daemon.store import columns
from cryo_daemon.store.columns import Array
from cryo_daemon.store.records import MAX_TOKENS, Reply
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.text.times import storable
from cryo_protocol.sessions import TokenUsage

# The names of the counts, in the order of `Reply` and `TokenUsage`.
COUNTS = Reply.__struct_fields__[3:]
_KEY_SIZE = 8
_EXPORTED_KEY = re.compile(f"[0-9a-f]{{{2 * _KEY_SIZE}}}")
_MAX_MODEL_LENGTH = 200


def reply_of(usage: TokenUsage) -> Reply:
    id, created_at, model, *counts = structs.astuple(usage)
    key = bytes.fromhex(id) if _EXPORTED_KEY.fullmatch(id) else hashlib.sha256(id.encode()).digest()
    counts = [count if 0 <= count <= MAX_TOKENS else 0 for count in counts]
    return Reply(key[:_KEY_SIZE], storable(created_at), (model or "")[:_MAX_MODEL_LENGTH], *counts)


def usage_of(reply: Reply) -> TokenUsage:
    key, created_at, model, *counts = structs.astuple(reply)
    return TokenUsage(key.hex(), created_at, model or None, *counts)


def merge_into(known: dict[bytes, Reply], offered: Iterable[Reply]) -> list[Reply]:
    """Updates `known`. Returns the replies that were new to it or have changed."""
    changed = {}
    for reply in offered:
        old = known.get(reply.key)
        new = reply if old is None or old == reply else _merged(old, reply)
        if new != old:
            known[reply.key] = changed[reply.key] = new
    return list(changed.values())


def _merged(one: Reply, other: Reply) -> Reply:
    times = [time for time in (one.created_at, other.created_at) if time is not None]
    greatest = map(max, structs.astuple(one)[2:], structs.astuple(other)[2:])
    return Reply(one.key, min(times, default=None), *greatest)


class PackedUsage(Struct, array_like=True):
    """The payload of a segment's usage frame."""

    rows: bytes
    keys: bytes
    times: bytes
    model_names: list[str]
    models: bytes
    counts: list[bytes]


class UsageColumns(NamedTuple):
    """The replies of a part's deltas, in order of row. One that was read twice may be listed twice."""

    rows: Array
    keys: Array
    times: Array
    model_names: list[str]
    # Indexes into `model_names`.
    models: Array
    # One row for each of `COUNTS`.
    counts: Array

    @classmethod
    def of(cls, listed: list[tuple[int, Reply]]) -> "UsageColumns":
        """`listed` has each reply with the row of its delta."""
        names: dict[str, int] = {}
        models = columns.numbered((reply.model for _, reply in listed), names, np.int32)
        counts = np.array([structs.astuple(reply)[3:] for _, reply in listed], np.int32)
        return cls(
            np.array([row for row, _ in listed], np.int64),
            np.frombuffer(b"".join([reply.key for _, reply in listed]), "<u8"),
            np.array([NO_TIME if one.created_at is None else one.created_at for _, one in listed], np.int64),
            list(names),
            models,
            counts.reshape(-1, len(COUNTS)).T,
        )

    @classmethod
    def unpack(cls, packed: PackedUsage) -> "UsageColumns":
        """Raises `ValueError` or `IndexError` if the columns do not fit together."""
        usage = cls(
            columns.unpack_steps(packed.rows),
            np.frombuffer(packed.keys, "<u8"),
            columns.unpack_steps(packed.times),
            packed.model_names,
            columns.unpack(packed.models, np.int32),
            np.stack([columns.unpack(column, np.int32) for column in packed.counts]),
        )
        if {len(usage.rows), len(usage.times), len(usage.models)} != {len(usage.keys)}:
            raise ValueError("the columns of usage differ in length")
        if usage.counts.shape != (len(COUNTS), len(usage.keys)) or usage.models.max() >= len(
            usage.model_names
        ):
            raise ValueError("the columns of usage contradict each other")
        return usage

    def pack(self) -> PackedUsage:
        return PackedUsage(
            columns.pack_steps(self.rows),
            self.keys.tobytes(),
            columns.pack_steps(self.times),
            self.model_names,
            columns.pack(self.models),
            list(map(columns.pack, self.counts)),
        )

    def replies_in(self, rows: Array) -> Iterator[Reply]:
        starts = self.rows.searchsorted(rows)
        at = columns.ranges(starts, self.rows.searchsorted(rows, side="right") - starts)
        fields = (self.keys[at], self.times[at], self.models[at], self.counts[:, at].T)
        for key, time, model, counts in zip(*(column.tolist() for column in fields), strict=True):
            created_at = None if time == NO_TIME else time
            yield Reply(key.to_bytes(_KEY_SIZE, "little"), created_at, self.model_names[model], *counts)


NO_USAGE = UsageColumns.of([])
