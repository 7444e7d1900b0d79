"""Taking in a running session's transcript without keeping the session waiting.

A hook reads the new rows itself if they are few. It also leaves a deferred job, which the daemon runs a
moment later. That job reads the rows that Claude Code writes after the hook, the subagents' transcripts, and
whatever the hook had no time for.
"""

import contextlib
import time
from pathlib import Path

from cryo_daemon.vault.claude_hooks import notes, session_state
from cryo_daemon.vault.claude_hooks.notes import SessionOutline
from cryo_daemon.vault.claude_hooks.post_compaction import PARTS, briefing
from cryo_daemon.vault.claude_hooks.session_state import DeferredJob, SessionState
from cryo_daemon.vault.core import privacy
from cryo_daemon.vault.core.audience import AI_CLIENT
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.task import UNATTENDED, CancelWhen, Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.write import incremental
from cryo_protocol import hook_log
from cryo_protocol.errors import BadInput, Cancelled, CryoError, NotFound

# Seconds that Claude Code is given to write what a hook was called for.
_LAG = 1.0
# A summary is looked for among this many of the latest injected messages.
_RECENT = 100


def import_later(vault: Vault, session: SessionState, event: str) -> None:
    if session.transcript and not session_state.session_states(vault).is_scheduled(session.transcript):
        session_state.session_states(vault).schedule(
            DeferredJob(session.transcript, session, event, time.monotonic() + _LAG)
        )


def import_now(
    vault: Vault, session: SessionState, event: str, seconds: float, summary: str | None = None
) -> None:
    """Import a few new rows at once, raising any failure. For many, wait at most `seconds` for a job."""
    if (path := session.transcript) is None:
        raise BadInput("The payload has no transcript_path.")
    sessions = session_state.session_states(vault)
    try:
        unread = incremental.unread(vault, path)
        if unread is not None and unread < INLINE_BYTES:
            # Not the caller's task: a hook that is killed has still asked for its transcript to be kept.
            _import(vault, path, UNATTENDED)
        elif unread:
            sessions.schedule(long := DeferredJob(path, session, event, time.monotonic()))
            long.done.wait(seconds)
    finally:
        sessions.schedule(
            DeferredJob(path, session, event, time.monotonic() + _LAG, event == "PreCompact", summary)
        )


def run_job(vault: Vault, job: DeferredJob, task: Task) -> None:
    """Nobody is waiting, so a failure is only noted. A deferred job that is cancelled stays to be done."""
    session = job.session
    try:
        subagents = sorted((job.transcript.parent / job.transcript.stem).glob("subagents/**/*.jsonl"))
        # A session's file appears only with its first message.
        for path in filter(Path.exists, [job.transcript, *subagents]):
            try:
                _import(vault, path, task)
            except BadInput as error:  # One bad transcript fails alone.
                hook_log.note(str(vault.folder), job.event, cause_of(error, session))
        if job.summary:
            _keep_summary(vault, session.id, job.summary)
        if job.prepares_briefing:
            # While the model writes its summary, so that the hooks that follow find it made.
            briefing(vault.reader(task, AI_CLIENT), session, PARTS)
    except Cancelled:
        raise
    except (CryoError, OSError) as error:
        hook_log.note(str(vault.folder), job.event, cause_of(error, session))
    except Exception:
        session_state.session_states(vault).finished(job)
        raise
    session_state.session_states(vault).finished(job)


def run_last_jobs(vault: Vault, seconds: float) -> None:
    """Run the waiting jobs at once, because the daemon is stopping."""
    ends = time.monotonic() + seconds
    task = CancelWhen(
        UNATTENDED, lambda: time.monotonic() > ends, "There was no time to read the transcript."
    )
    while job := session_state.session_states(vault).first():
        job.prepares_briefing = False
        try:
            run_job(vault, job, task)
        except Cancelled:
            hook_log.note(str(vault.folder), job.event, "The daemon stopped before it had read a transcript.")
            return


def cause_of(error: Exception, session: SessionState) -> str:
    """The cause without the session's id or path, because a purge does not reach the hooks' log."""
    cause = (error.strerror or "") if isinstance(error, OSError) else str(error)
    if session.transcript:
        cause = cause.replace(str(session.transcript), "The transcript")
    return cause.replace(session.id, "SESSION")


def _import(vault: Vault, path: Path, task: Task) -> None:
    if problems := incremental.catch_up(vault, path, task).tally.problems:
        raise BadInput(f"Part of a transcript cannot be read: {problems[0].cause}")


def _keep_summary(vault: Vault, id: str, summary: str) -> None:
    """Store the summary unless the transcript has it. There it is framed differently, so compare its end."""
    if (outline := SessionOutline.of(vault.reader(), id)) is None:
        return
    masked = privacy.redactor(vault.settings).text
    ending = " ".join(masked(summary).rpartition("<summary>")[2].partition("</summary>")[0].split())[-200:]
    for number, metadata in outline.metadata_of(outline.injected[-_RECENT:]):
        if metadata.get("compaction") == "summary":
            texts = (masked(entry.content) for _, entry in outline.conversation.entries([number]))
            if any(ending in " ".join(text.split()) for text in texts):
                return
    with contextlib.suppress(NotFound):
        notes.add(vault, id, summary, {"compaction": "summary"})
