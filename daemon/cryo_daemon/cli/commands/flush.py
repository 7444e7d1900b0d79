from cryo_daemon.cli.invocation import Invocation


def flush(cli: Invocation) -> None:
    """Pack recent additions into the compressed store now.

    This also happens by itself. Whatever was added is safe and searchable before it is flushed.

    Examples:
        cryo flush
    """
    from cryo_daemon.vault.write.api import flush_log

    cli.out.line(f"Flushed {len(flush_log(cli.vault(write=True)))} sessions to database.")
