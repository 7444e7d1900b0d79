"""The audit log says who did what to which records, but never what those records say.

An event is one line of JSON that names the SHA-256 of the line before it. After two stores are merged the
next event names the last line of each, as a merge commit does, so logs join by plain union.
"""

import uuid
from collections.abc import Iterable, Sequence
from hashlib import sha256

import msgspec
from msgspec import Struct, structs

from cryo_protocol.version import VERSION


class Event(Struct, frozen=True, omit_defaults=True):
    time: str
    action: str
    tier: str
    outcome: str
    project: str | None = None
    ids: tuple[str, ...] = ()
    # The operator's own words. An agent's reason for an update may quote a memory, so the record keeps it.
    reason: str | None = None
    previous: tuple[str, ...] = ()


def hash_of(line: str) -> str:
    return sha256(line.encode()).hexdigest()


def chained(events: Iterable[Event], tips: Iterable[str]) -> list[str]:
    lines, previous = [], tuple(sorted(tips))
    for event in events:
        lines.append(msgspec.json.encode(structs.replace(event, previous=previous)).decode())
        previous = (hash_of(lines[-1]),)
    return lines


def parse_event(line: str) -> Event:
    return msgspec.json.decode(line, type=Event)


def breaks(lines: Sequence[str], tips: Iterable[str]) -> list[str]:
    """Where an event is missing or was changed. `tips` are the hashes of the pages' last events."""
    known = set(map(hash_of, lines))
    found = [
        f"the event before that of {event.time} is missing or changed"
        for event in map(parse_event, lines)
        if not known.issuperset(event.previous)
    ]
    return found + [f"the last event, {tip[:12]}, is missing or changed" for tip in tips if tip not in known]


def event_envelope(line: str) -> dict[str, object]:
    """An ECL 2.0 envelope whose artifact is this line."""
    event, digest = parse_event(line), hash_of(line)
    return {
        "envelope_version": "2.0",
        "message_id": _uuid(digest),
        "thread_id": _uuid(hash_of(event.project or "")),
        "parent_id": _uuid(event.previous[0]) if event.previous else None,
        "from": {"eidolon": "cryo-vault", "version": VERSION},
        "to": {"eidolon": "host", "version": "n/a"},
        "performative": "ACKNOWLEDGE" if event.action == "session_end" else "INFORM",
        "objective": f"{event.action}: {event.outcome}",
        "artifact": {
            "kind": "audit-event",
            "schema_version": "1.0",
            "path": f"audit/{digest}.json",
            "sha256": digest,
            "size_bytes": len(line.encode()),
        },
        "integrity": {"method": "sha256", "value": digest},
        "trace": {"ts": event.time, "host": "cryo-vault", "model": "none", "tier": event.tier},
    }


def _uuid(digest: str) -> str:
    return str(uuid.UUID(digest[:32], version=4))
