"""What a POST can change. Each action takes the conversations or memories that its `id` fields name."""

from collections.abc import Callable

from cryo_daemon.text.plurals import counted
from cryo_daemon.ui.visit import Outcome, Visit
from cryo_daemon.vault.core.addresses import resolve_address
from cryo_daemon.vault.delete import api as deleting
from cryo_daemon.vault.marks.api import set_marks
from cryo_daemon.vault.originals.api import Destination, restore_sessions
from cryo_daemon.vault.query.api import select_ids
from cryo_protocol.archive import Filters, MarkChange
from cryo_protocol.errors import BadInput


def _ids(visit: Visit) -> list[str]:
    # To the vault, no ids would mean every conversation.
    if not (ids := visit.fields.getlist("id")):
        raise BadInput("Nothing is selected.")
    return ids


def _sessions(visit: Visit) -> list[str]:
    """Each id must be whole. The start of one could name another conversation, once its own is purged."""
    reader = visit.reader(deleted=True)
    for id in (ids := _ids(visit)):
        reader.conversation(id)
    return ids


def _with_subagents(visit: Visit, *, deleted: bool | None) -> list[str]:
    chosen = deleting.select_with_subagents(
        visit.reader(deleted=True), _sessions(visit), Filters(), deleted=deleted
    )
    return [one.id for one in chosen]


def _done(visit: Visit, verb: str, undo: str | None = None) -> Outcome:
    return Outcome(f"{verb} {counted(len(_ids(visit)), 'conversation')}.", undo=undo)


def _marking(verb: str, change: Callable[[Visit], MarkChange]) -> Callable[[Visit], Outcome]:
    def act(visit: Visit) -> Outcome:
        set_marks(visit.vault, _sessions(visit), change(visit))
        return _done(visit, verb)

    return act


def _tags(visit: Visit) -> tuple[str, ...]:
    if not (tags := visit.text("tags").replace(",", " ").split()):
        raise BadInput("Name a tag.")
    return tuple(tags)


def _private(visit: Visit, *, is_private: bool) -> Outcome:
    deleting.set_private(visit.vault, _sessions(visit), is_private)
    return _done(visit, "AI clients no longer see" if is_private else "Took the private mark off")


def _delete(visit: Visit) -> Outcome:
    deleting.delete_sessions(visit.vault, _with_subagents(visit, deleted=False))
    return _done(visit, "Deleted", undo="undelete")


def _undelete(visit: Visit) -> Outcome:
    deleting.undelete_sessions(visit.vault, _with_subagents(visit, deleted=True))
    return _done(visit, "Brought back")


def _purge(visit: Visit) -> Outcome:
    purged = deleting.purge_sessions(visit.vault, _with_subagents(visit, deleted=None), visit.task)
    outcome = _done(visit, "Purged")
    copies = [*purged.sources, *purged.legacy_files, *purged.backups]
    outcome.details = [
        "The text is gone from the archive. It stays in the export or transcript that it came from.",
        *(f"A copy may remain in {place}" for place in copies),
        *(f"Removed {name}, which was damaged and may have held it." for name in purged.set_aside),
    ]
    return outcome


def _messages(visit: Visit) -> list[deleting.ChosenMessage]:
    """Here an `id` is a message's address."""
    reader = visit.reader(deleted=True)
    named = [resolve_address(reader, address) for address in _ids(visit)]
    if not all(address.number for address in named):
        raise BadInput("Name each message as ID#N.")
    return deleting.select_messages(reader, named)


def _delete_message(visit: Visit) -> Outcome:
    deleting.delete_messages(visit.vault, chosen := _messages(visit))
    copies = ", counting its copies" * (len(chosen) > len(_ids(visit)))
    return Outcome(f"Deleted {counted(len(chosen), 'message')}{copies}.", undo="undelete-message")


def _undelete_message(visit: Visit) -> Outcome:
    restored = deleting.undelete_messages(visit.vault, _messages(visit))
    return Outcome(f"Brought back {counted(len(restored), 'message')}.")


def _restore(visit: Visit) -> Outcome:
    reader = visit.reader()
    ids = select_ids(reader, among=[reader.header(id).parent or id for id in _ids(visit)], subagents=True)
    results = list(restore_sessions(reader, ids, Destination(visit.homes)))
    words = {"written": "Restored", "present": "Already there", "failed": "Failed"}
    return Outcome(
        f"Restored {counted(sum(one.outcome == 'written' for one in results), 'file')}.",
        [
            f"{words[one.outcome]}: {one.path or one.id}{f' ({one.note})' if one.note else ''}"
            for one in results
        ],
    )


def _review(visit: Visit, *, accept: bool) -> Outcome:
    from cryo_daemon.vault.memory.api import OPERATOR, review_memories

    records = review_memories(visit.vault, OPERATOR, _ids(visit), accept=accept, reason=None)
    return Outcome(f"{'Accepted' if accept else 'Rejected'} {counted(len(records), 'memory', 'memories')}.")


ACTIONS: dict[str, Callable[[Visit], Outcome]] = {
    "star": _marking("Starred", lambda _: MarkChange(starred=True)),
    "unstar": _marking("Took the star off", lambda _: MarkChange(starred=False)),
    "tag": _marking("Tagged", lambda visit: MarkChange(add_tags=_tags(visit))),
    "untag": _marking("Took the tag off", lambda visit: MarkChange(remove_tags=_tags(visit))),
    "rename": _marking("Renamed", lambda visit: MarkChange(title=visit.text("title"))),
    "note": _marking("Saved the note on", lambda visit: MarkChange(note=visit.text("note"))),
    "private": lambda visit: _private(visit, is_private=True),
    "unprivate": lambda visit: _private(visit, is_private=False),
    "delete": _delete,
    "undelete": _undelete,
    "purge": _purge,
    "delete-message": _delete_message,
    "undelete-message": _undelete_message,
    "restore": _restore,
    "accept": lambda visit: _review(visit, accept=True),
    "reject": lambda visit: _review(visit, accept=False),
}
