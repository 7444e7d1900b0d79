"""Checks all of `config.toml`. Each feature reads only its own section, so none notices a misspelt one."""

import difflib
import pkgutil

import msgspec

from cryo_daemon.vault.core import privacy
from cryo_daemon.vault.core.settings import Settings
from cryo_protocol.errors import BadInput

# The types are named in strings, since some are in higher layers. A test checks that the list is complete.
SECTIONS = {
    "daemon": "cryo_daemon.server.settings:DaemonSettings",
    "store": "cryo_daemon.vault.admin.maintenance:StoreSettings",
    "watch": "cryo_daemon.vault.watch.watches:WatchSettings",
    "privacy": "cryo_daemon.vault.core.privacy:Privacy",
    "originals": "cryo_daemon.vault.write.originals:OriginalSettings",
    "meaning": "cryo_daemon.search.embedding_model:MeaningSettings",
    "recall": "cryo_daemon.vault.recall_compat.message_filters:RecallSettings",
    "memory": "cryo_daemon.vault.memory.rules.settings:MemorySettings",
    "compaction": "cryo_daemon.vault.claude_hooks.settings:Compaction",
    "sync": "cryo_daemon.vault.core.sync_settings:SyncSettings",
    "mcp_http": "cryo_daemon.server.settings:McpHttpSettings",
}


def section_type(section: str) -> type[msgspec.Struct]:
    found: type[msgspec.Struct] = pkgutil.resolve_name(SECTIONS[section])
    return found


def mistakes(settings: Settings) -> list[str]:
    """A message for each wrong setting. Raises `BadInput` if the file is not TOML."""
    found = []
    for name in settings.tables():
        try:
            if name not in SECTIONS:
                raise BadInput(f"{settings.path}: there is no section [{name}]; {_hint(name)}")
            settings.section(name, section_type(name))
        except BadInput as error:
            found.append(str(error))
    # These may also read a backup's settings. They would repeat a privacy mistake that was found above.
    try:
        privacy.redacted_importers(settings)
        privacy.redactor(settings)
    except BadInput as error:
        if not found:
            found.append(str(error))
    return found


def _hint(name: str) -> str:
    if homes := [section for section in SECTIONS if name in section_type(section).__struct_encode_fields__]:
        return f"{name} belongs under [{homes[0]}]"
    if near := difflib.get_close_matches(name.lower(), SECTIONS, n=1):
        return f"did you mean [{near[0]}]?"
    return f"the sections are {', '.join(SECTIONS)}"
