"""Handoffs between agents, in ECL envelopes."""

import base64
import json
from collections.abc import Callable
from hashlib import sha256
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from cryo_daemon.vault.memory.rules.errors import Malformed
from cryo_daemon.vault.memory.rules.payloads import canonical_json, checked_argument
from cryo_daemon.vault.memory.rules.records import Name
from cryo_daemon.vault.memory.rules.settings import MemorySettings
from cryo_daemon.vault.memory.rules.trust import Tier

Encoding = Literal["utf8", "base64", "json"]

_BAD_ENVELOPE, _BAD_PAYLOAD = "INGEST_BAD_ENVELOPE", "INGEST_BAD_PAYLOAD"
_OPERATORS = ("host", "host-llm", "cortex")
_MAX_SUMMARY_LENGTH = 4096


class _Party(Struct):
    eidolon: Name
    version: str


class _Artifact(Struct):
    kind: Name
    schema_version: str
    path: str
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{64}\Z")]
    size_bytes: Annotated[int, Meta(ge=0)]


class _Integrity(Struct):
    method: str
    value: str


class _Trace(Struct):
    ts: str
    host: str
    model: str
    tier: str


class Envelope(Struct):
    envelope_version: Annotated[str, Meta(pattern=r"^[12](\.[0-9]{1,4}){1,2}\Z")]
    message_id: str
    thread_id: Name
    parent_id: str | None
    sender: _Party = field(name="from")
    to: _Party
    performative: str
    objective: str
    artifact: _Artifact
    integrity: _Integrity
    trace: _Trace

    def summary(self, masked: Callable[[str], str]) -> str:
        """Masked first, because a secret that is cut, or joined to other words, may not be recognised."""
        return f"{self.artifact.kind}: {masked(self.objective)}"[:_MAX_SUMMARY_LENGTH]

    def claimed_tier(self, settings: MemorySettings) -> Tier:
        """The sender names itself, so this can lower the caller's tier and never raise it."""
        name = self.sender.eidolon.casefold()
        is_trusted = name in map(str.casefold, settings.trusted_agents)
        by_name = Tier.T0 if name in _OPERATORS else Tier.T1 if is_trusted else Tier.T3
        return max(by_name, Tier.__members__.get(self.trace.tier.strip().upper(), Tier.T0))


def open_envelope(given: object, payload: object, encoding: Encoding) -> tuple[Envelope, str, Any]:
    """Returns the envelope, the exact text that has its hash, and the JSON value in that text, if any."""
    envelope = checked_argument(given, Envelope, "envelope", _BAD_ENVELOPE)
    digest = envelope.artifact.sha256.lower()
    if envelope.integrity.value.lower() != digest:
        raise Malformed("integrity.value differs from artifact.sha256.", code=_BAD_ENVELOPE)
    text = next((text for text in _spellings(payload) if sha256(text.encode()).hexdigest() == digest), None)
    if text is None:
        raise Malformed(
            "The payload does not hash to artifact.sha256.",
            "Hash a string as sent, before any decoding, and an object as compact JSON with sorted keys.",
            code="INGEST_PAYLOAD_HASH_MISMATCH",
        )
    try:
        content = base64.b64decode("".join(text.split()), validate=True) if encoding == "base64" else text
    except ValueError:
        raise Malformed("The payload is not base64.", code=_BAD_PAYLOAD) from None
    try:
        return envelope, text, msgspec.json.decode(content)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        if encoding == "json":
            raise Malformed("The payload is not JSON.", code=_BAD_PAYLOAD) from None
        return envelope, text, None


def _spellings(payload: object) -> list[str]:
    """An object's bytes did not survive the transport, so try the ways in which senders write JSON."""
    if isinstance(payload, str):
        return [payload]
    return [canonical_json(payload)] + [
        json.dumps(payload, sort_keys=is_sorted, separators=separators, ensure_ascii=is_ascii)
        for is_sorted in (True, False)
        for separators in ((",", ":"), None)
        for is_ascii in (False, True)
    ]
