"""Fixtures of the scenarios in `real_*.py`, which `make test-clients` runs. See docs/internals/testing.md."""

import os
import shutil
from pathlib import Path

import pytest

from tests.clients.drivers import CLIENTS
from tests.clients.sandbox import Sandbox

pytest.register_assert_rewrite("tests.clients.expected")


@pytest.fixture
def sandbox(tmp_path):
    sandbox = Sandbox(tmp_path, Path(os.environ["CLIENT_PACKAGES"]).resolve())
    yield sandbox
    sandbox.close()


@pytest.fixture(params=CLIENTS, ids=lambda kind: kind.name)
def client(request, sandbox):
    """A client that is pointed at the mock model, and has never been run."""
    client = request.param(sandbox)
    yield client
    if (kept := os.environ.get("CLIENT_TRANSCRIPTS")) and (sandbox.home / client.transcripts).exists():
        folder = Path(kept, client.name, request.function.__name__.removeprefix("test_"))
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(sandbox.home / client.transcripts, folder)
