"""Which store is meant, and the short name by which its daemon is found."""

import os

# An arbitrary prime: the remainder of a division by it is a hash that needs no import.
_PRIME = 0xF351F06C35706F73FBA1CCDFD59FE55B


def choose_store(given: str | None = None) -> str:
    """The store's path as its user would write it: `given`, else `CRYO_DB_PATH`, else `~/.cryo`."""
    # No shell has seen a path that comes from an AI client's configuration.
    return os.path.expanduser(given or os.environ.get("CRYO_DB_PATH") or os.path.join("~", ".cryo"))


def locate_store(chosen: str) -> str:
    """The one path that all spellings of a store share, whether or not it exists yet."""
    return os.path.realpath(chosen)


def daemon_name(store: str) -> str:
    """32 hex digits, however long the store's path."""
    return f"{int.from_bytes(os.fsencode(store)) % _PRIME:032x}"
