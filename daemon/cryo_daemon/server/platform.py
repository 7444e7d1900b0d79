"""The daemon's half of the transport, for the system that it runs on."""

import sys

if sys.platform == "win32":
    from cryo_daemon.server import windows as platform
else:
    from cryo_daemon.server import unix as platform

__all__ = ["platform"]
