"""Which files in a folder are a Cryo Vault 0.2 store. This runs often, so it imports little."""

import os
import stat
from pathlib import Path

PENDING = "pending.bin"


def legacy_state(folder: Path) -> dict[str, tuple[int, int]]:
    """The size and `mtime_ns` of each file that holds conversations, by name, in storage order."""
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    numbered = sorted((int(name[5:-5]), name) for name in names if _is_data_file(name))
    state = {}
    for name in [name for _, name in numbered] + [PENDING] * (PENDING in names):
        try:
            status = os.stat(folder / name)
        except OSError:
            # The file was removed since the listing, or is a broken link.
            continue
        if stat.S_ISREG(status.st_mode):
            state[name] = (status.st_size, status.st_mtime_ns)
    return state


def _is_data_file(name: str) -> bool:
    return name.startswith("data_") and name.endswith(".cryo") and name[5:-5].isdecimal()
