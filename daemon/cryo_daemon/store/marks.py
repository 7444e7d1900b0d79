"""The user's own marks on a conversation: a star, tags, a title, a note, and deleted messages.

- A head has at most one mark for each kind and subject. Of two, the later wins (`clock.py`), so marks merge
  field by field and in any order. A mark that is undone stays, without a value, to outrank the older one.
- A message is named by its identity, which is the same in every store. It need not have arrived yet.
- A purge cannot be undone, so its marks are never cleared.
- A purged message keeps its number, identity, role and time, with `MARKER` in the place of its text. The
  tree so keeps its shape, and a copy that still has the text adds nothing.
"""

from collections.abc import Callable, Collection, Iterable, Mapping

from msgspec import structs

from cryo_daemon.store import identity, thread_ranges
from cryo_daemon.store.records import Entry, HeadRecord, Mark

# The kinds, with their subjects and values:
#
#     STAR, TITLE, NOTE   no subject            "", or the text
#     TAG                 `tag_subject`         the tag
#     DELETED             a message's identity  ""
#     PURGED              a message's identity  its `wording`, in hex
#     PURGED_TEXT         `text_subject`        ""
STAR, TAG, TITLE, NOTE, DELETED, PURGED, PURGED_TEXT = range(7)
# The kinds whose values the user wrote.
WORDED = (TAG, TITLE, NOTE)
OF_MESSAGES = (DELETED, PURGED, PURGED_TEXT)

# It has the shape of a redaction, so all that copes with a restored transcript's redactions copes with it.
MARKER = "[redacted:deleted-message]"
MARKER_ARGUMENTS = f'{{"text":"{MARKER}"}}'

Marks = tuple[Mark, ...]


def merged(ours: Marks, offered: Iterable[Mark]) -> Marks:
    latest = {(mark.kind, mark.subject): mark for mark in sorted([*ours, *offered], key=_precedence)}
    return tuple(latest[field] for field in sorted(latest))


def values(marks: Marks, kind: int) -> dict[bytes, str]:
    """By subject, the values of the marks of this kind that are set."""
    return {mark.subject: mark.value for mark in marks if mark.kind == kind and mark.value is not None}


def value(marks: Marks, kind: int) -> str | None:
    return values(marks, kind).get(b"") if marks else None


def tags(marks: Marks) -> tuple[str, ...]:
    return tuple(sorted(values(marks, TAG).values(), key=str.casefold)) if marks else ()


def removed(marks: Marks) -> set[bytes]:
    """The identities of the messages that are deleted or purged."""
    return {*values(marks, DELETED), *values(marks, PURGED)}


def texts(marks: Marks) -> list[str]:
    return [mark.value for mark in marks if mark.kind in WORDED and mark.value]


def reworded(marks: Marks, reword: Callable[[str], str]) -> Marks:
    return tuple(
        structs.replace(mark, value=reword(mark.value)) if mark.kind in WORDED and mark.value else mark
        for mark in marks
    )


def tag_subject(tag: str) -> bytes:
    return identity.digest(tag.casefold())


def text_subject(text: str) -> bytes:
    """Stands for a title that was made from a purged message, or for the start of a purged prompt."""
    return identity.digest(" ".join(text.split()))


def wording(entry: Entry) -> bytes:
    """A hash of what an entry says, whatever its id, role and parent."""
    calls, outputs = entry.tool_calls or None, entry.tool_outputs or None
    return identity.digest(entry.content.strip(), calls, outputs, entry.speaker)


def without_purged_title(head: HeadRecord, purged_texts: Collection[bytes] | None = None) -> HeadRecord:
    """`purged_texts` are the subjects of `PURGED_TEXT` marks. By default they are the head's own."""
    purged = values(head.marks, PURGED_TEXT) if purged_texts is None else purged_texts
    if purged and head.title and (MARKER in head.title or text_subject(head.title) in purged):
        return structs.replace(head, title=None)
    return head


def applied(head: HeadRecord, numbers: Mapping[bytes, int]) -> HeadRecord:
    """The head with what follows from its marks. `numbers` are those of the messages, by identity."""
    runs = thread_ranges.runs_of(sorted(numbers[known] for known in removed(head.marks) if known in numbers))
    return structs.replace(without_purged_title(head), removed=tuple(runs))


def erased(entry: Entry, known: bytes) -> Entry:
    """What stays of a purged entry whose identity is `known`. A call and its result stay paired."""
    calls = entry.tool_calls and [(name, MARKER_ARGUMENTS, id) for name, _, id in entry.tool_calls]
    outputs = entry.tool_outputs and [(id, MARKER) for id, _ in entry.tool_outputs]
    return structs.replace(
        entry,
        content=MARKER if entry.content or not (calls or outputs) else "",
        tool_calls=calls,
        tool_outputs=outputs,
        metadata_json="",
        identity=known,
        redacted=True,
    )


def is_erased(entry: Entry) -> bool:
    return entry.redacted and entry.identity is not None and erased(entry, entry.identity) == entry


def _precedence(mark: Mark) -> tuple[int, bytes, bool, int, str]:
    # Redacting a mark keeps its time, so of two versions of one mark the more redacted wins.
    text = mark.value or ""
    return mark.at, mark.machine, mark.value is not None, text.count("[redacted:"), text
