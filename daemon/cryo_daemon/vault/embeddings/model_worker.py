"""The embedding model, kept in a worker process so that all its memory comes back when it is unused."""

import functools
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cryo_daemon.index.vectors import EmbeddingSpec, Header
from cryo_daemon.search import binary_quantization
from cryo_daemon.search.chunks import chunks
from cryo_daemon.search.embedding_model import MeaningSettings, Model
from cryo_daemon.store.columns import Array
from cryo_daemon.vault.core import privacy
from cryo_daemon.vault.core.settings import Settings
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.workers import Worker
from cryo_protocol.errors import DaemonFailure

# Nothing beyond this in one message is embedded.
MAX_TEXT_LENGTH = 1 << 20
_MAX_THREADS = 8
_MAX_REMEMBERED = 200_000

# These run in a worker.

_load = functools.lru_cache(maxsize=1)(Model)
_store_settings = functools.cache(Settings)
# Texts that recur, as in forked conversations, are embedded once.
_remembered: dict[int, bytes] = {}


def describe(host: object, folder: Path, settings: MeaningSettings) -> Header:
    model = _load(folder, settings)
    return Header(settings.model, model.recipe, binary_quantization.centre_of(model.passage))


def embed_floats(
    host: object, folder: Path, settings: MeaningSettings, texts: Sequence[str], as_queries: bool
) -> tuple[EmbeddingSpec, Array]:
    model = _load(folder, settings)
    vectors = [model.query(text) if as_queries else model.passage(text) for text in texts]
    return model.recipe, np.array(vectors, np.float32).reshape(len(texts), model.dimensions)


def embed_messages(
    host: object,
    folder: Path,
    settings: MeaningSettings,
    store: Path,
    centre: bytes,
    messages: Sequence[tuple[str, int]],
    all_cores: bool,
) -> list[list[tuple[int, bytes]]]:
    """For each text, given with the most chunks that it may have: the start and the signs of each chunk.

    Secrets are masked first, so that no search by meaning can test a guess at one.
    """
    from concurrent.futures import ThreadPoolExecutor

    model, redactor = _load(folder, settings), privacy.redactor(_store_settings(store))
    cut = [chunks(redactor.text(text), most) for text, most in messages]
    if len(_remembered) > _MAX_REMEMBERED:
        _remembered.clear()
    fresh = list({text for message in cut for _, text in message if hash(text) not in _remembered})
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS) if all_cores else 1) as pool:
        for text, vector in zip(fresh, pool.map(model.passage, fresh), strict=True):
            _remembered[hash(text)] = binary_quantization.signs(vector, centre)
    return [[(start, _remembered[hash(text)]) for start, text in message] for message in cut]


class WarmModel:
    """A worker for queries: started by the first, and ended once none has come for a while."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._worker: Worker | None = None
        self._unload_at = 0.0

    @property
    def is_loaded(self) -> bool:
        return self._worker is not None

    def embed(
        self, folder: Path, settings: MeaningSettings, texts: Sequence[str], as_queries: bool, task: Task
    ) -> tuple[EmbeddingSpec, Array]:
        with self._lock:
            was_warm = self._worker is not None
            while True:
                if self._worker is None:
                    self._worker = Worker()
                    threading.Thread(target=self._watch, args=(self._worker,), daemon=True).start()
                try:
                    return self._worker.call(embed_floats, folder, settings, texts, as_queries, task=task)
                except BaseException as error:
                    self._close()
                    # One that died while it was idle says nothing of this request.
                    if not (was_warm and isinstance(error, DaemonFailure)):
                        raise
                    was_warm = False
                finally:
                    self._unload_at = time.monotonic() + settings.unload_after_seconds

    def unload(self) -> None:
        with self._lock:
            self._close()

    def _watch(self, worker: Worker) -> None:
        while True:
            with self._lock:
                if self._worker is not worker:
                    return
                if (left := self._unload_at - time.monotonic()) <= 0:
                    self._close()
                    return
            time.sleep(left)

    def _close(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None
