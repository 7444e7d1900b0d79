"""The daemon's life: listening, looking around now and then, and stopping in order.

It stops in this order: no more welcomes; a grace for running requests; they and the services are cancelled
and waited for; the vault is closed; the socket's name goes; the lock goes; and only then do the connections
that were held close. So whoever sees a connection close without an answer finds the store free.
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
from cryo_daemon.server.connection import Connection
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

# Seconds between looks at the store, the socket and the settings: a few `stat` calls.
_LOOK_EVERY = 2.0
_IDLE_WITHOUT_STORE = 60.0
# Seconds of CPU.
_WORK_WORTH_A_TRIM = 0.2
# Seconds for running requests to finish, and then for cancelled ones to notice.
_GRACE, _LAST_CHANCE = 2.0, 10.0


def serve(store: Path, claim: InstanceLock, *, on_demand: bool, on_ready: Callable[[], None]) -> None:
    """Returns when the daemon has stopped. Raises `CryoError` if it cannot start."""
    log.start(to_stderr=not on_demand)
    # Behind a busy thread, a search waits this long after each of its hundreds of calls to numpy.
    sys.setswitchinterval(0.0002)
    app.warm_up()
    # Before the vault opens: its segments must stay collectable.
    gc.freeze()
    gc.enable()
    failure = trio.run(_serve, store, claim, on_demand, on_ready)
    if failure:
        raise failure


async def _serve(
    store: Path, claim: InstanceLock, on_demand: bool, on_ready: Callable[[], None]
) -> CryoError | None:
    daemon = Daemon(store, claim, on_demand)
    try:
        daemon.settings = daemon.vault_handle.vault().settings.section("daemon", DaemonSettings)
    except CryoError as error:
        daemon.vault_handle.close()
        return error
    await daemon.run(on_ready)
    return None


class Daemon:
    def __init__(self, store: Path, claim: InstanceLock, on_demand: bool) -> None:
        self.store = store
        self.vault_handle = VaultHandle(store, claim, self._store_opened)
        self.settings = DaemonSettings()
        self.clients: set[Connection] = set()
        self._claim = claim
        self._on_demand = on_demand
        self._services = Services()
        self._settings_problems: list[str] = []
        self._started_at = int(time.time())
        self._last_busy = trio.current_time()
        self._loop = trio.lowlevel.current_trio_token()
        self._opened = trio.Event()
        self._services_ended = trio.Event()
        self._services_scope = trio.CancelScope()
        self._stop_wanted = trio.Event()
        self._grace_ends = 0.0
        self._seen_settings: object = None
        self._listening = Listener(claim.endpoint, lambda connection: dispatch.attend(self, connection))

    @property
    def stopping(self) -> bool:
        return self._stop_wanted.is_set()

    @property
    def is_open(self) -> bool:
        """Whether a request may start. Safe from any thread."""
        return not self.stopping and self.vault_handle.is_current()

    def stop(self, because: str, grace: float = _GRACE) -> None:
        ends = trio.current_time() + grace
        self._grace_ends = min(ends, self._grace_ends) if self.stopping else ends
        if not self.stopping and self.vault_handle.is_current():
            log.logger.info("Stopping, because %s", because)
        self._stop_wanted.set()

    def check_store(self) -> None:
        if not self.vault_handle.is_current():
            self.stop("its store is gone")

    async def until_stopping(self) -> None:
        await self._stop_wanted.wait()

    @contextmanager
    def serving(self, connection: Connection) -> Iterator[None]:
        self.clients.add(connection)
        try:
            yield
        finally:
            self.clients.remove(connection)
            self._last_busy = trio.current_time()

    def status(self) -> DaemonStatus:
        return DaemonStatus(
            pid=os.getpid(),
            version=VERSION,
            store=_printable(str(self.store)),
            store_is_open=self.vault_handle.opened is not None,
            address=self._claim.endpoint.address,
            on_demand=self._on_demand,
            stopping=self.stopping,
            started_at=self._started_at,
            clients=len(self.clients),
            services={name: service.status() for name, service in self._services.running.items()},
            problems=[
                _printable(each) for each in (*self._settings_problems, *self._services.problems.values())
            ],
        )

    async def run(self, on_ready: Callable[[], None]) -> None:
        with trio.open_signal_receiver(*platform.STOP_SIGNALS) as signals:

            async def obey_signals() -> None:
                async for _ in signals:
                    self.stop("of a signal")

            async with trio.open_nursery() as nursery:
                nursery.start_soon(obey_signals)
                nursery.start_soon(self._run_services)
                nursery.start_soon(self._listening.run, nursery)
                nursery.start_soon(self._look_around)
                on_ready()
                await self._stop_wanted.wait()
                await self._wind_down()
                self._claim.release()
                # Not an unwinding, which a thread that is stuck would hold up for ever.
                os._exit(0)

    async def _wind_down(self) -> None:
        self._services_scope.cancel()
        while self.clients and trio.current_time() < self._grace_ends and self.vault_handle.is_current():  # noqa: ASYNC110
            await trio.sleep(0.005)
        for connection in list(self.clients):
            await connection.hang_up()
        with trio.move_on_after(_LAST_CHANCE):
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

    async def _look_around(self) -> None:
        trimmed_at = 0.0
        while True:
            await trio.sleep(min(_LOOK_EVERY, max(self.settings.idle_seconds or _LOOK_EVERY, 0.1)))
            self.check_store()
            if self.stopping:
                return
            if not await self._listening.stay_reachable():
                self.stop("its socket is lost")
            self._reread_settings()
            if time.process_time() > trimmed_at + _WORK_WORTH_A_TRIM:
                await in_thread(platform.return_free_memory)
                trimmed_at = time.process_time()
            if self.clients or any(each.keeps_daemon() for each in self._services.running.values()):
                self._last_busy = trio.current_time()
            limit = self.settings.idle_seconds if self.vault_handle.opened else _IDLE_WITHOUT_STORE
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


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
