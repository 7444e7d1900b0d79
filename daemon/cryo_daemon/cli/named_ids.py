"""The conversations that are named on a command line."""

from collections.abc import Sequence

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import as_text
from cryo_daemon.text.printable import one_line
from cryo_protocol.archive import Filters


def named_ids(cli: Invocation, given: Sequence[str], filters: Filters | None = None) -> list[str]:
    """`ID#N` stands for its conversation. One that the filters exclude is reported and left out."""
    from cryo_daemon.vault.core.addresses import resolve_address

    reader, found = cli.reader(), []
    passing = None if filters is None else reader.passing(filters)
    for id in dict.fromkeys(resolve_address(reader, as_text(one)).id for one in given):
        if passing is None or passing[reader.conv(id)]:
            found.append(id)
        else:
            cli.error(f"{one_line(id)} does not match the filters.")
    return found
