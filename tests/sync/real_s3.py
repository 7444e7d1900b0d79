"""Sync against a real S3 server, SeaweedFS. `make test-sync` runs this in a network with only loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cryo_daemon.vault.sync import api, packs, upload
from cryo_daemon.vault.sync.object_store import ObjectStore, options_from
from cryo_daemon.vault.sync.state import SyncFolder
from cryo_protocol.errors import StoreFailure
from tests.conftest import Cryo
from tests.store.rig import chat, import_all, noise
from tests.sync.rig import Fleet, settle

PORT = 8333
ENDPOINT = f"http://127.0.0.1:{PORT}"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "made-up-id", "AWS_SECRET_ACCESS_KEY": "made-up-secret"}


class Server:
    def __init__(self, folder):
        self._folder = folder
        key = dict(zip(("accessKey", "secretKey"), CREDENTIALS.values(), strict=True))
        user = {"name": "test", "credentials": [key], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))

    def start(self):
        options = f"-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.port={PORT} -s3.config=s3.json"
        options += " -master.peers=none -master.volumeSizeLimitMB=64 -volume.max=20"
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [Path(os.environ["WEED"]).resolve(), "server", *options.split()],
                cwd=self._folder, env={"HOME": str(self._folder)}, stdout=log, stderr=log,
            )  # fmt: skip
        Cryo.until(self._takes_writes, 120)

    def _takes_writes(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()[-2000:]
        try:
            # The filer's folders are the buckets.
            urllib.request.urlopen(
                urllib.request.Request("http://127.0.0.1:8888/buckets/vault/", method="POST")
            )
        except urllib.error.HTTPError:  # It is there already.
            pass
        except OSError:
            return False
        try:
            bucket("s3://vault").put("ready", bytes(1 << 20))
        except StoreFailure:
            return False
        return True

    def signal(self, number):
        self._process.send_signal(number)

    def kill(self):
        self._process.kill()
        self._process.wait()


def bucket(url):
    return ObjectStore(url, options_from(url, ENDPOINT, CREDENTIALS))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], (
        "use make test-sync"
    )
    server = Server(tmp_path_factory.mktemp("weed"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture
def url(server):
    return f"s3://vault/{uuid.uuid4().hex}/cryo"


@pytest.fixture
def fleet(tmp_path, url):
    fleet = Fleet(tmp_path, url, endpoint=ENDPOINT, environ=CREDENTIALS)
    yield fleet
    fleet.close()


def test_machines_converge_and_a_purge_deletes_the_old_packs(fleet, url):
    desktop, laptop = fleet("desktop", "laptop")
    desktop.add(chat("a", "one"), chat("gone", "wombat"))
    laptop.add(chat("b", "two"))
    settle(desktop, laptop)
    laptop.purge("gone")
    settle(laptop, desktop)
    assert desktop.held() == laptop.held() and desktop.held().keys() == {"a", "b"}
    remote, key = bucket(url), packs.Key(fleet.key)
    text = b"".join(line for path in remote.sizes() for line in key.lines(remote.get(path, 1 << 20), 1 << 20))
    assert b'"one"' in text and b"wombat" not in text


def test_what_we_assume_of_objects(url):
    remote = bucket(url)
    bucket(f"{url}-neighbour").put("other", b"x")
    assert remote.sizes() == {} and remote.get("absent", 10) is None
    remote.delete("absent")
    for content in (b"first", bytes(8 << 20)):
        remote.put("m/name", content)
    assert remote.sizes() == {"m/name": 8 << 20}
    assert 10 < len(remote.get("m/name", 10)) < 4 << 20


def test_a_listing_of_over_a_thousand_objects_is_whole(fleet, url, monkeypatch):
    monkeypatch.setattr(packs, "_TARGET_PACK_BYTES", 1)
    monkeypatch.setattr(upload, "_MAX_SMALL_PACKS", 10_000)
    desktop, laptop = fleet("desktop", "laptop")
    for batch in range(6):  # Few enough at a time to be packed in this process.
        import_all(desktop.vault, [chat(f"{batch}-{number}", "hello") for number in range(175)])
        desktop.sync()
    assert len(bucket(url).sizes()) == 1052
    assert laptop.sync().new == 1050
    monkeypatch.undo()
    laptop.sync(forget="desktop")
    assert len(bucket(url).sizes()) == 3


def test_a_server_that_is_killed_in_mid_upload_costs_nothing(fleet, url, server):
    desktop, laptop = fleet("desktop", "laptop")
    import_all(desktop.vault, [chat(str(number), noise(number, 1 << 20)) for number in range(20)])
    over = threading.Event()

    def sent_on_loopback():
        [line] = [line for line in Path("/proc/net/dev").read_text().splitlines() if "lo:" in line]
        return int(line.partition(":")[2].split()[0])

    def kill_once_the_pack_is_flowing(before):
        while sent_on_loopback() < before + (2 << 20) and not over.is_set():
            time.sleep(0.0005)
        server.kill()

    with ThreadPoolExecutor() as pool:
        pool.submit(kill_once_the_pack_is_flowing, sent_on_loopback())
        try:
            with pytest.raises(StoreFailure, match="Cannot write to the remote"):
                desktop.sync()
        finally:
            over.set()
    [waiting] = [path.read_bytes() for path in (desktop.folder / "sync/outbox").iterdir()]
    assert desktop.status.machines[0].waiting_packs == 1 and desktop.status.troubles[0].may_pass
    server.start()
    assert laptop.sync().new == 0
    assert desktop.sync().sent == 0
    [path] = [path for path in bucket(url).sizes() if "/0" in path]
    assert bucket(url).get(path, 1 << 30) == waiting
    laptop.sync()
    assert laptop.held() == desktop.held()


def test_a_server_that_hangs_holds_up_neither_ctrl_c_nor_the_daemons_stop(cryo, url, server):
    cryo.ok("sync", "init", url, "--endpoint", ENDPOINT, env=CREDENTIALS)
    server.signal(signal.SIGSTOP)
    try:
        with cryo.popen("sync") as hanging:
            with pytest.raises(subprocess.TimeoutExpired):
                hanging.wait(5)
            hanging.send_signal(signal.SIGINT)
            hanging.wait(30)
        cryo.ok("daemon", "stop", timeout=30)
    finally:
        server.signal(signal.SIGCONT)
    cryo.ok("sync")


@pytest.mark.parametrize("wrong", CREDENTIALS)
def test_refused_credentials_are_named_as_such_and_not_shown(fleet, url, wrong):
    fleet.join("desktop")
    with pytest.raises(StoreFailure, match="refused the credentials") as raised:
        environ = CREDENTIALS | {wrong: "not-this-one"}
        api.join_remote(fleet.folder / "new", url, fleet.key, endpoint=ENDPOINT, environ=environ)
    assert "not-this-one" not in str(raised.value) and not (fleet.folder / "new").exists()


def test_no_credentials_and_no_bucket(fleet, url):
    fleet.join("desktop")
    with pytest.raises(StoreFailure, match="no credentials"):
        api.join_remote(fleet.folder / "new", url, fleet.key, endpoint=ENDPOINT, environ={})
    with pytest.raises(StoreFailure, match="no such bucket"):
        api.join_remote(
            fleet.folder / "new", "s3://absent", fleet.key, endpoint=ENDPOINT, environ=CREDENTIALS
        )


@pytest.mark.parametrize("source", ["variables", "profile"])
def test_a_daemon_that_has_none_of_the_users_variables_finds_the_credentials(cryo, url, source):
    cryo.add({"id": "a", "messages": [{"role": "user", "content": "hello"}]})
    variables = CREDENTIALS
    if source == "profile":
        (cryo.home / ".aws").mkdir()
        lines = [f"{name.lower()} = {value}" for name, value in CREDENTIALS.items()]
        (cryo.home / ".aws/credentials").write_text("\n".join(["[archive]", *lines]))
        variables = {"AWS_PROFILE": "archive"}
    cryo.ok("sync", "init", url, "--endpoint", ENDPOINT, env=variables)

    # Nobody asks for this sync. Its first attempt counts, so that a failure is shown and not waited out.
    def attempted():
        state = SyncFolder(cryo.db).state()
        return (state.synced_at or state.failed_at) and state

    assert cryo.until(attempted, 300).troubles == []
    assert any(path.endswith("manifest.age") for path in bucket(url).sizes())


if __name__ == "__main__":
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        del os.environ[name]
    sys.exit(pytest.main(["-q", "--timeout", "600", __file__, *sys.argv[1:]]))
