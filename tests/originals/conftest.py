import pytest

from tests.store import rig


@pytest.fixture
def vault(home):
    return rig.opened(home / "db")


@pytest.fixture
def other(home):
    return rig.opened(home / "other")


@pytest.fixture
def path(home):
    return home / "s.jsonl"
