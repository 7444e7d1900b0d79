from cryo_daemon.cli.commands import Section
from cryo_daemon.cli.commands.last import listing_app

SECTION = Section.READ
app = listing_app(
    "first",
    """List the conversations that began first.

    Examples:
        cryo first
        cryo first 3 --after 2025-01-01
    """,
)
