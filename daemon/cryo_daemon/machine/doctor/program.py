"""The installation, the daemon and its service."""

import importlib
import platform
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cryo_daemon.machine import launchers, paths
from cryo_daemon.machine import service as services
from cryo_daemon.machine.change_log import ChangeLog
from cryo_daemon.machine.doctor.findings import Finding, note, ok, problem
from cryo_protocol import calls
from cryo_protocol.errors import DaemonFailure, Refused, Unresponsive
from cryo_protocol.frames import DaemonStatus
from cryo_protocol.version import VERSION, is_newer

# The libraries with compiled code, which a new Python or system can break.
_LIBRARIES = ("numpy", "pyroaring", "re2", "Stemmer", "watchfiles", "zstandard", "pydantic_core")
_REINSTALL = "Run the installer again with --force."
# Several areas ask for the daemon's status. One run of `doctor` waits for a hung daemon only once.
_unresponsive: dict[Path, Unresponsive] = {}


def library_failures() -> Iterator[str]:
    for name in _LIBRARIES:
        try:
            importlib.import_module(name)
        except ImportError as error:
            yield f"The library {name} does not load: {str(error).strip().splitlines()[-1]}"


def installation(store: Path) -> Iterator[Finding]:
    where = paths.short(paths.installation())
    yield ok(f"Cryo Vault {VERSION} on Python {platform.python_version()}, in {where}")
    yield from (problem(failure, _REINSTALL) for failure in library_failures())
    prefix, ours = paths.prefix(), paths.launcher("cryo")
    if broken := [name for name in paths.LAUNCHERS if not paths.can_start(paths.launcher(name))]:
        message = f"In {paths.short(ours.parent)}, {', '.join(broken)} cannot start."
        if sys.platform == "win32":
            yield problem(message, "Install with install.ps1, which makes launchers for Windows.")
        else:
            yield problem(message, "Write the launchers again.", partial(_write_launchers, prefix))
    first = shutil.which("cryo")
    if first is None:
        yield note("cryo is not on this shell's PATH.", f"Open a new terminal, or add {ours.parent} to PATH.")
    elif Path(first) in launchers.other_installations():
        yield note(f"`cryo` runs another installation: {first}", f"Remove that, or put {ours.parent} first.")


def _write_launchers(prefix: Path | None) -> None:
    if prefix:
        launchers.publish(prefix)
    else:
        launchers.write_scripts(Path(sysconfig.get_path("scripts")), Path(sys.executable))


def _status(store: Path) -> DaemonStatus | None:
    if store not in _unresponsive:
        try:
            return calls.status(str(store))
        except Unresponsive as error:
            _unresponsive[store] = error
    raise _unresponsive[store]


def running(store: Path) -> DaemonStatus | None:
    try:
        return _status(store)
    except (Refused, DaemonFailure):  # The `daemon` check reports why.
        return None


def daemon(store: Path) -> Iterator[Finding]:
    try:
        status = _status(store)
    except Refused as refusal:
        yield problem(f"{refusal}. Reading works, but not writing.", "In a sandbox, that is as it should be.")
        return
    except DaemonFailure as failure:
        yield problem(str(failure), "Do that, and run `cryo doctor` again.")
        return
    if status is None:
        yield ok("Not running; any command starts it")
        return
    if is_newer(VERSION, status.version):
        restart = partial(launchers.run_cryo, store, "daemon", "start")
        yield problem(f"It is still version {status.version}.", "cryo daemon start", restart)
    elif is_newer(status.version, VERSION):
        message = f"It is version {status.version}, from a newer installation."
        yield note(message, "Upgrade this one, or remove it.")
    else:
        yield ok(f"Running as process {status.pid}")
    fix = f"Mend that; it tries again by itself. See also {paths.short(store / 'daemon.log')}"
    yield from (problem(message, fix) for message in status.problems)


def service(store: Path) -> Iterator[Finding]:
    manager, status = services.manager(store), running(store)

    def install() -> None:
        services.install_and_wait(store, ChangeLog())

    where = f"The {manager.description} {paths.short(manager.file)}"
    if not services.is_installed(store):
        yield ok("Not installed")
    elif not services.is_current(store):
        yield problem(f"{where} does not start this installation.", "cryo daemon install", install)
    elif store in _unresponsive:
        message = f"{where} is installed, but the daemon does not answer."
        yield note(message, "See the daemon's problem above.")
    elif status is None or status.on_demand:
        yield note(f"{where} is not running.", "cryo daemon install", install)
    else:
        yield ok(where)
