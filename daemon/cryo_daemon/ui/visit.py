"""One request of the page, and the kinds of answer that a view can give."""

import calendar
import functools
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from msgspec import Struct
from starlette.datastructures import QueryParams

from cryo_daemon.vault.core.audience import Audience
from cryo_daemon.vault.core.filter_arguments import FILTER_ARGUMENTS, parse_filters
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.archive import Filters
from cryo_protocol.errors import BadInput, CryoError
from cryo_protocol.times import zone_named

_MAX_NUMBER = 2**31


class View:
    """A template and its data. With `format=json`, the data itself is the answer."""

    def __init__(self, template: str, **data: Any) -> None:
        self.template, self.data = template, data


@dataclass
class Download:
    name: str
    # It is given a function that sends bytes.
    produce: Callable[[Callable[[bytes], object]], object]


class Outcome(Struct, omit_defaults=True):
    """What an action did."""

    message: str
    # Lines that the user should have time to read.
    details: list[str] = []
    # The action that undoes it, given the same fields.
    undo: str | None = None


class Visit:
    """For one thread. `fields` are those of the address or, for an action, of the form."""

    def __init__(
        self, vault: Vault, task: Task, path: str, fields: QueryParams, zone: str, homes: dict[str, Path]
    ) -> None:
        self.vault, self.task, self.path, self.fields, self.homes = vault, task, path, fields, homes
        self._zone_name = zone
        self._readers: list[Reader] = []

    @functools.cached_property
    def zone(self) -> tzinfo:
        """The browser's."""
        try:
            return zone_named(self._zone_name)
        except CryoError:
            return UTC

    @property
    def damage(self) -> list[str]:
        return list(dict.fromkeys(finding for reader in self._readers for finding in reader.damage))

    def reader(self, *, masked: bool = False, deleted: bool = False) -> Reader:
        self._readers.append(self.vault.reader(self.task, Audience(masked=masked, deleted=deleted)))
        return self._readers[-1]

    def text(self, name: str) -> str:
        return self.fields.get(name, "")

    def number(self, name: str) -> int | None:
        if not (text := self.text(name)):
            return None
        if not (text.isascii() and text.isdigit() and len(text) < 11 and int(text) < _MAX_NUMBER):
            raise BadInput(f"`{name}` must be a whole number below {_MAX_NUMBER:,}.")
        return int(text)

    def filters(self) -> Filters:
        given = {
            one.name: self.fields.getlist(one.name) if one.is_repeatable else self.text(one.name)
            for one in FILTER_ARGUMENTS
            if self.text(one.name)
        }
        for one in FILTER_ARGUMENTS:
            if one.choices and not {*given.get(one.name, ())} <= {*one.choices}:
                raise BadInput(f"`{one.name}` must be one of {', '.join(one.choices)}.")
        return parse_filters(given, zone=self.zone, written_zone=self.zone)

    def narrowing(self) -> list[tuple[str, str]]:
        """The filters as they were given."""
        names = {one.name for one in FILTER_ARGUMENTS}
        return [(name, value) for name, value in self.fields.multi_items() if name in names and value]

    @functools.cached_property
    def search(self) -> list[tuple[str, str]]:
        """The fields that decide what a list holds."""
        return [*((name, self.text(name)) for name in ("q", "whole", "literal")), *self.narrowing()]

    def link(self, path: str = "/", **changes: object) -> str:
        """An address with this one's query and filters. None takes a field out."""
        return address(path, *(pair for pair in self.search if pair[0] not in changes), **changes)


def address(path: str, /, *pairs: tuple[str, object], **fields: object) -> str:
    query = urlencode([(name, value) for name, value in [*pairs, *fields.items()] if value not in (None, "")])
    return f"{path}?{query}" if query else path


def session_address(id: str, /, **fields: object) -> str:
    # A browser would take the ids `.` and `..` for steps in the path.
    return (
        address("/c/", id=id, **fields)
        if id in (".", "..")
        else address(f"/c/{quote(id, safe='')}", **fields)
    )


def period_bounds(period: str) -> dict[str, str]:
    """The filters for YYYY, YYYY-MM or YYYY-MM-DD."""
    match [*map(int, period.split("-"))]:
        case [_]:
            return {"after": f"{period}-01-01", "before": f"{period}-12-31"}
        case [year, month]:
            return {"after": f"{period}-01", "before": f"{period}-{calendar.monthrange(year, month)[1]}"}
    return {"after": period, "before": period}
