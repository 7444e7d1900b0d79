"""Which messages `cryo recall` may give. As in resonant-archive, its filters apply to each message."""

import time
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import BRANCH, HEAD, HIDDEN, ROLE_BITS
from cryo_daemon.vault.core.filter_masks import label_matches
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.navigate import inline_memories, overview
from cryo_daemon.vault.query import listing
from cryo_protocol.archive import Filters
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import ROLES, Role

SPEAKERS: dict[str, Role] = {role: role for role in ROLES} | {
    "agent": "model",
    "assistant": "model",
    "peer": "user",
}


class RecallSettings(Struct, frozen=True):
    # Recent messages from these sources are withheld, since the agent has them in its context already.
    live_sources: tuple[str, ...] = ("chronicle", "claude-code")
    withhold_hours: Annotated[float, Meta(ge=0)] = 6.0


class MessageFilter(Struct, frozen=True):
    """Which messages may be hits."""

    # Its `roles` stay empty, because `speakers` takes their place.
    filters: Filters = Filters()
    speakers: tuple[str, ...] = ()
    hidden: bool = False
    recent: bool = False


def check_sources(reader: Reader, wanted: tuple[str, ...]) -> None:
    known = [source for source in listing.archive_stats(reader).sources if source] if wanted else []
    for one in wanted:
        if not any(label_matches(source, [one]) for source in known):
            raise BadInput(f"Unknown source {one!r}. The archive has: {', '.join(known[:30]) or 'none'}")


def chosen_docs(reader: Reader, wanted: MessageFilter) -> tuple[Array, Array]:
    """Two masks by document: the messages that may be hits, and those withheld only for being recent."""
    catalog = reader.snapshot.catalog
    times, roles = overview.message_times(catalog), catalog.flags & ROLE_BITS
    chosen = overview.within(times, wanted.filters)
    if wanted.speakers:
        if unknown := [name for name in wanted.speakers if name not in SPEAKERS]:
            raise BadInput(f"Unknown speaker {unknown[0]!r}. Choose from: {', '.join(SPEAKERS)}")
        codes = [ROLES.index(SPEAKERS[name]) for name in wanted.speakers if name != "peer"]
        chosen &= np.where(by_peers(reader), "peer" in wanted.speakers, np.isin(roles, codes))
    # Messages of these speakers are usually hidden, so asking for them includes hidden ones.
    if not wanted.hidden and not {"tool", "system", "thought"}.intersection(wanted.speakers):
        chosen &= catalog.flags & (HIDDEN | BRANCH) == 0
    chosen &= roles != HEAD
    settings = reader.vault.settings.section("recall", RecallSettings)
    if wanted.recent or not settings.withhold_hours or not settings.live_sources:
        return chosen, np.zeros(len(chosen), bool)
    is_live = catalog.where(lambda labels: label_matches(labels.source, settings.live_sources))
    recent = is_live[catalog.conv_of] & (times > time.time() - 3600 * settings.withhold_hours)
    return chosen & ~recent, chosen & recent


def by_peers(reader: Reader) -> Array:
    """A mask by document of the messages from another agent or another person."""
    catalog = reader.snapshot.catalog
    said: Array = catalog.where(lambda labels: labels.people)[catalog.conv_of]
    said[inline_memories.peers(reader)] = True
    return said
