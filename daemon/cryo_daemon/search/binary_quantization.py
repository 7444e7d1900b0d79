"""Storing a vector as one sign bit a dimension, and estimating its cosine with a query that keeps its floats.

All of a model's vectors lean one way, which would waste bits, so a centre is subtracted first. It is the mean
of the sample sentences below, not of the user's messages. So it is right from the first message on, and holds
nothing that a purge would have to remove.

The dot product of a query and a vector of signs is a sum over the vector's bytes. For each byte, the 256
possible terms are computed once a query, and scoring is then one table lookup a byte.
"""

import math
from collections.abc import Callable

import numpy as np

from cryo_daemon.store.columns import Array

_SAMPLES = """\
Can you help me plan a week in Portugal on a small budget?
The function returns null when the list is empty, so check its length first.
My daughter turns six on Saturday and wants a dinosaur cake.
Explain how vaccines train the immune system.
Sure! Here are some tips for keeping houseplants alive in winter.
Write a polite email asking my landlord to repair the heating.
The Roman Republic collapsed after decades of civil war.
I ran ten kilometres this morning and my knee hurts.
Why does my Docker container exit as soon as it starts?
Interest compounds, so paying off the loan early saves money.
Translate this paragraph into French, please.
What is a good book to read after finishing Dune?
Simmer the lentils with cumin and garlic for twenty minutes.
I apologise for the confusion in my previous answer.
The derivative of a product follows from the chain rule and logarithms.
We need a marketing plan for the launch in September.
I have been feeling anxious since I changed jobs.
Compare these two cameras for wildlife photography.
The contract may be ended by either party with thirty days' notice.
Thanks, that worked. What should I do next?
Once upon a time, a dragon guarded a lonely lighthouse.
Select the customers whose orders total more than a thousand.
How do I teach my puppy to stop pulling on the lead?
Rising sea levels threaten coastal cities and farmland.
Which chords go well with a melody in D minor?
The home team won the final in extra time.
Summarise the main arguments of this article in three points.
My car makes a grinding noise when I brake.
Is free will compatible with determinism?
I just bought a blue sofa and need a rug to match.
The model overfits, so add dropout or gather more training data.
Voters will elect a new parliament next spring.
Give me ideas for a lesson on fractions for nine-year-olds.
Black holes form when massive stars run out of fuel.
What should I wear to an outdoor wedding?
The tests pass now, and I have committed the change.
Local festivals keep the region's traditions and crafts alive.
How do I beat the last boss in this game?
My phone will not connect to the wireless network.
A good manager listens, sets clear goals and gives honest feedback.
""".splitlines()

# `_SIGNS[bit, value]` is +1 if that bit is set in a byte of that value, else -1.
_SIGNS = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0).astype(np.float32) * 2 - 1


def centre_of(embed: Callable[[str], Array]) -> bytes:
    centre: bytes = np.mean([embed(sample) for sample in _SAMPLES], axis=0).astype("<f4").tobytes()
    return centre


def signs(vector: Array, centre: bytes) -> bytes:
    return np.packbits(vector > np.frombuffer(centre, "<f4")).tobytes()


def cosines(query: Array, centre: bytes, bits: Array) -> Array:
    """Estimate the cosine between the centred query and each column of `bits`."""
    direction = query - np.frombuffer(centre, "<f4")
    # A unit vector's dot product with its own signs is about sqrt(2d/π), which is scaled to 1.
    direction /= (np.linalg.norm(direction) or 1) * math.sqrt(2 * len(direction) / math.pi)
    tables = np.pad(direction, (0, -len(direction) % 8)).reshape(-1, 8) @ _SIGNS
    total = np.zeros(bits.shape[1], np.float32)
    for table, column in zip(tables, bits, strict=True):
        total += table.take(column, mode="clip")
    return total
