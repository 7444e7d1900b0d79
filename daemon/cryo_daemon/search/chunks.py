"""Cutting a long message into the stretches that each get a vector."""

import re

# About 110 tokens of English. Sentence models are trained on short texts, and blur long ones.
_CHUNK_BYTES = 512
# Best first: a paragraph's end, a sentence's, a word's.
_BREAKS = [re.compile(pattern, re.DOTALL) for pattern in (r".*\n\n", r".*(?:[.!?]\s|[。！？\n])", r".*\s")]


def chunks(text: str, most: int) -> list[tuple[int, str]]:
    """Each with its start, the first at 0. Of more than `most`, that many are kept, spread evenly."""
    if not text or text.isspace():
        return []
    width = _CHUNK_BYTES * len(text) // len(text.encode())
    bounds = [0]
    # The last may be longer, rather than leave a scrap.
    while len(text) - bounds[-1] > width * 5 // 4:
        low, high = bounds[-1] + width * 2 // 3, bounds[-1] + width
        found = next(filter(None, (pattern.match(text, low, high) for pattern in _BREAKS)), None)
        bounds.append(found.end() if found else high)
    count = len(bounds)
    bounds.append(len(text))
    kept = range(count) if count <= most else [step * (count - 1) // max(1, most - 1) for step in range(most)]
    return [(bounds[index], text[bounds[index] : bounds[index + 1]]) for index in kept]
