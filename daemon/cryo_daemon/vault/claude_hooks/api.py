"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.claude_hooks.context_meter import CONTEXT_LEVELS, context_level
from cryo_daemon.vault.claude_hooks.events import EVENTS, Hook, HookPayload
from cryo_daemon.vault.claude_hooks.handover import save_note
from cryo_daemon.vault.claude_hooks.notes import MAX_NOTE_LENGTH
