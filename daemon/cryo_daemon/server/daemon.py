"""The daemon's main loop: it listens, checks its surroundings every two seconds, and shuts down in order.

The order is: stop welcoming requests; give running ones a grace period; cancel them and the services, and
wait for both; close the vault; remove the socket; release the lock; exit. Only the exit closes connections
that were never welcomed, so a client whose connection closes without an answer finds the store free.
"""

import gc
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import trio

from cryo_daemon.cli import app
from cryo_daemon.server import dispatch, log
from cryo_daemon.server.connection import Connection, escape_surrogates
from cryo_daemon.server.listener import Listener
from cryo_daemon.server.platform import platform
from cryo_daemon.server.services import Services
from cryo_daemon.server.settings import DaemonSettings
from cryo_daemon.server.single_instance import InstanceLock
from cryo_daemon.server.threads import in_thread
from cryo_daemon.server.vault_handle import VaultHandle
from cryo_protocol.errors import CryoError
from cryo_protocol.frames import DaemonStatus
from cryo_protocol.version import VERSION

# Each check of the store, the socket and the settings costs a few `stat` calls.
_CHECK_SECONDS = 2.0
_IDLE_SECONDS_WITHOUT_STORE = 60.0
_CPU_SECONDS_BETWEEN_TRIMS = 0.2
# How long running requests have to finish, and then how long cancelled ones have to notice.
_GRACE_SECONDS, _CANCEL_SECONDS = 2.0, 10.0


def serve(store: Path, instance: InstanceLock, *, on_demand: bool, on_ready: Callable[[], None]) -> None:
    """Ends the process when the daemon has stopped. Raises `CryoError` if it cannot start."""
    log.start(to_stderr=not on_demand)
    # Behind a busy thread, a search waits this long after each of its hundreds of calls to numpy.
    sys.setswitchinterval(0.0002)
    app.warm_up()
    # Freeze before the vault opens, or its segments could never be collected.
    gc.freeze()
    gc.enable()
    trio.run(lambda: Daemon(store, instance, on_demand).run(on_ready))


