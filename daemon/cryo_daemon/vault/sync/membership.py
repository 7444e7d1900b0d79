"""Setting sync up on a machine, and ending it. Setting up needs no daemon, and touches no conversation."""

import contextlib
import itertools
import os
import platform
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from cryo_daemon.store import files
from cryo_daemon.text.os_errors import reason
from cryo_daemon.vault.core import sync_notes
from cryo_daemon.vault.core.filter_masks import HERE
from cryo_daemon.vault.sync import packs, remotes
from cryo_daemon.vault.sync.packs import Key
from cryo_daemon.vault.sync.records import FORMAT, MANIFEST_NAME, MARKER, Versioned
from cryo_daemon.vault.sync.state import Connection, SyncFolder
from cryo_daemon.vault.sync.survey import check_marker, survey
from cryo_protocol.errors import BadInput, Damaged, Refused, StoreFailure

_MAX_NAME_LENGTH = 64


def create_remote(
    store: Path, location: str, *, name: str | None = None, endpoint: str | None = None,
    environ: Mapping[str, str] = os.environ,
) -> str:  # fmt: skip
    """Returns the new key. A folder's path is absolute."""
    folder, options = SyncFolder(store), _options(store, location, endpoint, environ)
    if sync_notes.is_set_up(store):
        raise _already_set_up(folder)
    name = _checked_name(name) if name else unused_name(host_name(), ())
    if not remotes.is_url(location):
        try:
            Path(location).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreFailure(f"Cannot make the folder {location}: {reason(error)}") from None
    remote, key = remotes.open_remote(location, options), Key.generate()
    if any(path == MARKER or MANIFEST_NAME.fullmatch(path) for path in remote.sizes()):
        raise Refused(f"{location} already holds an archive. Join it with `cryo sync join`, or name another.")
    folder.create()
    folder.save(folder.new_state(name))
    remote.put(MARKER, packs.seal_document(key, Versioned(FORMAT)))
    folder.save_connection(Connection(location, key.text, options))
    return key.text


def join_remote(
    store: Path, location: str, key_text: str, *, name: str | None = None, endpoint: str | None = None,
    environ: Mapping[str, str] = os.environ,
) -> str:  # fmt: skip
    """Returns this machine's name. With the key that it has, it only changes the place and credentials."""
    folder, key = SyncFolder(store), Key(key_text)
    before = folder.connection() if sync_notes.is_set_up(store) else None
    if before and before.key != key.text:
        raise _already_set_up(folder)
    if before and before.remote == location:
        endpoint = endpoint or before.options.get("endpoint")
    options, name = _options(store, location, endpoint, environ), name and _checked_name(name)
    if before and name and name != (own := sync_notes.machine_name(store)):
        raise BadInput(
            f"This machine has joined as {own}. To take another name, first run `cryo sync leave`."
        )
    remote = remotes.open_remote(location, options)
    check_marker(remote, key, location, is_joining=True)
    if before is None:
        folder.create()
        found = survey(remote, key, folder.new_state(host_name()))
        taken = {manifest.name for manifest in found.manifests.values()}
        if name in taken:
            raise BadInput(f"Another machine is called {name}. Choose another name, or forget that one.")
        folder.save(folder.new_state(name or unused_name(host_name(), taken)))
    folder.save_connection(Connection(location, key.text, options))
    return sync_notes.machine_name(store) or host_name()


def key_of(store: Path) -> str:
    return SyncFolder(store).connection().key


def remove(store: Path) -> str:
    """Returns the remote."""
    folder, remote = SyncFolder(store), "the remote"
    with contextlib.suppress(Damaged):
        remote = folder.connection().remote
    with files.io_errors(folder.disk):
        folder.disk.remove(sync_notes.CONNECTION)
        shutil.rmtree(folder.disk.folder)
    return remote


def host_name() -> str:
    return platform.node().partition(".")[0][:_MAX_NAME_LENGTH] or "machine"


def unused_name(wanted: str, taken: Collection[str]) -> str:
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken and name.casefold() != HERE)


def _checked_name(name: str) -> str:
    if not name.isprintable() or len(name) > _MAX_NAME_LENGTH or name.casefold() == HERE:
        raise BadInput(
            f"A machine's name has up to {_MAX_NAME_LENGTH} printable characters, and is not `here`."
        )
    return name


def _options(store: Path, location: str, endpoint: str | None, environ: Mapping[str, str]) -> dict[str, str]:
    if remotes.is_url(location):
        from cryo_daemon.vault.sync.object_store import options_from

        return options_from(location, endpoint, environ)
    if endpoint:
        raise BadInput("--endpoint is for an object store, and the remote is a folder.")
    remote, own = Path(location).resolve(), store.resolve()
    if remote.is_relative_to(own) or own.is_relative_to(remote):
        raise BadInput(f"The remote {location} and the store {store} must not lie one inside the other.")
    return {}


def _already_set_up(folder: SyncFolder) -> Refused:
    return Refused(
        f"This store already syncs with {folder.connection().remote}. First run `cryo sync leave`."
    )
