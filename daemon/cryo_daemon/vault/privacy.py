"""The settings that say what is kept off the disk, and what is kept from AI clients."""

from typing import TYPE_CHECKING

from msgspec import Struct

from cryo_daemon.vault.settings import Settings

if TYPE_CHECKING:
    from cryo_daemon.text.redaction import Redactor


class Privacy(Struct, frozen=True):
    # Whether AI clients may see chats between people, and conversations marked private.
    share_people: bool = False
    share_private: bool = False
    # By importer: whether it is redacted before it is stored. Unless named here, coding agents' are.
    redact: dict[str, bool] = {}


def privacy(settings: Settings) -> Privacy:
    return settings.section("privacy", Privacy)


def redactor(settings: Settings) -> "Redactor":
    from cryo_daemon.text.redaction import Redactor

    return Redactor()
