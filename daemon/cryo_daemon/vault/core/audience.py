"""Who is asking, and which conversations exist for them. Reading and `add_log` follow the same rule."""

import functools

from msgspec import Struct

from cryo_daemon.store.columns import Array
from cryo_daemon.store.records import CONVERSATION, conversation_key
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.table import Labels
from cryo_daemon.vault.core.filter_masks import label_matches, with_subagents
from cryo_daemon.vault.core.privacy import Privacy


class Audience(Struct, frozen=True):
    # An AI client: secrets are masked, and private conversations and chats between people do not exist.
    masked: bool = False
    # If any are given, conversations from other sources do not exist.
    sources: tuple[str, ...] = ()
    # Conversations that are deleted, but not yet purged, exist too. So do deleted messages.
    deleted: bool = False
    # If one is given, agents' memories of other projects do not exist.
    project: str | None = None


OWNER, AI_CLIENT = Audience(), Audience(masked=True)


class Visibility:
    """Which conversations an audience may see in one snapshot. `privacy` is None unless it is masked."""

    def __init__(self, audience: Audience, privacy: Privacy | None, snapshot: Snapshot) -> None:
        self._audience = audience
        self._hides_people = privacy is not None and not privacy.share_people
        self._hides_private = privacy is not None and not privacy.share_private
        self._snapshot = snapshot

    def mask(self) -> Array:
        """Whether each conversation is visible, by conversation number."""
        catalog, rules = self._snapshot.catalog, (self._audience, self._hides_people, self._hides_private)
        return catalog.cached_mask(rules, lambda: catalog.where(self.sees))

    def sees(self, labels: Labels) -> bool:
        if labels.space != CONVERSATION or (labels.deleted and not self._audience.deleted):
            return False
        if self._audience.sources and not label_matches(labels.source, self._audience.sources):
            return False
        return not (labels.people and self._hides_people) and not self.is_private(labels)

    def is_private(self, labels: Labels) -> bool:
        """Whether a private mark keeps it from this audience."""
        return self._hides_private and self.is_marked_private(labels)

    def is_marked_private(self, labels: Labels) -> bool:
        """A subagent's transcript is as private as the conversation that started it."""
        return labels.private or (
            labels.parent is not None and conversation_key(labels.parent) in self._private_keys
        )

    @functools.cached_property
    def _private_keys(self) -> set[str]:
        catalog = self._snapshot.catalog
        marked = catalog.cached_mask(
            "private", lambda: with_subagents(catalog, catalog.where(lambda labels: labels.private))
        )
        return set(catalog.keys(marked))
