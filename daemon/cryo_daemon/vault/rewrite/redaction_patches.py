"""Putting redacted text in the place of stored text.

- A corrected entry keeps its number and its identity. So do the entries that derive theirs from it,
  and importing the verbatim text again adds nothing.
- Text only ever moves towards more redaction.
"""

import re
from collections.abc import Callable

from msgspec import Struct, structs

from cryo_daemon.store import identity, marks
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.copy import Copy
from cryo_daemon.store.originals.records import Blob, Chunk, Row
from cryo_daemon.store.records import Delta, Entry, HeadRecord, entry_of, message_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.store.tree import Tree
from cryo_daemon.text.redaction import Redactor
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.sessions import Session

MARK_START = "[redacted:"
MARK = re.compile(r"\[redacted:[\w-]+\]")
# The fields of a head that a redactor looks at.
HEAD_TEXTS = ("title", "project", "metadata_json")


class _Patch(Struct):
    # By number: a digest of the stored entry, or None if it could not be read, and its replacement.
    entries: dict[int, tuple[bytes | None, Entry]] = {}
    # The replacement for each title, project, metadata, note or tag in any of its heads.
    texts: dict[str, str] = {}
    # The replacement for each row of its original, by series, position and checksum.
    rows: dict[tuple[int, int, int], Row] = {}
    # The replacement for the path of a source file.
    paths: dict[str, str] = {}

    def texts_of(self, head: HeadRecord) -> dict[str, object]:
        fields = {name: self.texts.get(text := getattr(head, name), text) for name in HEAD_TEXTS}
        return fields | {"marks": marks.reworded(head.marks, lambda text: self.texts.get(text, text))}


