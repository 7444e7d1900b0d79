"""Changing or removing what is already stored, down to the bytes.

The log is flushed, and every segment that holds one of the conversations is rewritten, with a new
dictionary and a new index. Set-aside damage cannot be rewritten, so it is deleted if it may hold one.

Packing a large segment densely takes minutes, and the user is waiting. So it is rewritten provisionally, at
a quick level, and maintenance packs it again when the store is quiet.
"""

import itertools
from collections.abc import Callable, Collection
from functools import partial

from cryo_daemon.index import part_index
from cryo_daemon.search import scope
from cryo_daemon.store import files, segment
from cryo_daemon.store.conversation import ask_for_repair
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.records import Delta
from cryo_daemon.store.rewriting import Revise
from cryo_daemon.store.segment import Segment
from cryo_daemon.vault.core import long_messages, sync_notes
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.embeddings import embed
from cryo_daemon.vault.rewrite import compaction
from cryo_daemon.vault.rewrite.compaction import RewriteOptions
from cryo_daemon.vault.rewrite.originals import ReviseChunk, scrub_originals

# Packing this much text densely takes a few seconds, so it is done at once.
_PACKED_AT_ONCE_BYTES = 8 << 20


def scrub(
    vault: Vault,
    keys: Collection[str],
    revise: Revise,
    revise_chunk: ReviseChunk | None,
    task: Task,
    label: str,
) -> list[str]:
    """Pass these conversations' deltas, and their originals' chunks, through picklable functions.

    Returns the names of the set-aside files that were removed.
    """
    wanted = frozenset(keys)
    with vault.rewrites.foreground(task), files.io_errors(vault.disk):
        vault.store.flush()
        # A segment that lost blocks with its table may hold them too, unlisted.
        if damaged := [held.losses[0] for held in vault.snapshot.segments if held.losses]:
            ask_for_repair(damaged[0])
        sync_notes.note_rewrite(vault.folder, wanted)
        # Set-aside files go first, because once the last delta is gone an unfinished purge leaves no sign.
        removed = [name for name in vault.disk.names() if _may_be_set_aside_in(vault, name, wanted)]
        for name in removed:
            vault.disk.remove(name)
        _forget_derived(vault, wanted)
        # Originals go before the messages for the same reason.
        if revise_chunk:
            scrub_originals(vault, wanted, revise_chunk, task, label)
        # The newest go last, so an interruption never uncovers an older head, which may say "not deleted".
        for held in [held for held in vault.snapshot.segments if not wanted.isdisjoint(held.table.keys)]:
            chunk_kb = held.origin.chunk_kb
            provisional = chunk_kb > 0 and held.text_bytes > _PACKED_AT_ONCE_BYTES
            options = RewriteOptions(
                label, chunk_kb, partial(_revise_only, wanted, revise), provisional=provisional
            )
            compaction.replace_segments(vault, [held], options, task)
        # Again, for what searches and maintenance have derived meanwhile.
        _forget_derived(vault, wanted)
        vault.store.sweep()
    vault.changed()
    return removed


def without_entries(delta: Delta, is_dropped: Callable[[int], bool]) -> list[Delta]:
    """Entries keep their numbers, so each remaining run is a delta. If none remains, the head stays."""
    runs = itertools.groupby(enumerate(delta.entries, delta.first), lambda pair: is_dropped(pair[0]))
    kept = [list(run) for dropped, run in runs if not dropped]
    deltas = [Delta(delta.key, delta.head, run[0][0], [entry for _, entry in run]) for run in kept]
    deltas = deltas or [Delta(delta.key, delta.head, delta.first + len(delta.entries), [])]
    deltas[0].usage = delta.usage
    return deltas


def _forget_derived(vault: Vault, keys: frozenset[str]) -> None:
    segment.BLOCKS.clear()
    scope.TEXT_CACHE.clear()
    long_messages.MESSAGES.clear()
    part_index.forget()
    embed.remove_vectors(vault, keys)


def _revise_only(keys: frozenset[str], revise: Revise, delta: Delta) -> Delta | list[Delta] | None:
    return revise(delta) if delta.key in keys else delta


def _may_be_set_aside_in(vault: Vault, name: str, keys: frozenset[str]) -> bool:
    if (parsed := files.parse(name)) is None or parsed[1] != files.SET_ASIDE:
        return False
    held = Segment(0, vault.disk.open(name), ConversationNumbers())
    # A log, like a segment without its table, does not say what its damaged bytes hold.
    return held.rebuilt or not keys.isdisjoint(held.table.keys)
