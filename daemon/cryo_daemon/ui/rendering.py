"""The templates, and the functions that they may call."""

import calendar
import functools
import itertools
from datetime import UTC, datetime
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from cryo_daemon.text.plurals import counted
from cryo_daemon.text.projects import distinct_names, short_project
from cryo_daemon.ui import markup
from cryo_daemon.ui.visit import View, Visit, address, period_bounds, session_address
from cryo_daemon.vault.activity.api import describe, within_project
from cryo_daemon.vault.originals.api import Attachment
from cryo_protocol.sessions import LATEST_TIME

# The characters of one text that are shown until the reader asks for all of it.
SHOWN_AT_FIRST = 60_000
_MAX_IMAGE_BYTES = 20 << 20
_IMAGE_TYPES = {
    **{suffix: f"image/{suffix}" for suffix in ("png", "jpeg", "gif", "webp", "avif")},
    "jpg": "image/jpeg",
    "svg": "image/svg+xml",
}


def render(view: View, visit: Visit | None = None) -> str:
    return _ENVIRONMENT.get_template(f"{view.template}.html").render(view.data, visit=visit)


def _scaled(count: float, step: int, units: tuple[str, ...]) -> str:
    power = next((power for power in range(len(units)) if count < step ** (power + 1)), len(units) - 1)
    return f"{count / step**power:,.{1 if power else 0}f}{units[power]}"


def _when(seconds: int | None, style: str = "day") -> Markup:
    """The page's script rewrites it in the browser's zone and language."""
    if seconds is None:
        return Markup()
    moment = datetime.fromtimestamp(min(max(seconds, 0), LATEST_TIME), UTC)
    return Markup(f'<time datetime="{moment.isoformat()}" data-style="{style}">{moment.date()}</time>')


def _period_name(period: str) -> str:
    year, *rest = period.split("-")
    return f"{calendar.month_name[int(rest[0])]} {year}" if rest else year


def _image_type(attachment: Attachment) -> str | None:
    """Its type, if it is an image that is small enough to show."""
    suffix = attachment.name.rpartition(".")[2].lower()
    stated = (attachment.type or "").lower()
    type = stated if stated in _IMAGE_TYPES.values() else _IMAGE_TYPES.get(suffix)
    return type if attachment.size <= _MAX_IMAGE_BYTES else None


def _indented(arguments: str) -> str:
    try:
        return msgspec.json.format(arguments, indent=2)
    except (ValueError, RecursionError):
        return arguments


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.globals.update(
    address=address,
    session_address=session_address,
    period_bounds=period_bounds,
    describe=describe,
    weeks_of=calendar.monthcalendar,
    SHOWN_AT_FIRST=SHOWN_AT_FIRST,
)
_ENVIRONMENT.filters.update(
    markdown=markup.markdown,
    typed=markup.typed,
    code=markup.code,
    highlighted=markup.highlighted,
    counted=counted,
    when=_when,
    period_name=_period_name,
    project_name=short_project,
    within_project=within_project,
    image_type=_image_type,
    distinct_names=distinct_names,
    indented=_indented,
    head=lambda values, count: [*itertools.islice(values, count)],
    number="{:,}".format,
    size=functools.partial(_scaled, step=1024, units=(" bytes", " KB", " MB", " GB")),
    compact=functools.partial(_scaled, step=1000, units=("", "k", "M", "B")),
)
