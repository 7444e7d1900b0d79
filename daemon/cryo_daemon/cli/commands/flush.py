from cryo_daemon.cli.invocation import Invocation


def flush(cli: Invocation) -> None:
    """Compress recent additions now.

    This also happens automatically. What you add is safe and searchable even before it is flushed.

    Examples:
        cryo flush
    """
    from cryo_daemon.vault.write.api import flush_log

    cli.out.line(f"Flushed {len(flush_log(cli.vault(write=True)))} sessions to database.")
