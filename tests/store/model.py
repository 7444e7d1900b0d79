"""A trivial model of the vault, and each operation as done to both.

The model is a dict from id to `Chat`. A message is known by its path: the texts from the root to it.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from cryo_daemon.vault.admin import maintenance
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete.delete import (
    WITH_DELETED,
    delete_sessions,
    purge_sessions,
    set_private,
    undelete_sessions,
)
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.write.add import add_events, add_sessions, flush_log
from cryo_daemon.vault.write.admission import Sender
from cryo_protocol.sessions import Session, StreamFinalize, StreamMessage, StreamStart
from tests.originals import sources
from tests.store import rig


@dataclass(frozen=True)
class Chat:
    title: str | None = None
    updated_at: int | None = None
    thread: tuple = ()
    paths: frozenset = frozenset()
    deleted: bool = False
    private: bool = False
    # The rows of its original, as JSON, and the bytes of its attachments.
    rows: tuple = ()
    attachments: tuple = ()


class Operation(NamedTuple):
    do: Callable
    # From the model before to the model after.
    expect: Callable = lambda model: model


def seen_in(vault):
    reader, seen = vault.reader(audience=WITH_DELETED), {}
    for id in listing.select_ids(reader):
        session, labels = reader.session(id), reader.conversation(id).labels
        thread, paths = (), []
        for message in session.messages:
            if message.branch:
                paths.append((*(() if message.follows is None else paths[message.follows]), message.content))
            else:
                paths.append(thread := (*thread, message.content))
        assert len(set(paths)) == len(paths), f"{id} holds a message twice"
        marks = labels.deleted, labels.private
        original = tuple(map(json.dumps, sources.restored(vault, id))), tuple(sources.attached(vault, id))
        seen[id] = Chat(session.title, session.updated_at, thread, frozenset(paths), *marks, *original)
    return seen


def holders(model, word):
    """The ids that a search must find."""
    return {
        id
        for id, chat in model.items()
        if not chat.deleted and any(word in path[-1].split() for path in chat.paths)
    }


def add(id, *texts, at=1):
    """Different copies of one id must differ in `at`: the model knows no hashes to break a tie with."""
    return Operation(
        lambda vault: add_sessions(vault, [_copy(id, texts, at)]),
        lambda model: _absorbed(model, id, texts, at),
    )


def watched(id, *texts, at, purged):
    """A copy from a watched folder. `purged` says whether a purge of that id stands."""

    def expect(model):
        return model if purged or model.get(id, Chat()).deleted else _absorbed(model, id, texts, at)

    return Operation(lambda vault: add_sessions(vault, [_copy(id, texts, at)], Sender.AUTOMATIC), expect)


def import_(copies, at=1):
    def expect(model):
        for id, texts in copies.items():
            model = _absorbed(model, id, texts, at)
        return model

    return Operation(
        lambda vault: rig.import_all(vault, [_copy(id, texts, at) for id, texts in copies.items()]), expect
    )


def transcript(id, length, *, watched=False, purged=False, note="a note"):
    """The first prompts of an endless transcript. A watched one goes to the log, and any other to new files.

    Each row has a note that only the original keeps, and a picture that other transcripts share.
    """
    texts, pictures = (
        tuple(f"word number{n}" for n in range(length)),
        tuple(map(sources.picture, range(length))),
    )
    rows = [sources.row(n, texts[n], id, note=note, shown=sources.image(pictures[n])) for n in range(length)]
    paths = frozenset(texts[: end + 1] for end in range(length))

    def expect(model):
        chat = model.get(id, Chat())
        if watched and (purged or chat.deleted):
            return model
        if len(chat.rows) < length:
            original = tuple(map(json.dumps, rows)), pictures
            chat = Chat(texts[0], sources.EPOCH + length - 1, texts, paths, False, chat.private, *original)
        return model | {id: replace(chat, deleted=False)}

    return Operation(
        lambda vault: sources.pipe(vault, rows, Sender.AUTOMATIC if watched else Sender.USER), expect
    )


def stream(id, text, *, finalize=True):
    """`text` must be new, or the vault takes it for a replay."""
    events = [StreamStart(Session(id)), StreamMessage(id, rig.chat(id, text).messages[0])]

    def expect(model):
        chat = model.get(id, Chat())
        thread = (*chat.thread, text)
        return model | {id: replace(chat, thread=thread, paths=chat.paths | {thread}, deleted=False)}

    return Operation(lambda vault: add_events(vault, events + [StreamFinalize(id)] * finalize), expect)


def delete(id):
    return Operation(lambda vault: delete_sessions(vault, [id]), _marking(id, deleted=True))


def undelete(id):
    return Operation(lambda vault: undelete_sessions(vault, [id]), _marking(id, deleted=False))


def private(id, value=True):
    return Operation(lambda vault: set_private(vault, [id], value), _marking(id, private=value))


def purge(id):
    return Operation(
        lambda vault: purge_sessions(vault, [id], UNATTENDED),
        lambda model: {other: chat for other, chat in model.items() if other != id},
    )


flush = Operation(flush_log)
optimise = Operation(lambda vault: maintenance.optimise_store(vault, None))
reindex = Operation(maintenance.reindex_store)
maintain = Operation(lambda vault: maintenance.maintain(vault, UNATTENDED))


def _copy(id, texts, at):
    session = rig.chat(id, *texts, title=f"copy{at}", updated_at=at)
    for message in session.messages:
        message.role = "user"
    return session


def _absorbed(model, id, texts, at):
    chat = model.get(id, Chat())
    paths = chat.paths | {tuple(texts[: end + 1]) for end in range(len(texts))}
    if (at, len(texts)) > (chat.updated_at or 0, len(chat.thread)):
        chat = replace(chat, title=f"copy{at}", updated_at=at, thread=tuple(texts))
    return model | {id: replace(chat, paths=paths, deleted=False)}


def _marking(id, **marks):
    return lambda model: model | ({id: replace(model[id], **marks)} if id in model else {})
