"""Setting and listing stars, tags, titles and notes. `store/marks.py` says how they merge."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cryo_daemon.store import clock, marks
from cryo_daemon.store.records import Mark, conversation_key, id_of
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.store.tree import Tree
from cryo_daemon.vault.core.mark_limits import MAX_TAGS, checked_note, checked_tag, checked_title
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.archive import MarkChange, Summary
from cryo_protocol.errors import BadInput, NotFound


def set_marks(vault: Vault, ids: Sequence[str], change: MarkChange) -> None:
    """Change all of these conversations, or none."""
    machine = clock.machine_id(vault.disk)

    def edit(transaction: Transaction) -> None:
        at = clock.next_time(transaction.snapshot)
        for id in dict.fromkeys(ids):
            tree = transaction.existing(conversation_key(id))
            if tree is None or tree.head.deleted > 0:
                raise NotFound(f"Session not found: {id}")
            wanted = _wanted_values(tree, change)
            # Saying the same again is a decision too: it outranks what another store did meanwhile.
            offered = [Mark(*field, at, machine, value) for field, value in wanted.items()]
            transaction.add(tree.mark(offered))
            if change.add_tags and len(marks.tags(tree.head.marks)) > MAX_TAGS:
                raise BadInput(f"{id_of(tree.key)} would have more than {MAX_TAGS} tags.")

    vault.commit(edit)


def marked_sessions(reader: Reader) -> list[Summary]:
    """The conversations that have a star, a tag, a note or a title of the user's, ending with the newest."""
    catalog = reader.snapshot.catalog
    convs = {conv for part in catalog.parts for conv in part.convs[list(part.table.marks)].tolist()}
    visible = sorted((conv for conv in convs if reader.visible[conv]), key=catalog.recency.item)
    return [summary for summary in map(reader.summarise, visible) if summary.marks]


def tags_in_use(reader: Reader) -> dict[str, int]:
    """How many conversations have each tag, the commonest first."""
    catalog, mask = reader.snapshot.catalog, reader.masking.text if reader.masking else str
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for label, count in enumerate(np.bincount(catalog.label_of[reader.visible]).tolist()):
        for tag in map(mask, catalog.labels[label].tags if count else ()):
            counts[spellings.setdefault(tag.casefold(), tag)] += count
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0].casefold())))


def _wanted_values(tree: Tree, change: MarkChange) -> dict[tuple[int, bytes], str | None]:
    """By kind and subject. None clears a mark."""
    wanted: dict[tuple[int, bytes], str | None] = {}
    if change.starred is not None:
        wanted[marks.STAR, b""] = "" if change.starred else None
    if change.title is not None:
        wanted[marks.TITLE, b""] = checked_title(change.title)
    if change.note is not None or change.add_to_note:
        start = marks.value(tree.head.marks, marks.NOTE) if change.note is None else change.note
        wanted[marks.NOTE, b""] = checked_note(f"{start or ''}\n{change.add_to_note}")
    # A tag that has been redacted no longer reads as its subject does, so tags are found by their values.
    unwanted = {checked_tag(tag).casefold() for tag in change.remove_tags}
    for subject, tag in marks.values(tree.head.marks, marks.TAG).items():
        if tag.casefold() in unwanted:
            wanted[marks.TAG, subject] = None
    return wanted | {(marks.TAG, marks.tag_subject(tag)): tag for tag in map(checked_tag, change.add_tags)}
