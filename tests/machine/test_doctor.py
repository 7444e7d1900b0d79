import json
import re
import sys

import pytest

from cryo_daemon.machine import config_sections, paths, plugin, service
from cryo_daemon.machine.change_log import ChangeLog
from cryo_protocol import hook_log
from tests.machine.rig import CHAT, ROOT


def examine(shell, *flags):
    """The problems and notes, by area."""
    done = shell.run("doctor", "--json", *flags)
    found = [one for one in map(json.loads, done.out.splitlines()) if one["level"] != "ok"]
    assert done.code == any(one["level"] == "problem" for one in found), done.err
    return {one["area"]: one for one in reversed(found) if "PATH" not in str(one["fix"])}


def test_a_new_machine_passes_and_stays_untouched(cryo, tree):
    said = cryo.ok("doctor", "--fix")
    assert said.endswith("No problems.\n") and "not there yet" in said
    assert cryo.status() is None and not cryo.db.exists() and tree() == {}


def test_loose_permissions_and_a_damaged_index_are_found_and_fixed(cryo, shell):
    cryo.ok("add", stdin=CHAT)
    cryo.ok("flush")
    cryo.ok("search", "quokka")
    cryo.stop()
    assert examine(shell) == {}
    (index,), (segment,) = cryo.db.glob("*.idx"), cryo.db.glob("*.seg")
    index.write_bytes(index.read_bytes()[:-9] + b"\xff" * 9)
    cryo.db.chmod(0o755)
    segment.chmod(0o644)
    found = examine(shell)
    assert found.keys() == {"permissions", "index"} and cryo.status() is None
    assert found["permissions"]["fix"].startswith("chmod") and index.name in found["index"]["message"]
    assert cryo.ok("doctor", "--fix").endswith("No problems.\n")
    assert (cryo.db.stat().st_mode & 0o777, cryo.ok("search", "quokka")) == (0o700, "[a] Kept\n")

    cryo.stop()
    next(cryo.db.glob("*.seg")).unlink()
    assert examine(shell)["store"]["fix"] == "cryo repair"


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[deamon]\nidle_seconds = 1", "no section [deamon]; did you mean [daemon]?"),
        ("idle_seconds = 1", "idle_seconds belongs under [daemon]"),
        ("[zzz]", "the sections are daemon"),
        ("[store]\nflush = 1", "no setting store.flush"),
        ("[meaning]\nturn_chunks = 0", "meaning.turn_chunks is wrong"),
        ("[privacy.redact]\nclod = true", "privacy.redact is wrong"),
        ("[daemon\n", "line 1"),
    ],
)
def test_a_wrong_setting_is_named_once(cryo, shell, toml, message):
    cryo.configure(toml)
    found = examine(shell)
    assert message in found["settings"]["message"]
    assert [area for area, one in found.items() if one["level"] == "problem"] == ["settings"]


def test_each_client_is_checked(shell, home):
    file = home / ".cursor/mcp.json"
    file.parent.mkdir()
    assert examine(shell)["clients"]["fix"] == "cryo setup"
    file.write_text('{"mcpServers": {"cryo-vault": {"command": "/gone/cryo-vault-mcp"}}}')
    assert not examine(shell, "--fix")["clients"]["automatic"] and "/gone/" in file.read_text()
    file.write_text(json.dumps({"mcpServers": {"cryo-vault": {"command": sys.executable}}}))
    assert "another store" in examine(shell)["clients"]["message"]
    file.write_text('{"mcpServers": {}, "mcpServers": {}}')
    assert "occurs twice" in examine(shell)["clients"]["message"]
    file.write_text("{")
    assert "line 1" in examine(shell)["clients"]["message"]

    file.unlink()
    shell.ok("setup", "--yes", "--no-service", "--no-watch")
    sound = file.read_text()
    file.write_text(sound.replace(str(paths.launcher("cryo-vault-mcp")), "/gone/cryo-vault-mcp"))
    assert examine(shell)["clients"]["level"] == "problem"
    assert examine(shell, "--fix") == {} and file.read_text() == sound


def test_a_service_that_starts_another_installation(cryo, shell, managers):
    unit = service.install(cryo.db, ChangeLog()).file
    assert "not running" in examine(shell)["service"]["message"]
    unit.write_text(unit.read_text().replace(str(paths.launcher("cryo")), "/gone/cryo"))
    assert examine(shell)["service"]["level"] == "problem"
    managers.obey()
    assert examine(shell, "--fix") == {} and not cryo.status().on_demand


def test_watches_and_the_rules_that_they_outdate(cryo, shell, home):
    shell.ok("rules", "--skip-agents", "--skip-copilot")
    cryo.configure('[[watch.folders]]\npath = "~/.claude/projects"')
    assert "the folder is missing" in examine(shell)["watches"]["message"]
    (home / ".claude/projects").mkdir()
    found = examine(shell)
    assert found["watches"]["fix"] == "cryo daemon install" and found["rules"]["automatic"]
    assert "rules" not in examine(shell, "--fix")
    assert "archived already" in (home / ".claude/CLAUDE.md").read_text()


def test_a_stale_plugin_and_a_hook_that_failed(shell, home):
    hook_log.note(str(home / "db"), "Stop", "the disk is full")
    assert "Stop: the disk is full" in examine(shell)["plug-in"]["message"]
    shell.ok("setup", "--yes", "--plugin", "--no-service", "--no-watch")
    (plugin.folder() / "hooks/hooks.json").write_text("{}")
    assert examine(shell)["plug-in"]["level"] == "problem"
    assert examine(shell, "--fix") == {}


def test_a_model_that_is_not_the_one_pinned(cryo, shell, monkeypatch):
    monkeypatch.setattr("cryo_daemon.vault.embeddings.model_files.has_model_libraries", lambda: True)
    cryo.configure('[meaning]\nfolder = "m"')
    for name in ("onnx/model_quantized.onnx", "tokenizer.json"):
        (cryo.db / "m" / name).parent.mkdir(parents=True, exist_ok=True)
        (cryo.db / "m" / name).write_text("cut short")
    assert examine(shell)["model"]["fix"] == "cryo models fetch --force"


def test_the_sections_are_those_that_the_code_reads():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "daemon").rglob("*.py"))
    read = set(re.findall(r'\.section\(\s*"(\w+)",\s*(\w+)', source))
    listed = {(name, shape.partition(":")[2]) for name, shape in config_sections.SECTIONS.items()}
    assert read == listed, "list each section in machine/config_sections.py and docs/reference/settings.md"
