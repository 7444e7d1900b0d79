"""Putting source files back, where their client looks for them or into a folder."""

import codecs
import contextlib
import functools
import os
import posixpath
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

import msgspec
from msgspec import Struct

from cryo_daemon.ingest import registry
from cryo_daemon.ingest.importer import Importer
from cryo_daemon.ingest.source import EXCERPT
from cryo_daemon.store.originals.records import Form
from cryo_daemon.store.records import conversation_key, id_of
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.originals.safe_files import Written, safe_name, write_new
from cryo_daemon.vault.originals.stored_files import StoredFile, files_of
from cryo_protocol.errors import BadInput, Damaged, NotFound

_SUFFIXES = {Form.ROWS: ".jsonl", Form.OBJECT: ".json"}


class Destination(Struct):
    # By importer, the client's own folder on this machine.
    homes: Mapping[str, Path]
    # If it is set, everything goes here instead.
    folder: Path | None = None
    # The project's folder, if that is now another than the one that the session was held in.
    project: str | None = None


def restore_sessions(
    reader: Reader, ids: Sequence[str], destination: Destination, *, only_possible: bool = False
) -> Iterator[Written]:
    """One result for each file, and one without a path for each conversation that cannot be restored.

    `only_possible` passes over those that have no original, or no client to take it back.
    """
    keys = [conversation_key(id) for id in ids]
    origins = [] if destination.folder else [key for id in ids for key in _origins(reader, id)]
    for damage in reader.snapshot.damage_to_originals():
        reader.note(damage)
    stored = reader.snapshot.originals.in_stored_order(keys + origins)
    for key in () if only_possible else sorted(set(keys).difference(stored)):
        yield Written(id_of(key), None, "failed", _lack_of_original(reader, id_of(key)))
    seen: set[object] = set()
    for done, key in enumerate(stored):
        reader.task.progress("Restoring", done, len(stored))
        try:
            placed = list(_placed(reader, key, destination))
        except (BadInput, Damaged) as fault:
            if not (only_possible and isinstance(fault, BadInput)):
                yield Written(id_of(key), None, "failed", _explained(fault))
            continue
        for file, path, within in placed:
            # Several conversations may have the same excerpt.
            if (identity := path if path.suffix == EXCERPT else file.identity) not in seen:
                seen.add(identity)
                # A client deletes a file that is old. Elsewhere, an importer may need the file's date.
                yield _write(file, path, within, keeps_date=bool(destination.folder))


def is_gone_from_client(
    reader: Reader, id: str, homes: Mapping[str, Path], project: str | None = None
) -> bool:
    """Whether the client has lost a transcript that `restore_sessions` could put back."""
    with contextlib.suppress(BadInput, Damaged):
        key = conversation_key(reader.header(id).parent or id)
        return any(
            file.source.form is not Form.SIDE_FILE
            and not (path.exists() or _is_compressed(path) or (not project and _is_in_a_home(file, path)))
            for file, path, _ in _placed(reader, key, Destination(homes, project=project))
        )
    return False


def _lack_of_original(reader: Reader, id: str) -> str:
    if reader.conversation(id).labels.importer is None:
        return "it came in Cryo Vault's own format, which has no original. `cryo export` writes it out"
    return "it has no original. If its file still exists, add that again"


def _is_compressed(path: Path) -> bool:
    """Codex compresses its older transcripts."""
    return os.path.isfile(f"{path}.zst")


def _importer(name: str | None) -> Importer | None:
    with contextlib.suppress(BadInput):  # It may be a plug-in that is no longer installed.
        return registry.importer_named(name) if name else None
    return None


def _origins(reader: Reader, id: str) -> list[str]:
    """The keys of the conversations whose files the client needs in order to resume this one."""
    found: list[str] = []
    session = reader.header(id)
    with contextlib.suppress(NotFound):
        while session.forked_from and conversation_key(session.forked_from) not in found:
            if session.parent or not (
                (importer := _importer(session.importer)) and importer.fork_needs_origin
            ):
                break
            session = reader.header(session.forked_from)
            found.append(conversation_key(session.id))
    return found


