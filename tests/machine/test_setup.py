import json
import os
import pty
import subprocess
import tomllib

import pytest

from cryo_daemon.machine import clients, paths, plugin
from tests.machine.rig import CHAT, titles_found

QUICK = ("setup", "--no-service", "--no-watch")
SERVER = str(paths.launcher("cryo-vault-mcp"))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def read(path):
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_text())


def test_every_client_gets_its_own_shape_and_undo_leaves_no_trace(shell, home, tree):
    plain = {"command": SERVER, "args": ["--db", str(home / "db")]}
    expected = {
        ".claude.json": ("mcpServers", plain | {"type": "stdio"}),
        ".config/Claude/claude_desktop_config.json": ("mcpServers", plain),
        ".codex/config.toml": ("mcp_servers", plain),
        ".cursor/mcp.json": ("mcpServers", plain),
        ".config/Code/User/mcp.json": ("servers", plain | {"type": "stdio"}),
        ".config/Code - Insiders/User/mcp.json": ("servers", plain | {"type": "stdio"}),
        ".gemini/settings.json": ("mcpServers", plain),
        ".gemini/antigravity/mcp_config.json": ("mcpServers", plain),
        ".config/opencode/opencode.json": ("mcp", {"type": "local", "command": [SERVER, *plain["args"]]}),
    }
    for name in expected:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
    write(home / ".claude.json", '{\n  "numStartups": 3\n}')
    write(home / ".gemini/settings.json", "{}\n")
    before = tree()
    assert shell.ok(*QUICK, "--dry-run").count("Add the MCP server") == len(expected)
    assert "Cancelled." in shell.ok(*QUICK, stdin="n\n")
    assert tree() == before

    shell.ok(*QUICK, stdin="y\n")
    for name, (table, entry) in expected.items():
        assert read(home / name)[table] == {"cryo-vault": entry}
    done = tree()
    assert "Nothing to do" in shell.ok(*QUICK, "--yes")
    assert "Remove the MCP server" in shell.ok("setup", "--undo", "--dry-run") and tree() == done
    assert shell.ok("setup", "--undo", "--yes", "--client", "codex").count("Remove") == 1
    shell.ok("setup", "--undo", "--yes")
    assert tree() == before and not (home / "db").exists()


@pytest.mark.parametrize(
    ("name", "folder", "expected"),
    [
        ("darwin", "Library/Application Support/Claude", "claude-desktop"),
        ("darwin", "Library/Application Support/Code/User", "vscode"),
        ("win32", "AppData/Roaming/Claude", "claude-desktop"),
        ("win32", "AppData/Local/Packages/Claude_x/LocalCache/Roaming/Claude", "claude-desktop"),
    ],
)
def test_clients_on_other_systems(home, system, name, folder, expected):
    system(name)
    (home / folder).mkdir(parents=True)
    assert [(one.name, one.file.parent) for one in clients.known() if one.is_present] == [
        (expected, home / folder)
    ]


def test_clients_that_were_moved(shell, home, monkeypatch):
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.setenv(variable, str(home / "moved"))
    shell.ok(*QUICK, "--yes", "--client", "Claude-Code", "--client", "codex")
    assert sorted(path.name for path in (home / "moved").iterdir()) == [".claude.json", "config.toml"]
    assert "claude-code, claude-desktop" in shell.run(*QUICK, "--client", "clippy").err


def test_a_broken_file_fails_alone_and_the_users_entry_stays(shell, home):
    own = '{"mcpServers": {"cryo-vault": {"command": "mine"}}}'
    write(home / ".claude.json", own)
    write(home / ".cursor/mcp.json", '{\n"a" 1}')
    write(home / ".codex/config.toml", "")
    done = shell.run(*QUICK, "--yes")
    assert done.code == 1 and "mcp.json" in done.err and "line 2" in done.err and "your own" in done.out
    assert "cryo-vault" in read(home / ".codex/config.toml")["mcp_servers"]
    shell.ok("setup", "--undo", "--yes")
    assert (home / ".claude.json").read_text() == own
    assert (home / ".cursor/mcp.json").read_text() == '{\n"a" 1}'


def test_setting_up_again_keeps_the_flags_that_the_user_added(shell, home):
    file = home / ".cursor/mcp.json"
    shell.ok(*QUICK, "--yes", "--client", "cursor")
    entry = {"command": "/moved/cryo-vault-mcp", "args": ["--read-only", "--db", "x"], "env": {"A": "b"}}
    write(file, json.dumps({"mcpServers": {"cryo-vault": entry}}))
    shell.ok(*QUICK, "--yes")
    wanted = entry | {"command": SERVER, "args": ["--db", str(home / "db"), "--read-only"]}
    assert read(file)["mcpServers"]["cryo-vault"] == wanted


def test_skills_are_copied_but_one_that_the_user_changed_stays(shell, home):
    write(home / ".agents/skills/recall/SKILL.md", "mine")
    shell.ok(*QUICK, "--yes", "--skills", "--client", "claude-code", "--client", "codex")
    copies = sorted((home / ".claude/skills").glob("*/SKILL.md"))
    assert [copy.parent.name for copy in copies] == ["auto-capture", "recall", "store-conversations"]
    assert all(
        copy.read_text().startswith(f"---\nname: {copy.parent.name}\ndescription: ") for copy in copies
    )
    copies[0].write_text("changed")
    shell.ok("setup", "--undo", "--yes")
    assert sorted(path.read_text() for path in home.rglob("SKILL.md")) == ["changed", "mine"]


