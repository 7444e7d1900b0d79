"""Recalling memories: rank them by words, meaning and links, fuse the ranks, and fit the best to a budget.

No record reaches a reply unless `MemoryQuery.admits` it.
"""

import copy
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct, structs

from cryo_daemon.index.index import Index
from cryo_daemon.search import query, scope, scoring
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array
from cryo_daemon.store.records import MEMORY, id_of
from cryo_daemon.store.tree import now
from cryo_daemon.text.stems import STOP_WORDS, stem
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.memory import codec, embed, repository_of
from cryo_daemon.vault.memory.masking import masker
from cryo_daemon.vault.memory.rules import rank_fusion, token_budget
from cryo_daemon.vault.memory.rules.errors import Malformed
from cryo_daemon.vault.memory.rules.payloads import MemoryScope
from cryo_daemon.vault.memory.rules.record_index import RecordIndex
from cryo_daemon.vault.memory.rules.records import Record, iso
from cryo_daemon.vault.memory.rules.token_budget import Scored
from cryo_daemon.vault.memory.rules.trust import LAYERS, Actor, Layer, Operation, gate
from cryo_daemon.vault.query import search
from cryo_protocol.archive import Filters

MAX_QUERY_LENGTH = 8192
MAX_RECORDS = 100
_MIN_FETCHED = 50
# Below this cosine, the nearest record is merely the least unrelated.
_RELATED_COSINE = 0.3
_STOP_STEMS = frozenset(map(stem, STOP_WORDS))


class MemoryQuery(Struct, frozen=True):
    text: str
    scope: MemoryScope = MemoryScope()
    layers: tuple[Layer, ...] = LAYERS
    # A record must have been true at `as_of`, and known to the store by `known_at`. Both default to now.
    as_of: int | None = None
    known_at: int | None = None

    def in_scope(self, record: Record) -> bool:
        return (
            record.project == self.scope.project
            and record.layer in self.layers
            and record.is_for(self.scope.agent_class_visibility)
        )

    def admits(self, record: Record, moment: int) -> bool:
        if not self.in_scope(record):
            return False
        if self.as_of is None and self.known_at is None:
            return record.is_current(moment)
        known_at = moment if self.known_at is None else self.known_at
        return record.holds(known_at if self.as_of is None else self.as_of, known_at)


def recall_memories(
    reader: Reader, actor: Actor, asked: MemoryQuery, k: int, *, explain: bool = False
) -> dict[str, Any]:
    applied, effective = max(1, min(k, MAX_RECORDS)), _validated(actor, asked)
    ranked, explanation = _rank(reader, actor, effective, applied, explain)
    kept, slots = token_budget.compose(_masked(reader, ranked[:applied]), now())
    cut = max(0, len(ranked) - applied)
    reply = {
        "records": _deliver(reader, actor, "recall", effective, kept),
        "slot_breakdown": slots,
        "total_tokens": sum(slots.values()),
        "evicted_count": len(ranked) - cut - len(kept),
        "budget": {
            "total_cap": token_budget.TOTAL_CAP,
            "slots": token_budget.SLOT_CAPS,
            "k_requested": k,
            "k_applied": applied,
            "truncated_count": cut,
        },
    }
    if explain:
        reply["explain"] = explanation | {"k_applied": applied, "truncated_by_k": cut}
    return reply | _advisories(asked, effective)


def assemble_memory_context(
    reader: Reader, actor: Actor, asked: MemoryQuery, k: int, *, needs_memory: bool, prior_failure: bool
) -> dict[str, Any]:
    if not 1 <= k <= MAX_RECORDS:
        raise Malformed(f"k must be from 1 to {MAX_RECORDS}.")
    effective, mode = _validated(actor, asked), repository_of(reader.vault).settings.memory_injection_mode
    is_open, reason = token_budget.injection(mode, needs_memory=needs_memory, prior_failure=prior_failure)
    kept: list[Scored] = []
    if is_open:
        ranked = _rank(reader, actor, effective, max(10, k), explain=False)[0][: max(10, k)]
        kept = token_budget.by_usefulness(token_budget.compose(_masked(reader, ranked), now())[0])[:k]
    return {
        "records": _deliver(reader, actor, "assemble_context", effective, kept),
        "gate_open": is_open,
        "gate_reason": reason,
        "mode": mode,
        "k_requested": k,
        "injected_token_count": sum(token_budget.tokens(one.record.summary) for one in kept),
    } | _advisories(asked, effective)


def _validated(actor: Actor, asked: MemoryQuery) -> MemoryQuery:
    for layer in asked.layers:
        gate(actor.tier, Operation.READ, layer)
    if not asked.text.strip() or len(asked.text) > MAX_QUERY_LENGTH:
        raise Malformed(f"The query must not be blank, nor over {MAX_QUERY_LENGTH:,} characters.")
    project = actor.project_for(asked.scope.project)
    return structs.replace(asked, scope=structs.replace(asked.scope, project=project))


def _advisories(asked: MemoryQuery, effective: MemoryQuery) -> dict[str, Any]:
    named, used = asked.scope.project, effective.scope.project
    return {"scope_normalized": {"from": named, "to": used}} if named and named != used else {}


