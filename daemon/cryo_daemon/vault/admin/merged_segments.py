"""Which of another store's conversations a merge can pass over without decoding them.

Segments never change, and merging anything twice adds nothing. So a conversation that lies wholly in segments
which were merged before is passed over, unless this store has lost messages of it since.
"""

from pathlib import Path

import numpy as np
from msgspec import Struct

from cryo_daemon.store import files, sidecars
from cryo_daemon.store.records import CONVERSATION
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.core.vault import Vault

_NOTE = "merged.note"


class Unmerged(Struct):
    # The conversations to pass over, and how many of those are not deleted here.
    merged_keys: set[str]
    unchanged: int
    # The text of the others.
    text_bytes: int


def unmerged(ours: Snapshot, theirs: Snapshot, stamps: set[bytes]) -> Unmerged:
    """`stamps` are those of their segments that were merged before."""
    own, other = ours.catalog, theirs.catalog
    is_merged = other.where(lambda labels: labels.space == CONVERSATION and not ours.losses)
    merged_parts = [segment for segment in theirs.segments if segment.origin.stamp in stamps]
    for part in (part for part in theirs.parts if part not in merged_parts):
        is_merged[part.convs] = False
    keys, counts = other.keys(is_merged), other.entry_counts[is_merged].tolist()
    found = {
        key: conv
        for key, count in zip(keys, counts, strict=True)
        if (conv := own.find(key)) is not None and own.entry_counts.item(conv) >= count
    }
    is_merged[is_merged] = np.array([key in found for key in keys], bool)
    shown = own.where(lambda labels: not labels.deleted)[list(found.values())]
    return Unmerged(set(found), int(shown.sum()), int(other.text_bytes[other.exists & ~is_merged].sum()))


def remembered(vault: Vault, folder: Path) -> set[bytes]:
    return _read(vault).get(str(folder), set())


def remember(vault: Vault, folder: Path, merged: Snapshot) -> None:
    stamps = {segment.origin.stamp for segment in merged.segments}
    if stamps != remembered(vault, folder):
        sidecars.write(vault.disk, _NOTE, _read(vault) | {str(folder): stamps})


def forget(vault: Vault) -> None:
    """After a loss, the next merge must look at everything."""
    files.discard(vault.disk, _NOTE)


def _read(vault: Vault) -> dict[str, set[bytes]]:
    return sidecars.read(vault.disk, _NOTE, dict[str, set[bytes]]) or {}
