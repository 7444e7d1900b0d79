"""Embeddings of summaries, where there is a model. A model that fails never stops a write or a recall."""

import logging
from collections.abc import Sequence

from msgspec import structs

from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.embeddings import embed, model_files
from cryo_daemon.vault.memory import repository_of
from cryo_daemon.vault.memory.masking import masker
from cryo_daemon.vault.memory.rules.change import MemoryChange
from cryo_daemon.vault.memory.rules.records import Record
from cryo_daemon.vault.memory.rules.trust import OPERATOR
from cryo_daemon.vault.memory.rules.vectors import packed
from cryo_protocol.errors import CryoError

_BATCH = 64

_log = logging.getLogger(__name__)


def model_name(vault: Vault) -> str:
    return model_files.model_settings(vault).model


def of_query(vault: Vault, query: str) -> bytes | None:
    vectors = _embed(vault, [query], as_queries=True)
    return vectors[0] if vectors else None


def with_vectors(vault: Vault, records: Sequence[Record]) -> list[Record]:
    """The records with their vectors, or unchanged if there is no model."""
    vectors = _embed(vault, [*map(masker(vault), (record.summary for record in records))], as_queries=False)
    if not vectors:
        return list(records)
    return [
        structs.replace(record, vector=vector, vector_model=model_name(vault))
        for record, vector in zip(records, vectors, strict=True)
    ]


def catch_up(vault: Vault, task: Task) -> None:
    """Embed the records that were written without the model, or under another."""
    repository, name = repository_of(vault), model_name(vault)
    with repository.view() as cache:
        pending = [r for r in cache.index.records.values() if r.is_open and r.vector_model != name]
    for start in range(0, len(pending), _BATCH):
        task.check()
        batch = with_vectors(vault, pending[start : start + _BATCH])
        if batch[0].vector_model != name:
            return
        task.progress("Embedding", start, len(pending))

        def keep(change: MemoryChange, batch: list[Record] = batch) -> None:
            for record in batch:
                if stored := change.get(record.id):
                    change.amend(stored, vector=record.vector, vector_model=name)

        repository.change(OPERATOR, keep)


def _embed(vault: Vault, texts: Sequence[str], *, as_queries: bool) -> list[bytes]:
    try:
        vectors = embed.embed_texts(vault, texts, as_queries=as_queries)
    except CryoError as error:
        _log.warning("Memory goes on by words alone: the model met a %s", type(error).__name__)
        return []
    return [] if vectors is None else list(map(packed, vectors))
