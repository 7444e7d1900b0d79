from cryo_daemon.cli.advice import explain_nothing
from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, Masked
from cryo_daemon.cli.output import DIM, Styled
from cryo_daemon.cli.render.formatting import caller_zone, local_time
from cryo_daemon.cli.render.tables import aligned
from cryo_daemon.text.printable import one_line
from cryo_protocol.archive import Filters


@with_filters(without=("role",))
def projects(
    cli: Invocation, filters: Filters = NO_FILTERS, as_json: Json = False, masked: Masked = False
) -> None:
    """List the projects that agents worked in, most recent first.

    In any command, --project takes one of these paths, its last folder, or . for the project that you are in.

    Examples:
        cryo projects
        cryo projects --after 'last week'
    """
    from cryo_daemon.vault.activity.api import list_projects

    reader = cli.reader(masked=masked)
    found = list_projects(reader, filters)
    if as_json:
        for project in found:
            cli.out.json(project)
    elif not cli.out.is_terminal:
        cli.out.lines(one_line(project.path) for project in found)
    elif found:
        zone, room = caller_zone(cli.surroundings), max(cli.out.width - 35, 10)
        rows = [
            [
                one.path if len(one.path) <= room else f"…{one.path[1 - room :]}",
                f"{one.session_count:,}",
                f"{one.message_count:,}",
                "undated" if one.latest_at is None else local_time(one.latest_at, zone, "%Y-%m-%d"),
            ]
            for one in found
        ]
        heading, *lines = aligned(
            [["Project", "Sessions", "Messages", "Last active"], *rows], cli.out.width - 1
        )
        cli.out.write(Styled(heading, DIM), "\n", *(f"{line}\n" for line in lines))
    else:
        cli.out.line("No projects.")
        explain_nothing(cli, reader, filters)
