"""Runs the jobs that Claude Code's hooks have deferred."""

import functools

import trio

from cryo_daemon.server.services.service import Service
from cryo_daemon.server.threads import in_thread, load
from cryo_daemon.vault.claude_hooks import session_state

_IMPORT_MODULE = "cryo_daemon.vault.claude_hooks.transcript_import"
_SECONDS_AT_STOP = 2.0


class HookJobs(Service):
    async def run(self) -> None:
        sessions, loop = session_state.session_states(self.vault), trio.lowlevel.current_trio_token()
        sessions.on_job = lambda: loop.run_sync_soon(self.vault_changed, idempotent=True)
        try:
            while True:
                if (job := sessions.first()) and session_state.seconds_until(job) <= 0:
                    await self.work(functools.partial((await load(_IMPORT_MODULE)).run_job, self.vault, job))
                else:
                    await self.next_change(session_state.seconds_until(job) if job else None, debounce=0)
        finally:
            if sessions.first() and self.vault_handle.is_current():
                with trio.CancelScope(shield=True):
                    module = await load(_IMPORT_MODULE)
                    await in_thread(lambda: module.run_last_jobs(self.vault, _SECONDS_AT_STOP))

    def keeps_daemon(self) -> bool:
        return session_state.session_states(self.vault).first() is not None
