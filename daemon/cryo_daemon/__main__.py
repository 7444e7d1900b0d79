"""The daemon's process: `python -m cryo_daemon --on-demand|--foreground STORE`, as `launch.py` runs it.

The store and the socket are claimed before anything heavy is imported. So the losers of a start race are
gone in a moment, and clients queue at the socket while the winner loads.
"""

import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

from cryo_daemon.server.platform import platform
from cryo_daemon.server.single_instance import become_only_instance
from cryo_protocol import launch
from cryo_protocol.errors import CryoError


def _go_quiet() -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    os.close(nowhere)


def main(store: Path, on_demand: bool) -> int:
    def tell_starter(kind: str, message: str = "") -> None:
        if on_demand:
            with suppress(OSError):  # The starter has gone.
                os.write(1, launch.verdict(kind, message))
            _go_quiet()
        else:
            print(f"Error: {message}" if message else f"Serving {store}", file=sys.stderr, flush=True)

    platform.prepare_process(detach=on_demand)
    try:
        held = become_only_instance(store, take_over=not on_demand)
        if held is None:
            tell_starter(launch.READY)
            return 0
        try:
            from cryo_daemon.server.daemon import serve

            serve(store, held, on_demand=on_demand, on_ready=lambda: tell_starter(launch.READY))
        finally:
            held.release()
    except CryoError as error:
        tell_starter(type(error).__name__, str(error))
        return 1
    return 0


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("--on-demand", "--foreground"):
        sys.exit("Start the daemon with `cryo daemon start` or `cryo daemon run`.")
    # Loading makes many objects and no garbage. `serve` turns collection on again.
    gc.disable()
    # Clients wait for their sockets to close, and no thread that is stuck may hold them up.
    os._exit(main(Path(sys.argv[2]), on_demand=sys.argv[1] == "--on-demand"))
