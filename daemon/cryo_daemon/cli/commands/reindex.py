from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Yes
from cryo_daemon.cli.output import GREEN, Styled


def reindex(cli: Invocation, yes: Yes = False) -> None:
    """Rebuild the search index from the stored conversations.

    Examples:
        cryo reindex --yes
    """
    from cryo_daemon.vault.admin.api import reindex_store

    if not cli.confirm(
        "This will rebuild the search index from the stored conversations.",
        "No conversation is changed. A large archive can take a while.",
        yes=yes,
    ):
        return
    cli.out.line("Reindexing...")
    cli.caller.flush()
    count = reindex_store(cli.vault(write=True), cli.task)
    cli.out.line(Styled("✓", GREEN), f" Reindexed {count} sessions")
