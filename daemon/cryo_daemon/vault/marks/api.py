"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.marks.marks import marked_sessions, set_marks, tags_in_use
