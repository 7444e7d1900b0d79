"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.query.code_blocks import code_blocks
from cryo_daemon.vault.query.excerpts import excerpt_around
from cryo_daemon.vault.query.export import (
    export_sessions,
    file_opening,
    original_message,
    original_shape,
)
from cryo_daemon.vault.query.export_choice import choose_for_export, count_unshown
from cryo_daemon.vault.query.export_format import export_format
from cryo_daemon.vault.query.facets import facets_of, sessions_by_period
from cryo_daemon.vault.query.listing import (
    archive_stats,
    count_undated_imports,
    filter_values,
    latest_sessions,
    newest_sessions,
    oldest_sessions,
    select_ids,
)
from cryo_daemon.vault.query.message_hits import search_messages
from cryo_daemon.vault.query.no_results import explain_labels, id_in_query, matches_unfiltered
from cryo_daemon.vault.query.operators import split_filters
from cryo_daemon.vault.query.search import search_archive
from cryo_daemon.vault.query.semantic import similar_messages
