"""The handler of each of Claude Code's events. Events with a dot in their name come from our mod."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from cryo_daemon.ingest.echoes import OUR_TAG
from cryo_daemon.vault.claude_hooks import (
    context_meter,
    prompts,
    session_state,
    split_point,
    transcript_import,
)
from cryo_daemon.vault.claude_hooks.context_meter import Window
from cryo_daemon.vault.claude_hooks.notes import SessionOutline
from cryo_daemon.vault.claude_hooks.post_compaction import briefing
from cryo_daemon.vault.claude_hooks.settings import compaction
from cryo_daemon.vault.core.audience import AI_CLIENT
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol import hook_log
from cryo_protocol.errors import CryoError

# Seconds that a hook waits for a long transcript to be read, well within the shim's timeout.
_SHORT_WAIT, _LONG_WAIT = 0.8, 5.0
_SQUISH = re.compile(r"\s*/(?:cryo-vault:)?squish(?:\s|$)")


class HookPayload(Struct):
    """The fields that are used, of all the events' payloads."""

    session_id: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.:-]{0,199}\Z")]
    transcript_path: Annotated[str, Meta(pattern=r"\A[^\x00\ud800-\udfff]*\Z")] | None = None
    # Set when it is a subagent's event.
    agent_id: str | None = None
    source: str | None = None
    prompt: str | None = None
    stop_hook_active: bool | None = None
    trigger: str | None = None
    custom_instructions: str | None = None
    compact_summary: str | None = None
    context_window: Window | None = None
    messages: list[split_point.MessageShape] = []
    args: str = ""
    auto_compact: bool | None = None


class Answer(Struct, omit_defaults=True):
    # For the model, for the user, and for whoever writes the summary.
    context: str = ""
    text: str = ""
    instructions: str = ""
    # For the mod to carry out.
    keep_from: int | None = None
    compact: str | None = None
    auto_compact: bool | None = None


