import re
import shutil
from pathlib import Path

from cryo_daemon.machine import clients, paths
from tests.ingest.formats import test_agent_databases as databases
from tests.vault.importing.transcripts import append, row, save


def test_agents_folders_are_found_and_only_their_transcripts_read(shell, home):
    assert "Found no coding agent" in shell.ok("watch", "add", "--agents")
    save(home / ".claude/projects/p/live/tool-results/out.json", [shell.chat("output", "wombat")])
    append(home / ".claude/projects/p/live.jsonl", row(0, "bilby"))
    said = shell.ok("watch", "add", "--agents")
    assert "Found 1 conversation (claude-code)." in said and "cryo daemon install" in said
    assert "1 new  live.jsonl" in shell.ok("watch", "list")


def test_a_terminal_is_warned_while_a_watch_is_broken(shell, home):
    save(home / "in/a.json", [shell.chat("one", "quokka")])
    shell.ok("watch", "add", "in")
    shutil.rmtree(home / "in")
    assert shell.found("search", "quokka") == ["one"]
    warned = shell.run("stats", terminal=True, NO_COLOR="1")
    assert warned.code == 0
    assert warned.err.split() == f"Warning: cannot watch {home}/in: the folder is missing".split()
    shell.ok("watch", "remove", "in")
    shell.ok("stats", terminal=True)


def test_bad_options_add_no_watch(shell):
    for arguments, code in (
        ([], 2),
        (["absent"], 1),
        ([".", "--importer", "x"], 1),
        ([".", "--timezone", "x"], 1),
    ):
        assert shell.run("watch", "add", *arguments).code == code
    assert "No folder is watched" in shell.ok("watch", "list")


def test_the_newer_agents_folders_are_found(shell, home):
    recorded = Path(__file__).parents[1] / "ingest/formats/recorded"
    folders = {
        "pi": ".pi/agent/sessions/kiln",
        "qwen-code": ".qwen/projects/kiln",
        "copilot-cli": ".copilot/session-state",
        "cline": ".cline/data/sessions",
    }
    for name, folder in folders.items():
        shutil.copytree(recorded / name, home / folder)
    cowork = clients.claude_desktop() / "local-agent-mode-sessions/org/space/local_1"
    (cowork / ".claude/projects/p").mkdir(parents=True)
    append(cowork / ".claude/projects/p/live.jsonl", row(0, "bilby"))
    save(cowork / "outputs/out.json", [shell.chat("output", "wombat")])
    cursor = paths.app_settings() / "Cursor/User/globalStorage/state.vscdb"
    rows = databases.chat("c", "a", a={"type": 1, "text": "quokka"})
    databases.database(cursor, databases.CURSOR, cursorDiskKV=rows)
    found = re.findall(r"Found (\d+) conversations? \((.*)\)", shell.ok("watch", "add", "--agents"))
    assert {name: int(count) for count, name in found} == {
        "pi": 2,
        "qwen-code": 3,
        "copilot-cli": 4,
        "cline": 3,
        "claude-code": 1,
        "cursor-ide": 1,
    }
