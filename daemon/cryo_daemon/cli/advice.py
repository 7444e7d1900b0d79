"""Why a command found nothing, or more than was meant, for a person at a terminal."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.output import Output
from cryo_daemon.cli.render.formatting import short_path
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_protocol.archive import Filters, Query, Summary
from cryo_protocol.errors import CryoError, NotFound

if TYPE_CHECKING:
    from cryo_daemon.vault.core.reader import Reader

_NO_FILTERS = Filters()
# The vault's words for an unknown id, which scripts read from a pipe.
_UNKNOWN_ID = "Session not found: "


def unknown_id(address: str, out: Output) -> str:
    return f"No conversation has the id {one_line(address)}." if out.is_terminal else _UNKNOWN_ID + address


def explain_nothing(cli: Invocation, reader: "Reader", filters: Filters = _NO_FILTERS) -> None:
    """Name the cause, if it lies in the store or in the filters."""
    if not cli.err.is_terminal or reader.damage:
        return
    if not reader.snapshot.catalog.size:
        store = short_path(cli.surroundings.store_as_given)
        state = (
            f"The store {store} is empty"
            if cli.surroundings.store.exists()
            else f"There is no store at {store} yet"
        )
        cli.err.hint(f"{state}. Add conversations with `cryo add PATH`.")
        return
    from cryo_daemon.vault.query.api import count_undated_imports, explain_labels

    if filters.period != (None, None) and (undated := count_undated_imports(reader)):
        cli.err.hint(f"--after and --before leave out {counted(undated, 'conversation')} with no date.")
    for kind, sentence in explain_labels(reader, filters).items():
        if any("," in one for one in getattr(filters, f"{kind}s")):
            cli.err.hint(f"For several, repeat the option: `--{kind} A --{kind} B`.")
        cli.err.hint(sentence)
    if filters.tags and not reader.passing(Filters(tags=filters.tags)).any():
        cli.err.hint("No conversation has that tag. `cryo tag` lists the tags.")
    if filters.machines and not reader.passing(Filters(machines=filters.machines)).any():
        cli.err.hint("No conversation came from that machine. `cryo sync status` lists the machines.")


def explain_no_match(cli: Invocation, reader: "Reader", query: Query) -> None:
    from cryo_daemon.vault.query.api import id_in_query, matches_unfiltered

    if cli.out.is_terminal and id_in_query(reader, query.text):
        cli.out.hint(f"That is an id. To read it: `cryo show {one_line(query.text.strip())}`")
    if cli.out.is_terminal and matches_unfiltered(reader, query):
        cli.out.hint("It does match conversations that the options leave out.")
    explain_nothing(cli, reader, query.text_filters or query.filters)


def explain_undated(cli: Invocation, shown: Iterable[Summary], filters: Filters) -> None:
    has_period = filters.after is not None or filters.before is not None
    if has_period and any(one.created_at is None and one.latest_at is None for one in shown):
        cli.out.hint("Undated sessions in cryo's own format pass every --after and --before.")


def report_failure(cli: Invocation, failure: CryoError) -> None:
    """Print the error. If it is an unknown id, a person is also told what to try."""
    message = str(failure)
    if not (isinstance(failure, NotFound) and message.startswith(_UNKNOWN_ID)):
        cli.error(message)
        return
    address, _, advice = message.removeprefix(_UNKNOWN_ID).partition(". ")
    cli.error(f"{unknown_id(address, cli.err)} {advice}".rstrip() if cli.err.is_terminal else message)
    explain_unknown_id(cli, address)


def explain_unknown_id(cli: Invocation, address: str) -> None:
    if not cli.err.is_terminal or cli.is_masked:
        return
    name = address.rpartition("#")[0] or address
    reader, with_deleted = cli.reader(), cli.reader(deleted=True)
    if reader.ids_starting(name, reader.visible):
        if name != address:
            cli.err.hint("A message is ID#7, and a range is ID#3-7.")
    elif len(with_deleted.ids_starting(name, with_deleted.visible)) == 1:
        cli.err.hint(f"It is deleted. `cryo undelete {one_line(name)}` brings it back.")
    elif (tidied := name.strip("[] ").lower()) and reader.ids_starting(tidied, reader.visible):
        cli.err.hint(f"Did you mean {one_line(tidied)}?")
    elif reader.snapshot.catalog.size:
        cli.err.hint("`cryo search WORDS` and `cryo last` give ids.")
    else:
        explain_nothing(cli, reader)


def missing_project(resume_target: str, folder: str | None) -> str | None:
    """Advice, if the command that resumes a session would change to a folder that is not there."""
    if not folder or not resume_target.startswith("cd ") or os.path.isdir(folder):
        return None
    return (
        f"The folder {one_line(folder)} is not here. If the project has moved, "
        "give `cryo restore` and `cryo resume` --project-dir FOLDER."
    )
