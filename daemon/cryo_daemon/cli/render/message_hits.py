"""Hits that are messages: a line for each in a pipe, and under their conversation's card on a terminal."""

import itertools

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.render.formatting import caller_zone
from cryo_daemon.cli.render.listings import write_card, write_snippet
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_protocol.archive import Results


def write_message_hits(cli: Invocation, results: Results, offset: int) -> None:
    found = [(hit.session, hit.snippet) for hit in results.hits if hit.snippet]
    if not cli.out.is_terminal:
        cli.out.lines(one_line(f"{session.id}#{one.number} {one.role}: {one.text}") for session, one in found)
        return
    zone = caller_zone(cli.surroundings)
    for session, group in itertools.groupby(found, key=lambda pair: pair[0]):
        write_card(cli.out, session, zone)
        for _, snippet in group:
            write_snippet(cli.out, snippet, numbered=True)
        cli.out.line()
    seen = offset + len(found)
    if seen < results.total:
        rest = f"{results.total - seen:,} more" if results.total_is_exact else "There are more"
        cli.out.hint(f"{rest}. See them with --offset {seen} or a higher --limit.")
    else:
        cli.out.hint(f"{counted(results.total, 'message')}. Read around one with: cryo around ID#N")
