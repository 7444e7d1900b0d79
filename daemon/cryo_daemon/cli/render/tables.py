"""Rows of text in aligned columns, and the bars of a chart."""

from collections.abc import Sequence

from cryo_daemon.cli.render.listings import clipped
from cryo_daemon.cli.render.wrapping import cells
from cryo_daemon.text.printable import one_line

_EIGHTHS = " ▏▎▍▌▋▊▉"
_MIN_LABEL_WIDTH = 10


def aligned(rows: Sequence[Sequence[str]], width: int) -> list[str]:
    """The first column is a label, which is cut to fit `width`. The others are ASCII, and right-aligned."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][1:]
    room = max(width - sum(widths) - 2 * len(widths), _MIN_LABEL_WIDTH)
    labels = [clipped(row[0], room) for row in rows]
    widest = max(map(cells, labels))
    return [
        "  ".join([label + " " * (widest - cells(label)), *map(str.rjust, row[1:], widths)])
        for label, row in zip(labels, rows, strict=True)
    ]


def bar(value: float, most: float, width: int) -> str:
    """A value above zero always shows."""
    whole, part = divmod(max(int(8 * width * value / (most or 1)), value > 0), 8)
    return ("█" * whole + _EIGHTHS[part]).rstrip()


def tab_separated(values: Sequence[object]) -> str:
    """A line for a pipe. A tab or a line break inside a value becomes a space."""
    return "\t".join("" if one is None else one_line(str(one)).replace("\t", " ") for one in values)
