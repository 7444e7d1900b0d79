"""The store's folder: who may read it, its settings, its files and its model."""

import os
import shlex
import shutil
import stat
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cryo_daemon.machine import launchers
from cryo_daemon.machine.doctor.findings import Finding, note, ok, problem
from cryo_daemon.machine.paths import short
from cryo_protocol.errors import BadInput

# Verifying reads all the text, and so is left to `cryo verify` in a store larger than this.
_MAX_VERIFIED_BYTES = 24 << 20
_MIN_FREE_BYTES = 200 << 20


def permissions(folder: Path) -> Iterator[Finding]:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise BadInput(f"{folder} is a file, but a store is a folder.")
    if sys.platform == "win32":
        return
    ours = [folder, *(path for path in sorted(folder.iterdir()) if _is_ours(path))]
    modes = {path: status for path in ours if (status := _status(path))}
    wrong = [path for path, status in modes.items() if stat.S_IMODE(status.st_mode) != _private_mode(status)]
    if foreign := [path for path, status in modes.items() if status.st_uid != os.geteuid()]:
        fix = f'sudo chown -R "$USER" {shlex.quote(str(folder))}'
        yield problem(f"Another user owns {_first_and_count(foreign)}.", fix)
    elif wrong:
        # With `-R` it would touch sync's anchor, and the store would then count as a copy of itself.
        fix = "chmod u+rwX,go= {0} {0}/*".format(shlex.quote(str(folder)))
        is_open = any(modes[path].st_mode & 0o077 for path in wrong)
        fault = "Other users are not kept from" if is_open else "You cannot write"
        yield problem(f"{fault} {_first_and_count(wrong)}.", fix, partial(_make_private, wrong))
    else:
        yield ok("Only you can read the store")


def _is_ours(path: Path) -> bool:
    from cryo_daemon.store import files

    return path.name in (files.MANIFEST, "mcp-token", "page-key") or files.parse(path.name) is not None


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:  # The daemon has just replaced it.
        return None


def _private_mode(status: os.stat_result) -> int:
    return 0o700 if stat.S_ISDIR(status.st_mode) else 0o600


def _make_private(paths: list[Path]) -> None:
    for path in paths:
        if status := _status(path):
            path.chmod(_private_mode(status))


def _first_and_count(paths: list[Path]) -> str:
    return short(paths[0]) + (f" and {len(paths) - 1} more" if paths[1:] else "")


def settings(folder: Path) -> Iterator[Finding]:
    from cryo_daemon.machine import config_sections
    from cryo_daemon.vault.core.settings import Settings

    file = Settings(folder)
    mistakes = config_sections.mistakes(file)
    for mistake in mistakes:
        yield problem(mistake, f"Edit {short(file.path)}; docs/reference/settings.md lists every setting.")
    if not mistakes:
        yield ok(short(file.path) if file.path.exists() else "All at their defaults")


def store(folder: Path) -> Iterator[Finding]:
    from cryo_daemon.store.files import INDEX
    from cryo_daemon.vault.admin.api import VerifyReport, verify_store
    from cryo_daemon.vault.core.task import UNATTENDED
    from cryo_daemon.vault.write.open_vault import open_vault

    if not folder.exists():
        yield ok(f"{short(folder)} is not there yet; the first write creates it")
        return
    if (room := shutil.disk_usage(folder).free) < _MIN_FREE_BYTES:
        yield problem(f"Its disk has only {room >> 20} MB free.", "Make room; until then, writes may fail.")
    vault = open_vault(folder, read_only=True)
    size = vault.snapshot.stored_bytes + vault.snapshot.originals_bytes
    is_read = size <= _MAX_VERIFIED_BYTES
    verdict = verify_store(vault, UNATTENDED) if is_read else VerifyReport(losses=list(vault.snapshot.losses))
    repair = partial(launchers.run_cryo, folder, "repair", quiet=False)
    faults = {name: f"{name}: {found[0]}" for name, found in verdict.faults.items()}
    in_index = [fault for name, fault in faults.items() if name.endswith(INDEX)]
    in_store = [*map(str, verdict.losses), *(fault for fault in faults.values() if fault not in in_index)]
    if in_store:
        yield problem(f"It is damaged. {'; '.join(in_store[:3])}.", "cryo repair", repair)
    elif is_read:
        yield ok(f"{short(folder)}, {size / 2**20:.1f} MB, passes every checksum")
    else:
        message = f"{short(folder)} opens. At {size >> 20} MB, it and its index were not read through."
        yield note(message, "cryo verify")
    if in_index:
        yield problem(f"It is damaged. {'; '.join(in_index[:3])}.", "cryo repair", repair, area="index")
    elif is_read and not in_store:
        yield ok("Agrees with the text", area="index")


def model(folder: Path) -> Iterator[Finding]:
    from cryo_daemon.index.vectors import FILE_NAME
    from cryo_daemon.search.embedding_model import checked_sha256
    from cryo_daemon.vault.embeddings.api import has_model, has_model_libraries, model_folder, model_settings
    from cryo_daemon.vault.write.open_vault import open_vault

    vault = open_vault(folder, read_only=True)
    chosen, is_used = model_settings(vault), (folder / FILE_NAME).exists()
    if not has_model_libraries():
        if is_used:
            fix = "Run the installer again with --semantic."
            yield problem("The store has vectors, but the libraries that use them are missing.", fix)
        else:
            yield ok("Search by meaning is not installed; the installer's --semantic adds it")
    elif not has_model(vault):
        if is_used:
            yield problem(f"The model {chosen.model} is missing.", "cryo models fetch")
        else:
            yield ok("Search by meaning is off; `cryo embed` turns it on")
    else:
        try:
            for name, pin in chosen.pins.items():
                checked_sha256(model_folder(vault) / name, pin)
        except BadInput as error:
            yield problem(str(error).partition(" Run: ")[0], "cryo models fetch --force")
        else:
            yield ok(chosen.model) if is_used else note(f"{chosen.model} is there, but unused.", "cryo embed")
