"""Whether the machine runs on its battery, so that work that can wait does."""

import contextlib
import sys
from pathlib import Path


def on_battery(supplies: Path = Path("/sys/class/power_supply")) -> bool:
    """False wherever it cannot be told."""
    with contextlib.suppress(OSError):
        if sys.platform == "darwin":
            import subprocess

            return (
                b"'Battery Power'"
                in subprocess.run(["/usr/bin/pmset", "-g", "ps"], capture_output=True).stdout
            )
        if sys.platform == "win32":
            import ctypes

            status = ctypes.create_string_buffer(12)  # SYSTEM_POWER_STATUS starts with ACLineStatus.
            return bool(ctypes.windll.kernel32.GetSystemPowerStatus(status)) and status.raw[0] == 0
        return any(map(_is_draining, supplies.iterdir()))
    return False


def _is_draining(supply: Path) -> bool:
    def says(name: str) -> str:
        return (supply / name).read_text().strip() if (supply / name).exists() else ""

    # A wireless mouse has a battery too.
    return says("type") == "Battery" and says("status") == "Discharging" and says("scope") != "Device"