def test_without_systemd_the_rest_is_set_up(shell, home, managers):
    managers.refuse("show-environment")
    said = shell.ok("setup", "--yes", "--no-watch", "--client", "cursor")
    assert "No service can be installed" in said and (home / ".cursor/mcp.json").exists()


@pytest.mark.parametrize("has_launcher", [True, False])
def test_what_is_registered_starts_a_working_server(shell, cryo, home, monkeypatch, has_launcher):
    cryo.ok("add", stdin=CHAT)
    if not has_launcher:
        monkeypatch.setattr(paths, "launcher", lambda name: home / "gone")
    shell.ok(*QUICK, "--yes", "--client", "cursor", "--memory")
    assert "Nothing to do" in shell.ok(*QUICK)
    command = clients.command_of(read(home / ".cursor/mcp.json")["mcpServers"]["cryo-vault"])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env={}) as mcp:
        assert titles_found(mcp) == ["Kept"]


def test_a_client_that_has_never_been_run_is_watched(shell, cryo, home, managers):
    write(managers.folder / "stand-in-for-codex", "")
    (managers.folder / "stand-in-for-codex").chmod(0o755)
    (home / ".config/Code/User").mkdir(parents=True)
    said = shell.ok("setup", "--yes", "--no-service")
    assert "Add the MCP server to Codex" in said and said.count("once it writes any") == 4
    assert not (home / ".codex/sessions").exists()
    listed = cryo.ok("watch", "list")
    assert listed.count("may be absent") == 4 and "Broken" not in listed and "Failed" not in listed
    assert "Cannot watch" not in shell.run("doctor").out
    assert "Nothing to do" in shell.ok("setup", "--yes", "--no-service")

    chat = {"sessionId": "s", "requests": [{"requestId": "r", "message": {"text": "quokka"}, "response": []}]}
    write(home / ".config/Code/User/globalStorage/emptyWindowChatSessions/s.json", json.dumps(chat))
    cryo.until(lambda: cryo.ok("search", "quokka").startswith("[s] "))
    shell.ok("setup", "--undo", "--yes")
    assert "No folder is watched" in cryo.ok("watch", "list")


def test_transcripts_are_watched_and_the_rule_follows(shell, cryo, home, managers, tree):
    row = {"type": "user", "uuid": "u", "parentUuid": None, "sessionId": "s", "cwd": "/p"}
    row |= {"timestamp": "2025-01-01T00:00:00Z", "message": {"role": "user", "content": "quokka"}}
    write(home / ".claude/projects/p/s.jsonl", json.dumps(row) + "\n")
    (home / ".gemini/tmp").mkdir(parents=True)
    (home / ".codex/sessions").mkdir(parents=True)
    shell.ok("rules")
    cryo.ok("watch", "add", home / ".codex")
    before, own_watch = tree(), (cryo.db / "config.toml").read_text()
    managers.obey()
    said = shell.ok("setup", "--yes")
    assert said.count("Archive the transcripts") == 2 and not cryo.status().on_demand
    cryo.until(lambda: cryo.ok("search", "quokka").startswith("[s] "))
    rule = (home / ".claude/CLAUDE.md").read_text()
    assert "archived already" in rule and "save it without being asked" not in rule
    assert "Do not save if you are Gemini CLI" in (home / ".gemini/AGENTS.md").read_text()
    assert "Do not save if you are" not in (home / ".github/copilot-instructions.md").read_text()
    assert "Nothing to do" in shell.ok("setup")

    shell.ok("setup", "--undo", "--yes")
    assert tree() == before and (cryo.db / "config.toml").read_text() == own_watch
    assert cryo.ok("search", "quokka").startswith("[s] ")


def arguments(home):
    return read(home / ".claude.json")["mcpServers"]["cryo-vault"]["args"][2:]


def test_the_memory_tools_come_and_go_and_otherwise_stay(shell, home):
    write(home / ".claude.json", "{}")
    assert "cryo setup --memory" in shell.ok(*QUICK, "--yes") and arguments(home) == []
    for flags, expected in [
        (["--memory"], ["--tools", "all", "--tier", "T2"]),
        (["--tier", "t1"], ["--tools", "all", "--tier", "T1"]),
        ([], ["--tools", "all", "--tier", "T1"]),
        (["--no-memory"], []),
    ]:
        shell.ok(*QUICK, "--yes", *flags)
        assert arguments(home) == expected
    assert shell.run(*QUICK, "--tier", "T0").code == 2


def test_a_terminal_is_offered_memory_and_the_plugin(cryo, shell, home, tree):
    write(home / ".claude.json", "{}")
    write(home / ".claude/settings.json", '{"statusLine": {"type": "command", "command": "mine"}}')
    shell.ok("rules")
    before = tree()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\nT9\nt3\ny\ny\n")
    with cryo.popen(*QUICK, stdin=terminal) as setup:
        assert setup.communicate(timeout=60)[1] == b""
    os.close(keyboard)
    os.close(terminal)
    assert arguments(home) == ["--tools", "all", "--tier", "T3"]
    assert plugin.status(cryo.db).plugin == "current"
    assert "archived already" in (home / ".claude/CLAUDE.md").read_text()
    assert shell.ok(*QUICK).endswith("Nothing to do.\n")
    shell.ok("setup", "--undo", "--yes")
    assert tree() == before
