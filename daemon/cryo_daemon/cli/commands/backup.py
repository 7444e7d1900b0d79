from typing import Annotated

import typer

from cryo_daemon.cli.caller_paths import local_path
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.render.formatting import short_path, size
from cryo_daemon.text.plurals import counted
from cryo_protocol.errors import BadInput


def backup(
    cli: Invocation,
    folder: Annotated[str, typer.Argument(metavar="PATH", help="A new folder, or an earlier backup.")],
    force: Annotated[
        bool, typer.Option("--force", help="Go ahead even if the backup has data that this store lacks.")
    ] = False,
) -> None:
    """Back up the archive to a folder.

    This is safe while the archive is in use. A later backup to the same folder copies only what is new, and
    removes what you have purged. You can read a backup with --db, and restore it with `cryo merge`.

    Examples:
        cryo backup /mnt/backup/cryo
        cryo --db /mnt/backup/cryo stats
        cryo merge /mnt/backup/cryo
    """
    from cryo_daemon.vault.admin.api import back_up

    path = local_path(cli.surroundings.cwd, folder)
    if not cli.surroundings.store.exists():
        raise BadInput(f"There is no store at {cli.surroundings.store_as_given} to back up.")
    done = back_up(cli.vault(write=True), path, cli.task, force=force)
    if cli.out.is_terminal:
        copied = f"copied {size(done.copied_bytes)}" if done.copied_files else "nothing new to copy"
        cli.out.line(f"Backed up to {short_path(path)}: {copied}.")
        return
    cli.out.line(
        f"Backed up to {path}: copied {counted(done.copied_files, 'segment')} ({size(done.copied_bytes)}), "
        f"kept {done.kept_files}, removed {done.removed_files}."
    )
