import pytest

from cryo_daemon.vault.activity import prices
from tests.cli.conftest import shell as shell
from tests.store import rig


@pytest.fixture
def vault(home):
    vault = rig.opened(home / "vault")
    yield vault
    vault.close()


@pytest.fixture(autouse=True)
def prices_in_this_process(monkeypatch):
    """A worker for each new model would make these tests slow. The daemon's tests use a real one."""
    monkeypatch.setattr(prices, "in_worker", lambda function, names, task: function(None, names))
