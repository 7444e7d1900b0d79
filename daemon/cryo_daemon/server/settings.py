"""The sections of `config.toml` that the server reads."""

from typing import Annotated

from msgspec import Meta, Struct


class DaemonSettings(Struct, frozen=True, forbid_unknown_fields=True):
    # How long an on-demand daemon runs on after its last client and job. 0 means for ever.
    idle_seconds: Annotated[float, Meta(ge=0)] = 1800.0
    max_clients: Annotated[int, Meta(ge=1)] = 512


class McpHttpSettings(Struct, frozen=True, forbid_unknown_fields=True):
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    read_only: bool = False
    sources: tuple[str, ...] = ()
    # Web origins that may call, such as "http://localhost:6274". By default none may.
    origins: tuple[str, ...] = ()
