"""The `[memory]` section of `config.toml`. Only the operator writes it, and no request overrides it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_RUN_SECONDS = 30.0
MAX_OUTPUT_BYTES = 8192

_Seconds = Annotated[float, Meta(ge=0, le=10**9)]


class Verifier(Struct, frozen=True, forbid_unknown_fields=True):
    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    # Where it runs. Without one, it gets an empty folder that is removed afterwards.
    workdir: str | None = None
    env: dict[str, str] = {}
    timeout_s: Annotated[float, Meta(gt=0, le=MAX_RUN_SECONDS)] = MAX_RUN_SECONDS
    output_cap_bytes: Annotated[int, Meta(ge=1, le=MAX_OUTPUT_BYTES)] = MAX_OUTPUT_BYTES


class MemorySettings(Struct, frozen=True):
    memory_injection_mode: Literal["gated", "always_on", "off"] = "gated"
    calls_per_minute: Annotated[int, Meta(ge=1)] = 200
    # For this long after the first memory was written, nothing is promoted without the operator.
    review_days: Annotated[float, Meta(ge=0, le=10**6)] = 0.0
    # The senders of handoffs that count as T1.
    trusted_agents: tuple[str, ...] = ()
    dream_idle_seconds: _Seconds = 300.0
    dream_apart_seconds: _Seconds = 1800.0
    fix_span_enabled: bool = False
    fix_span_extractor_enabled: bool = False
    verifiers: dict[str, Verifier] = {}
