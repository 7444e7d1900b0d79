"""Repair records (`fix_span`): a symptom, its cause and its fix, tied to places in a repository."""

import re
from typing import Any, Literal

import msgspec
from msgspec import Struct

from cryo_daemon.vault.memory.rules.record_index import RecordIndex
from cryo_daemon.vault.memory.rules.trust import Tier

KIND = "fix_span"
_CAPS = {"symptom": 200, "root_cause": 300, "fix_pattern": 400}
_MAX_ITEMS, _MAX_ITEM_LENGTH = 32, 300


class Rejected(Exception):
    """The call still succeeds. Its reply gives `reason`, which is one of the format's fixed words."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class _Anchor(Struct):
    kind: Literal["file", "dir", "symbol"]
    value: str


class _Locator(Struct):
    kind: Literal["commit", "pr", "handoff"]
    # It is stored, but never opened or fetched.
    value: str


class _Repair(Struct):
    symptom: str
    root_cause: str
    fix_pattern: str
    locator: _Locator
    anchors: list[_Anchor] | None = None
    constraints: list[str] = []


def summary_of(fix_span: object) -> str:
    """Validate a repair record and write it out as a summary. Raises `Rejected`."""
    try:
        repair = msgspec.convert(fix_span, _Repair)
    except msgspec.ValidationError as error:
        raise Rejected("malformed", f"fix_span: {str(error)[:200]}") from None
    for name, cap in _CAPS.items():
        if not getattr(repair, name).strip():
            raise Rejected("malformed", f"{name} is blank")
        if len(getattr(repair, name)) > cap:
            raise Rejected("cap", f"{name} is over {cap} characters")
    if not repair.anchors:
        raise Rejected("missing_anchor", "name at least one file, dir or symbol")
    items = [*(anchor.value for anchor in repair.anchors), *repair.constraints, repair.locator.value]
    if not all(map(str.strip, items)):
        raise Rejected("malformed", "an anchor, a constraint or the locator is blank")
    if len(items) > _MAX_ITEMS or max(map(len, items)) > _MAX_ITEM_LENGTH:
        raise Rejected(
            "cap", f"at most {_MAX_ITEMS} anchors and constraints, of {_MAX_ITEM_LENGTH} characters"
        )
    for anchor in repair.anchors:
        if anchor.kind != "symbol" and _leaves_repository(anchor.value.strip()):
            raise Rejected("path", "paths are relative to the repository, without `..`")
    fields = {
        **{name: getattr(repair, name) for name in _CAPS},
        "anchors": ", ".join(f"{anchor.kind}:{anchor.value}" for anchor in repair.anchors),
        "constraints": "; ".join(repair.constraints),
        "locator": f"{repair.locator.kind}:{repair.locator.value}",
    }
    # On one line each, so that no field can pose as another.
    return "\n".join(f"{name}: {' '.join(text.split())}" for name, text in fields.items() if text)


def _leaves_repository(path: str) -> bool:
    return bool(re.match(r"[/\\~]|[A-Za-z]:", path)) or ".." in re.split(r"[/\\]", path)


class _Candidate(Struct):
    fix_span: dict[str, Any]
    source_ids: list[str]


def proposal(index: RecordIndex, given: object, project: str, tier: Tier, now: int) -> dict[str, Any] | None:
    """Turn a handoff's candidate into a payload for `commit`. None if it or its sources are not valid."""
    try:
        candidate = msgspec.convert(given, _Candidate)
        summary_of(candidate.fix_span)
    except (msgspec.ValidationError, Rejected):
        return None
    sources = [index.records.get(id) for id in candidate.source_ids]
    active = [one for one in sources if one and one.project == project and one.is_current(now)]
    if not active or len(active) < len(sources):
        return None
    return {
        "kind": KIND,
        "fix_span": candidate.fix_span,
        "source_ids": candidate.source_ids,
        "scope": {"project": project},
        "trust_tier": max(tier, *(source.tier for source in active)).name,
    }
