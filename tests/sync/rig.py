"""Machines that sync with one remote, and ways to look into that remote and to cut the line to it."""

import contextlib
from unittest import mock

from cryo_daemon.ingest.findings import Options
from cryo_daemon.store import sidecars
from cryo_daemon.store.records import conversation_key
from cryo_daemon.vault.core.addresses import Address
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import delete, messages
from cryo_daemon.vault.originals.stored_files import files_of
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.sync import api
from cryo_daemon.vault.sync.packs import Key
from cryo_daemon.vault.sync.remotes import Folder
from cryo_daemon.vault.write.add import add_sessions
from cryo_daemon.vault.write.import_path import import_path
from cryo_daemon.vault.write.open_vault import open_vault
from cryo_protocol.errors import StoreFailure
from tests.store.rig import exported


class Machine:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.vault = open_vault(folder)

    def restart(self):
        self.vault.close()
        self.vault = open_vault(self.folder)

    def configure(self, toml):
        (self.folder / "config.toml").write_text(f"[sync]\n{toml}\n")

    def add(self, *sessions):
        assert not add_sessions(self.vault, sessions).problems

    def read(self, path):
        assert not import_path(self.vault, path, str(path), Options()).tally.problems

    def purge(self, id):
        delete.purge_sessions(self.vault, [id], UNATTENDED)

    def choose(self, id, number):
        return messages.select_messages(
            self.vault.reader(audience=delete.WITH_DELETED), [Address(id, number, number)]
        )

    def try_sync(self, **how):
        return api.sync_now(self.vault, UNATTENDED, **how)

    def sync(self, **how):
        done = self.try_sync(**how)
        assert done.troubles == []
        return done

    @property
    def status(self):
        return api.sync_status(self.vault)

    @property
    def id(self):
        return self.status.machines[0].id

    def held(self):
        return exported(self.vault)

    def texts(self, id):
        return [one.content for one in self.vault.reader(audience=delete.WITH_DELETED).session(id).messages]

    def originals(self):
        reader = self.vault.reader()
        return {
            (id, file.source.path): b"".join(file.content())
            for id in listing.select_ids(reader)
            for file in files_of(reader, conversation_key(id))
        }


class Fleet:
    def __init__(self, folder, location=None, **options):
        self.folder, self.remote, self.key = folder, folder / "remote", None
        self._location, self._options = location or str(self.remote), options
        self._machines = []

    def open(self, name):
        self._machines.append(Machine(self.folder / name))
        return self._machines[-1]

    def join(self, name):
        machine = self.open(name)
        if self.key is None:
            self.key = api.create_remote(machine.folder, self._location, name=name, **self._options)
        else:
            api.join_remote(machine.folder, self._location, self.key, name=name, **self._options)
        return machine

    def __call__(self, *names):
        return [self.join(name) for name in names]

    def close(self):
        for machine in self._machines:
            machine.vault.close()

    def objects(self):
        return {path: path.read_bytes() for path in sorted(self.remote.rglob("*.age"))}

    def packs(self, machine=None):
        return sorted(self.remote.glob(f"{machine.id if machine else '*'}/0*.age"))

    def plain_text(self):
        key = Key(self.key)
        return b"".join(b"".join(key.lines(sealed, 1 << 30)) for sealed in self.objects().values()).decode()


def settle(*machines):
    """Sync in turns until nobody has anything to send."""
    for _ in range(6):
        if not sum(done.uploaded_bytes + done.downloaded_bytes for done in [one.sync() for one in machines]):
            return
    raise AssertionError("the machines keep sending")


@contextlib.contextmanager
def failing_at(step, *, after=False):
    """Fails that use of the remote or write of sync's own state, and all later ones. Yields the steps taken.

    With `after`, the step itself takes effect, as when a reply is lost or the process is killed.
    """
    steps = []

    def wrapped(function):
        def call(*arguments):
            steps.append((function.__name__, *(one for one in arguments[1:2] if isinstance(one, str))))
            if len(steps) <= step or (after and len(steps) == step + 1):
                result = function(*arguments)
            if len(steps) > step:
                raise StoreFailure("the line is down")
            return result

        return call

    with contextlib.ExitStack() as stack:
        for owner, name in [
            *((Folder, name) for name in ("sizes", "get", "put", "delete")),
            (sidecars, "write"),
        ]:
            stack.enter_context(mock.patch.object(owner, name, wrapped(getattr(owner, name))))
        yield steps
