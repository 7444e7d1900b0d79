"""Converts the `Origin` that a shim sends into the `Surroundings` that a command sees."""

import os
from pathlib import Path

from cryo_daemon.cli.caller import Surroundings
from cryo_protocol.frames import Origin


def surroundings(origin: Origin, store: Path, *, local: bool) -> Surroundings:
    return Surroundings(
        cwd=Path(os.fsdecode(origin.cwd)),
        store=store,
        store_as_given=os.fsdecode(origin.store_as_given),
        stdin_is_terminal=origin.stdin_is_terminal,
        stdout_is_terminal=origin.stdout_is_terminal,
        stderr_is_terminal=origin.stderr_is_terminal,
        columns=origin.columns,
        utc_offset=origin.utc_offset,
        environ={os.fsdecode(name): os.fsdecode(value) for name, value in origin.environ},
        local=local,
    )
