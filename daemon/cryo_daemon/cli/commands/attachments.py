from typing import Annotated

import typer
from msgspec.structs import asdict

from cryo_daemon.cli.caller_paths import local_path
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, as_text
from cryo_daemon.cli.output import DIM, Styled
from cryo_daemon.cli.render.formatting import size
from cryo_daemon.cli.render.written_files import write_outcomes
from cryo_daemon.text.printable import one_line


def attachments(
    cli: Invocation,
    address: Annotated[str, typer.Argument(metavar="ID", help="A conversation, or ID#N for one message.")],
    save: Annotated[str | None, typer.Option(metavar="DIR", help="Save them in this folder.")] = None,
    as_json: Json = False,
) -> None:
    """List or save a conversation's images, audio and files.

    Examples:
        cryo attachments 6f1c2a
        cryo attachments 6f1c2a#12 --save ~/Desktop
    """
    from cryo_daemon.vault.core.addresses import resolve_address
    from cryo_daemon.vault.originals.api import attachments_of, save_attachment

    reader = cli.reader()
    where = resolve_address(reader, as_text(address))
    found = attachments_of(reader, where.id)
    if where.first or where.last:
        found = [
            one
            for one in found
            if one.number and (where.first or 1) <= one.number <= (where.last or one.number)
        ]
    if not found:
        cli.err.hint("It has no attachments.")
    elif save is not None:
        folder = local_path(cli.surroundings.cwd, save)
        write_outcomes(
            cli, (save_attachment(reader, where.id, one, folder) for one in found), as_json=as_json
        )
    else:
        for one in found:
            place = where.id + (f"#{one.number}" if one.number else "")
            if as_json:
                cli.out.json({"address": place, **asdict(one)})
            else:
                facts = f"  {size(one.size)}" + ("" if one.hash else ", left out")
                cli.out.line(f"[{one_line(place)}] {one_line(one.name)}", Styled(facts, DIM))
