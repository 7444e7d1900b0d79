"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.write.add import add_events, add_sessions, flush_log
from cryo_daemon.vault.write.import_path import import_path, import_stream
from cryo_daemon.vault.write.import_worker import ImportReport
from cryo_daemon.vault.write.rebuild import Surplus, find_surplus, rebuild_from_sources
