"""Marks as readers get them, and as an export or an importer brings them in."""

from cryo_daemon.store import identity, marks
from cryo_daemon.store.records import Mark
from cryo_daemon.vault.core import mark_limits
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Marks


def shown(stored: marks.Marks) -> Marks | None:
    """The star, tags, title and note. None if there are none."""
    if not stored:
        return None
    starred, title, note = (marks.value(stored, kind) for kind in (marks.STAR, marks.TITLE, marks.NOTE))
    found = Marks(starred is not None, marks.tags(stored), title, note)
    return None if found == Marks() else found


def exported(stored: marks.Marks, source_title: str | None) -> Marks | None:
    """Also what `cryo add` needs to make the same conversation again."""
    found = shown(stored) or Marks()
    found.source_title = source_title if found.title else None
    purged = marks.values(stored, marks.PURGED).keys()
    found.deleted_messages = tuple(sorted(known.hex() for known in marks.removed(stored) - purged))
    found.purged_messages = tuple(sorted(known.hex() for known in purged))
    return None if found == Marks() else found


def imported(given: Marks) -> list[Mark]:
    """A file does not say when its marks were set, so they rank below every decision. Raises `BadInput`."""
    if len(given.tags) > mark_limits.MAX_TAGS:
        raise BadInput(f"it has more than {mark_limits.MAX_TAGS} tags")
    removed = given.deleted_messages + given.purged_messages
    if any(len(key) != 2 * identity.SIZE or key.strip("0123456789abcdef") for key in removed):
        raise BadInput(f"a deleted message's key is not {2 * identity.SIZE} hexadecimal digits")
    fields = [
        (marks.STAR, b"", "" if given.starred else None),
        (marks.TITLE, b"", mark_limits.checked_title(given.title or "")),
        (marks.NOTE, b"", mark_limits.checked_note(given.note or "")),
        *((marks.TAG, marks.tag_subject(tag), tag) for tag in map(mark_limits.checked_tag, given.tags)),
        *((marks.DELETED, bytes.fromhex(key), "") for key in given.deleted_messages),
        *((marks.PURGED, bytes.fromhex(key), "") for key in given.purged_messages),
    ]
    return [Mark(kind, subject, 0, b"", value) for kind, subject, value in fields if value is not None]
