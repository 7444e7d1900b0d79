"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.recall_compat.message_filters import SPEAKERS, MessageFilter, check_sources
from cryo_daemon.vault.recall_compat.message_search import (
    RECALL_MODES,
    MessageHit,
    MessageResults,
    RecallMode,
    associated_messages,
    search_messages,
)
