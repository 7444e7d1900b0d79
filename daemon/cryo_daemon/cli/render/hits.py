"""One hit: plain lines for a pipe, and a card for a terminal. A remark goes under either."""

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.output import DIM, Styled
from cryo_daemon.cli.render.formatting import caller_zone, listing_line
from cryo_daemon.cli.render.listings import write_card, write_snippet
from cryo_daemon.text.printable import one_line
from cryo_protocol.archive import Hit


def plain_hit(hit: Hit, remark: str | None) -> str:
    lines = listing_line(hit.session)
    if snippet := hit.snippet:
        lines += "\n  " + one_line(f"{hit.session.id}#{snippet.number} {snippet.role}: {snippet.text}")
    return f"{lines}\n  {remark}" if remark else lines


def write_hit(cli: Invocation, hit: Hit, remark: str | None) -> None:
    number = hit.snippet.number if hit.snippet else None
    write_card(cli.out, hit.session, caller_zone(cli.surroundings), number=number)
    if hit.snippet:
        write_snippet(cli.out, hit.snippet)
    if remark:
        cli.out.line("  ", Styled(remark, DIM))
    cli.out.line()