def _rank(
    reader: Reader, actor: Actor, effective: MemoryQuery, k: int, explain: bool
) -> tuple[list[Scored], dict[str, Any]]:
    vault, catalog, moment = reader.vault, reader.snapshot.catalog, now()
    project, fetched = effective.scope.project or "", max(_MIN_FETCHED, 3 * k)
    layers = effective.layers
    among = catalog.where(lambda of: codec.was_admitted(of) and of.project == project and of.source in layers)
    scores = _by_words(reader, among, effective.text)
    vector = embed.of_query(vault, effective.text) if among.any() else None

    def admits(record: Record) -> bool:
        return effective.admits(record, moment)

    def first_admitted(ids: Iterator[str]) -> list[Record]:
        return list(itertools.islice(filter(admits, filter(None, map(index.records.get, ids))), fetched))

    with repository_of(vault).view(reader) as cache:
        index = cache.index
        near = index.nearest(project, embed.model_name(vault), vector, _RELATED_COSINE) if vector else []
        arms = {
            "bm25": first_admitted(_best_first(catalog, scores)),
            "dense": first_admitted(id for id, _ in near),
        }
        # The fewer records match the words, the more they weigh against meaning, up to twice as much.
        matches = len(arms["bm25"])
        words_weight = 2 - matches / np.count_nonzero(among) if 0 < matches < fetched else 1
        weights = {"bm25": round(float(words_weight), 4), "dense": 1.0, "graph": 1.0}
        arms["graph"] = rank_fusion.by_links(index, rank_fusion.fuse(arms, weights), admits)
        explanation = _filter_counts(reader, index, actor, effective, moment) if explain else {}
    ranked = rank_fusion.fuse(arms, weights)
    if explain:
        explanation["arms"] = dict.fromkeys(arms, "on") | ({} if vector else {"dense": "off"})
        explanation["fusion"] = {"weights": weights, "sizes": {name: len(arm) for name, arm in arms.items()}}
    return ranked, explanation


def _by_words(reader: Reader, among: Array, text: str) -> Array:
    """The BM25 scores of the records in the mask, indexed by conversation number."""
    if not among.any():
        return np.zeros(len(among), np.float32)
    terms = query.parse(text).terms
    terms = [term for term in terms if term.text not in _STOP_STEMS] or terms

    def scores(archive: scope.SearchScope) -> Array:
        # Postings of the parts that hold only conversations would be decoded just to be dropped.
        corpus, whole = copy.copy(archive.corpus), archive.corpus.index
        with_memories = [
            index if any(labels.space == MEMORY for labels in part.table.labels) else None
            for part, index in zip(corpus.catalog.parts, whole.parts, strict=True)
        ]
        corpus.index = Index(corpus.catalog, with_memories)
        return scoring.Scores(scope.SearchScope(corpus, among), terms).total

    return search.with_scope(reader, Filters(), scores)


def _best_first(catalog: Catalog, scores: Array) -> Iterator[str]:
    """The ids of the records that scored, best first and then newest first."""
    convs = np.flatnonzero(scores > 0)
    convs = convs[np.lexsort((-catalog.arrived[convs], -scores[convs]))]
    return (id_of(catalog.describe(conv)[0]) for conv in map(int, convs))


def _filter_counts(
    reader: Reader, index: RecordIndex, actor: Actor, effective: MemoryQuery, moment: int
) -> dict[str, Any]:
    """Why a recall may be empty: how many records each filter took away, whatever their words."""
    known = [record for record in index.records.values() if actor.reaches(record.project)]
    in_scope = [record for record in known if effective.in_scope(record)]
    model = embed.model_name(reader.vault)
    return {
        "candidates_prefilter": len(known),
        "filtered_by_scope": len(known) - len(in_scope),
        "filtered_by_status": sum(not effective.admits(record, moment) for record in in_scope),
        "store": {
            "total_crystals": len(known),
            "active": sum(record.status == "active" for record in known),
            "embedded": sum(record.vector_model == model for record in known),
        },
        "project_keys_present": [project for project in index.projects if actor.reaches(project)],
    }


def _masked(reader: Reader, ranked: list[Scored]) -> list[Scored]:
    if not reader.audience.masked:
        return ranked
    masked = masker(reader.vault)
    return [
        Scored(structs.replace(record, summary=masked(record.summary)), score) for record, score in ranked
    ]


def _deliver(
    reader: Reader, actor: Actor, action: str, effective: MemoryQuery, kept: list[Scored]
) -> list[dict[str, Any]]:
    ids, moment = [record.id for record, _ in kept], now()
    repository_of(reader.vault).note(actor, action, "ok", effective.scope.project, ids)
    return [
        {
            "id": record.id,
            "layer": record.layer,
            "summary": record.summary,
            "trust_tier": record.tier.name,
            "validation_state": record.validation_state,
            "importance": round(record.importance(moment), 4),
            "last_access": iso(record.accessed_at or record.recorded_at),
            "content_ref": record.content_ref,
            "score": score,
        }
        for record, score in kept
    ]
