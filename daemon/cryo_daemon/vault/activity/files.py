"""The files that agents read and edited."""

import bisect

import numpy as np

from cryo_daemon.index.calls import COMMAND, EDIT
from cryo_daemon.store.flags import ROLE_BITS
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.vault.activity.commands import check_limit
from cryo_daemon.vault.activity.steps import (
    address_of,
    chosen_docs,
    shortened,
    steps_of_docs,
    time_order,
    times_of,
)
from cryo_daemon.vault.core.addresses import Address
from cryo_daemon.vault.core.call_table import path_matcher
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query.listing import NO_FILTERS
from cryo_protocol.activity import FileEdit, FileHistory, TouchedFile, Turn
from cryo_protocol.archive import Filters
from cryo_protocol.sessions import ROLES

_PROMPT_LENGTH = 300


def files_touched(
    reader: Reader, filters: Filters = NO_FILTERS, *, within: Address | None = None
) -> list[TouchedFile]:
    """Edited files first, then those that were only read, each with the latest first.

    Changed lines are counted only `within` a session, since that needs the text to be decoded.
    """
    table = reader.calls
    is_chosen = (table.kinds != COMMAND) & ~table.failed & chosen_docs(reader, table.docs, filters, within)
    if patterns := filters.edited + filters.files:
        is_chosen &= table.touching(patterns, reader.masking)
    chosen = np.flatnonzero(is_chosen)
    chosen = chosen[time_order(reader, table.docs[chosen])]
    # With edits after reads, the last position of a path is its latest edit, or else its latest read.
    chosen = chosen[np.argsort(table.kinds[chosen], kind="stable")]
    docs, paths, is_edit = table.docs[chosen], table.path_of[chosen], table.kinds[chosen] == EDIT
    count = len(table.paths)
    reads, edits = (np.bincount(paths[kind], minlength=count).tolist() for kind in (~is_edit, is_edit))
    pairs = np.unique(paths.astype(np.int64) << 32 | table.convs[chosen])
    sessions = np.bincount(pairs >> 32, minlength=count).tolist()
    latest = len(paths) - 1 - np.sort(np.unique(paths[::-1], return_index=True)[1])
    mask = reader.masking.text if reader.masking else str
    listed = zip(
        *(one.tolist() for one in (paths[latest], docs[latest], times_of(reader, docs[latest]))), strict=True
    )
    files = [
        TouchedFile(
            mask(table.paths[path]),
            reads[path],
            edits[path],
            sessions[path],
            None if time == NO_TIME else time,
            "{}#{}".format(*address_of(reader, doc)),
        )
        for path, doc, time in listed
    ]
    if within:
        by_path = {file.path: file for file in files}
        for step in steps_of_docs(reader, np.unique(docs[is_edit])):
            if step.kind == "edit" and not step.failed and (file := by_path.get(step.subject)):
                file.added, file.removed = (file.added or 0) + step.added, (file.removed or 0) + step.removed
    return files


def file_history(
    reader: Reader, path: str, filters: Filters = NO_FILTERS, *, limit: int = 20, diffs: bool = False
) -> FileHistory:
    """The edits to the files that `path` matches, as `Filters.edited` would."""
    check_limit(limit)
    table = reader.calls
    docs = table.docs[table.touching([path], reader.masking, edits=True)]
    docs = docs[chosen_docs(reader, docs, filters)]
    distinct = np.unique(docs)
    latest = distinct[time_order(reader, distinct)][max(0, len(distinct) - limit) :]
    matches = path_matcher([path])
    steps = [
        step
        for step in steps_of_docs(reader, latest, diffs=diffs)
        if step.kind == "edit" and not step.failed and matches(step.subject)
    ]
    prompts = {id: prompt_numbers(reader, id) for id in {step.session_id for step in steps}}
    edits = []
    for step in steps[max(0, len(steps) - limit) :]:
        id, earlier = step.session_id, bisect.bisect(prompts[step.session_id], step.number)
        prompt = turn_at(reader, id, prompts[id][earlier - 1], _PROMPT_LENGTH) if earlier else None
        edits.append(FileEdit(step, reader.summarise(reader.conv(id)), prompt))
    return FileHistory(edits, len(docs))


def prompt_numbers(reader: Reader, id: str, *, branches: bool = True) -> list[int]:
    """The numbers of what the user typed, ascending."""
    numbers = np.array(reader.numbers(id, branches=branches), np.int64)
    is_prompt = reader.conversation(id).flags[numbers] & ROLE_BITS == ROLES.index("user")
    return sorted(numbers[is_prompt].tolist())


def turn_at(reader: Reader, id: str, number: int, length: int) -> Turn | None:
    """None if the message is damaged. The text is cut after masking, since half a secret would escape it."""
    for message in reader.messages_at(reader.conversation(id), [number]):
        return Turn(number, message.role, shortened(message.content.strip(), length))
    return None
