from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json
from cryo_daemon.cli.render.damage_report import findings
from cryo_daemon.cli.render.formatting import cut_short, size
from cryo_daemon.store.records import id_of
from cryo_daemon.text.plurals import counted
from cryo_protocol.errors import BadInput

_MAX_ON_A_TERMINAL = 15


def verify(cli: Invocation, as_json: Json = False) -> None:
    """Check the store for damage.

    It checks every checksum, and that the search index agrees with the text. It changes nothing. The exit
    code is 1 if anything is damaged.

    Examples:
        cryo verify
        cryo --db /mnt/backup/cryo verify
    """
    from cryo_daemon.vault.admin.api import verify_store

    if not cli.surroundings.store.exists():  # Or a backup on an unmounted drive would pass.
        raise BadInput(f"There is no store at {cli.surroundings.store_as_given} to verify.")
    report = verify_store(cli.vault(), cli.task)
    if as_json:
        damaged = [
            {"id": id_of(one.key), "title": one.title, "lost_messages": one.lost_messages}
            for one in report.damaged
        ]
        cli.out.json(
            {
                "sound": report.is_sound,
                "files": report.files,
                "bytes": report.size,
                "faults": report.faults,
                "losses": list(map(str, report.losses)),
                "harmed": damaged,
                "torn_legacy_records": report.torn_legacy,
            }
        )
    else:
        lines = list(findings(report, "Unreadable", explained=cli.out.is_terminal))
        if cli.out.is_terminal:
            lines = cut_short(lines, _MAX_ON_A_TERMINAL, "To list them all: cryo verify | more")
        cli.out.lines(lines, hang=2)
        cli.out.lines(f"Stepped over in a file of Cryo Vault 0.2: {torn}" for torn in report.torn_legacy)
        if report.is_sound:
            cli.out.line(f"✓ Verified {counted(report.files, 'file')} ({size(report.size)}): no damage.")
    for finding in report.left_out:
        cli.error(finding)
    if not report.is_sound:
        cli.error("The store is damaged. Run `cryo repair`.")
