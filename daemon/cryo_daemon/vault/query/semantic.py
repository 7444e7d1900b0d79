"""Search by meaning: what is near to a query, or to a message."""

from collections import Counter

import numpy as np

from cryo_daemon.search.query import parse
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.search.snippets import snippet_at
from cryo_daemon.search.vector_scores import VectorScores
from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import HEAD
from cryo_daemon.store.records import entry_of
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.embeddings import model_files, vector_file
from cryo_daemon.vault.query import excerpts, search
from cryo_protocol.archive import Filters, Hit, Query, Results
from cryo_protocol.errors import BadInput, Refused

# A hit's cosine is lowered by this for each better hit from its source, so that no source fills the list.
_SAME_SOURCE_PENALTY = 0.02
_OVERSAMPLING = 5


def score_query(reader: Reader, scope: SearchScope, query: Query, notes: list[str]) -> VectorScores | None:
    """Without a model or vectors it returns None, or raises `Refused` if the search is by meaning alone."""
    try:
        return _score_text(reader, scope, query.text, notes, as_query=True)
    except (Refused, BadInput) as lack:
        if query.mode == "meaning":
            raise Refused(str(lack)) from None
        if vector_file.vector_file_of(reader.vault).content is not None:
            notes.append(f"Searched by words alone. {lack}")
        elif query.advise and not parse(query.text).is_lookup and _pending(reader, scope):
            notes.append("Searched by words alone: `cryo embed` turns on search by meaning.")
        return None


def similar_messages(
    reader: Reader, address: str, count: int = 8, filters: Filters | None = None, docs: Array | None = None
) -> Results:
    """Messages of other conversations, at most one of each, near this one in meaning. Scores are cosines."""
    if count < 0:
        raise BadInput("The number of associations cannot be negative.")
    id, number = excerpts.locate(reader, address)
    # A bare id stands for the conversation's first message.
    numbers = [number] if number else reader.numbers(id)[:1]
    origin = next(reader.messages_at(reader.conversation(id), numbers), None)
    if origin is None or not (text := origin.content or entry_of(origin).text()).strip():
        raise BadInput(f"{address} has no text to go by.")

    def nearest(scope: SearchScope) -> Results:
        notes: list[str] = []
        scope.convs, scope.max_reads = scope.convs.copy(), None
        scope.convs[reader.conv(id)] = False
        near = _score_text(reader, scope, text, notes, as_query=False)
        hits = _diversified(_nearest_of_each(reader, scope, near, count * _OVERSAMPLING), count)
        return Results(hits, len(hits), notes=notes)

    return search.with_scope(reader, filters or Filters(), nearest, docs)


def _score_text(
    reader: Reader, scope: SearchScope, text: str, notes: list[str], *, as_query: bool
) -> VectorScores:
    vault = reader.vault
    file = vector_file.vector_file_of(vault)
    if (content := file.content) is None:
        raise Refused("Search by meaning is off: no message has a vector yet. Turn it on with `cryo embed`.")
    if not file.model.is_loaded and not model_files.has_model(vault):
        name = model_files.model_settings(vault).model
        raise Refused(f"The model {name} is missing. Run `cryo models fetch`.")
    spec, [vector] = file.model.embed(vault, [text], as_query, reader.task)
    if spec != content.header.recipe:
        raise Refused("The vectors were made with another model. Run `cryo embed` to make them again.")
    if pending := _pending(reader, scope):
        advice = "" if content.keeps_up else " Run `cryo embed`."
        notes.append(f"{pending} pending, and found by words alone.{advice}")
    return VectorScores(scope, file.mapping(reader.snapshot), content.header.centre, vector)


def _pending(reader: Reader, scope: SearchScope) -> str | None:
    mapping = vector_file.vector_file_of(reader.vault).mapping(reader.snapshot)
    count = mapping.count_messages(mapping.pending, scope.convs)
    return None if not count else "1 message is" if count == 1 else f"{count:,} messages are"


def _nearest_of_each(reader: Reader, scope: SearchScope, near: VectorScores, limit: int) -> list[Hit]:
    docs = near.docs[scope.corpus.roles[near.docs] != HEAD]
    convs = scope.corpus.catalog.conv_of[docs]
    hits = []
    for first in np.sort(np.unique(convs, return_index=True)[1])[:limit].tolist():
        doc = docs.item(first)
        cosine, start = near.nearest_chunk(doc)
        snippet = snippet_at(scope, doc, scope.read(doc)[0], [], start)
        hits.append(Hit(reader.summarise(convs.item(first)), min(cosine, 1.0), snippet))
    return hits


def _diversified(hits: list[Hit], count: int) -> list[Hit]:
    seen: Counter[str | None] = Counter()
    adjusted = []
    for hit in hits:
        adjusted.append(hit.score - _SAME_SOURCE_PENALTY * seen[hit.session.source])
        seen[hit.session.source] += 1
    return [hits[index] for index in sorted(np.argsort(-np.array(adjusted), kind="stable")[:count].tolist())]
