import pytest

from tests.memory.rig import Site


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path / "store")
    yield site
    site.vault.close()


@pytest.fixture
def other(tmp_path):
    other = Site(tmp_path / "other")
    yield other
    other.vault.close()


@pytest.fixture
def clock(monkeypatch):
    """`clock(seconds)` moves the store's time forward."""
    from cryo_daemon.store import tree

    def advance(seconds):
        tree._last_microsecond = tree.now() + int(seconds * 1e6)

    monkeypatch.setattr(tree, "_last_microsecond", tree.now())
    return advance
