"""Cutting a long message into the chunks that each get a vector.

A chunk ends at the best break in the last third of its width. The width is set in bytes, which follow a
model's tokens across scripts better than characters do.
"""

import re

# About 110 tokens of English. Sentence models are trained on short texts, and blur long ones.
_CHUNK_BYTES = 512
# The breaks, best first: the end of a paragraph, of a sentence, and of a word.
_BREAKS = [re.compile(pattern, re.DOTALL) for pattern in (r".*\n\n", r".*(?:[.!?]\s|[。！？\n])", r".*\s")]


def chunks(text: str, limit: int) -> list[tuple[int, str]]:
    """Each chunk with its offset. If there are more than `limit`, that many are kept, spread evenly."""
    if not text or text.isspace():
        return []
    width = _CHUNK_BYTES * len(text) // len(text.encode())
    bounds = [0]
    # The last chunk may be a quarter longer, so that no scrap is left over.
    while len(text) - bounds[-1] > width * 5 // 4:
        low, high = bounds[-1] + width * 2 // 3, bounds[-1] + width
        found = next(filter(None, (pattern.match(text, low, high) for pattern in _BREAKS)), None)
        bounds.append(found.end() if found else high)
    count = len(bounds)
    bounds.append(len(text))
    kept = min(count, limit)
    indexes = (step * (count - 1) // max(1, kept - 1) for step in range(kept))
    return [(bounds[index], text[bounds[index] : bounds[index + 1]]) for index in indexes]
