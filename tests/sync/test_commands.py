"""The commands and the daemon's own syncing, through real processes."""

import json
import re
import subprocess
import sys

import pytest
import trio
import trio.testing

from cryo_daemon.server.services.sync import Sync
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.sync.state import SyncFolder
from tests.conftest import Cryo
from tests.store.rig import chat


@pytest.fixture
def laptop(home):
    (home / "laptop").mkdir()
    laptop = Cryo(home / "laptop")
    yield laptop
    laptop.stop()


def test_two_machines_from_setting_up_to_leaving(cryo, laptop, home):
    remote = home / "remote"
    assert "not set up" in cryo.run("sync").stderr
    cryo.add({"id": "a", "messages": [{"role": "user", "content": "wombat"}]})
    [key] = re.findall(r"AGE-SECRET-KEY-\S+", cryo.ok("sync", "init", "remote", "--name", "desktop"))
    assert cryo.ok("sync", "key") == f"{key}\n"
    assert "Waiting to be sent: 1 conversation." in cryo.ok("sync", "status")
    cryo.ok("sync")

    assert "not the key" in laptop.run("sync", "join", key).stderr
    assert "No key came" in laptop.run("sync", "join", remote, stdin=b"").stderr
    saved_by_powershell = f"# created: today\r\n{key}\r\n".encode("utf-16")
    assert "as laptop" in laptop.ok("sync", "join", remote, "--name", "laptop", stdin=saved_by_powershell)
    assert json.loads(laptop.ok("sync", "--json"))["troubles"] == []
    assert laptop.ok("search", "wombat", "--machine", "desktop").startswith("[a]")
    assert not laptop.run("search", "wombat", "--machine", "here").stdout.startswith("[a]")
    machines = json.loads(laptop.ok("sync", "status", "--json"))["machines"]
    assert [(one["name"], one["is_this"]) for one in machines] == [("laptop", True), ("desktop", False)]

    cryo.ok("backup", home / "backup")
    holders = [path for path in home.rglob("*") if path.is_file() and key.encode() in path.read_bytes()]
    assert sorted(holders) == [one.db / "sync/connection.json" for one in (cryo, laptop)]

    remote.rename(home / "unmounted")
    failed = laptop.run("sync")
    assert failed.returncode == 1 and "holds no archive" in failed.stderr
    assert "sync leave" in " ".join(failed.stderr.split())
    mistaken = " ".join(laptop.run("sync", "join", home / "backup", stdin=key).stderr.split())
    assert "your first machine gave to" in mistaken and "sync leave" not in mistaken
    examined = laptop.run("doctor").stdout
    assert "holds no archive" in " ".join(examined.split()) and "desktop was last seen" in examined
    laptop.ok("sync", "leave", "--yes")
    assert "not set up" in laptop.ok("sync", "status")


def test_a_daemon_without_sync_loads_none_of_it(tmp_path):
    program = """
import pathlib, sys, trio
from cryo_daemon.server.services.sync import Sync
from cryo_daemon.vault.write.open_vault import open_vault

async def idle():
    with trio.move_on_after(0.05):
        await Sync(None, open_vault(pathlib.Path(sys.argv[1]))).run()

trio.run(idle)
print([name for name in sys.modules if name.startswith(("cryo_daemon.vault.sync", "pyrage", "obstore"))])
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).strip() == "[]"


def test_the_service_syncs_after_changes_and_in_between_and_backs_off(fleet):
    desktop, laptop = fleet("desktop", "laptop")
    desktop.configure("exclude_privat = true")
    service, attempts = Sync(None, desktop.vault), []

    async def work(job):
        attempts.extend([trio.current_time()] * (job == service._sync))
        return job(UNATTENDED)

    async def scenario():
        service.work, desktop.vault.on_change = work, service.vault_changed
        async with trio.open_nursery() as nursery:
            nursery.start_soon(service.run)
            await trio.sleep(30)
            assert "exclude_privat" in SyncFolder(desktop.folder).state().troubles[0].message
            desktop.configure("")
            await trio.sleep(60)
            desktop.add(chat("a", "from the desktop"))
            await trio.sleep(30)
            assert laptop.sync().new == 1 and service.keeps_daemon()
            laptop.add(chat("b", "from the laptop"))
            laptop.sync()
            await trio.sleep(240)
            assert "b" in desktop.held()

            away = fleet.remote.rename(fleet.folder / "away")
            attempts.clear()
            await trio.sleep(3600)
            assert 4 < len(attempts) < 9 and service.status()["failing"]
            away.rename(fleet.remote)
            await trio.sleep(1900)
            assert desktop.status.troubles == []

            fleet.packs(laptop)[0].unlink()
            attempts.clear()
            await trio.sleep(3600)
            assert len(attempts) > 15 and service.status()["failing"]

            desktop.configure("automatic = false")
            attempts.clear()
            await trio.sleep(3600)
            assert len(attempts) == 1 and not service.keeps_daemon()
            nursery.cancel_scope.cancel()

    trio.run(scenario, clock=trio.testing.MockClock(autojump_threshold=0))
