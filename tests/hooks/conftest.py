import pytest

from tests.hooks.rig import Claude
from tests.mcp.rig import shared_store

archive = pytest.fixture(scope="package")(shared_store)


@pytest.fixture
def claude(archive):
    """A new session on a daemon that the tests share."""
    archive.configure("")
    return Claude(archive)
