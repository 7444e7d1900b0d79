"""A dictionary is kept only where it saves more than it takes."""

import random

from cryo_daemon.store import dictionary

SAMPLE, SAMPLES = 64 << 10, 64


def test_text_that_repeats_across_blocks_gets_a_dictionary():
    choose = random.Random(1)
    lines = [choose.randbytes(64).hex().encode() for _ in range(2000)]
    samples = [b"".join(choose.choices(lines, k=SAMPLE // 128)) for _ in range(SAMPLES)]
    # A long stretch with nothing new in it must not end the training.
    samples[1:9] = [bytes(SAMPLE)] * 8
    trained = dictionary.train(samples, SAMPLE * SAMPLES)
    assert sum(line in trained for line in lines) > len(lines) / 2


def test_noise_gets_no_dictionary():
    choose = random.Random(1)
    assert dictionary.train([choose.randbytes(SAMPLE) for _ in range(SAMPLES)], SAMPLE * SAMPLES) is None
