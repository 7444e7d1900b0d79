"""Rewriting segments into one: to merge them, to pack them densely, or to change what they hold."""

import random
from collections.abc import Callable, Iterator, Sequence

from msgspec.msgpack import encode

from cryo_daemon.store import dictionary
from cryo_daemon.store.columns import Array
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.ordering import rows_in_order
from cryo_daemon.store.records import Delta
from cryo_daemon.store.segment import Segment
from cryo_daemon.store.segment_writer import FAST_BLOCK_BYTES, Packing, joined, write_segment
from cryo_protocol.errors import Damaged

# Gives the delta or deltas to write in another's place, or None to drop it. It must not change its argument.
Revise = Callable[[Delta], Delta | list[Delta] | None]

_SAMPLED_BYTES = 64 << 20
_ADVICE = "Run `cryo repair`, then try again."


def rewrite(
    disk: Disk,
    name: str,
    segments: Sequence[Segment],
    *,
    chunk_kb: int = 0,
    threads: int = 1,
    ranks: Array | None = None,
    revise: Revise | None = None,
    salvage: bool = False,
    progress: Callable[[int], None] = lambda done: None,
) -> None:
    """Write the draft `name`, densely if `chunk_kb` is given. `progress` hears of the bytes of text done.

    Raises `Damaged` unless asked to `salvage`, which leaves damaged deltas out. A dictionary is always
    trained afresh, on revised text, so nothing that `revise` removes can live on in one.
    """
    if not salvage and (losses := [loss for segment in segments for loss in segment.losses]):
        raise Damaged(f"{losses[0]}. {_ADVICE}")

    def deltas(report: Callable[[int], None]) -> Iterator[Delta]:
        done = 0
        for segment, row in rows_in_order(segments, ranks):
            done += segment.table.rows.text_bytes.item(row)
            report(done)
            try:
                delta = segment.delta(row)
            except Damaged as damage:
                if salvage:
                    continue
                raise Damaged(f"{damage}. {_ADVICE}") from None
            if revised := revise(delta) if revise else delta:
                yield from revised if isinstance(revised, list) else [revised]

    trained = None
    if chunk_kb:
        share = _SAMPLED_BYTES / max(1, sum(segment.text_bytes for segment in segments))
        trained = dictionary.train(*_samples(deltas(lambda done: progress(0)), share))
    replaces = [segment.origin.stamp for segment in segments]
    write_segment(disk, name, joined(deltas(progress)), replaces, Packing(chunk_kb, trained, threads))


def _samples(deltas: Iterator[Delta], share: float) -> tuple[list[bytes], int]:
    """About this share of the deltas' bytes, cut like blocks; and how many bytes there are in all."""
    choose = random.Random(0)
    samples: list[bytes] = []
    held, total = bytearray(), 0
    for delta in deltas:
        held += encode(delta)
        whole = len(held) - len(held) % FAST_BLOCK_BYTES
        for start in range(0, whole, FAST_BLOCK_BYTES):
            if choose.random() < share:
                samples.append(bytes(held[start : start + FAST_BLOCK_BYTES]))
        del held[:whole]
        total += whole
    return samples, total + len(held)