class Hook:
    """One call. A step that fails is noted in `problems`, and the answer holds what could still be done."""

    def __init__(self, vault: Vault, event: str, payload: HookPayload, part: int = 1, parts: int = 1) -> None:
        self._vault = vault
        self._event = event
        self._payload = payload
        self._part, self._parts = part, parts
        self.problems: list[str] = []
        if session_state.session_states(vault).find(payload.session_id) is None:
            hook_log.reserve(str(vault.folder))
        self.session = session_state.session_states(vault).touch(payload.session_id)
        if payload.transcript_path and not payload.agent_id:
            self.session.transcript = Path(os.path.abspath(os.path.expanduser(payload.transcript_path)))
        # Ordinary hooks may get a `context_window` too, but with only its size.
        if payload.context_window and "." in event:
            context_meter.record(self.session, payload.context_window)

    def answer(self) -> Answer:
        try:
            # A subagent has a window of its own, and its transcript is taken with its parent's.
            return Answer() if self._payload.agent_id else EVENTS[self._event](self) or Answer()
        except CryoError as error:
            self.problems.append(transcript_import.cause_of(error, self.session))
            return Answer()

    def _start(self) -> Answer | None:
        self.session.fill = None
        if self._payload.source != "compact":
            self.session.warned = None
            transcript_import.import_later(self._vault, self.session, self._event)
            return Answer(prompts.tagged(prompts.introduction(self.session.id))) if self._part == 1 else None
        self.session.warned = 0
        self._archive(_LONG_WAIT)
        parts = briefing(self._reader(), self.session, self._parts)
        return Answer(parts[self._part - 1]) if self._part <= len(parts) else None

    def _prompt(self) -> Answer:
        self._leave_compaction()
        transcript_import.import_later(self._vault, self.session, self._event)
        if answer := self._warning():
            return answer
        sentences = [context_meter.describe(self.session.fill)] if self.session.fill else []
        if _SQUISH.match(self._payload.prompt or ""):
            sentences.append(prompts.note_request(self._vault, self.session.id))
        return Answer(prompts.tagged(" ".join(sentences)) if sentences else "")

    def _tool_use(self) -> Answer | None:
        """One turn can fill the window, with no prompt at which to warn."""
        transcript_import.import_later(self._vault, self.session, self._event)
        return self._warning()

    def _warning(self) -> Answer | None:
        if (fill := self.session.fill) is None:
            return None
        request = (
            prompts.note_request(self._vault, self.session.id) if context_meter.context_level(fill) else ""
        )
        if not context_meter.take_warning(self._vault, self.session, fill):
            return None
        return Answer(
            prompts.tagged(
                f"{context_meter.describe(fill)} A compaction is near, so this is the time for a note. "
                f"{request}"
            ),
            f"The context window is {fill.percent}% full. /squish compacts it at a moment that suits you.",
        )

    def _stop(self) -> Answer | None:
        self._leave_compaction()
        self._archive(_SHORT_WAIT)
        settings = compaction(self._vault)
        if not settings.memories or self._payload.stop_hook_active:
            return None
        if (outline := SessionOutline.of(self._reader(), self.session.id)) is None:
            return None
        # A model that let the last request pass is not asked again at every turn.
        if not outline.has_grown(
            max(self.session.asked_at, next(outline.memories(), 0)), settings.memory_tokens
        ):
            return None
        self.session.asked_at = outline.conversation.count
        return Answer(prompts.tagged(prompts.memory_request(self._vault, self.session.id)))

    def _end(self) -> None:
        self._leave_compaction()
        # A session that is closed without a word has no file.
        if not self.session.transcript or os.path.exists(self.session.transcript):
            self._archive(_SHORT_WAIT)

    def _before_compaction(self) -> Answer | None:
        self._archive(_SHORT_WAIT)
        if f"<{OUR_TAG}>" in (self._payload.custom_instructions or ""):
            return None  # The mod has given them.
        return Answer(instructions=prompts.summary_instructions(self._vault))

    def _after_compaction(self) -> None:
        self.session.fill, self.session.warned = None, 0
        transcript_import.import_now(
            self._vault, self.session, self._event, _SHORT_WAIT, self._payload.compact_summary
        )

    def _split(self) -> Answer:
        self.session.kept = 0
        answer = Answer(instructions=prompts.summary_instructions(self._vault))
        window, messages = self._payload.context_window or Window(), self._payload.messages
        if compaction(self._vault).split:
            answer.keep_from = split_point.keep_from(
                messages, window.context_window_size, window.total_input_tokens
            )
        # A summary that is written ahead of need may never be used.
        if answer.keep_from and self._payload.trigger != "precompute":
            self.session.kept = sum(message.bytes for message in messages[answer.keep_from :])
        return answer

    def _measure(self) -> None:
        """There is nothing to do, since the constructor has recorded the reading."""

    def _squish(self) -> Answer:
        match self._payload.args.lower().split():
            case ["status"]:
                return Answer(text=self._status())
            case ["auto", "on" | "off" as state]:
                return Answer(text=f"Automatic compaction is {state}.", auto_compact=state == "on")
            case ["auto"] | ["auto", _]:
                return Answer(text="Usage: /squish [focus | status | auto on | auto off]")
        return Answer(
            text="Compacting.", compact=self._payload.args.strip().encode(errors="replace").decode()
        )

    def _status(self) -> str:
        lines = [
            context_meter.describe(self.session.fill)
            if self.session.fill
            else "The window has no reading yet."
        ]
        if self._payload.auto_compact is not None:
            lines.append(f"Automatic compaction is {'on' if self._payload.auto_compact else 'off'}.")
        if (outline := SessionOutline.of(self._reader(), self.session.id)) is None:
            return "\n".join([*lines, "The archive shows AI clients nothing of this session."])
        note = outline.last_handover()
        lines.append(f"Prompts and replies archived as {self.session.id}: {len(outline.said)}.")
        lines.append(f"The hand-over note is at #{note}." if note else "There is no hand-over note.")
        return "\n".join(lines)

    def _leave_compaction(self) -> None:
        self.session.kept, self.session.briefing = 0, None

    def _archive(self, seconds: float) -> None:
        try:
            transcript_import.import_now(self._vault, self.session, self._event, seconds)
        except CryoError as error:
            self.problems.append(transcript_import.cause_of(error, self.session))

    def _reader(self) -> Reader:
        return self._vault.reader(audience=AI_CLIENT)


EVENTS: dict[str, Callable[[Hook], Answer | None]] = {
    "SessionStart": Hook._start,
    "UserPromptSubmit": Hook._prompt,
    "PostToolUse": Hook._tool_use,
    "Stop": Hook._stop,
    "StopFailure": Hook._end,
    "PreCompact": Hook._before_compaction,
    "PostCompact": Hook._after_compaction,
    "SessionEnd": Hook._end,
    "session.compact": Hook._split,
    "session.measure": Hook._measure,
    "command.run": Hook._squish,
}
