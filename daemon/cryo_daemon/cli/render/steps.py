"""Tool calls as lines: `$ make test  exit 2`, `Edit pyproject.toml +3 −1`."""

import itertools
from datetime import tzinfo
from typing import TYPE_CHECKING

from cryo_daemon.cli.output import BOLD, CYAN, DIM, GREEN, RED, YELLOW, Output, Styled
from cryo_daemon.cli.render.formatting import local_time
from cryo_daemon.cli.render.listings import clipped
from cryo_daemon.cli.render.wrapping import cells
from cryo_daemon.text.printable import one_line, printable
from cryo_protocol.activity import Step

if TYPE_CHECKING:
    from cryo_daemon.vault.core.reader import Reader

_DIFF_COLOURS = {"+": GREEN, "-": RED, "@": CYAN}
_MIN_SUBJECT_WIDTH = 20


def write_step(out: Output, step: Step, project: str | None, *, lead: str = "", tail: str = "") -> None:
    """One line, between `lead` and `tail`. A terminal gets as much of the subject as fits."""
    from cryo_daemon.vault.activity.api import describe

    verb, subject, remark = describe(step, project)
    verb, subject = one_line(verb[:60]), one_line(subject.strip())
    remark, tail = remark and f" {'' if step.kind == 'edit' else ' '}{remark}", tail and f"  {tail}"
    if out.is_terminal:
        room = max(out.width - 2 - cells(printable(lead + verb + remark + tail)), _MIN_SUBJECT_WIDTH)
        # The end of a path says more than its start.
        is_long_path = step.kind in ("read", "edit") and len(subject) > room
        subject = clipped(f"…{subject[1 - room :]}" if is_long_path else subject, room)
    out.write(
        Styled(lead, DIM),
        Styled(verb, YELLOW),
        subject and f" {subject}",
        Styled(remark, RED if step.failed else GREEN),
        Styled(tail, DIM),
        "\n",
    )


class StepsBetween:
    """Hands out a conversation's steps as a transcript passes over the messages that made them."""

    def __init__(self, reader: "Reader", id: str, first: int | None, last: int | None) -> None:
        from cryo_daemon.vault.activity.api import session_steps

        self._unseen = iter(reader.numbers(id, hidden=True, first=first, last=last))
        self._by_number: dict[int | None, list[Step]] = {}
        for step in session_steps(reader, id, first, last):
            self._by_number.setdefault(step.number, []).append(step)

    def before(self, number: int | None) -> list[Step]:
        """Those since the last message that was asked about. None gives all the rest."""
        passed = itertools.takewhile(lambda other: other != number, self._unseen)
        return [step for other in passed for step in self.at(other)]

    def at(self, number: int | None) -> list[Step]:
        return self._by_number.get(number, [])


def write_diff(out: Output, diff: str | None) -> None:
    lines = diff.split("\n") if diff else []
    out.write(*(piece for line in lines for piece in (Styled(line, _DIFF_COLOURS.get(line[:1], "")), "\n")))


def write_session_line(out: Output, id: str, title: str | None, when: int | None, zone: tzinfo) -> None:
    """What a group of steps stands under. Its id with a step's `#N` makes an address."""
    day = "undated" if when is None else local_time(when, zone)
    name = (title or "").strip() or "Untitled"
    shown = (
        clipped(name, max(out.width - len(day) - 3, _MIN_SUBJECT_WIDTH))
        if out.is_terminal
        else one_line(name)
    )
    out.write(Styled(f"{day}  ", DIM), Styled(shown, BOLD), "\n  ", Styled(one_line(id), CYAN), "\n")
