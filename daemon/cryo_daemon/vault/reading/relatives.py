"""The conversations that one started, and those that are about the same."""

import contextlib
import re

import numpy as np

from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query.search import search_archive
from cryo_daemon.vault.query.semantic import similar_messages
from cryo_protocol.archive import Query, Summary
from cryo_protocol.errors import BadInput, Refused

_MAX_WORDS = 16
# The best hit is the conversation itself. One that scores far below it only has a word or two in common.
_MIN_SCORE_SHARE = 1 / 3


def subagents_of(reader: Reader, id: str) -> list[Summary]:
    """In the order in which they began."""
    catalog = reader.snapshot.catalog
    convs = np.flatnonzero(reader.visible & catalog.where(lambda labels: labels.parent == id))
    return [
        reader.summarise(conv, preview=True)
        for conv in sorted(convs.tolist(), key=catalog.creation_rank.item)
    ]


def related_sessions(reader: Reader, id: str, count: int) -> list[Summary]:
    """By meaning where there are vectors, and otherwise by the words of its title and first message."""
    with contextlib.suppress(Refused, BadInput):
        return [hit.session for hit in similar_messages(reader, id, count).hits]
    own = reader.summary(id)
    words = dict.fromkeys(re.findall(r"\w{3,}", f"{own.title or ''} {own.preview or ''}".lower()))
    if not words:
        return []
    query = Query(" ".join([*words][:_MAX_WORDS]), "words", limit=count + 1, count=False, fold_subagents=True)
    hits = search_archive(reader, query).hits
    floor = _MIN_SCORE_SHARE * max((hit.score for hit in hits), default=0)
    return [hit.session for hit in hits if hit.session.id != id and hit.score >= floor][:count]
