"""A session that was begun in one home goes on in another, and what is said there comes back."""

import re
import shutil

import pytest

from tests.clients import expected
from tests.clients.drivers import ClaudeCode, Codex, GeminiCli
from tests.clients.real_restore import advice, archive_of, goes_on, hold_a_session
from tests.clients.sandbox import HOME, Sandbox

REMOTE = f"{HOME}/drive"


def deliver(sender, receiver):
    """What a synced drive does."""
    shutil.copytree(sender.home / "drive", receiver.home / "drive", dirs_exist_ok=True)


@pytest.mark.parametrize("client", [ClaudeCode, Codex, GeminiCli], indirect=True, ids=lambda kind: kind.name)
def test_a_session_begun_on_the_desktop_resumes_on_the_laptop(client, sandbox, tmp_path):
    id = hold_a_session(client)
    [key] = re.findall(
        r"AGE-SECRET-KEY-\S+", sandbox.run("cryo", "sync", "init", REMOTE, "--name", "desktop")
    )
    sandbox.run("cryo", "sync")
    laptop = Sandbox(tmp_path / "laptop", sandbox.packages, project="work/kiln")
    try:
        moved = type(client)(laptop)
        deliver(sandbox, laptop)
        laptop.run("cryo", "sync", "join", REMOTE, "--name", "laptop", stdin=key)
        laptop.run("cryo", "sync")
        laptop.run("cryo", "setup", "--yes", "--no-service", "--client", client.name)
        assert "it began on desktop" in advice(laptop, id)
        laptop.run("cryo", "restore", id, "--project-dir", ".")
        goes_on(moved, id, 1)
        laptop.run("cryo", "sync")
        deliver(laptop, sandbox)
    finally:
        laptop.close()
    sandbox.run("cryo", "sync")
    session = next(each for each in archive_of(sandbox).sessions() if each["id"] == id)
    assert expected.thread(session)[-4:] == expected.turns(1, 3) and expected.branches(session) == []
