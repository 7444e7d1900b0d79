"""What the daemon remembers of running Claude Code sessions. It is never stored, and may be lost."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, field

from cryo_daemon.vault.core.per_vault import PerVault
from cryo_daemon.vault.core.vault import Vault

_MAX_SESSIONS = 64


class ContextFill(Struct, frozen=True):
    """How full the context window is. At 100%, Claude Code compacts it."""

    percent: int
    # The tokens in use and the tokens at 100%, where the mod has reported that limit.
    tokens: tuple[int, int] | None = None


class CachedBriefing(Struct):
    """A cached briefing. It is valid for this revision, and for any other with the same `made_from`."""

    # How many parts were asked for, what the mod kept, and which secrets were known.
    parameters: object
    revision: int
    made_from: object
    parts: list[str]


class SessionState:
    def __init__(self, id: str) -> None:
        self.id = id
        self.transcript: Path | None = None
        self.fill: ContextFill | None = None
        # The mod's last report: the size of the model's window, and the tokens that fit before a compaction.
        self.token_limit: tuple[float | None, float] | None = None
        # The highest warning given since the last compaction; None if only the archive knows.
        self.warned: int | None = None
        # The bytes of recent text that the mod keeps in the window through this compaction.
        self.kept = 0
        # The last message at the time when a memory was asked for.
        self.asked_at = 0
        # Hooks that run at once each take a part of the same one.
        self.briefing: CachedBriefing | None = None
        self.warning_lock, self.briefing_lock = threading.Lock(), threading.Lock()


class DeferredJob(Struct):
    """A later look at a transcript, which Claude Code may write after it has called a hook."""

    transcript: Path
    session: SessionState
    event: str
    due: float
    prepares_briefing: bool = False
    # To be stored, unless the transcript has it by then.
    summary: str | None = None
    done: threading.Event = field(default_factory=threading.Event)


class SessionStates:
    """Safe from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sessions: dict[str, SessionState] = {}
        self._jobs: list[DeferredJob] = []
        self.on_job: Callable[[], None] = lambda: None

    def find(self, id: str) -> SessionState | None:
        return self._sessions.get(id)

    def touch(self, id: str) -> SessionState:
        with self._lock:
            session = self._sessions.pop(id) if id in self._sessions else SessionState(id)
            self._sessions[id] = session
            if len(self._sessions) > _MAX_SESSIONS:
                del self._sessions[next(iter(self._sessions))]
            return session

    def schedule(self, job: DeferredJob) -> None:
        with self._lock:
            self._jobs.append(job)
        self.on_job()

    def is_scheduled(self, transcript: Path) -> bool:
        with self._lock:
            return any(each.transcript == transcript for each in self._jobs)

    def first(self) -> DeferredJob | None:
        """The deferred job that is due soonest. It stays until it is `finished`."""
        with self._lock:
            return min(self._jobs, key=lambda job: job.due, default=None)

    def finished(self, job: DeferredJob) -> None:
        with self._lock:
            self._jobs = [each for each in self._jobs if each is not job]
        job.done.set()


def seconds_until(job: DeferredJob) -> float:
    return job.due - time.monotonic()


@PerVault
def session_states(vault: Vault) -> SessionStates:
    return SessionStates()
