import functools
import re
from typing import Annotated

import typer

from cryo_daemon.cli.filter_options import NO_FILTERS, filters_in_text, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Excluded, SearchMode, as_text
from cryo_daemon.cli.render.formatting import caller_zone
from cryo_protocol.archive import Filters, Mode
from cryo_protocol.errors import Refused

# As in fzf, so that a script can tell that nothing was chosen.
_NOTHING_CHOSEN = 130
_RELATIVE_FILTER = re.compile(r'(?<!\S)(project|edited|file):(?:\.\S*|"\.[^"]*")', re.IGNORECASE)


@with_filters()
def pick(
    cli: Invocation,
    words: Annotated[list[str] | None, typer.Argument(metavar="QUERY")] = None,
    mode: SearchMode = "auto",
    excluded: Excluded = None,
    filters: Filters = NO_FILTERS,
) -> None:
    """Search as you type, with a preview.

    Up and Down choose a hit, and Tab and Shift-Tab move between its matches. Enter reads it, Ctrl-Y copies
    the message and Ctrl-T its address, Ctrl-S stars it, Ctrl-R resumes it, and Esc leaves. If the output is
    piped, Enter prints the address instead, and Ctrl-O reads.

    Examples:
        cryo pick
        cryo pick nginx --after 30d
        cryo pick timeout | xargs cryo around
    """
    here = cli.surroundings
    has_screen = (cli.out.is_terminal or cli.err.is_terminal) and here.environ.get("TERM") != "dumb"
    if not (here.local and here.stdin_is_terminal and has_screen):
        raise Refused("cryo pick needs a terminal. Without one, use `cryo search`.")

    from cryo_client import Client
    from cryo_daemon.cli.picker import desktop
    from cryo_daemon.cli.picker.screen import Screen
    from cryo_daemon.cli.picker.state import Picker

    with Client(here.store) as client:
        expand = functools.partial(_with_full_paths, cli, mode)
        picker = Picker(client, mode, filters, [*map(as_text, excluded or ())], expand)
        text = as_text(" ".join(words or ()))
        choice = Screen(picker, text, caller_zone(here), is_piped=not cli.out.is_terminal).run()
    if choice is None:
        cli.exit_code = 0 if cli.out.is_terminal else _NOTHING_CHOSEN
        return
    cli.out.write(choice.text, "\n")
    if choice.resumes and cli.out.is_terminal:
        cli.caller.flush()
        cli.exit_code = desktop.reopen(choice.text)


def _with_full_paths(cli: Invocation, mode: Mode, text: str) -> str:
    """Write out `project:.` and `file:./x`, because the daemon does not know this process's folder."""

    def in_full(token: re.Match[str]) -> str:
        filters = filters_in_text(cli, token[0], mode) or NO_FILTERS
        paths = (*filters.projects, *filters.edited, *filters.files)
        return " ".join(f'{token[1]}:"{path}"' for path in paths) or token[0]

    return _RELATIVE_FILTER.sub(in_full, text)
