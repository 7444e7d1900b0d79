"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.navigate import size_budget
from cryo_daemon.vault.navigate.drill import drill_into
from cryo_daemon.vault.navigate.message_filters import SPEAKERS, MessageFilter, check_sources
from cryo_daemon.vault.navigate.message_search import (
    RECALL_MODES,
    MessageHit,
    MessageResults,
    RecallMode,
    associated_messages,
    search_messages,
)
from cryo_daemon.vault.navigate.overview import overview_of
from cryo_daemon.vault.navigate.resume import resume_target
from cryo_daemon.vault.navigate.size_budget import Shape, periods
