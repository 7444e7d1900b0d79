"""What `restore` and `attachments --save` wrote."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.output import DIM, Styled
from cryo_daemon.cli.render.formatting import short_path
from cryo_daemon.text.printable import one_line

if TYPE_CHECKING:
    from cryo_daemon.vault.originals.api import Written


def write_outcomes(cli: Invocation, results: Iterable["Written"], *, as_json: bool) -> Counter[str]:
    """A pipe gets each file's path on a line. Returns how often each outcome came."""
    counts: Counter[str] = Counter()
    for one in results:
        counts[one.outcome] += 1
        path = one_line(short_path(one.path) if one.path and cli.out.is_terminal else one.path or one.id)
        if as_json:
            cli.out.json(one)
        elif one.outcome != "failed":
            is_remarked = one.outcome == "present" and cli.out.is_terminal
            cli.out.line(path, Styled("  (already there)", DIM) if is_remarked else "")
        if one.outcome == "failed":
            cli.error(f"{path}: {one.note}.")
        elif one.note:
            cli.warn(f"{path}: {one.note}.")
    return counts
