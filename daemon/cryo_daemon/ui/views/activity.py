"""The calendar, tokens and costs, projects, and a file's history."""

from datetime import datetime

from msgspec import structs

from cryo_daemon.ui.visit import View, Visit, period_bounds
from cryo_daemon.vault.activity.api import file_history, files_touched, list_projects, usage_report
from cryo_daemon.vault.core.filter_arguments import parse_filters
from cryo_daemon.vault.query.api import sessions_by_period
from cryo_protocol.errors import BadInput

_FILES = 25
_EDITS = 30


def activity(visit: Visit) -> View:
    """One year of all that passes the filters: by default, the latest."""
    reader, filters, zone = visit.reader(), visit.filters(), visit.zone
    years = sessions_by_period(reader, "year", filters, zone)
    year = visit.number("year") or int(max(years, default=datetime.now(zone).year))
    if not 1970 <= year <= 9999:
        raise BadInput("The year must be from 1970 to 9999.")
    period = parse_filters(period_bounds(str(year)), written_zone=zone)
    filters = structs.replace(filters, after=period.after, before=period.before)
    edited = [file for file in files_touched(reader, filters) if file.edits]
    return View(
        "activity",
        year=year,
        years=years,
        days=sessions_by_period(reader, "day", filters, zone),
        by_model=usage_report(reader, "model", filters, zone),
        by_project=usage_report(reader, "project", filters, zone),
        projects=[project for project in list_projects(reader, filters) if project.session_count],
        files=sorted(edited, key=lambda file: -file.edits)[:_FILES],
    )


def file(visit: Visit) -> View:
    if not (path := visit.text("path")):
        raise BadInput("Name a file.")
    limit = min(visit.number("limit") or _EDITS, 1000)
    return View(
        "file", path=path, limit=limit, history=file_history(visit.reader(), path, limit=limit, diffs=True)
    )
