"""Finding the commands that agents ran. The index gives candidates, and the newest are read first."""

from collections.abc import Sequence

import numpy as np

from cryo_daemon.index.calls import COMMAND
from cryo_daemon.index.terms import Term
from cryo_daemon.search.patterns import Phrase, Text
from cryo_daemon.store.columns import Array
from cryo_daemon.vault.activity.steps import chosen_docs, steps_of_docs, time_order
from cryo_daemon.vault.core.addresses import Address
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query.listing import NO_FILTERS
from cryo_daemon.vault.query.search import with_scope
from cryo_protocol.activity import Step
from cryo_protocol.archive import Filters
from cryo_protocol.errors import BadInput


def commands_run(
    reader: Reader,
    text: str = "",
    filters: Filters = NO_FILTERS,
    *,
    within: Address | None = None,
    failed: bool = False,
    limit: int = 20,
) -> list[Step]:
    """The latest commands that contain the text, ending with the newest."""
    check_limit(limit)
    table, phrase = reader.calls, Phrase(text, whole_words=False)
    docs = np.unique(table.docs[(table.kinds == COMMAND) & (table.failed | (not failed))])
    if phrase.terms:
        docs = np.intersect1d(docs, docs_with(reader, phrase.terms), assume_unique=True)
    docs = docs[chosen_docs(reader, docs, filters, within)]
    docs = docs[time_order(reader, docs)]
    found: list[Step] = []
    end, batch = len(docs), limit
    while end > 0 and len(found) < limit:
        found[:0] = [
            step
            for step in steps_of_docs(reader, docs[max(0, end - batch) : end])
            if step.kind == "command" and (step.failed or not failed)
            if not phrase.text or Text(step.subject).contains(phrase)
        ]
        end, batch = end - batch, 2 * batch
    return found[max(0, len(found) - limit) :]


def docs_with(reader: Reader, terms: Sequence[Term]) -> Array:
    """A superset of the documents that have all the terms, whether or not the reader may see them."""
    return with_scope(reader, NO_FILTERS, lambda scope: scope.corpus.index.intersect(terms))


def check_limit(limit: int) -> None:
    if limit < 0:
        raise BadInput("The limit cannot be negative.")
