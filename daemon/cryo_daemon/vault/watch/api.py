"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.watch.registry import WatchStatus, read_now, watch_statuses, watched_folders
