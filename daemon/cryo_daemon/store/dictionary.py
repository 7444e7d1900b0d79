"""A segment's trained zstd dictionary, and the parity that protects it.

Every block of the segment depends on the dictionary. So it is stored as 16 stripes and their XOR, and any one
of the 17 can be lost.
"""

import random
from collections.abc import Sequence

import numpy as np
import zstandard

from cryo_daemon.store import frames

STRIPES = 16
# A dictionary pays for itself up to about this share of the text, and up to `_MAX_BYTES`.
_SHARE_OF_TEXT = 1 / 12
# The minimum implies enough text to put a block between each two stripes.
_MIN_BYTES, _MAX_BYTES = 320 << 10, 4 << 20
# At low levels zstd indexes too little of a large dictionary to show what it is worth.
_TRIAL_LEVEL = 13
_TRIAL_SAMPLES = 64
_SLICE_BYTES = 8 << 10


def train(samples: Sequence[bytes], text_bytes: int, *, known_to_pay: bool = False) -> bytes | None:
    """A dictionary for blocks like these samples, or None if one would not save its own size.

    The trial that tells takes longer than the training, so a caller that knows can skip it.
    """
    size = min(_MAX_BYTES, int(text_bytes * _SHARE_OF_TEXT))
    if size < _MIN_BYTES:
        return None
    # The trainer stops for good at a stretch with nothing new in it, such as a log that repeats
    # itself. Short samples in random order leave no such stretch.
    slices = [one[at : at + _SLICE_BYTES] for one in samples for at in range(0, len(one), _SLICE_BYTES)]
    random.Random(0).shuffle(slices)
    try:
        trained = zstandard.train_dictionary(
            size, list(slices), k=1000, d=8, f=23, level=3, steps=1, split_point=1.0
        )
    except zstandard.ZstdError:  # Too few samples, or nothing that they share.
        return None
    if known_to_pay:
        return trained.as_bytes()
    plain = zstandard.ZstdCompressor(_TRIAL_LEVEL)
    helped = zstandard.ZstdCompressor(_TRIAL_LEVEL, dict_data=trained)
    tried = samples[:: max(1, len(samples) // _TRIAL_SAMPLES)]
    saved = sum(len(plain.compress(sample)) - len(helped.compress(sample)) for sample in tried)
    cost = len(plain.compress(trained.as_bytes())) * (1 + 1 / STRIPES)
    return trained.as_bytes() if saved * text_bytes / sum(map(len, tried)) > cost else None


def to_stripes(dictionary: bytes, level: int) -> list[bytes]:
    """The payloads of the stripe frames. Each starts with its own number; the last is the parity."""
    packed = frames.compress(dictionary, level)
    packed = len(packed).to_bytes(4, "little") + packed
    grid = np.frombuffer(packed + bytes(-len(packed) % STRIPES), np.uint8).reshape(STRIPES, -1)
    return [
        bytes([number]) + row.tobytes() for number, row in enumerate([*grid, np.bitwise_xor.reduce(grid)])
    ]


def from_stripes(payloads: Sequence[bytes], where: str) -> bytes | None:
    """Reassemble the dictionary from its undamaged stripes. Returns None if they are too few."""
    stripes = {payload[0]: payload[1:] for payload in payloads if payload and payload[0] <= STRIPES}
    if len(stripes) < STRIPES or len(set(map(len, stripes.values()))) > 1:
        return None
    for missing in set(range(STRIPES)) - set(stripes):
        rest = [np.frombuffer(stripe, np.uint8) for stripe in stripes.values()]
        stripes[missing] = np.bitwise_xor.reduce(rest).tobytes()
    packed = b"".join(stripes[number] for number in range(STRIPES))
    return frames.decompress(packed[4 : 4 + int.from_bytes(packed[:4], "little")], where)
