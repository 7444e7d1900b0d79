"""Why a command found nothing, or more than was meant, for a person at a terminal."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.render.formatting import short_path
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_protocol.archive import Filters, Query, Summary

if TYPE_CHECKING:
    from cryo_daemon.vault.core.reader import Reader

_NO_FILTERS = Filters()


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


def explain_no_match(cli: Invocation, reader: "Reader", query: Query) -> None:
    from cryo_daemon.vault.query.api import matches_unfiltered

    if cli.out.is_terminal and matches_unfiltered(reader, query):
        cli.out.hint("It does match conversations that the options leave out.")
    explain_nothing(cli, reader, query.text_filters or query.filters)


def explain_undated(cli: Invocation, shown: Iterable[Summary], filters: Filters) -> None:
    has_period = filters.after is not None or filters.before is not None
    if has_period and any(one.created_at is None and one.latest_at is None for one in shown):
        cli.out.hint("Undated sessions in cryo's own format pass every --after and --before.")


def explain_unknown_id(cli: Invocation, reader: "Reader", address: str) -> None:
    if not cli.err.is_terminal or reader.masking:
        return
    name = address.rpartition("#")[0] or address
    with_deleted = cli.reader(deleted=True)
    if reader.ids_starting(name, reader.visible):
        cli.err.hint("A message is ID#7, and a range is ID#3-7.")
    elif len(with_deleted.ids_starting(name, with_deleted.visible)) == 1:
        cli.err.hint(f"It is deleted. `cryo undelete {one_line(name)}` brings it back.")
    elif reader.snapshot.catalog.size:
        cli.err.hint("`cryo search WORDS` and `cryo last` give ids.")
    else:
        explain_nothing(cli, reader)
