"""Asking what is near in meaning: to a query, or to a message."""

from collections import Counter

import numpy as np

from cryo_daemon.search.scope import SearchScope
from cryo_daemon.search.snippets import snippet_at
from cryo_daemon.search.vector_scores import VectorScores
from cryo_daemon.store.columns import Array
from cryo_daemon.store.records import entry_of
from cryo_daemon.store.table import HEAD
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.embeddings import model_files, vector_file
from cryo_daemon.vault.query import excerpts, search
from cryo_protocol.archive import Filters, Hit, Query, Results
from cryo_protocol.errors import BadInput, Refused

# What each hit from a source takes off the cosine of the next from it, so that no source fills the list.
_SAME_SOURCE = 0.02
_CONSIDERED_FOR_EACH = 5


def for_query(reader: Reader, scope: SearchScope, query: Query, notes: list[str]) -> VectorScores | None:
    """None if there is no meaning to be had; but then a search by meaning alone raises `Refused`."""
    try:
        return _nearness(reader, scope, query.text, notes, as_query=True)
    except (Refused, BadInput) as lack:
        if query.mode == "meaning":
            raise Refused(str(lack)) from None
        if vector_file.vector_file_of(reader.vault).content is not None:
            notes.append(f"Searched by words alone. {lack}")
        elif query.advise and (pending := _pending(reader, scope)):
            notes.append(
                f"Searched by words alone. {pending} pending: `cryo embed` turns on search by meaning."
            )
        return None


def similar_messages(
    reader: Reader, address: str, count: int = 8, filters: Filters | None = None, docs: Array | None = None
) -> Results:
    """Messages of other conversations, at most one of each, near this one in meaning. Scores are cosines."""
    if count < 0:
        raise BadInput("The number of associations cannot be negative.")
    id, number = excerpts.locate(reader, address)
    # A bare id stands for what the conversation set out to do.
    [origin, *_] = [
        *reader.messages_at(reader.conversation(id), [number] if number else reader.numbers(id)[:1]),
        None,
    ]
    if origin is None or not (text := origin.content or entry_of(origin).text()).strip():
        raise BadInput(f"{address} has no text to go by.")

    def nearest(scope: SearchScope) -> Results:
        notes: list[str] = []
        scope.convs, scope.allowance = scope.convs.copy(), None
        scope.convs[reader.conv(id)] = False
        near = _nearness(reader, scope, text, notes, as_query=False)
        hits = _varied(_one_of_each(reader, scope, near, count * _CONSIDERED_FOR_EACH), count)
        return Results(hits, len(hits), notes=notes)

    return search.with_scope(reader, filters or Filters(), nearest, docs)


def _nearness(
    reader: Reader, scope: SearchScope, text: str, notes: list[str], *, as_query: bool
) -> VectorScores:
    vault = reader.vault
    file = vector_file.vector_file_of(vault)
    if (content := file.content) is None:
        raise Refused("Search by meaning is off: no message has a vector yet. Turn it on with `cryo embed`.")
    folder, settings = model_files.model_folder(vault), model_files.model_settings(vault)
    if not file.model.is_loaded and not model_files.has_model(vault):
        raise Refused(f"The model {settings.model} is missing. Run `cryo models fetch`.")
    recipe, [vector] = file.model.embed(folder, settings, [text], as_query, reader.task)
    if recipe != content.header.recipe:
        raise Refused("The vectors were made with another model. Run `cryo embed` to make them again.")
    if pending := _pending(reader, scope):
        advice = "" if content.keeps_up else " Run `cryo embed`."
        notes.append(f"{pending} pending, and found by words alone.{advice}")
    return VectorScores(scope, file.placed(reader.snapshot), content.header.centre, vector)


def _pending(reader: Reader, scope: SearchScope) -> str | None:
    placed = vector_file.vector_file_of(reader.vault).placed(reader.snapshot)
    count = placed.count_messages(placed.pending, scope.convs)
    return None if not count else "1 message is" if count == 1 else f"{count:,} messages are"


def _one_of_each(reader: Reader, scope: SearchScope, near: VectorScores, most: int) -> list[Hit]:
    docs = near.docs[scope.corpus.roles[near.docs] != HEAD]
    convs = scope.corpus.catalog.conv_of[docs]
    hits = []
    for first in np.sort(np.unique(convs, return_index=True)[1])[:most].tolist():
        doc = docs.item(first)
        text = scope.read(doc)[0]
        cosine, start = near.nearest_in(doc)
        hits.append(
            Hit(
                reader.summarise(convs.item(first)),
                min(cosine, 1.0),
                snippet_at(scope, doc, text, [], start),
            )
        )
    return hits


def _varied(hits: list[Hit], count: int) -> list[Hit]:
    seen: Counter[str | None] = Counter()
    worth = []
    for hit in hits:
        worth.append(hit.score - _SAME_SOURCE * seen[hit.session.source])
        seen[hit.session.source] += 1
    return [hits[index] for index in sorted(np.argsort(-np.array(worth), kind="stable")[:count].tolist())]
