"""Giving messages their vectors, on request and then by itself, and taking them away."""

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

# A few seconds' work, which is the most that an interruption loses.
_BATCH = 256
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
    """Of all conversations, or of those that `among` marks by conversation number."""
    file = vector_file.vector_file_of(vault)
    placed, content = file.placed(vault.snapshot), file.content
    if among is not None:
        among = np.pad(among, (0, max(0, placed.catalog.size - len(among))))
    pending = placed.count_messages(placed.pending, among)
    wanted = placed.count_messages(np.flatnonzero(placed.wanted), among)
    return EmbeddingCoverage(
        wanted - pending, pending, content and content.header.model, bool(content and content.keeps_up)
    )


def embed_archive(vault: Vault, limit: int | None = None, task: Task = UNATTENDED) -> int:
    """Embed what is pending, fetching the model if need be. Returns the number of messages.

    Vectors of another model are discarded. Once nothing is left, new messages are embedded as they come.
    """
    if not model_files.has_model_libraries():
        raise Refused(NOT_INSTALLED)
    with vector_file.vector_file_of(vault).turns.foreground(task):
        if not model_files.has_model(vault):
            model_files.fetch_model(vault, task=task)
        done = _embed_pending(vault, limit, task, asked=True)
    vault.on_change()
    return done


def embed_new(vault: Vault, task: Task) -> float | None:
    """Embed what is new, if that is turned on. Returns the seconds after which to try again, if any."""
    file = vector_file.vector_file_of(vault)
    if not (file.content and file.content.keeps_up):
        return None
    if vault.is_importing:
        return _BUSY_SECONDS
    if not (pending := len(file.placed(vault.snapshot).pending)):
        return None
    if pending > _BATCH and battery.on_battery():
        return _BATTERY_SECONDS
    try:
        with file.turns.background(task) as yielding:
            _embed_pending(vault, None, yielding, asked=False)
    except Preempted:
        return _BUSY_SECONDS
    return None


def turn_off_embedding(vault: Vault, task: Task = UNATTENDED) -> None:
    """Remove all vectors, and make no more."""
    file = vector_file.vector_file_of(vault)
    with file.turns.foreground(task):
        file.remove(None)
    file.model.unload()


def remove_vectors(vault: Vault, keys: Iterable[str]) -> None:
    """Leave no byte of these conversations' vectors. Call it once their old text can no longer be read."""
    vector_file.vector_file_of(vault).remove(set(keys))


def embed_texts(vault: Vault, texts: Sequence[str], *, as_queries: bool = False) -> Array | None:
    """A row of 32-bit floats, of length one, for each text. None without a model; it never fetches one."""
    file = vector_file.vector_file_of(vault)
    if not (file.model.is_loaded or (model_files.has_model(vault) and model_files.has_model_libraries())):
        return None
    return file.model.embed(
        model_files.model_folder(vault), model_files.model_settings(vault), texts, as_queries, UNATTENDED
    )[1]


def _embed_pending(vault: Vault, limit: int | None, task: Task, *, asked: bool) -> int:
    file, folder, settings = (
        vector_file.vector_file_of(vault),
        model_files.model_folder(vault),
        model_files.model_settings(vault),
    )
    done = 0
    with contextlib.closing(Worker(background=not asked)) as worker:
        header = worker.call(model_worker.describe, folder, settings, task=task)
        if file.content and file.content.header.recipe == header.recipe:
            header = file.content.header
        elif asked:
            file.start(header)
        else:
            raise BadInput("The embedding model has changed. Run `cryo embed` to make the vectors again.")
        while True:
            removals = file.removals
            placed = file.placed(vault.snapshot)
            if not len(docs := placed.pending):
                file.keep_up()
                return done
            if limit is not None:
                if done >= limit:
                    return done
                docs = docs[np.cumsum(placed.numbers[docs] > 0) <= limit - done]
            total = done + placed.count_messages(docs)
            for batch in np.split(docs, range(_BATCH, len(docs), _BATCH)):
                task.progress("Embedding", done, total)
                is_reply = (placed.catalog.flags[batch] == MODEL).tolist()
                most = [settings.reply_chunks if reply else settings.turn_chunks for reply in is_reply]
                texts = list(zip(_texts(placed, batch), most, strict=True))
                arguments = folder, settings, vault.folder, header.centre, texts, asked
                embedded = worker.call(model_worker.embed_messages, *arguments, task=task)
                if not file.append(_rows(placed, batch, embedded, header), removals):
                    break
                done += placed.count_messages(batch)


def _texts(placed: VectorMapping, docs: Array) -> list[str]:
    """What was said, without tool traffic. Damaged text counts as none: `cryo verify` reports it."""
    texts = []
    for (part, row), group in itertools.groupby(map(placed.catalog.locate, docs.tolist()), lambda at: at[:2]):
        try:
            entries = part.delta(row).entries
        except Damaged:
            entries = []
        for _, _, index in group:
            text = part.table.titles[row] if index < 0 else entries[index].content if entries else None
            texts.append((text or "")[: model_worker.MAX_TEXT_LENGTH])
    return texts


def _rows(
    placed: VectorMapping, docs: Array, embedded: list[list[tuple[int, bytes]]], header: Header
) -> VectorRows:
    catalog = placed.catalog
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
        np.repeat(placed.numbers[docs], counts),
        np.array(starts),
        np.frombuffer(b"".join(bits), np.uint8).reshape(-1, header.width).T,
    )
