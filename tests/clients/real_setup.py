"""`cryo setup` connects each client, and `--undo` takes that back."""

import json
from functools import partial

from tests.clients import expected
from tests.clients.expected import PROMPTS, SEED
from tests.clients.sandbox import eventually


def test_tools(client, sandbox):
    sandbox.run("cryo", "add", stdin=json.dumps(SEED))
    sandbox.run("cryo", "setup", "--yes", "--no-service")
    sandbox.run("cryo", "daemon", "stop")
    sandbox.script(Q1=[client.call("search", query="tenmoku"), client.call("read_session", id="seed")])
    client.ask(PROMPTS[1])
    first, after_search, after_reading = sandbox.requests("Q1")
    assert client.offers_our_tools(first)
    assert "wollastonite" not in json.dumps(first)
    assert "wollastonite" in json.dumps(after_search)
    assert "feldspar" in json.dumps(after_reading)
    eventually(partial(expected.tools, expected.Archive(partial(sandbox.run, "cryo"))), seconds=15)


def test_undo(client, sandbox):
    def files():
        return {
            path: path.read_bytes()
            for path in sandbox.home.rglob("*")
            if path.is_file() and ".cryo" not in path.parts
        }

    before = files()
    sandbox.run("cryo", "setup", "--yes", "--no-service", "--client", client.name, *client.extras)
    assert files() != before
    sandbox.run("cryo", "setup", "--undo", "--yes")
    assert files() == before

    # The client may rewrite its settings in between.
    sandbox.run("cryo", "setup", "--yes", "--no-service", "--client", client.name, *client.extras)
    client.ask(PROMPTS[1])
    assert client.offers_our_tools(sandbox.requests("Q1")[0])
    sandbox.run("cryo", "setup", "--undo", "--yes")
    client.ask(PROMPTS[2])
    assert not client.offers_our_tools(request := sandbox.requests("Q2")[0])
    assert "Cryo Vault" not in json.dumps(request)
    assert client.transcripts not in sandbox.run("cryo", "watch", "list")
