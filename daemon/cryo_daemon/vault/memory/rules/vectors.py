"""The embeddings of one project's records, by one model.

They are not in the archive's vector file. Its sign bits give a cosine to about 0.04, which is enough to rank
but not to merge two memories at 0.92. These keep a byte a dimension, and are stored in the record itself, so
that a write can be compared with every record committed before it.
"""

import numpy as np

from cryo_daemon.store.columns import Array


def packed(vector: Array) -> bytes:
    """A signed byte a dimension. Only the direction matters, so the scale is not kept."""
    return bytes(np.round(vector * (127 / max(float(np.abs(vector).max()), 1e-9))).astype(np.int8).tobytes())


def _unit(vector: bytes) -> Array:
    floats: Array = np.frombuffer(vector, np.int8).astype(np.float32)
    floats /= max(float(np.linalg.norm(floats)), 1e-9)
    return floats


class RecordVectors:
    def __init__(self, dimensions: int) -> None:
        self._row_of: dict[str, int] = {}
        self._rows = np.zeros((16, dimensions), np.float32)

    def add(self, id: str, vector: bytes) -> None:
        """This replaces any earlier vector of the record."""
        row = self._row_of.setdefault(id, len(self._row_of))
        if row == len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros_like(self._rows)])
        self._rows[row] = _unit(vector)

    def nearest(self, vector: bytes, min_cosine: float) -> list[tuple[str, float]]:
        """The records above this cosine, nearest first."""
        ids = list(self._row_of)
        cosines = self._rows[: len(ids)] @ _unit(vector)
        rows = np.flatnonzero(cosines > min_cosine)
        rows = rows[np.argsort(-cosines[rows], kind="stable")]
        return [(ids[row], cosines.item(row)) for row in rows.tolist()]
