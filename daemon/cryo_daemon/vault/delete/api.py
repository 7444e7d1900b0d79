"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.delete.delete import (
    Purged,
    delete_sessions,
    private_sessions,
    purge_sessions,
    select_with_subagents,
    set_private,
    undelete_sessions,
)
from cryo_daemon.vault.delete.messages import (
    ChosenMessage,
    delete_messages,
    deleted_messages,
    purge_messages,
    quotations,
    select_messages,
    undelete_messages,
)
