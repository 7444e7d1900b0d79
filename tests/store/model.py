"""A trivial model of the vault, and each operation as done to both.

The model is a dict from id to `Chat`. A message is known by its path: the texts from the root to it.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from cryo_daemon.store.marks import MARKER
from cryo_daemon.vault.admin import maintenance
from cryo_daemon.vault.core.addresses import Address
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import messages
from cryo_daemon.vault.delete.delete import (
    WITH_DELETED,
    delete_sessions,
    purge_sessions,
    set_private,
    undelete_sessions,
)
from cryo_daemon.vault.marks.marks import set_marks
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.write.add import add_events, add_sessions, flush_log
from cryo_daemon.vault.write.admission import Sender
from cryo_protocol.archive import MarkChange
from cryo_protocol.sessions import Marks, Session, StreamFinalize, StreamMessage, StreamStart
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
    starred: bool = False
    tags: tuple = ()
    own_title: str | None = None
    note: str | None = None
    # The paths of the messages that are deleted or purged, and of those that are purged.
    removed: frozenset = frozenset()
    erased: frozenset = frozenset()


# What each purged message said, by its key. The vault no longer knows, and a path needs it.
_PURGED_TEXTS = {}


class Operation(NamedTuple):
    do: Callable
    # From the model before to the model after.
    expect: Callable = lambda model: model


def seen_in(vault):
    reader, seen = vault.reader(audience=WITH_DELETED), {}
    for id in listing.select_ids(reader):
        session, stored = reader.session(id), reader.conversation(id)
        thread, paths = (), []
        for message in session.messages:
            text = _PURGED_TEXTS[message.key] if message.content == MARKER else message.content
            if message.branch:
                paths.append((*(() if message.follows is None else paths[message.follows]), text))
            else:
                paths.append(thread := (*thread, text))
        assert len(set(paths)) == len(paths), f"{id} holds a message twice"
        marks, shown = session.marks or Marks(), {n for part in stored.layout()[:2] for n in part.tolist()}
        pairs = list(zip(session.messages, paths, strict=True))
        original = tuple(map(json.dumps, sources.restored(vault, id))), tuple(sources.attached(vault, id))
        seen[id] = Chat(
            marks.source_title if marks.title else session.title,
            session.updated_at,
            thread,
            frozenset(paths),
            stored.labels.deleted,
            stored.labels.private,
            *original,
            marks.starred,
            marks.tags,
            marks.title,
            marks.note,
            frozenset(path for message, path in pairs if message.number not in shown),
            frozenset(path for message, path in pairs if message.content == MARKER),
        )
    return seen


def holders(model, word):
    """The ids that a search must find."""
    return {
        id
        for id, chat in model.items()
        if not chat.deleted
        and (
            word in (chat.own_title, chat.note)
            or any(word in path[-1].split() for path in chat.paths - chat.removed)
        )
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


def star(id, value=True):
    return _setting(id, MarkChange(starred=value), lambda chat: replace(chat, starred=value))


def tag(id, name, value=True):
    def change(chat):
        return replace(chat, tags=tuple(sorted({*chat.tags, name} if value else {*chat.tags} - {name})))

    return _setting(id, MarkChange(add_tags=(name,)) if value else MarkChange(remove_tags=(name,)), change)


def rename(id, title):
    return _setting(id, MarkChange(title=title), lambda chat: replace(chat, own_title=title or None))


def note(id, text):
    return _setting(id, MarkChange(note=text), lambda chat: replace(chat, note=text or None))


def remove_message(id, back, how):
    """`how` is "delete", "undelete" or "purge". The message is `back` places before the thread's last."""

    def do(vault):
        reader = vault.reader(audience=WITH_DELETED)
        thread = list(reader.messages(id, hidden=True)) if id in listing.select_ids(reader) else []
        if back >= len(thread) or (message := thread[-1 - back]).content == MARKER:
            return
        chosen = messages.select_messages(reader, [Address(id, message.number, message.number)])
        if how == "purge":
            _PURGED_TEXTS[chosen[0].identity.hex()] = message.content
            messages.purge_messages(vault, chosen, UNATTENDED)
        else:
            (messages.delete_messages if how == "delete" else messages.undelete_messages)(vault, chosen)

    def expect(model):
        chat = model.get(id, Chat())
        if back >= len(chat.thread) or (path := chat.thread[: len(chat.thread) - back]) in chat.erased:
            return model
        removed = chat.removed - {path} if how == "undelete" else chat.removed | {path}
        return model | {
            id: replace(chat, removed=removed, erased=chat.erased.union([path] * (how == "purge")))
        }

    return Operation(do, expect)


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


def _setting(id, change, changed):
    def do(vault):
        if id in listing.select_ids(vault.reader()):
            set_marks(vault, [id], change)

    return Operation(
        do, lambda model: model | ({id: changed(model[id])} if id in model and not model[id].deleted else {})
    )


def _marking(id, **marks):
    return lambda model: model | ({id: replace(model[id], **marks)} if id in model else {})
