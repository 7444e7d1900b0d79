import pytest

from cryo_daemon.ingest import reading
from cryo_daemon.vault.core.vault import Vault


class Store:
    """A vault that can be restarted."""

    def __init__(self, folder):
        folder.mkdir()
        self.vault = Vault.open(folder)

    def restart(self):
        self.vault.close()
        self.vault = Vault.open(self.vault.folder)

    def configure(self, toml):
        (self.vault.folder / "config.toml").write_text(toml)


@pytest.fixture
def store(home):
    store = Store(home / "db")
    yield store
    store.vault.close()


@pytest.fixture
def reads(monkeypatch):
    """The files that this process has read as sources: each one's name, and whether it was resumed."""
    noted, real = [], reading._file

    def spy(path, name, options, resume, **how):
        noted.append((path.name, resume is not None))
        return real(path, name, options, resume, **how)

    monkeypatch.setattr(reading, "_file", spy)
    return noted
