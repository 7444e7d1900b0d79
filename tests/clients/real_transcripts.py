"""What each client writes reaches the archive right, through the watch that `cryo setup` made."""

from functools import partial

import pytest

from tests.clients import expected
from tests.clients.expected import PROMPTS
from tests.clients.sandbox import eventually


@pytest.fixture
def archived(client, sandbox):
    """Waits until the archive is as a function of `expected` says, and returns that function's result."""
    sandbox.run("cryo", "setup", "--yes", "--no-service")
    archive = expected.Archive(partial(sandbox.run, "cryo"))
    return lambda check: eventually(partial(check, archive), seconds=20)


def test_resume(client, archived):
    client.ask(PROMPTS[1])
    client.resume(archived(expected.first_turn), PROMPTS[2])
    archived(expected.resume)


def test_fork(client, archived):
    if not hasattr(client, "fork"):
        pytest.skip(f"{client.name} cannot fork a session")
    client.ask(PROMPTS[1])
    client.fork(archived(expected.first_turn), PROMPTS[2])
    archived(expected.fork)


def test_subagent(client, sandbox, archived):
    sandbox.script(Q1=client.delegate(PROMPTS[2]))
    client.ask(PROMPTS[1])
    archived(expected.subagent)


def test_rewind(client, archived):
    client.open()
    client.say(PROMPTS[1])
    client.say(PROMPTS[2])
    # opencode deletes what is taken back, so only a watch that has seen it can keep it.
    archived(expected.resume)
    client.rewind(PROMPTS[2])
    client.say(PROMPTS[3])
    client.close()
    archived(expected.rewind)


def test_compaction(client, archived):
    client.open()
    for number in (1, 2, 3):
        client.say(PROMPTS[number])
    client.compact()
    client.say(PROMPTS[4])
    client.close()
    archived(expected.compaction)
