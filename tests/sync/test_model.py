"""Three machines do random things, with outages, and must end equal. For a longer hunt: SYNC_SEEDS=300."""

import contextlib
import itertools
import os
import random
from unittest import mock

import pytest

from cryo_daemon.store import tree
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import delete, messages
from cryo_daemon.vault.marks.marks import set_marks
from cryo_daemon.vault.sync import outgoing, packs, upload
from cryo_protocol.archive import MarkChange
from cryo_protocol.errors import CryoError, StoreFailure
from cryo_protocol.sessions import TokenUsage
from tests.store.rig import chat
from tests.sync.rig import failing_at, settle

IDS = "abcd"


def sync(machine, **how):
    """Another machine's first upload may have been cut off before its manifest. Nothing else may be wrong."""
    troubles = machine.try_sync(**how).troubles
    assert [one for one in troubles if "manifest.age: it is missing" not in one.message] == []


class World:
    def __init__(self, fleet, seed):
        self.random, self.machines = random.Random(seed), fleet("one", "two", "three")
        self.skews = {one: self.random.choice([0, -(10**13), 10**13]) for one in self.machines}
        self._serials = itertools.count(1)
        # Every text is said once. These are all that were added, and those that a purge had in its store.
        self.said, self.purged = set(), set()

    def step(self):
        machine = self.random.choice(self.machines)
        weights = {
            self.add: 10, self.mark: 3, self.hide: 2, self.purge: 1, self.remove_message: 2,
            self.sync: 9, self.fail: 3, self.compact: 1, self.forget: 0.3, self.restart: 1,
        }  # fmt: skip
        [action] = self.random.choices(list(weights), list(weights.values()))
        id, real = self.random.choice(IDS), tree.now
        needs_it = action in (self.mark, self.hide, self.purge, self.remove_message)
        if not needs_it or id in machine.held():
            print(machine.folder.name, action.__name__, id)
            with mock.patch("cryo_daemon.store.clock.now", lambda: real() + self.skews[machine]):
                action(machine, id)

    def add(self, machine, id):
        thread = []
        if id in machine.held():
            stored = machine.vault.reader(audience=delete.WITH_DELETED).session(id).messages
            thread = [one for one in stored if not one.branch]
            # Adding purged text by hand would rightly bring it back.
            thread = list(itertools.takewhile(lambda one: one.content in self.said - self.purged, thread))
            del thread[self.random.choice([len(thread), len(thread), self.random.randint(0, len(thread))]) :]
        fresh = [f"<{next(self._serials)}>" for _ in range(self.random.randint(1, 3))]
        self.said.update(fresh)
        session = chat(id, *(one.content for one in thread), *fresh, title=self.random.choice("xyz"))
        session.updated_at = 1_700_000_000 + next(self._serials) + self.random.randint(-9, 9)
        session.token_usage = [TokenUsage(self.random.choice("rs"), output_tokens=self.random.randrange(99))]
        print("   ", [message.content for message in session.messages], session.updated_at)
        machine.add(session)

    def mark(self, machine, id):
        change = self.random.choice(
            [MarkChange(starred=True), MarkChange(starred=False), MarkChange(title=self.random.choice("pq"))]
        )
        with contextlib.suppress(CryoError):  # It is deleted.
            set_marks(machine.vault, [id], change)

    def hide(self, machine, id):
        match self.random.randrange(3):
            case 0:
                delete.delete_sessions(machine.vault, [id])
            case 1:
                delete.undelete_sessions(machine.vault, [id])
            case 2:
                delete.set_private(machine.vault, [id], self.random.random() < 0.5)

    def purge(self, machine, id):
        self.purged.update(machine.texts(id))
        machine.purge(id)

    def remove_message(self, machine, id):
        if stored := machine.vault.reader(audience=delete.WITH_DELETED).session(id).messages:
            chosen = machine.choose(id, (message := self.random.choice(stored)).number)
            if self.random.random() < 0.5:
                messages.delete_messages(machine.vault, chosen)
            else:
                self.purged.add(message.content)
                messages.purge_messages(machine.vault, chosen, UNATTENDED)

    def sync(self, machine, id):
        sync(machine)

    def fail(self, machine, id):
        with (
            failing_at(self.random.randrange(16), after=self.random.random() < 0.5),
            contextlib.suppress(StoreFailure),
        ):
            machine.try_sync(compact=self.random.random() < 0.2)

    def compact(self, machine, id):
        sync(machine, compact=True)

    def forget(self, machine, id):
        if others := machine.status.machines[1:]:
            sync(machine, forget=self.random.choice(others).id)

    def restart(self, machine, id):
        machine.restart()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SYNC_SEEDS", 12))))
def test_three_machines_end_equal(fleet, monkeypatch, seed):
    monkeypatch.setattr(upload, "_MAX_SMALL_PACKS", 3)
    if seed % 2:
        monkeypatch.setattr(outgoing, "_LINE_BYTES", 250)
        monkeypatch.setattr(packs, "_TARGET_PACK_BYTES", 2000)
    world = World(fleet, seed)
    for _ in range(70):
        world.step()
    for machine in world.machines:
        sync(machine)
    settle(*world.machines)
    newcomer = fleet.join("newcomer")
    settle(newcomer, *world.machines)

    truth = world.machines[0].held()
    for machine in (*world.machines[1:], newcomer):
        assert machine.held() == truth, machine.folder.name
    kept = {text for id in truth for text in newcomer.texts(id)}
    assert world.said - world.purged <= kept
    on_remote = fleet.plain_text()
    assert [text for text in world.purged - kept if text in on_remote and text in world.said] == []