class RedactionPatches:
    """The redactions to make in stored text. It is picklable, and serves `scrub` as its `revise`."""

    def __init__(self) -> None:
        self._by_key: dict[str, _Patch] = {}
        # By key, the redacted attachments that replaced rows refer to.
        self._blobs: dict[str, list[Blob]] = {}

    def __len__(self) -> int:
        return len(self._by_key)

    def replace_entry(self, key: str, number: int, old: Entry | None, new: Entry) -> None:
        """`new` holds the identity that the entry has."""
        seen = identity.digest(old) if old else None
        self._by_key.setdefault(key, _Patch()).entries[number] = (seen, new)

    def entry(self, key: str, number: int) -> Entry | None:
        """The replacement for this entry, if it has one."""
        found = self._by_key[key].entries.get(number) if key in self._by_key else None
        return found[1] if found else None

    def replace_text(self, key: str, old: str, new: str) -> None:
        self._by_key.setdefault(key, _Patch()).texts[old] = new

    def replace_row(self, chunk: Chunk, position: int, new: Row) -> None:
        self._by_key.setdefault(chunk.key, _Patch()).rows[chunk.series, position, new.checksum] = new

    def add_blob(self, key: str, blob: Blob) -> None:
        self._blobs.setdefault(key, []).append(blob)

    def replace_path(self, key: str, old: str, new: str) -> None:
        self._by_key.setdefault(key, _Patch()).paths[old] = new

    def compare(self, snapshot: Snapshot, tree: Tree, copy: Copy, redactor: Redactor | None) -> None:
        """Note where the copy is more redacted than the tree. `redactor` is the one that redacted it."""
        for name in HEAD_TEXTS:
            old, new = getattr(tree.head, name), getattr(copy.session, name)
            if is_redaction(new, old) or (redactor and old and (new := redactor.json_text(old)) != old):
                self.replace_text(tree.key, old, new)
        offered = {
            number: entry
            for entry in copy.entries
            if entry.redacted
            and entry.identity
            and (number := tree.number_of(entry.identity))
            and not marks.is_erased(entry)  # Only the user's mark purges a message.
        }
        stored = snapshot.conversation(tree.key, ignore) if offered else None
        entries = dict(stored.entries(sorted(offered))) if stored else {}
        for number, entry in offered.items():
            was = entries.get(number)
            if better := entry if was is None else _more_redacted(was, entry, redactor):
                self.replace_entry(tree.key, number, was, better)

    def update(self, other: "RedactionPatches") -> None:
        for key, theirs in other._by_key.items():
            ours = self._by_key.setdefault(key, theirs)
            ours.entries |= theirs.entries
            ours.texts |= theirs.texts
            ours.rows |= theirs.rows

    def apply(self, vault: Vault, task: Task) -> list[str]:
        """Returns the names of the set-aside files that were removed."""
        if not self._by_key:
            return []
        from cryo_daemon.vault.rewrite.scrub import scrub

        with vault.rewrites.foreground(task):
            # The heads go first, because any write during the scrub would repeat the unredacted one.
            vault.commit(self._patch_heads)
            return scrub(vault, self._by_key, self, self._revise_chunk, task, "Redacting")

    def _revise_chunk(self, chunk: Chunk) -> list[Chunk]:
        patch = self._by_key[chunk.key]
        file = structs.replace(chunk.file, path=patch.paths.get(chunk.file.path, chunk.file.path))

        def patched(position: int, row: Row) -> Row:
            new, marker = patch.rows.get((chunk.series, position, row.checksum), row), marks.MARKER.encode()
            # A message may have been purged since the patch was made.
            return row if new.text.count(marker) < row.text.count(marker) else new

        return structs.replace(chunk, file=file).revised(patched)

    def _patch_heads(self, transaction: Transaction) -> None:
        for key, blobs in self._blobs.items():
            if tree := transaction.existing(key):
                transaction.add_originals(tree, blobs)
        for key, patch in self._by_key.items():
            if patch.texts and (tree := transaction.existing(key)):
                transaction.add(tree.amend(**patch.texts_of(tree.head)))

    def __call__(self, delta: Delta) -> Delta:
        patch = self._by_key[delta.key]
        entries = list(delta.entries)
        for index, old in enumerate(entries):
            if (found := patch.entries.get(delta.first + index)) is None:
                continue
            seen, new = found
            if identity.digest(old) == seen if seen else not old.redacted:
                entries[index] = structs.replace(
                    old,
                    content=new.content,
                    tool_calls=new.tool_calls,
                    tool_outputs=new.tool_outputs,
                    metadata_json=new.metadata_json,
                    speaker=new.speaker,
                    identity=new.identity,
                    redacted=True,
                )
        head = structs.replace(delta.head, **patch.texts_of(delta.head))
        return Delta(delta.key, head, delta.first, entries, delta.usage)


def keep_redacted(head: HeadRecord, session: Session, redactor: "Callable[[], Redactor]") -> None:
    """Keep the session from putting back what was taken out of the head's texts."""
    for name in HEAD_TEXTS:
        stored, offered = getattr(head, name), getattr(session, name)
        if stored and offered and stored != offered and MARK_START in stored:
            setattr(session, name, stored if is_redaction(stored, offered) else redactor().json_text(offered))


def is_redaction(text: str | None, of: str | None) -> bool:
    """Whether `text` is `of` with marks in the place of some of it."""
    if not text or not of or MARK_START not in text or text == of:
        return False
    first, *middle = MARK.split(text)
    if not middle or not of.startswith(first):
        return False
    place, last = len(first), middle.pop()
    for kept in middle:
        if (place := of.find(kept, place)) < 0:
            return False
        place += len(kept)
    # Two kinds of mark for one secret would each pass for a redaction of the other.
    return of.endswith(last, place) and MARK.sub("", text) != MARK.sub("", of)


def whole_text(entry: Entry) -> str:
    return f"{entry.text()}\n{entry.metadata_json}"


def _more_redacted(stored: Entry, offered: Entry, redactor: Redactor | None) -> Entry | None:
    old, new = whole_text(stored), whole_text(offered)
    if old == new or marks.is_erased(stored):
        return None
    if not stored.redacted or is_redaction(new, old):
        return offered
    if redactor is None:
        return None
    # Each lacks a secret that the other has.
    [clean] = redactor.messages([message := message_of(stored)])
    return None if clean is message else entry_of(clean)
