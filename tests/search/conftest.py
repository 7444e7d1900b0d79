import pytest

from cryo_daemon.vault.core.audience import Audience
from cryo_daemon.vault.embeddings import vector_file
from cryo_daemon.vault.query import search
from cryo_daemon.vault.write import add
from cryo_protocol.archive import Filters, Query
from cryo_protocol.sessions import Message, Session
from tests.cli.conftest import shell  # noqa: F401
from tests.search import tiny_model


class Archive:
    """The vault behind `shell`, called directly."""

    def __init__(self, commands):
        self.shell = commands

    @property
    def vault(self):
        return self.shell.vault()

    def add(self, id, *said, title=None, **fields):
        """Strings alternate between user and model."""
        messages = [
            Message(("user", "model")[n % 2], one) if isinstance(one, str) else one
            for n, one in enumerate(said)
        ]
        assert not add.add_sessions(self.vault, [Session(id, title, messages=messages, **fields)]).failed

    def search(self, text, masked=False, **how):
        filters = Filters(**{name: how.pop(name) for name in Filters.__struct_fields__ if name in how})
        reader = self.vault.reader(audience=Audience(masked=masked))
        return search.search_archive(reader, Query(text, filters=filters, **how))

    def find(self, text, **how):
        return [hit.session.id for hit in self.search(text, **how).hits]

    def restart(self):
        if self.shell.opened:
            vector_file.vector_file_of(self.vault).model.unload()
            self.vault.close()
        self.shell.opened = None


@pytest.fixture
def archive(shell):  # noqa: F811
    archive = Archive(shell)
    yield archive
    archive.restart()


@pytest.fixture
def model(archive):
    pytest.importorskip("onnxruntime")
    tiny_model.install(archive.vault.folder)