def _is_in_a_home(file: StoredFile, expected: Path) -> bool:
    """The daemon may not know of a home that the user's shell sets, but then the source is still there."""
    source = Path(file.source.path)
    return source.parts[-2:] == expected.parts[-2:] and source.is_file()


def _placed(reader: Reader, key: str, destination: Destination) -> Iterator[tuple[StoredFile, Path, Path]]:
    """Each file with its path, and the folder that the path must not leave."""
    if reader.snapshot.catalog.find(key) is None:
        return
    main = PurePosixPath()
    root = within = Path()
    for file in files_of(reader, key):
        if file.source.form is not Form.SIDE_FILE:
            root, main = _main_place(reader, file, destination)
            place = main
            # A client's `projects` or `sessions` folder may well be a link.
            within = root if destination.folder else root / safe_name(main.parts[0])
        elif main.name and (destination.folder or not file.source.path.endswith(EXCERPT)):
            place = PurePosixPath(posixpath.normpath(main.parent / file.source.path))
            if place.parts[:1] != main.parts[:1]:
                place = main.parent / place.name
        else:
            continue
        yield file, root.joinpath(*map(safe_name, place.parts)), within


def _main_place(reader: Reader, file: StoredFile, destination: Destination) -> tuple[Path, PurePosixPath]:
    source, session = file.source, reader.header(id_of(file.key))
    path, importer = PurePosixPath(source.path.lstrip("/")), _importer(source.importer)
    home = None if destination.folder else destination.homes.get(source.importer)
    place = importer.place(path, session, destination.project, home) if importer else None
    if destination.folder is None:
        if place is None or home is None:
            raise BadInput(
                f"It came from {session.source or source.importer}, so it cannot be put back in a client. "
                "To save its original, name a folder with --to"
            )
        return home, place
    if place:
        return destination.folder, place.with_name(path.name or place.name)
    if path.name and (parts := max(file.is_named, importer.path_parts if importer else 0)):
        return destination.folder, PurePosixPath(source.importer, safe_name(session.id), *path.parts[-parts:])
    suffix = _SUFFIXES.get(source.form) or path.suffix or ".txt"
    return destination.folder, PurePosixPath(source.importer, safe_name(session.id + suffix))


def _write(file: StoredFile, path: Path, within: Path, *, keeps_date: bool) -> Written:
    id, lacking = id_of(file.key), file.missing_rows
    if _is_compressed(path):
        return Written(id, f"{path}.zst", "present")
    try:
        is_new = write_new(path, within, file.content(), functools.partial(_is_same, file))
        if is_new and keeps_date and (modified := file.source.modified):
            with contextlib.suppress(OSError, OverflowError):
                os.utime(path, (modified, modified))
    except (BadInput, Damaged) as fault:
        return Written(id, os.fspath(path), "failed", _explained(fault))
    note = f"it lacks rows that were deleted or lost: {lacking}" if lacking and is_new else None
    return Written(id, os.fspath(path), "written" if is_new else "present", note)


def _is_same(file: StoredFile, path: Path) -> bool:
    """True also of the source itself, secrets and all, and of a transcript that has grown since."""
    if file.source.form is not Form.ROWS:
        found = path.read_bytes()
        checksums = [zlib.crc32(found)]
        with contextlib.suppress(ValueError, RecursionError):
            checksums.append(zlib.crc32(msgspec.json.encode(msgspec.json.decode(found))))
        return next(file.checksums()) in checksums or found == b"".join(file.content())
    checksum = 0
    with path.open("rb") as existing:
        lines = filter(None, (line.removeprefix(codecs.BOM_UTF8).strip() for line in existing))
        for row, stored in zip(file.content(), file.checksums(), strict=True):
            checksum = zlib.crc32(line := next(lines, b""), checksum)
            if checksum != stored and line != row.strip():
                return False
    return True


def _explained(fault: Exception) -> str:
    return f"{fault}. `cryo verify` says more" if isinstance(fault, Damaged) else str(fault)
