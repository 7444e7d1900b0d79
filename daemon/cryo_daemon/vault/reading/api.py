"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.reading.relatives import related_sessions, subagents_of
from cryo_daemon.vault.reading.step_detail import step_detail
from cryo_daemon.vault.reading.window import message_at, outline_of, read_window
