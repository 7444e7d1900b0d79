"""Starting a store's daemon at login. Each store has a service of its own."""

import os
import time
from pathlib import Path

from cryo_daemon.machine import paths
from cryo_daemon.machine.change_log import ChangeLog
from cryo_daemon.machine.service_managers import Launchd, ServiceManager, Systemd, TaskScheduler
from cryo_daemon.machine.textfile import write_temp
from cryo_protocol import calls
from cryo_protocol.errors import DaemonFailure, Refused


def manager(store: Path) -> ServiceManager:
    return {"darwin": Launchd, "win32": TaskScheduler}.get(paths.system(), Systemd)(store)


def is_installed(store: Path) -> bool:
    return manager(store).file.is_file()


def is_current(store: Path) -> bool:
    """Whether the installed service starts this installation."""
    service = manager(store)
    return service.file.is_file() and service.starts_us(service.file.read_bytes())


def install(store: Path, change_log: ChangeLog) -> ServiceManager:
    """Write the service, enable it and (re)start it. If the manager refuses, things are left as they were."""
    service = manager(store)
    if obstacle := service.obstacle():
        raise Refused(obstacle)
    before = service.file.read_bytes() if service.file.is_file() else None
    change_log.note("service", service.file, store)
    try:
        _write(service.file, service.definition())
        service.start()
    except Refused:
        if before is None:
            uninstall(store, change_log)
        else:
            _write(service.file, before)
        raise
    return service


def install_and_wait(store: Path, change_log: ChangeLog) -> None:
    install(store, change_log)
    await_daemon(store)


def uninstall(store: Path, change_log: ChangeLog) -> bool:
    """Stop the service and remove it. False if there was none."""
    service = manager(store)
    if existed := service.file.is_file():
        service.remove()
    change_log.forget("service", service.file)
    return existed


def await_daemon(store: Path, seconds: float = 20) -> int:
    """Wait until the service's daemon has taken over, and return its process id."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        running = calls.status(str(store))
        if running and not running.on_demand and not running.stopping:
            return running.pid
        time.sleep(0.1)
    raise DaemonFailure("The service has not started the daemon. `cryo daemon run` shows why.")


def _write(file: Path, content: bytes) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        os.replace(write_temp(file, content, 0o644), file)
    except OSError as error:
        raise Refused(f"Cannot write {file}: {error.strerror}") from None
