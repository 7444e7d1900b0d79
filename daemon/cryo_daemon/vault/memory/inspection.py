"""Inspecting memory, recallable or not: lists, one record's history, the graph and the audit log."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, structs

from cryo_daemon.store.tree import now
from cryo_daemon.text import words
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.memory import citations, codec, repository_of
from cryo_daemon.vault.memory.masking import masker
from cryo_daemon.vault.memory.rules import audit, graph
from cryo_daemon.vault.memory.rules.change import MemoryChange
from cryo_daemon.vault.memory.rules.errors import Malformed
from cryo_daemon.vault.memory.rules.payloads import MemoryScope
from cryo_daemon.vault.memory.rules.record_index import age_order
from cryo_daemon.vault.memory.rules.records import Record, iso
from cryo_daemon.vault.memory.rules.trust import OPERATOR, Actor, Layer, Operation, gate, may

State = Literal["active", "pending", "quarantined", "superseded", "merged", "expired", "rejected"]
_CURRENT = ("active", "pending", "quarantined")


class MemoryHistory(Struct):
    record: Record
    # What it waits for, if it awaits review.
    obstacle: str | None
    duplicates: list[Record]
    # Its earlier revisions, the latest first.
    earlier: list[Record]
    sources: list[Record]
    # `ID#N` of the messages that it cites and that are still there.
    addresses: list[str]
    payload: str


def state_of(record: Record) -> State:
    if record.rejected_at is not None:
        return "rejected"
    if closure := record.closure:
        return "merged" if closure.merged_into else "superseded" if closure.superseded_by else "expired"
    if record.awaits_review:
        return "quarantined" if record.is_quarantined else "pending"
    return "expired" if record.expires_at is not None and record.expires_at <= now() else "active"


def list_memories(
    reader: Reader, project: str | None, layers: Sequence[Layer], everything: bool, query: str = ""
) -> list[Record]:
    """The oldest come first. A summary must contain each word of `query`, whole or inside another."""
    with repository_of(reader.vault).view(reader) as cache:
        records = list(cache.index.records.values()) if project is None else cache.index.of_project(project)
    wanted = words.fold(query).split()
    return [
        record
        for record in sorted(records, key=age_order)
        if record.layer in layers
        and (everything or state_of(record) in _CURRENT)
        and all(word in words.fold(record.summary) for word in wanted)
    ]


def history_of(reader: Reader, id: str) -> MemoryHistory:
    with repository_of(reader.vault).view(reader) as cache:
        index = cache.index
        record = index.find(id, OPERATOR)
        duplicates, earlier = index.duplicates(record.id), index.earlier(record)
        sources = [index.records[id] for id in record.sources if id in index.records]
    cited = citations.locate(reader, record.cites)
    addresses = [f"{session}#{number}" for session, numbers in cited.items() for number in numbers]
    payload = codec.payload_of(reader.vault.snapshot, record.id, reader.note)
    obstacle = admission_obstacles(reader, [record])[0]
    return MemoryHistory(record, obstacle, duplicates, earlier, sources, addresses, payload)


def admission_obstacles(reader: Reader, records: Sequence[Record]) -> list[str | None]:
    repository = repository_of(reader.vault)
    with repository.view() as cache:
        rules = MemoryChange(cache.index, repository.settings, OPERATOR, now())
        return [rules.obstacle(record) if record.awaits_review else None for record in records]


def describe_memory(record: Record) -> dict[str, Any]:
    closure = record.closure
    valid_to = closure.valid_to if closure else record.expires_at
    return {
        "id": record.id,
        "layer": record.layer,
        "summary": record.summary,
        "state": state_of(record),
        "status": record.status,
        "trust_tier": record.tier.name,
        "validation_state": record.validation_state,
        "content_ref": record.content_ref,
        "provenance": structs.asdict(record.provenance) | {"created_at": iso(record.recorded_at)},
        "scope": {
            "project": record.project,
            "project_raw": record.project_raw,
            "agent_class_visibility": record.visibility,
            "sensitivity_tag": record.sensitivity,
        },
        "tags": record.tags,
        "protected": record.protected,
        "temporal": {
            "t_valid_from": iso(record.valid_from),
            "t_valid_to": None if valid_to is None else iso(valid_to),
            "superseded_by": (closure and closure.superseded_by) or None,
        },
        "merged_into": (closure and closure.merged_into) or None,
        "revises": record.revises,
        "reason": record.reason,
        "source_ids": record.sources,
        "importance": round(record.importance(now()), 4),
        "accesses": record.accesses,
        "stale": record.is_stale,
    }


def export_graph(
    reader: Reader,
    actor: Actor,
    scope: MemoryScope,
    format: graph.Format,
    layers: Sequence[Layer],
    limit: int,
    include: graph.GraphFilter,
) -> str:
    """Past the limit, the oldest records are left out."""
    if limit < 1:
        raise Malformed("limit must be at least 1.")
    for layer in layers:
        gate(actor.tier, Operation.READ, layer)
    repository, masked = repository_of(reader.vault), masker(reader.vault)
    project = actor.project_for(scope.project)
    with repository.view(reader) as cache:
        records = graph.choose(cache.index, project, scope.agent_class_visibility, layers, include)
        chosen = records[-min(limit, graph.MAX_NODES) :]
        edges = graph.edges_of(cache.index, chosen, include)

    def shown(record: Record) -> str:
        reader.task.check()
        may_read = not record.is_withheld or may(actor.tier, Operation.REVIEW, record.layer)
        return masked(record.summary) if may_read else "[withheld]"

    repository.note(actor, "graph_export", "ok", project)
    return graph.render(graph.document(chosen, edges, project, len(records), include, shown, now()), format)


def audit_log(reader: Reader) -> tuple[list[str], list[str], list[str]]:
    """Its lines in order of time, the hashes of its last ones, and where the chain is broken."""
    repository = repository_of(reader.vault)
    repository.save()
    with repository.write_lock, repository.view(reader) as cache:
        pages, tips, snapshot = dict(cache.pages), sorted(cache.tips), reader.vault.snapshot
    lines = [line for key in pages for line in codec.lines_of(snapshot, key, reader.note)]
    lines.sort(key=lambda line: (audit.parse_event(line).time, line))
    return lines, tips, audit.breaks(lines, (page.tip for page in pages.values()))
