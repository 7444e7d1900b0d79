"""Where `cryo restore` puts a transcript for its client. `make test-clients` shows that they resume."""

import json
import shutil

import pytest

from tests.clients.record import RECORDED
from tests.ingest.formats.test_agent_databases import GOOSE, database
from tests.ingest.support import lines, write
from tests.ingest.test_recognition import TIME, json_samples

ROLLOUT = "rollout-2025-03-14T21-05-00-x.jsonl"
CODEX = lines(*json_samples("Which kiln?")["codex"][0])


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("present", "folder"),
    [
        ({}, "kiln-notes"),
        ({"projects.json": {"projects": {"/elsewhere/kiln-notes": "kiln-notes"}}}, "kiln-notes-1"),
        ({"tmp/kiln-notes/.project_root": "/elsewhere"}, "kiln-notes-1"),
        ({"tmp/old/.project_root": "PROJECT"}, "old"),
    ],
)
def test_gemini_cli_gets_it_in_the_folder_of_the_project(shell, home, present, folder):
    project, chats = home.resolve() / "Kiln Notes", RECORDED / "gemini-cli/subagent/project/chats"
    for name, value in present.items():
        write(home / ".gemini", {name: str(project) if value == "PROJECT" else value})
    shell.ok("add", chats)
    assert shell.run("restore", "--all", "--project-dir", project).code == 0
    assert files(home / ".gemini/tmp" / folder / "chats") == files(chats)


def test_codex_gets_it_under_its_date_and_its_list_of_names_is_left_alone(shell, home):
    index = lines({"id": "x", "thread_name": "Kilns"})
    write(home / "old", {f"archived_sessions/{ROLLOUT}": CODEX, "session_index.jsonl": index})
    assert shell.run("add", home / "old").code == 0
    shutil.rmtree(home / "old")
    assert "cryo restore x" in shell.run("resume", "x").err
    assert shell.run("restore", "x").code == 0
    assert files(home / ".codex") == [f"sessions/2025/03/14/{ROLLOUT}"]
    assert shell.ok("resume", "x") == "codex resume x\n"


@pytest.mark.parametrize("path", [f"archived_sessions/{ROLLOUT}", f"sessions/2025/03/14/{ROLLOUT}.zst"])
def test_a_rollout_that_codex_has_archived_or_compressed_is_not_gone(shell, home, path):
    shell.ok("add", write(home, {ROLLOUT: CODEX}))
    write(home / ".codex", {path: CODEX})
    assert shell.ok("resume", "x") == "codex resume x\n"
    assert shell.run("restore", "x").code == 0
    assert files(home / ".codex") == [path]


@pytest.mark.parametrize(
    ("importer", "command"),
    [("copilot-cli", "copilot --resume=c"), ("pi", "pi --session p"), ("qwen-code", "qwen --resume q")],
)
def test_the_newer_agents_are_resumed(shell, importer, command):
    shell.ok("add", stdin=lines(*json_samples("Which kiln?")[importer][0]))
    assert shell.ok("resume", command[-1]).endswith(f"{command}\n")


def test_goose_is_given_its_own_id(shell, home):
    message = (1, None, "20250314_2", "user", [{"type": "text", "text": "Which kiln?"}], 1741986300, None)
    session = ("20250314_2", "Kilns", "", TIME, TIME, None)
    shell.ok("add", database(home / "sessions.db", GOOSE, sessions=[session], messages=[message]))
    id = json.loads(shell.ok("export"))["id"]
    assert shell.ok("resume", id) == "goose session --resume --session-id 20250314_2\n"


def test_a_native_chat_is_not_promised_an_original(shell, home):
    shell.add(shell.chat("talk", "a question"))
    done = shell.run("restore", "talk", "--to", home / "out")
    assert done.code == 1 and "cryo export" in done.err and "again" not in done.err
