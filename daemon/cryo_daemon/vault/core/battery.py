"""Whether the machine runs on its battery, so that work that can wait does."""

import contextlib
import sys
from pathlib import Path


def on_battery() -> bool:
    """False if the system does not say."""
    with contextlib.suppress(OSError):
        if sys.platform == "darwin":
            import subprocess

            report = subprocess.run(["/usr/bin/pmset", "-g", "ps"], capture_output=True).stdout
            return b"'Battery Power'" in report
        if sys.platform == "win32":
            import ctypes

            status = ctypes.create_string_buffer(12)  # SYSTEM_POWER_STATUS starts with ACLineStatus.
            return bool(ctypes.windll.kernel32.GetSystemPowerStatus(status)) and status.raw[0] == 0
        return any(map(_is_draining, Path("/sys/class/power_supply").iterdir()))
    return False


def _is_draining(supply: Path) -> bool:
    def read(name: str) -> str:
        return (supply / name).read_text().strip() if (supply / name).exists() else ""

    # A wireless mouse has a battery too.
    return read("type") == "Battery" and read("status") == "Discharging" and read("scope") != "Device"