class Daemon:
    def __init__(self, store: Path, instance: InstanceLock, on_demand: bool) -> None:
        self.store = store
        self.vault_handle = VaultHandle(store, instance, self._store_opened)
        self.settings = DaemonSettings()
        self.clients: set[Connection] = set()
        self._instance = instance
        self._on_demand = on_demand
        self._services = Services()
        self._settings_problems: list[str] = []
        self._started_at = int(time.time())
        self._last_busy = trio.current_time()
        self._loop = trio.lowlevel.current_trio_token()
        self._opened = trio.Event()
        self._services_ended = trio.Event()
        self._services_scope = trio.CancelScope()
        self._stop_requested = trio.Event()
        self._grace_ends = 0.0
        self._seen_settings: object = None
        self._listener = Listener(instance.endpoint, lambda connection: dispatch.serve(self, connection))

    @property
    def stopping(self) -> bool:
        return self._stop_requested.is_set()

    @property
    def is_open(self) -> bool:
        """Whether a request may start. Safe from any thread."""
        return not self.stopping and self.vault_handle.is_current()

    def stop(self, because: str, grace: float = _GRACE_SECONDS) -> None:
        ends = trio.current_time() + grace
        self._grace_ends = min(ends, self._grace_ends) if self.stopping else ends
        if not self.stopping and self.vault_handle.is_current():
            log.logger.info("Stopping, because %s", because)
        self._stop_requested.set()

    def check_store(self) -> None:
        if not self.vault_handle.is_current():
            self.stop("its store is gone")

    async def until_stopping(self) -> None:
        await self._stop_requested.wait()

    @contextmanager
    def serving(self, connection: Connection) -> Iterator[None]:
        self.clients.add(connection)
        try:
            yield
        finally:
            self.clients.remove(connection)
            self._last_busy = trio.current_time()

    def status(self) -> DaemonStatus:
        problems = [*self._settings_problems, *self._services.problems.values()]
        return DaemonStatus(
            pid=os.getpid(),
            version=VERSION,
            store=escape_surrogates(str(self.store)),
            store_is_open=self.vault_handle.opened is not None,
            address=self._instance.endpoint.address,
            on_demand=self._on_demand,
            stopping=self.stopping,
            started_at=self._started_at,
            clients=len(self.clients),
            services={name: service.status() for name, service in self._services.running.items()},
            problems=[escape_surrogates(problem) for problem in problems],
        )

    async def run(self, on_ready: Callable[[], None]) -> None:
        try:
            self.settings = self.vault_handle.vault().settings.section("daemon", DaemonSettings)
        except CryoError:
            self.vault_handle.close()
            raise
        with trio.open_signal_receiver(*platform.STOP_SIGNALS) as signals:

            async def stop_on_signal() -> None:
                async for _ in signals:
                    self.stop("of a signal")

            async with trio.open_nursery() as nursery:
                nursery.start_soon(stop_on_signal)
                nursery.start_soon(self._run_services)
                nursery.start_soon(self._listener.run, nursery)
                nursery.start_soon(self._check_periodically)
                on_ready()
                await self._stop_requested.wait()
                await self._shut_down()
                self._instance.release()
                # Leaving the nursery would wait for ever if a thread were stuck.
                os._exit(0)

    async def _shut_down(self) -> None:
        self._services_scope.cancel()
        while self.clients and trio.current_time() < self._grace_ends and self.vault_handle.is_current():  # noqa: ASYNC110
            await trio.sleep(0.005)
        for connection in list(self.clients):
            await connection.hang_up()
        with trio.move_on_after(_CANCEL_SECONDS):
            await self._services_ended.wait()
            while self.clients:  # noqa: ASYNC110
                await trio.sleep(0.005)
        try:
            await in_thread(self.vault_handle.close)
        except Exception as error:
            # What was acknowledged is in the log, and the next daemon reads it from there.
            log.logger.error("The last flush failed", exc_info=error)

    def _store_opened(self) -> None:
        log.logger.info("Version %s serves this store as process %d", VERSION, os.getpid())
        self._loop.run_sync_soon(self._opened.set)

    async def _run_services(self) -> None:
        with self._services_scope:
            await self._opened.wait()
            assert self.vault_handle.opened
            await self._services.run(self.vault_handle, self.vault_handle.opened)
        self._services_ended.set()

    async def _check_periodically(self) -> None:
        trimmed_at = 0.0
        while True:
            await trio.sleep(min(_CHECK_SECONDS, max(self.settings.idle_seconds or _CHECK_SECONDS, 0.1)))
            self.check_store()
            if self.stopping:
                return
            if not await self._listener.ensure_bound():
                self.stop("its socket is lost")
            self._reread_settings()
            has_released = (vault := self.vault_handle.opened) and vault.indexes.release_if_idle()
            if has_released or time.process_time() > trimmed_at + _CPU_SECONDS_BETWEEN_TRIMS:
                await in_thread(platform.return_free_memory)
                trimmed_at = time.process_time()
            if self.clients or any(each.keeps_daemon() for each in self._services.running.values()):
                self._last_busy = trio.current_time()
            limit = self.settings.idle_seconds if self.vault_handle.opened else _IDLE_SECONDS_WITHOUT_STORE
            if self._on_demand and 0 < limit < trio.current_time() - self._last_busy:
                self.stop("it is idle")

    def _reread_settings(self) -> None:
        if not self.vault_handle.opened:
            return
        file, seen = self.vault_handle.opened.settings, None
        try:
            seen = file.tables()
            self.settings, self._settings_problems = file.section("daemon", DaemonSettings), []
        except CryoError as error:
            self._settings_problems = [str(error)]
        if seen != self._seen_settings:
            self._seen_settings = seen
            for service in self._services.running.values():
                service.settings_changed()
