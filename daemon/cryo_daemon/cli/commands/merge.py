from typing import Annotated

import typer

from cryo_daemon.cli.caller_paths import caller_path
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import DryRun
from cryo_daemon.cli.render.formatting import short_path, tallied
from cryo_daemon.cli.render.listings import write_titles
from cryo_daemon.text.plurals import counted


def merge(
    cli: Invocation,
    other: Annotated[
        str, typer.Argument(metavar="STORE", help="Another store, or a backup. It is only read.")
    ],
    dry_run: DryRun = False,
) -> None:
    """Merge another store or a backup into this one.

    What was deleted or purged in the other store is deleted or purged here too. A purge erases only the
    messages that the other store had; any others stay here, in a deleted conversation. After two stores have
    merged each other, they have the same contents.

    Examples:
        cryo merge /mnt/stick/laptop --dry-run
        cryo merge /mnt/stick/laptop
    """
    from cryo_daemon.vault.admin.api import merge_store

    store = caller_path(cli.surroundings.cwd, other)
    done = merge_store(cli.vault(write=not dry_run), store, cli.task, dry_run=dry_run)
    tally = done.tally
    counts = {"new": tally.new, "grown": tally.grown, "unchanged": tally.unchanged}
    counts |= {"deleted": done.deleted, "purged": done.purged, "failed": tally.failed}
    if dry_run:
        for heading, sessions in (
            ("purge", done.removed),
            ("purge in part, and hide", done.hidden),
            ("hide", done.unerased),
        ):
            if sessions:
                cli.out.line(f"Would {heading}:")
                write_titles(cli.out, sessions)
    verb = "Would merge" if dry_run else "Merged"
    if cli.out.is_terminal:
        cli.out.line(f"{verb} {short_path(store)}: {tallied(counts)}.")
    else:
        cli.out.line(f"{verb} {store}: {', '.join(f'{count} {word}' for word, count in counts.items())}.")
    if done.with_more_originals:
        whose = counted(done.with_more_originals, "unchanged conversation")
        cli.err.line(f"{'Would bring' if dry_run else 'Brought'} in originals or attachments for {whose}.")
    if done.hidden and not dry_run:
        cli.warn(
            f"The other store purged {counted(len(done.hidden), 'conversation')} of which this one had more. "
            "What it never had is kept in deleted conversations: `cryo undelete` lists them."
        )
    if done.unerased and not dry_run:
        cli.warn(
            f"Release 0.3.1 purged {counted(len(done.unerased), 'conversation')} in the other store, and did "
            "not record the text, so here it is only deleted. Find the ids with `cryo undelete`, and erase "
            "them with `cryo delete ID --purge`."
        )
    settings = short_path(done.settings_file or store)
    if done.restored_settings:
        cli.err.line(
            f"{'Would restore' if dry_run else 'Restored'} the [privacy] section of {settings}. "
            "It is in force from this store's config.backup.toml, as is what [sync] excludes. "
            "Copy any other settings that you want, such as watched folders, to this store's config.toml."
        )
    elif done.was_new and done.settings_file:
        cli.err.line(f"The old store's settings are in {settings}. Copy those that you want to config.toml.")
    elif done.was_new:
        cli.err.hint("No settings came with it. If the old store had a config.toml, copy that too.")
    if done.missing_settings:
        cli.warn(
            f"{settings} hides more from AI clients than this store's settings do. It has "
            f"{', '.join(done.missing_settings)}. Copy what you need, or AI clients may see those secrets."
        )
    for problem in tally.problems:
        cli.error(f"{problem.where}: {problem.cause}")
