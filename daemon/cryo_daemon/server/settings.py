"""The `[daemon]` section of `config.toml`."""

from typing import Annotated

from msgspec import Meta, Struct


class DaemonSettings(Struct, frozen=True, forbid_unknown_fields=True):
    # How long an on-demand daemon outlives its last client and job. 0 is for ever.
    idle_seconds: Annotated[float, Meta(ge=0)] = 1800.0
    max_clients: Annotated[int, Meta(ge=1)] = 512
