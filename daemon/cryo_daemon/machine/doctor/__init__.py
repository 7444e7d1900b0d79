"""The checks of `cryo doctor`. They change nothing and start no daemon."""

from collections.abc import Callable, Iterator
from pathlib import Path

from cryo_daemon.machine.doctor import archive, connections, program, sync
from cryo_daemon.machine.doctor.findings import Finding, problem
from cryo_protocol.errors import CryoError

# Fixes are made in this order too, so what a later one needs comes first.
_AREAS: dict[str, Callable[[Path], Iterator[Finding]]] = {
    "install": program.installation,
    "permissions": archive.permissions,
    "settings": archive.settings,
    "daemon": program.daemon,
    "store": archive.store,
    "model": archive.model,
    "watches": connections.watches,
    "sync": sync.last_sync,
    "service": program.service,
    "clients": connections.clients,
    "plug-in": connections.claude_plugin,
    "rules": connections.instructions,
}


def examine(store: Path) -> Iterator[Finding]:
    """A check that fails to run is itself reported as a problem, unless its cause was already reported."""
    reported = set()
    for area, check in _AREAS.items():
        try:
            for finding in check(store):
                reported.add(finding.message)
                yield finding._replace(area=finding.area or area)
        except (CryoError, OSError, ImportError) as error:
            if str(error) in reported:
                yield Finding("note", "Not checked, for the reason above.", area=area)
            else:
                reported.add(str(error))
                yield problem(str(error), "Mend that, and run `cryo doctor` again.", area=area)
