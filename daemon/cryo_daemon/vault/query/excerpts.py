"""A message and its neighbours."""

import numpy as np

from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import HIDDEN
from cryo_daemon.vault.core.addresses import resolve_address
from cryo_daemon.vault.core.reader import Reader
from cryo_protocol.errors import BadInput, NotFound
from cryo_protocol.recall import Excerpt


def locate(reader: Reader, address: str) -> tuple[str, int | None]:
    """The id and number that `ID#N` or `ID` names. Raises `NotFound`, or `BadInput` for a shared prefix."""
    id, number, _ = resolve_address(reader, address)
    if number is not None and not reader.numbers(id, hidden=True, branches=True, first=number, last=number):
        raise NotFound(f"{id} has no message {number}")
    return id, number


def excerpt_around(
    reader: Reader, address: str, before: int = 4, after: int = 4, *, hidden: bool = False
) -> Excerpt:
    """The message itself is given even if it is hidden. A bare id stands for the conversation's start."""
    if before < 0 or after < 0:
        raise BadInput("The numbers of messages before and after cannot be negative.")
    id, target = locate(reader, address)
    thread, off_thread, flags = reader.conversation(id).layout()
    # An abandoned message has no place on the thread, so its neighbours are those that arrived beside it.
    order = np.sort(np.concatenate([thread, off_thread])) if target and target in off_thread else thread
    shown = np.flatnonzero(hidden | (flags[order] & HIDDEN == 0) | (order == target))
    at = int(np.flatnonzero(order[shown] == target)[0]) if target else 0
    start, end = max(0, at - before), min(len(shown), at + after + 1)
    found = excerpt(reader, id, order, shown[start:end])
    found.target, found.at_start, found.at_end = target, start == 0, end == len(shown)
    return found


def excerpt(reader: Reader, id: str, order: Array, chosen: Array) -> Excerpt:
    """`order` holds message numbers, and `chosen` the positions in it of the messages to give."""
    conversation, numbers = reader.conversation(id), order[chosen].tolist()
    messages = list(reader.messages_at(conversation, numbers))
    abandoned = set(np.intersect1d(conversation.layout()[1], numbers).tolist())
    for message in messages:
        message.branch = message.number in abandoned
    gaps = zip(numbers[1:], (np.diff(chosen) - 1).tolist(), strict=True)
    summary = reader.summarise(reader.conv(id))
    return Excerpt(summary, messages, passed_over={number: gap for number, gap in gaps if gap})
