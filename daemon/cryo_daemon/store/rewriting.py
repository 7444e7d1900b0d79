"""Rewriting segments into one: to merge them, to pack them densely, or to change what they hold."""

import random
from collections.abc import Callable, Iterator, Sequence

from msgspec.msgpack import encode

from cryo_daemon.store import dictionary
from cryo_daemon.store.columns import Array
from cryo_daemon.store.conversation import ask_for_repair
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.ordering import rows_in_order
from cryo_daemon.store.records import Delta
from cryo_daemon.store.segment import Segment
from cryo_daemon.store.segment_writer import FAST_BLOCK_BYTES, Packing, joined, write_segment
from cryo_protocol.errors import Damaged

# Returns what to write in place of a delta, or None to drop it. It must not change its argument.
Revise = Callable[[Delta], Delta | list[Delta] | None]

_SAMPLED_BYTES, _PROVISIONAL_SAMPLED_BYTES = 64 << 20, 32 << 20


def rewrite(
    disk: Disk,
    name: str,
    segments: Sequence[Segment],
    *,
    chunk_kb: int = 0,
    provisional: bool = False,
    threads: int = 1,
    ranks: Array | None = None,
    revise: Revise | None = None,
    salvage: bool = False,
    progress: Callable[[int], None] = lambda done: None,
) -> None:
    """Write the temporary file `name`, densely if `chunk_kb` is given. `progress` gets the text bytes done.

    A `provisional` rewrite of dense segments takes a tenth of the time, and leaves them to be packed again.

    Raises `Damaged` unless asked to `salvage`, which leaves damaged deltas out. The dictionary is always
    trained again, on the revised text, so nothing that `revise` removes can survive in it.
    """
    if not salvage and (losses := [loss for segment in segments for loss in segment.losses]):
        ask_for_repair(losses[0])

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
                ask_for_repair(damage)
            if revised := revise(delta) if revise else delta:
                yield from revised if isinstance(revised, list) else [revised]

    trained = None
    # A provisional rewrite takes over the old segments' verdict on whether a dictionary pays.
    if chunk_kb and (not provisional or any(segment.has_dictionary for segment in segments)):
        sampled = _PROVISIONAL_SAMPLED_BYTES if provisional else _SAMPLED_BYTES
        share = sampled / max(1, sum(segment.text_bytes for segment in segments))
        trained = dictionary.train(
            *_samples(deltas(lambda done: progress(0)), share), known_to_pay=provisional
        )
    replaces = [segment.origin.stamp for segment in segments]
    packing = Packing(chunk_kb, trained, threads, provisional)
    write_segment(disk, name, joined(deltas(progress)), replaces, packing)


def _samples(deltas: Iterator[Delta], share: float) -> tuple[list[bytes], int]:
    """Block-sized samples of about this share of the encoded deltas, and the size of all the deltas."""
    generator = random.Random(0)
    samples: list[bytes] = []
    pending, total = bytearray(), 0
    for delta in deltas:
        pending += encode(delta)
        whole = len(pending) - len(pending) % FAST_BLOCK_BYTES
        for start in range(0, whole, FAST_BLOCK_BYTES):
            if generator.random() < share:
                samples.append(bytes(pending[start : start + FAST_BLOCK_BYTES]))
        del pending[:whole]
        total += whole
    return samples, total + len(pending)
