"""A session whose transcript is gone is put back by `cryo restore`, and goes on in its client."""

import json
import os
import re
import shutil
import time
from functools import partial

import pytest

from tests.clients import expected
from tests.clients.drivers import ClaudeCode, Codex, GeminiCli
from tests.clients.expected import PROMPTS
from tests.clients.sandbox import HOME, Sandbox, eventually

pytestmark = pytest.mark.parametrize(
    "client", [ClaudeCode, Codex, GeminiCli], indirect=True, ids=lambda kind: kind.name
)


def archive_of(sandbox):
    return expected.Archive(partial(sandbox.run, "cryo"))


def transcripts(client):
    folder = client.sandbox.home / client.transcripts
    return {path: path.read_text() for path in folder.rglob("*.json*") if path.name != "logs.json"}


def rows(files):
    return {path: list(map(json.loads, text.splitlines())) for path, text in files.items()}


def advice(sandbox, *arguments):
    return sandbox.run("sh", "-c", 'cryo resume "$@" 2>&1', "sh", *arguments)


def hold_a_session(client):
    """One turn, with a subagent. Returns the session's id."""
    sandbox = client.sandbox
    sandbox.run("cryo", "setup", "--yes", "--no-service")
    sandbox.script(Q1=client.delegate(PROMPTS[2]))
    client.ask(PROMPTS[1])
    eventually(partial(expected.subagent, archive_of(sandbox)), seconds=20)
    sandbox.run("cryo", "add", f"{HOME}/{client.transcripts}")  # The watch may still lack the last rows.
    return next(each["id"] for each in archive_of(sandbox).sessions() if not each.get("parent"))


def goes_on(client, id, *earlier):
    """The client sends the earlier turns to the model, and the watch follows the session."""
    client.resume(id, PROMPTS[3])
    request = json.dumps(client.sandbox.requests("Q3")[0])
    assert [text for _, text in expected.turns(*earlier) if text not in request] == []

    def followed():
        session = next(each for each in archive_of(client.sandbox).sessions() if each["id"] == id)
        assert expected.thread(session)[-4:] == expected.turns(earlier[-1], 3)
        assert expected.branches(session) == []

    eventually(followed, seconds=20)


def test_a_deleted_session_resumes(client, sandbox):
    id, archive = hold_a_session(client), archive_of(sandbox)
    before, written = archive.sessions(), transcripts(client)
    assert "cryo restore" not in advice(sandbox, id)
    for path in written:
        path.unlink()
    assert f"cryo restore {id}" in advice(sandbox, id)

    sandbox.run("cryo", "restore", id)
    restored = transcripts(client)
    assert restored.keys() == written.keys()
    for path, listed in rows(written).items():
        for row, line in zip(listed, restored[path].splitlines(), strict=True):
            assert json.loads(line) == row or "[redacted:" in line
    assert "cryo restore" not in advice(sandbox, id)
    added = sandbox.run("cryo", "add", f"{HOME}/{client.transcripts}")
    assert archive.sessions() == before, added

    goes_on(client, id, 1)
    assert len(archive.sessions()) == 2


def test_a_session_resumes_with_markers_where_messages_were_purged(client, sandbox):
    id = hold_a_session(client)
    stored = json.loads(sandbox.run("cryo", "show", id, "--all", "--json"))["messages"]
    chosen = [
        f"{id}#{message['number']}"
        for message in stored
        if PROMPTS[1] in message["content"] or message["tool_calls"] or message["tool_outputs"]
    ]
    assert len(chosen) >= 3
    for path in transcripts(client):
        path.unlink()
    sandbox.run("cryo", "delete", *chosen, "--purge", "--yes")
    sandbox.run("cryo", "restore", id)
    client.resume(id, PROMPTS[3])
    request = json.dumps(sandbox.requests("Q3")[0])
    assert "[redacted:deleted-message]" in request and "A1 done." in request and PROMPTS[1] not in request
    sandbox.run("cryo", "add", f"{HOME}/{client.transcripts}")
    shown = sandbox.run("cryo", "show", id)
    assert PROMPTS[3] in shown and "deleted-message" not in shown


def test_a_session_resumes_on_another_machine(client, sandbox, tmp_path):
    id = hold_a_session(client)
    sandbox.run("cryo", "backup", f"{HOME}/backup")
    other = Sandbox(tmp_path / "other", sandbox.packages, project="work/Kiln Notes")
    try:
        moved = type(client)(other)
        shutil.copytree(sandbox.home / "backup", other.home / "backup")
        other.run("cryo", "merge", f"{HOME}/backup")
        other.run("cryo", "setup", "--yes", "--no-service", "--client", client.name)
        assert "cryo restore" in advice(other, id, "--project-dir", ".")
        other.run("cryo", "restore", id, "--project-dir", ".")
        assert re.fullmatch(f"cd '{other.cwd}' && .* {id}\n", advice(other, id, "--project-dir", "."))
        goes_on(moved, id, 1)
        assert len(archive_of(other).sessions()) == 2
    finally:
        other.close()


def test_a_session_resumes_that_is_older_than_its_client_keeps_them(client, sandbox):
    client.ask(PROMPTS[1])
    year = time.gmtime().tm_year
    for path, text in transcripts(client).items():
        path.write_text(text.replace(f'"{year}-', f'"{year - 1}-'))
        os.utime(path, (time.time() - 365 * 86400,) * 2)
    sandbox.run("cryo", "setup", "--yes", "--no-service")
    id = eventually(partial(expected.first_turn, archive_of(sandbox)), seconds=20)
    for path in transcripts(client):
        path.unlink()
    sandbox.run("cryo", "restore", id)
    goes_on(client, id, 1)


def test_a_fork_resumes_with_what_it_inherited(client, sandbox):
    if not hasattr(client, "fork"):
        pytest.skip(f"{client.name} cannot fork a session")
    sandbox.run("cryo", "setup", "--yes", "--no-service")
    archive = archive_of(sandbox)
    client.ask(PROMPTS[1])
    client.fork(eventually(partial(expected.first_turn, archive), seconds=20), PROMPTS[2])
    eventually(partial(expected.fork, archive), seconds=20)
    sandbox.run("cryo", "add", f"{HOME}/{client.transcripts}")
    for path in transcripts(client):
        path.unlink()
    [id] = archive.hits("stoneware")
    sandbox.run("cryo", "restore", id)
    goes_on(client, id, 1, 2)
