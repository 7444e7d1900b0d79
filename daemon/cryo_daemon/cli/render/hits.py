"""One hit: plain lines for a pipe, and a card for a terminal. A remark goes under either."""

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.output import CYAN, DIM, Styled
from cryo_daemon.cli.render.formatting import caller_zone, listing_line
from cryo_daemon.cli.render.listings import write_card, write_snippet
from cryo_daemon.text.printable import one_line
from cryo_protocol.archive import Hit

_SUBAGENTS_SHOWN = 2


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
    for shown in hit.subagents[:_SUBAGENTS_SHOWN]:
        address = one_line(shown.session.id) + (f"#{shown.snippet.number}" if shown.snippet else "")
        cli.out.line("  ", Styled("subagent ", DIM), Styled(address, CYAN, whole=True))
        if shown.snippet:
            write_snippet(cli.out, shown.snippet)
    if len(hit.subagents) > _SUBAGENTS_SHOWN:
        cli.out.line("  ", Styled("More of its subagents match. --no-fold lists them all.", DIM))
    if remark:
        cli.out.line("  ", Styled(remark, DIM))
    cli.out.line()
