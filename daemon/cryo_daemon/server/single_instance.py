"""Ensures that a store has only one daemon.

A daemon binds the socket only if no other is listening, and only while it holds the store's lock. A store
that does not exist has no lock, and a read must not create it, so `VaultHandle` takes that lock later.
"""

import time
from pathlib import Path

from cryo_daemon.server.platform import platform
from cryo_daemon.store.lock import StoreLock
from cryo_protocol.errors import BadInput, Refused, StoreFailure
from cryo_protocol.version import VERSION, is_newer

# A daemon that holds the lock and does not answer is about to exit, or to bind its socket again.
_LOCK_TIMEOUT = 5.0


class InstanceLock:
    def __init__(self, endpoint: platform.Endpoint, lock: StoreLock | None) -> None:
        self.endpoint = endpoint
        self.lock = lock

    def release(self) -> None:
        self.endpoint.unbind()
        if self.lock:
            self.lock.release()
            self.lock = None


def become_only_instance(store: Path, *, take_over: bool) -> InstanceLock | None:
    """None if another daemon serves the store. With `take_over`, an on-demand daemon is stopped first.

    Raises `Refused` if this process cannot be a daemon. The store may still be readable then.
    """
    endpoint, deadline = platform.Endpoint(store), time.monotonic() + _LOCK_TIMEOUT
    while time.monotonic() < deadline:
        try:
            with endpoint.bind_lock():
                taken = endpoint.is_listening()
                if not taken and (held := _lock_and_bind(store, endpoint)):
                    return held
        except OSError as error:
            raise Refused(f"Cannot listen at {endpoint.address}: {error.strerror or error}") from None
        if not taken:
            time.sleep(0.02)
        elif take_over:
            _stop_running_daemon(store)
            deadline = time.monotonic() + _LOCK_TIMEOUT
        else:
            return None
    raise Refused(
        f"Timed out waiting for lock: another process holds {store} and does not answer at {endpoint.address}"
    )


def _lock_and_bind(store: Path, endpoint: platform.Endpoint) -> InstanceLock | None:
    lock = None
    if store.exists():
        if not store.is_dir():
            raise BadInput(f"{store} is a file, but a store is a folder.")
        try:
            if (lock := StoreLock.acquire(store)) is None:
                return None
        except StoreFailure as error:
            raise Refused(str(error)) from None
    endpoint.bind()
    return InstanceLock(endpoint, lock)


def _stop_running_daemon(store: Path) -> None:
    from cryo_protocol import calls

    running = calls.status(str(store))
    if running and is_newer(running.version, VERSION):
        raise Refused(f"A newer daemon ({running.version}, process {running.pid}) already serves {store}.")
    if running and not running.on_demand and not running.stopping:
        raise Refused(f"Process {running.pid} already serves {store}. `cryo daemon stop` ends it.")
    calls.stop(str(store))
