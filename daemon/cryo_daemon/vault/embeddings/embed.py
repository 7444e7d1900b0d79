"""Embedding the archive's messages: first on request, and from then on in the background.

Each batch of pending documents is embedded in a worker and appended to the vector file, so an interruption
loses one batch at most. A batch is discarded if a purge ran meanwhile, because it may hold purged text.
"""

import contextlib
import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from cryo_daemon.index.vectors import NOTHING, Header, Owner, VectorRows, title_checksum
from cryo_daemon.search.embedding_model import NOT_INSTALLED
from cryo_daemon.search.vector_mapping import MODEL, VectorMapping
from cryo_daemon.store.columns import Array
from cryo_daemon.vault.core import battery
from cryo_daemon.vault.core.priority_lock import Preempted
from cryo_daemon.vault.core.task import UNATTENDED, Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.core.workers import Worker
from cryo_daemon.vault.embeddings import model_files, model_worker, vector_file
from cryo_protocol.errors import BadInput, Damaged, Refused

_BATCH = 256  # A few seconds' work.
_BUSY_SECONDS = 5.0
_BATTERY_SECONDS = 300.0


class EmbeddingCoverage(Struct):
    """Counted in messages: the user's turns and the replies that show."""

    embedded: int
    pending: int
    # The model that made the vectors; None if there are none.
    model: str | None
    keeps_up: bool


def embedding_coverage(vault: Vault, among: Array | None = None) -> EmbeddingCoverage:
    """`among` is a mask of the conversations to count. By default, all are."""
    file = vector_file.vector_file_of(vault)
    mapping, content = file.mapping(vault.snapshot), file.content
    if among is not None:  # The mask may be of an older snapshot.
        among = np.pad(among, (0, max(0, mapping.catalog.size - len(among))))
    pending = mapping.count_messages(mapping.pending, among)
    wanted = mapping.count_messages(np.flatnonzero(mapping.wanted), among)
    return EmbeddingCoverage(
        wanted - pending, pending, content and content.header.model, bool(content and content.keeps_up)
    )


def embed_archive(vault: Vault, limit: int | None = None, task: Task = UNATTENDED) -> int:
    """Embed what is pending, fetching the model if need be. Returns the number of messages.

    Vectors of another model are discarded. Once nothing is left, new messages are embedded as they come.
    """
    if not model_files.has_model_libraries():
        raise Refused(NOT_INSTALLED)
    with vector_file.vector_file_of(vault).embedding_lock.foreground(task):
        if not model_files.has_model(vault):
            model_files.fetch_model(vault, task=task)
        done = _embed_pending(vault, limit, task, on_request=True)
    vault.on_change()
    return done


def embed_new(vault: Vault, task: Task) -> float | None:
    """Embed what is new, if that is turned on. Returns the seconds after which to try again, if any."""
    file = vector_file.vector_file_of(vault)
    if not (file.content and file.content.keeps_up):
        return None
    if vault.is_importing:
        return _BUSY_SECONDS
    if not (pending := len(file.mapping(vault.snapshot).pending)):
        return None
    if pending > _BATCH and battery.on_battery():
        return _BATTERY_SECONDS
    try:
        with file.embedding_lock.background(task) as yielding:
            _embed_pending(vault, None, yielding, on_request=False)
    except Preempted:
        return _BUSY_SECONDS
    return None


def turn_off_embedding(vault: Vault, task: Task = UNATTENDED) -> None:
    """Remove all vectors, and make no more."""
    file = vector_file.vector_file_of(vault)
    with file.embedding_lock.foreground(task):
        file.remove(None)
    file.model.unload()


def remove_vectors(vault: Vault, keys: Iterable[str]) -> None:
    """Leave no byte of these conversations' vectors. Call it once their old text can no longer be read."""
    vector_file.vector_file_of(vault).remove(set(keys))


def embed_texts(vault: Vault, texts: Sequence[str], *, as_queries: bool = False) -> Array | None:
    """A unit vector of 32-bit floats for each text, or None if there is no model. It never fetches one."""
    file = vector_file.vector_file_of(vault)
    if not (file.model.is_loaded or (model_files.has_model(vault) and model_files.has_model_libraries())):
        return None
    return file.model.embed(vault, texts, as_queries, UNATTENDED)[1]


def _embed_pending(vault: Vault, limit: int | None, task: Task, *, on_request: bool) -> int:
    file = vector_file.vector_file_of(vault)
    folder, settings = model_files.model_folder(vault), model_files.model_settings(vault)
    done = 0
    with contextlib.closing(Worker(background=not on_request)) as worker:
        header = worker.call(model_worker.describe, folder, settings, task=task)
        if file.content and file.content.header.recipe == header.recipe:
            header = file.content.header
        elif on_request:
            file.start(header)
        else:
            raise BadInput("The embedding model has changed. Run `cryo embed` to make the vectors again.")
        while True:
            removals = file.removals
            mapping = file.mapping(vault.snapshot)
            if not len(docs := mapping.pending):
                file.keep_up()
                return done
            if limit is not None:
                if done >= limit:
                    return done
                # The limit counts messages, and a title has the number 0.
                docs = docs[np.cumsum(mapping.numbers[docs] > 0) <= limit - done]
            total = done + mapping.count_messages(docs)
            for batch in np.split(docs, range(_BATCH, len(docs), _BATCH)):
                task.progress("Embedding", done, total)
                is_reply = (mapping.catalog.flags[batch] == MODEL).tolist()
                limits = [settings.reply_chunks if reply else settings.turn_chunks for reply in is_reply]
                texts = list(zip(_texts(mapping, batch), limits, strict=True))
                arguments = folder, settings, vault.folder, header.centre, texts, on_request
                embedded = worker.call(model_worker.embed_messages, *arguments, task=task)
                if not file.append(_rows(mapping, batch, embedded, header), removals):
                    break
                done += mapping.count_messages(batch)


def _texts(mapping: VectorMapping, docs: Array) -> list[str]:
    """What was said, without tool traffic. Damaged text counts as none: `cryo verify` reports it."""
    texts = []
    located = map(mapping.catalog.locate, docs.tolist())
    for (part, row), group in itertools.groupby(located, lambda at: at[:2]):
        try:
            entries = part.delta(row).entries
        except Damaged:
            entries = []
        for _, _, index in group:
            text = part.table.titles[row] if index < 0 else entries[index].content if entries else None
            texts.append((text or "")[: model_worker.MAX_TEXT_LENGTH])
    return texts


def _rows(
    mapping: VectorMapping, docs: Array, embedded: list[list[tuple[int, bytes]]], header: Header
) -> VectorRows:
    catalog = mapping.catalog
    convs, owner_of = np.unique(catalog.conv_of[docs], return_inverse=True)
    owners = []
    for conv in convs.tolist():
        key, title, _ = catalog.describe(conv)
        owners.append(Owner(key, catalog.arrived.item(conv), title_checksum(title)))
    messages = [chunks or [(NOTHING, bytes(header.width))] for chunks in embedded]
    counts = list(map(len, messages))
    starts, bits = zip(*itertools.chain.from_iterable(messages), strict=True)
    return VectorRows(
        owners,
        np.repeat(owner_of, counts),
        np.repeat(mapping.numbers[docs], counts),
        np.array(starts),
        np.frombuffer(b"".join(bits), np.uint8).reshape(-1, header.width).T,
    )
