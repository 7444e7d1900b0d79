"""The embedding model, kept in a worker process so that all its memory comes back when it is unused."""

import functools
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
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
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.core.workers import Worker
from cryo_daemon.vault.embeddings.model_files import model_folder, model_settings
from cryo_protocol.errors import DaemonFailure

# Nothing beyond this in one message is embedded.
MAX_TEXT_LENGTH = 1 << 20
_MAX_THREADS = 8
_MAX_CACHED_SIGNS = 200_000

# These caches, and the three functions below, are used only in a worker.
_load = functools.lru_cache(maxsize=1)(Model)
_store_settings = functools.cache(Settings)
# Texts that recur, as in forked conversations, are embedded once.
_signs_by_hash: dict[int, bytes] = {}


def describe(host: object, folder: Path, settings: MeaningSettings) -> Header:
    model = _load(folder, settings)
    return Header(settings.model, model.spec, binary_quantization.centre_of(model.passage))


def embed_floats(
    host: object, folder: Path, settings: MeaningSettings, texts: Sequence[str], as_queries: bool
) -> tuple[EmbeddingSpec, Array]:
    model = _load(folder, settings)
    vectors = [model.query(text) if as_queries else model.passage(text) for text in texts]
    return model.spec, np.array(vectors, np.float32).reshape(len(texts), model.dimensions)


def embed_messages(
    host: object,
    folder: Path,
    settings: MeaningSettings,
    store: Path,
    centre: bytes,
    messages: Sequence[tuple[str, int]],
    all_cores: bool,
) -> list[list[tuple[int, bytes]]]:
    """Takes (text, limit of chunks) pairs. Returns the offset and the sign bits of each chunk of each text.

    Secrets are masked first, so that no search by meaning can test a guess at one.
    """
    model, redactor = _load(folder, settings), privacy.redactor(_store_settings(store))
    chunked = [chunks(redactor.text(text), limit) for text, limit in messages]
    if len(_signs_by_hash) > _MAX_CACHED_SIGNS:
        _signs_by_hash.clear()
    fresh = list({text for message in chunked for _, text in message if hash(text) not in _signs_by_hash})
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS) if all_cores else 1) as pool:
        for text, vector in zip(fresh, pool.map(model.passage, fresh), strict=True):
            _signs_by_hash[hash(text)] = binary_quantization.signs(vector, centre)
    return [[(start, _signs_by_hash[hash(text)]) for start, text in message] for message in chunked]


class WarmModel:
    """A worker for queries: started by the first, and ended once none has come for a while."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._worker: Worker | None = None
        self._idle_timer: threading.Timer | None = None

    @property
    def is_loaded(self) -> bool:
        return self._worker is not None

    def embed(
        self, vault: Vault, texts: Sequence[str], as_queries: bool, task: Task
    ) -> tuple[EmbeddingSpec, Array]:
        folder, settings = model_folder(vault), model_settings(vault)
        with self._lock:
            was_warm, self._worker = self.is_loaded, self._worker or Worker()
            try:
                result = self._worker.call(embed_floats, folder, settings, texts, as_queries, task=task)
            except BaseException as error:
                self.unload()
                # A worker that died while it was idle says nothing about this request, so try a new one.
                if was_warm and isinstance(error, DaemonFailure):
                    return self.embed(vault, texts, as_queries, task)
                raise
            if self._idle_timer:
                self._idle_timer.cancel()
            self._idle_timer = threading.Timer(settings.unload_after_seconds, self.unload)
            self._idle_timer.daemon = True
            self._idle_timer.start()
            return result

    def unload(self) -> None:
        with self._lock:
            if self._worker:
                self._worker.close()
            self._worker = None
