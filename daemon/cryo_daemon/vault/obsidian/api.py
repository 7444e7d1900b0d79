"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.obsidian.folder import export_notes
