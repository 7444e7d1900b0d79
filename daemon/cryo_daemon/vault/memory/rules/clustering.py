"""Grouping short texts by topic: average-link clustering on the words that they share.

A text is a set of words, weighted by inverse document frequency. The two groups with the highest mean cosine
are merged, again and again, until that cosine falls below a threshold.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cryo_daemon.store.columns import Array
from cryo_daemon.vault.memory.rules.near_duplicates import topic_words

# The threshold rises with the logarithm of the number of texts, because more share a word by chance.
_BASE_THRESHOLD, _RISE, _FEW_TEXTS = 0.05, 0.015, 12
# A word in more than this share of the texts is boilerplate. It is ignored if the rest still group them.
_UBIQUITOUS = 0.7
_MIN_FOR_A_TEMPLATE = 6


def group(texts: Sequence[str]) -> list[list[int]]:
    """The indexes of each topic's texts, the most typical first. A text that is like no other is left out."""
    words = list(map(topic_words, texts))
    counts = Counter(word for text in words for word in text)
    groups: list[list[int]] = []
    if len(texts) >= _MIN_FOR_A_TEMPLATE:
        template = {word for word, count in counts.items() if count > _UBIQUITOUS * len(texts)}
        if template:
            groups = _clusters(_cosines([text - template for text in words]))
    is_useful = len(groups) > 1 and sum(map(len, groups)) >= _UBIQUITOUS * len(texts)
    return groups if is_useful else _clusters(_cosines(words))


def _cosines(texts: Sequence[frozenset[str]]) -> Array:
    texts_with: dict[str, list[int]] = {}
    for index, text in enumerate(texts):
        for word in text:
            texts_with.setdefault(word, []).append(index)
    products = np.zeros((len(texts), len(texts)))
    for _, indexes in sorted(texts_with.items()):
        # A word that only one text has says nothing about any pair, so it gets no extra weight.
        products[np.ix_(indexes, indexes)] += np.log1p(len(texts) / max(2, len(indexes))) ** 2
    norms = np.sqrt(products.diagonal()).clip(1e-9)
    cosines: Array = products / np.outer(norms, norms)
    return cosines


def _clusters(cosines: Array) -> list[list[int]]:
    members = {index: [index] for index in range(len(cosines))}
    between = cosines.copy()
    np.fill_diagonal(between, 0)
    threshold = _BASE_THRESHOLD + _RISE * np.log(max(1, len(cosines) / _FEW_TEXTS))
    while len(members) > 1:
        one, other = divmod(int(between.argmax()), len(between))
        if between[one, other] < threshold:
            break
        mean = np.average(between[[one, other]], axis=0, weights=[len(members[one]), len(members[other])])
        between[one] = between[:, one] = mean
        between[other] = between[:, other] = between[one, one] = 0
        members[one] += members.pop(other)
    return [
        sorted(indexes, key=lambda index: (-round(cosines[index, indexes].sum(), 9), index))
        for indexes in members.values()
        if len(indexes) > 1
    ]
