"""A project's records and the links between them, as JSON, GraphML or Cytoscape's JSON."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import Any, Literal

from msgspec import Struct

from cryo_daemon.vault.memory.rules.near_duplicates import unmarked
from cryo_daemon.vault.memory.rules.payloads import canonical_json
from cryo_daemon.vault.memory.rules.record_index import RecordIndex, age_order
from cryo_daemon.vault.memory.rules.records import Record, iso
from cryo_daemon.vault.memory.rules.trust import Layer

Format = Literal["json", "graphml", "cytoscape"]
MAX_NODES = 10_000

_EDGE_NAMES = {"from": "source", "to": "target", "type": "type", "source": "origin", "weight": "weight"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class GraphFilter(Struct, frozen=True, forbid_unknown_fields=True):
    include_quarantined: bool = False
    include_deprecated: bool = False
    include_superseded: bool = False
    all_visibility: bool = False
    include_content_ref: bool = False
    include_drift: bool = False
    synthesize_links: bool = False
    dangling_policy: Literal["drop", "keep"] = "drop"

    def admits(self, record: Record) -> bool:
        if record.closure and record.closure.superseded_by and record.rejected_at is None:
            return self.include_superseded and (self.include_quarantined or not record.is_quarantined)
        if not record.is_open:
            return self.include_deprecated
        return self.include_quarantined or not record.is_quarantined


# An edge is (from, to, type, "stored" or "derived").
_Edge = tuple[str, str, str, str]


def choose(
    index: RecordIndex, project: str, agent_class: str | None, layers: Sequence[Layer], include: GraphFilter
) -> list[Record]:
    chosen = [
        record
        for record in index.of_project(project)
        if record.layer in layers
        and include.admits(record)
        and (include.all_visibility or record.is_for(agent_class))
    ]
    return sorted(chosen, key=age_order)


def edges_of(index: RecordIndex, records: Sequence[Record], include: GraphFilter) -> list[_Edge]:
    found = {edge for record in records for edge in _stored_edges(index, record)}
    if include.synthesize_links:
        found |= {(new.id, old.id, "LINKS_TO", "derived") for old, new in itertools.pairwise(records)}
    if include.include_drift:
        alike: defaultdict[tuple[str, ...], list[Record]] = defaultdict(list)
        for record in records:
            if record.layer == "semantic" and record.is_open:
                alike[unmarked(record.summary)].append(record)
        pairs = (pair for group in alike.values() for pair in itertools.pairwise(group))
        found |= {(new.id, old.id, "CONFLICTS_WITH", "derived") for old, new in pairs}
    ids = {record.id for record in records}
    return sorted(
        edge
        for edge in found
        if (include.dangling_policy == "keep" or edge[1] in ids)
        and (edge[3] == "stored" or (*edge[:3], "stored") not in found)
    )


def _stored_edges(index: RecordIndex, record: Record) -> Iterator[_Edge]:
    targets = {
        "LINKS_TO": record.links,
        "CITES": record.sources,
        "MERGED_FROM": [duplicate.id for duplicate in index.duplicates(record.id)],
    }
    if revised := index.records.get(record.revises or ""):
        replaced = revised.closure and revised.closure.superseded_by == record.id
        targets["SUPERSEDES" if replaced else "CONFLICTS_WITH"] = [revised.id]
    return ((record.id, target, kind, "stored") for kind, ids in targets.items() for target in ids)


def document(
    records: Sequence[Record],
    edges: Sequence[_Edge],
    project: str,
    total: int,
    include: GraphFilter,
    shown: Callable[[Record], str],
    now: int,
) -> dict[str, Any]:
    nodes = [
        {
            "id": record.id,
            "layer": record.layer,
            "summary": shown(record),
            "trust_tier": record.tier.name,
            "validation_state": record.validation_state,
            "status": record.status,
            "importance": round(record.importance(now), 4),
            "created_at": iso(record.recorded_at),
            **({"content_ref": record.content_ref} if include.include_content_ref else {}),
        }
        for record in sorted(records, key=lambda record: record.id)
    ]
    return {
        "schema_version": "1.0",
        "generated_from": {"project": project},
        "counts": {"nodes": len(nodes), "edges": len(edges), "nodes_in_scope": total},
        "truncated": total > len(nodes),
        "nodes": nodes,
        "edges": [
            {"from": start, "to": end, "type": kind, "source": source, "weight": 1.0, "metadata": {}}
            for start, end, kind, source in edges
        ],
    }


def render(graph: dict[str, Any], format: Format) -> str:
    if format == "json":
        return canonical_json(graph)
    # Both formats need a node at each end of an edge.
    absent = {edge["to"] for edge in graph["edges"]} - {node["id"] for node in graph["nodes"]}
    nodes = [*graph["nodes"], *({"id": id} for id in sorted(absent))]
    edges = [
        {"id": f"e{n}"} | {name: edge[key] for key, name in _EDGE_NAMES.items()}
        for n, edge in enumerate(graph["edges"])
    ]
    if format == "graphml":
        return "\n".join(_graphml(nodes, edges))
    elements = {"nodes": [{"data": node} for node in nodes], "edges": [{"data": edge} for edge in edges]}
    totals = {"counts": graph["counts"], "truncated": graph["truncated"]}
    return canonical_json({"elements": elements, "data": totals})


def _graphml(nodes: list[dict[str, Any]], edges: list[dict[str, Any]]) -> Iterator[str]:
    own = ("id", "source", "target")
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
    for kind, items in (("node", nodes), ("edge", edges)):
        for name, value in items[0].items() if items else ():
            if name not in own:
                type = "double" if isinstance(value, float) else "string"
                yield f'  <key id="{name}" for="{kind}" attr.name="{name}" attr.type="{type}"/>'
    yield '  <graph edgedefault="directed">'
    for kind, items in (("node", nodes), ("edge", edges)):
        for item in items:
            texts = {name: escape(_NOT_XML.sub("\ufffd", str(value))) for name, value in item.items()}
            attributes = " ".join(f'{name}="{texts[name]}"' for name in own if name in texts)
            data = "".join(
                f'<data key="{name}">{text}</data>' for name, text in texts.items() if name not in own
            )
            yield f"    <{kind} {attributes}>{data}</{kind}>"
    yield "  </graph>\n</graphml>"
