"""Which folders are watched, and whether they can be read. Every command asks, so this imports little."""

import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from cryo_daemon.ingest.findings import DateOrder, Options
from cryo_daemon.text.os_errors import reason
from cryo_daemon.vault.core.settings import Settings
from cryo_protocol.errors import BadInput


class Watch(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    path: Annotated[str, Meta(pattern=r"^[^\x00]+$")]
    # Shell patterns, for a name or for a path below the folder. If `include` has any, a file must match one.
    exclude: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    # Take chats between people too.
    people: bool = False
    # Poll for changes instead of waiting for events.
    poll: bool = False
    importer: str | None = None
    source: str | None = None
    timezone: str | None = None
    date_order: DateOrder | None = None
    # The folder need not exist: a client makes it when it is first used.
    optional: bool = False

    def folder(self, settings: Settings) -> Path:
        return Path(os.path.abspath(settings.path.parent / os.path.expanduser(self.path)))

    @property
    def options(self) -> Options:
        return Options(self.importer, self.source, None, self.timezone, self.date_order, self.people)


class WatchSettings(Struct, frozen=True):
    folders: tuple[Watch, ...] = ()
    # The least time between sweeps, for a folder that gets events and for one that is polled.
    rescan_seconds: Annotated[float, Meta(gt=0)] = 300.0
    poll_seconds: Annotated[float, Meta(gt=0)] = 5.0


# By settings file, then by folder: what is wrong, as the watcher in this process last saw it. Asking it
# spares commands a look at a mount that may hang.
REPORTED: dict[Path, dict[Path, str | None]] = {}


def watch_settings(settings: Settings) -> WatchSettings:
    return settings.section("watch", WatchSettings)


def watches(settings: Settings) -> dict[Path, Watch]:
    """By folder. Raises `BadInput` if the settings are wrong."""
    return {watch.folder(settings): watch for watch in watch_settings(settings).folders}


def watch_warning(settings: Settings) -> str | None:
    """One line, while any watched folder cannot be read. A file that fails does not count."""
    reported = REPORTED.get(settings.path, {})
    try:
        causes = {
            folder: reported[folder] if folder in reported else folder_problem(folder, watch)
            for folder, watch in watches(settings).items()
        }
    except BadInput as error:
        return f"the watches are held up. {error}" if settings.path in REPORTED else None
    if not (broken := [(folder, cause) for folder, cause in causes.items() if cause]):
        return None
    folder, cause = broken[0]
    more = f" (and {len(broken) - 1} more)" if len(broken) > 1 else ""
    return f"cannot watch {folder}{more}: {cause}"


def folder_problem(folder: Path, watch: Watch) -> str | None:
    try:
        os.scandir(folder).close()
    except FileNotFoundError:
        return None if watch.optional else "the folder is missing"
    except NotADirectoryError:
        return "it is not a folder"
    except OSError as error:
        return f"the folder cannot be read: {reason(error)}"
    return None
