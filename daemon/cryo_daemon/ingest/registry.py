"""The importers that exist. Each is loaded when it is first needed."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from importlib import import_module
from pathlib import PurePath

from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import MISSHAPEN, Importer
from cryo_protocol.errors import BadInput

ENTRY_POINT_GROUP = "cryo_vault.importers"

# In the order in which they are asked. Each is the IMPORTER of a module of that name in `formats`.
_BUILT_IN = (
    # These two come first because native and claude-code would take their files.
    *("cline", "qwen-code"),
    *("native", "deepseek", "chatgpt", "claude-ai", "claude-code", "codex", "gemini-cli", "gemini-takeout"),
    *("vscode-copilot", "cursor", "opencode", "aider", "chronicle-mirror", "nexus-markdown"),
    *("grok", "open-webui", "librechat", "ai-studio", "llm"),
    *("copilot-cli", "pi", "antigravity", "cursor-ide", "goose", "zed"),
    *("telegram", "slack", "whatsapp", "sharegpt", "openai-messages", "markdown-folder"),
)


def importers() -> list[Importer]:
    """All of them, each with its `name`, `description`, `source` and `kind`."""
    return list(_each())


def importer_named(name: str) -> Importer:
    if name in _BUILT_IN:
        return _built_in(name)
    for importer in _each():
        if importer.name == name.lower().replace("_", "-"):
            return importer
    raise BadInput(f"Unknown importer {name!r}. These exist: {', '.join(each.name for each in _each())}")


def copying_history(names: Collection[str | None]) -> set[str]:
    """Those of the named importers whose forks repeat their origin. No other importer is loaded."""
    named = [_built_in(name) for name in _BUILT_IN if name in names]
    others = _plug_ins() if any(name and name not in _BUILT_IN for name in names) else []
    return {importer.name for importer in (*named, *others) if importer.copies_history}


def recognise(head: Head) -> Importer | None:
    for importer in _each():
        try:
            if importer.recognises(head):
                return importer
        except MISSHAPEN:
            continue
    return None


def suggested_by(path: PurePath) -> list[Importer]:
    """The importers whose files are named like this."""
    return [importer for importer in _each() if importer.matches_path(path)]


@cache
def suffixes() -> tuple[str, ...]:
    """How the names of files that may hold conversations end, in lower case."""
    packed = (".zip", ".jsonl.zst", ".json.zst", ".jsonl.gz", ".json.gz")
    return (*packed, *{suffix for each in _each() for suffix in each.suffixes})


@cache
def folders() -> frozenset[str]:
    """The names of the folders in which a file may hold conversations whatever its suffix."""
    return frozenset(importer.folder for importer in _each() if importer.folder)


@cache
def side_files() -> re.Pattern[str]:
    """Matches the `FOLDER/NAME` of a file that is read with a transcript, and not by itself."""
    return re.compile("|".join(f"(?:{each.side_file_pattern})" for each in _each() if each.side_file_pattern))


def _each() -> Iterator[Importer]:
    yield from map(_built_in, _BUILT_IN)
    yield from _plug_ins()


@cache
def _built_in(name: str) -> Importer:
    importer: Importer = import_module(f"cryo_daemon.ingest.formats.{name.replace('-', '_')}").IMPORTER
    return importer


@cache
def _plug_ins() -> list[Importer]:
    import logging
    from importlib.metadata import entry_points

    found: dict[str, Importer] = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            importer = entry.load()
            if not isinstance(importer, Importer) or importer.name in _BUILT_IN:
                raise TypeError("it is not an Importer with a name of its own")
        except Exception as error:
            # Another package's fault must not stop every import.
            logging.getLogger(__name__).warning("The importer %s cannot be loaded: %s", entry.value, error)
        else:
            found.setdefault(importer.name, importer)
    return list(found.values())
