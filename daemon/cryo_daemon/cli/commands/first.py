from cryo_daemon.cli.commands.last import listing_command

first = listing_command(
    "first",
    """List the oldest conversations.

    Examples:
        cryo first
        cryo first 3 --after 2025-01-01
    """,
)
