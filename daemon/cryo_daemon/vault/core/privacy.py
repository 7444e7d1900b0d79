"""The settings that say what is kept off the disk, and what is kept from AI clients."""

import contextlib
import functools
import os
import time
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from cryo_daemon.text.known_secrets import collect_known_secrets
from cryo_daemon.text.redaction import Redactor
from cryo_daemon.vault.core.settings import BadSettings, Settings
from cryo_protocol.errors import BadInput

# A folder's modification time does not change with its files' content, so it is read again this often.
_FOLDER_SECONDS = 10


class Privacy(Struct, frozen=True):
    # Whether AI clients may see chats between people, and conversations marked private.
    share_people: bool = False
    share_private: bool = False
    # By importer: whether it is redacted before it is stored. Unless named here, coding agents' are.
    redact: dict[str, bool] = {}
    # Files or folders whose keys are redacted, and masked, wherever they turn up.
    known_secrets: tuple[str, ...] = ()


def privacy(settings: Settings) -> Privacy:
    """The store's own settings, laid over those that it inherited as a backup or from one.

    Raises `BadSettings` also if a setting stands in another section, where it would protect nothing.
    """
    settings.refuse_outside("privacy", ("known_secrets", "redact"))
    own, inherited = settings.section("privacy", Privacy), settings.backed_up.section("privacy", Privacy)
    stated = settings.tables().get("privacy", {})
    return Privacy(
        stated.get("share_people", inherited.share_people),
        stated.get("share_private", inherited.share_private),
        inherited.redact | own.redact,
        tuple(dict.fromkeys(inherited.known_secrets + own.known_secrets)),
    )


def redacted_importers(settings: Settings) -> dict[str, bool]:
    """`redact` under the importers' own names. A misspelt one must not leave secrets in unnoticed."""
    if not (chosen := privacy(settings).redact):
        return {}
    from cryo_daemon.ingest import registry

    try:
        return {registry.importer_named(name).name: value for name, value in chosen.items()}
    except BadInput as error:
        raise BadSettings(f"{settings.path}: the setting privacy.redact is wrong: {error}") from None


def redactor(settings: Settings, known_secrets: Collection[str] = ()) -> Redactor:
    """A redactor for these secrets and the configured ones. Raises `BadSettings` if those are unreadable."""
    paths = [settings.path.parent / os.path.expanduser(path) for path in privacy(settings).known_secrets]
    try:
        configured = _cached_redactor(tuple((path, _version(path)) for path in paths))
    except BadInput as error:
        named_in = [
            one for one in (settings, settings.backed_up) if one.section("privacy", Privacy).known_secrets
        ]
        file = " or ".join(str(one.path) for one in named_in)
        raise BadSettings(f"{error}. It is named by privacy.known_secrets in {file}.") from None
    return configured.with_secrets(known_secrets) if known_secrets else configured


@functools.lru_cache(1)
def _cached_redactor(versions: tuple[tuple[Path, object], ...]) -> Redactor:
    return Redactor(collect_known_secrets(path for path, _ in versions))


def _version(path: Path) -> object:
    """A value that changes when the secrets at this path may have."""
    with contextlib.suppress(OSError):
        status, period = path.stat(), path.is_dir() and time.time() // _FOLDER_SECONDS
        return status.st_size, status.st_ctime_ns, status.st_mtime_ns, period
    return None
