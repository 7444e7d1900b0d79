import pytest

from cryo_daemon.store import disk
from tests.sync.rig import Fleet


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    """Machines in this process, on one folder. They do not wait for the real disk's syncs."""
    monkeypatch.setattr(disk.system, "sync", lambda descriptor: None)
    monkeypatch.setattr(disk.system, "sync_folder", lambda folder: None)
    fleet = Fleet(tmp_path)
    yield fleet
    fleet.close()
