import os
import plistlib
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from cryo_daemon.machine import paths, service
from cryo_daemon.machine.change_log import ChangeLog
from cryo_protocol.errors import Refused


@pytest.mark.skipif(sys.platform != "linux", reason="the command chooses the system's own manager")
def test_the_service_takes_over_from_an_on_demand_daemon_and_leaves_nothing(cryo, managers, tree):
    before = tree()
    cryo.add({"id": "a", "messages": [{"role": "user", "content": "quokka"}]})
    on_demand = cryo.status().pid
    managers.obey()
    said = cryo.ok("daemon", "install")
    assert f"process {cryo.status().pid}" in said and cryo.status().pid != on_demand
    assert not cryo.status().on_demand and service.is_installed(cryo.db)
    assert cryo.ok("search", "quokka") == "[a] Untitled\n"
    unit = service.manager(cryo.db).file.name
    assert f"systemctl --user enable {unit}" in managers.told()
    assert cryo.ok("daemon", "uninstall") == "Removed the service.\n"
    assert f"systemctl --user disable --now {unit}" in managers.told()
    assert tree() == before
    assert "No service" in cryo.ok("daemon", "uninstall")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("folder", [".cryo-vault", "my home", 'o\'brien 100% $HOME "x"'])
def test_systemd_accepts_the_unit(home, monkeypatch, folder):
    launcher = home / folder / "bin/cryo"
    launcher.parent.mkdir(parents=True)
    launcher.touch(0o755)
    monkeypatch.setattr(paths, "launcher", lambda name: launcher)
    unit = service.install(home / folder / "db", ChangeLog()).file
    for file in [unit, *([paths.bundled("systemd/cryo-vault.service")] if folder == ".cryo-vault" else [])]:
        done = subprocess.run(
            ["systemd-analyze", "--user", "verify", file],
            env=os.environ | {"XDG_RUNTIME_DIR": str(home)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and "cryo-vault" not in done.stderr, done.stderr


def test_each_store_has_its_own_service(home):
    assert service.install(home / ".cryo", ChangeLog()).file.name == "cryo-vault.service"
    assert service.is_installed(home / ".cryo") and not service.is_installed(home / "other")


@pytest.mark.parametrize(("word", "message"), [("show-env", "cron"), ("enable", "Access denied")])
def test_a_refusal_is_explained_and_leaves_nothing(home, managers, tree, word, message):
    managers.refuse(word)
    with pytest.raises(Refused, match=message):
        service.install(home / ".cryo", ChangeLog())
    assert tree() == {}


def test_launchd(home, system, managers, tree):
    system("darwin")
    store = home / "a & b"
    file = service.install(store, ChangeLog()).file
    agent = plistlib.loads(file.read_bytes())
    assert agent["ProgramArguments"] == [str(paths.launcher("cryo")), "--db", str(store), "daemon", "run"]
    assert (agent["Label"], agent["RunAtLoad"]) == (file.stem, True)
    assert agent["KeepAlive"] == {"SuccessfulExit": False} and service.is_current(store)
    assert managers.told()[-1] == f"launchctl bootstrap gui/{os.getuid()} {file}"
    assert service.uninstall(store, ChangeLog()) and tree() == {}
    assert managers.told()[-1] == f"launchctl bootout gui/{os.getuid()}/{file.stem}"


def test_the_logon_task(home, system, managers, tree):
    system("win32")
    store = home / "a & b"
    installed = service.install(store, ChangeLog())
    task = ElementTree.parse(installed.file)
    assert task.findtext(".//{*}Command").endswith('pythonw.exe"')
    assert task.findtext(".//{*}Arguments").endswith(f'--foreground "{store}"')
    assert task.findtext(".//{*}LogonTrigger/{*}UserId") and service.is_current(store)
    assert managers.told() == [
        f"schtasks /Create /F /TN {installed.name} /XML {installed.file}",
        f"schtasks /Run /TN {installed.name}",
    ]
    assert service.uninstall(store, ChangeLog()) and tree() == {}
