"""Every copy of every conversation in a Cryo Vault 0.2 store.

Invariants:
- Files are only opened for reading, and no lock is taken: 0.2 may go on using them.
- Damaged input never raises. Bytes that do not decode are skipped, and reported as `Torn`.
- Memory use depends on the largest session and on the unfinalised streams, not on the size of the files.
- A session reads the same before and after 0.2 flushes it.

0.2 kept no checksums, so damage that still decodes cannot be noticed. It kept no update times either. We do
not invent any, because a copy with one would win over every later copy without. So of two copies the longer
shows, and the other's messages become a branch.
"""

from collections.abc import Collection, Iterator
from pathlib import Path

from cryo_daemon.ingest.legacy.files import PENDING, legacy_state
from cryo_daemon.ingest.legacy.pending import read_pending
from cryo_daemon.ingest.legacy.records import Torn
from cryo_daemon.ingest.legacy.segments import read_segment
from cryo_protocol.sessions import Session

__all__ = ["Torn", "read_legacy"]


def read_legacy(folder: Path, names: Collection[str] | None = None) -> Iterator[Session | Torn]:
    """The sessions in storage order, pending ones last; only from the files in `names`, if it is given."""
    for name in legacy_state(folder):
        if names is not None and name not in names:
            continue
        try:
            with open(folder / name, "rb") as file:
                yield from read_pending(file) if name == PENDING else read_segment(file)
        except FileNotFoundError:
            continue
        except OSError as error:
            yield Torn(str(folder / name), f"it cannot be read: {error.strerror}")
