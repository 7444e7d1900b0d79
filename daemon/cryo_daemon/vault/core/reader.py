"""One request's view of the archive: an immutable snapshot, as much of it as its audience may see."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypedDict, TypeVar, Unpack

from msgspec import structs

from cryo_daemon.store.columns import Array
from cryo_daemon.store.conversation import StoredConversation
from cryo_daemon.store.flags import HIDDEN
from cryo_daemon.store.records import conversation_key, id_of, message_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.store.thread_ranges import Runs
from cryo_daemon.store.usage import usage_of
from cryo_daemon.vault.core import filter_masks, privacy, session_marks, sync_notes
from cryo_daemon.vault.core.audience import Audience, Visibility
from cryo_daemon.vault.core.branch_order import canonical_order
from cryo_daemon.vault.core.masking import Masking
from cryo_daemon.vault.core.task import Task
from cryo_protocol.archive import Filters, Summary
from cryo_protocol.errors import BadInput, Damaged, NotFound
from cryo_protocol.sessions import Message, Session, TokenUsage

if TYPE_CHECKING:
    from cryo_daemon.vault.core.call_table import CallTable
    from cryo_daemon.vault.core.vault import Vault

T = TypeVar("T")

_PREVIEW_CHARACTERS = 240
_MAX_CANDIDATES = 5


class Selection(TypedDict, total=False):
    """Which messages to read. By default, all those on the thread that are not hidden."""

    hidden: bool
    branches: bool
    # Inclusive bounds on their numbers.
    first: int | None
    last: int | None


class Reader:
    """For one thread. Damage is skipped and noted, so a front end can show the rest before it fails."""

    def __init__(self, vault: "Vault", snapshot: Snapshot, task: Task, audience: Audience) -> None:
        self.vault = vault
        self.snapshot = snapshot
        self.task = task
        self.audience = audience
        self.is_in_worker = False
        self._damage = met = dict.fromkeys(map(str, snapshot.losses))
        # Conversations keep this. As a method it would form a cycle, which keeps replaced segments open.
        self.note: Callable[[Damaged | str], None] = lambda damage: met.setdefault(str(damage))
        self._last: StoredConversation | None = None

    @property
    def damage(self) -> list[str]:
        return list(self._damage)

    @functools.cached_property
    def masking(self) -> Masking | None:
        if not self.audience.masked:
            return None
        return Masking(privacy.redactor(self.vault.settings), self.snapshot)

    @functools.cached_property
    def visible(self) -> Array:
        """By conversation number: the conversations that exist for this audience."""
        return self._visibility.mask()

    def passing(self, filters: Filters) -> Array:
        """By conversation number: the visible conversations that pass the filters."""
        mask = self.masking.text if (filters.projects or filters.tags) and self.masking else str
        own_name = sync_notes.machine_name(self.vault.folder) if filters.machines else None
        if filter_masks.label_matches(own_name, filters.machines):
            filters = structs.replace(filters, machines=(*filters.machines, filter_masks.HERE))
        passing = filter_masks.filter_mask(self.snapshot.catalog, self.visible, filters, mask)
        for paths, edits in ((filters.edited, True), (filters.files, False)):
            if paths:
                touching = self.calls.touching(paths, self.masking, edits=edits)
                passing = passing & self.snapshot.catalog.conv_mask(self.calls.docs[touching])
        return passing

    @functools.cached_property
    def calls(self) -> "CallTable":
        """The commands, reads and edits of all conversations, visible or not."""
        from cryo_daemon.vault.core.call_table import call_table

        table = call_table(self.snapshot, self.vault.indexes, self.task)
        for damage in table.damage:
            self.note(damage)
        return table

    def resolve(self, id_or_prefix: str) -> str:
        """The id that equals or starts with this text. Raises `NotFound`, or `BadInput` if several do."""
        with contextlib.suppress(NotFound):
            return id_of(self.conversation(id_or_prefix).key)
        found = self.ids_starting(id_or_prefix, self.visible)
        if not found:
            raise NotFound(f"Session not found: {id_or_prefix}")
        if len(found) > 1:
            listed, rest = ", ".join(found[:_MAX_CANDIDATES]), len(found) - _MAX_CANDIDATES
            more = f" and {rest} more" if rest > 0 else ""
            raise BadInput(f"Several sessions' ids start with {id_or_prefix}: {listed}{more}")
        return found[0]

    def ids_starting(self, prefix: str, among: Array) -> list[str]:
        start = conversation_key(prefix)
        found = {
            id_of(key)
            for part in self.snapshot.parts
            for row, key in enumerate(part.table.keys)
            if key.startswith(start) and among[part.convs[row]]
        }
        return sorted(found) if prefix else []

    def conversation(self, id: str) -> StoredConversation:
        self.task.check()
        if self._last is None or self._last.key != conversation_key(id):
            found = self.snapshot.conversation(conversation_key(id), self.note)
            if found is None or not self._visibility.sees(found.labels):
                raise NotFound(f"Session not found: {id}")
            self._last = found
        return self._last

    def conv(self, id: str) -> int:
        conv = self.snapshot.convs.find(self.conversation(id).key)
        assert conv is not None
        return conv

    def summary(self, id: str) -> Summary:
        return self.summarise(self.conv(id), preview=True)

    def summarise(self, conv: int, *, preview: bool = False) -> Summary:
        catalog = self.snapshot.catalog
        key, title, labels = catalog.describe(conv)
        created_at, latest_at = catalog.created_at.item(conv), catalog.latest_at.item(conv)
        summary = Summary(
            id_of(key),
            self._masked(title),
            labels.source,
            labels.model,
            self._masked(labels.project),
            None if created_at == NO_TIME else created_at,
            None if latest_at == NO_TIME else latest_at,
            catalog.shown_counts.item(conv),
        )
        if marks := session_marks.shown(catalog.marks(conv)):
            summary.marks = self.masking.redactor.marks(marks) if self.masking else marks
        if preview and (first := next(self.messages(summary.id), None)):
            summary.preview = first.content[:_PREVIEW_CHARACTERS]
        return summary

    def header(self, id: str) -> Session:
        stored = self.conversation(id)
        head = stored.head
        marks = (
            session_marks.shown(head.marks)
            if self.masking
            else session_marks.exported(head.marks, head.title)
        )
        session = Session(
            id,
            (marks and marks.title) or head.title,
            head.source,
            head.model,
            head.created_at,
            head.metadata_json,
            [],
            head.updated_at,
            head.project,
            head.parent,
            head.importer,
            head.people,
            self._visibility.is_marked_private(stored.labels),
            head.forked_from,
            head.importer_version,
            marks=marks,
        )
        return self.masking.redactor.session(session) if self.masking else session

    def numbers(self, id: str, **selection: Unpack[Selection]) -> list[int]:
        """The numbers of the thread's messages in order, then those of the branches. Decodes no text."""
        on_thread, off_thread = self._select(id, selection)
        return [*on_thread.tolist(), *off_thread.tolist()]

    def deleted_count(self, id: str, first: int | None = None, last: int | None = None) -> int:
        """How many messages in this range are deleted or purged. An AI client is not told."""
        removed = () if self.masking else _numbers_in(self.conversation(id).removed)
        return sum((first or 0) <= number <= (number if last is None else last) for number in removed)

    def messages(self, id: str, **selection: Unpack[Selection]) -> Iterator[Message]:
        """The messages that `numbers` selects, decoded as they are reached."""
        conversation = self.conversation(id)
        on_thread, off_thread = self._select(id, selection)
        yield from self.messages_at(conversation, on_thread.tolist())
        for message in self.messages_at(conversation, off_thread.tolist()):
            message.branch = True
            yield message

    def messages_at(self, conversation: StoredConversation, numbers: Sequence[int]) -> Iterator[Message]:
        """Deleted messages are passed over, unless the audience sees what is deleted."""
        removed = set() if self.audience.deleted else _numbers_in(conversation.removed)
        identities = functools.cache(conversation.identities) if removed and not self.masking else None
        for number, entries, index in conversation.locate(numbers):
            if number in removed:
                continue
            masked = self.masking.entry(entries, index, conversation.key, number) if self.masking else None
            entry = conversation.corrected(number, masked or entries[index])
            message = message_of(entry, number)
            if (
                identities
                and entry.id is None
                and (number - 1 if entry.follows is None else entry.follows) in removed
            ):
                # Its identity follows from its parent's, which is left out.
                message.key = identities()[number].hex()
            yield message

    def session(self, id: str, **selection: Unpack[Selection]) -> Session:
        """By default this reads every message, in the order of `every_message`."""
        everything = Selection(hidden=True, branches=True, first=None, last=None)
        session, chosen = self.header(id), everything | selection
        session.messages = list(
            self.every_message(id) if chosen == everything else self.messages(id, **chosen)
        )
        session.token_usage = self.token_usage(id) if chosen == everything else []
        return session

    def token_usage(self, id: str) -> list[TokenUsage]:
        """In an order that is the same in every store."""
        replies = self.conversation(id).replies().values()
        return list(map(usage_of, sorted(replies, key=lambda reply: (reply.created_at or 0, reply.key))))

    def every_message(self, id: str) -> Iterator[Message]:
        """The thread, then the branches in an order that is the same in every store, with `follows` set."""
        conversation, thread = self.conversation(id), []
        on_thread, off_thread, _ = conversation.layout(removed=self.audience.deleted)
        for message in self.messages_at(conversation, on_thread.tolist()):
            thread.append(message.number or 0)
            yield message
        if len(off_thread):
            follows = canonical_order(conversation, thread, off_thread.tolist())
            for message in self.messages_at(conversation, list(follows)):
                message.branch, message.follows = True, follows[message.number or 0]
                yield message

    def text_bytes(self, ids: Sequence[str]) -> int:
        convs = [conv for id in ids if (conv := self.snapshot.convs.find(conversation_key(id))) is not None]
        sizes = self.snapshot.catalog.text_bytes
        return int(sizes[[conv for conv in convs if conv < len(sizes)]].sum())

    def offload(self, function: Callable[..., T], *arguments: object, host: object = None) -> T:
        """`function(reader, host, *arguments)` in a worker, on this snapshot and for this audience."""
        if self.vault.is_read_only:  # There is no daemon to hold up.
            self.is_in_worker = True
            return function(self, host, *arguments)
        from cryo_daemon.vault.core import pooled_reads

        result: T = pooled_reads.run(self, function, arguments, host)
        return result

    def _select(self, id: str, selection: Selection) -> tuple[Array, Array]:
        first, last = selection.get("first") or 1, selection.get("last")
        on_thread, off_thread, flags = self.conversation(id).layout(
            first, last, removed=self.audience.deleted
        )
        if not selection.get("branches"):
            off_thread = off_thread[:0]
        if selection.get("hidden"):
            return on_thread, off_thread
        return on_thread[flags[on_thread] & HIDDEN == 0], off_thread[flags[off_thread] & HIDDEN == 0]

    @functools.cached_property
    def _visibility(self) -> Visibility:
        allowed = privacy.privacy(self.vault.settings) if self.audience.masked else None
        return Visibility(self.audience, allowed, self.snapshot)

    def _masked(self, text: str | None) -> str | None:
        return self.masking.text(text) if text and self.masking else text


def _numbers_in(runs: Runs) -> set[int]:
    return {number for first, last in runs for number in range(first, last + 1)}
