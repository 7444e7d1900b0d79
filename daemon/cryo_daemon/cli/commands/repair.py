from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.render.damage_report import findings


def repair(cli: Invocation) -> None:
    """Repair a damaged store, and report anything that is lost.

    It keeps everything that can still be read, and rebuilds the index. Damaged files are set aside, not
    deleted.

    Examples:
        cryo repair
    """
    from cryo_daemon.vault.admin.api import repair_store

    done = repair_store(cli.vault(write=True), cli.task)
    if done.found.is_sound:
        cli.out.line("✓ Nothing to repair.")
        return
    cli.out.lines(findings(done.found, "Lost", explained=cli.out.is_terminal), hang=2)
    cli.out.lines(f"Set aside: {cli.surroundings.store / name}" for name in done.set_aside)
    if done.found.damaged or done.found.losses:
        cli.out.line(
            "✓ Repaired. To get back what was lost, `cryo merge` a backup or `cryo add` the source again."
        )
    else:
        cli.out.line("✓ Repaired. Nothing was lost.")
