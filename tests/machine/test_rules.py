import subprocess

import pytest

from cryo_daemon.machine.rules import MARKERS
from tests.machine.rig import ROOT

FILES = {
    "--skip-claude": ".claude/CLAUDE.md",
    "--skip-agents": ".gemini/AGENTS.md",
    "--skip-copilot": ".github/copilot-instructions.md",
}


def test_the_rule_is_written_once_and_removed_without_trace(shell, home, tree):
    (home / ".claude").mkdir()
    (home / ".claude/CLAUDE.md").write_bytes(b"\xef\xbb\xbf# Mine\r\nBe brief.")
    before = tree()
    assert shell.ok("rules", "--dry-run").count("Add the rule") == 3 and tree() == before
    shell.ok("rules")
    assert shell.ok("rules").endswith("Nothing to do.\n")
    for name in FILES.values():
        text = (home / name).read_text()
        assert text.count(MARKERS.start) == text.count(MARKERS.end) == 1
        assert "`add_log`" in text and "`cryo add -`" in text
    assert shell.ok("setup", "--undo", "--yes") == "Nothing to do.\n"
    shell.ok("rules", "--uninstall")
    assert tree() == before


@pytest.mark.parametrize("flag", FILES)
def test_each_file_can_be_skipped(shell, home, flag):
    shell.ok("rules", flag)
    assert [skip for skip, name in FILES.items() if not (home / name).exists()] == [flag]


def test_blocks_of_an_earlier_version_are_replaced_or_removed(shell, home):
    file, old = home / ".gemini/AGENTS.md", f"{MARKERS.start}\nold words\n{MARKERS.end}\n"
    file.parent.mkdir()
    file.write_text(f"above\n\n{old}between\n\n{old}")
    shell.ok("rules")
    assert "old words" not in file.read_text() and file.read_text().count(MARKERS.start) == 1
    (home / ".cryo-setup.json").unlink()
    shell.ok("rules", "--uninstall")
    assert file.read_text() == "above\nbetween\n"


def test_the_wrapper_passes_flags_and_the_exit_code(cryo, home):
    def wrapper(*flags):
        env = cryo.env | {"PATH": f"{cryo.bin}:{cryo.env['PATH']}"}
        return subprocess.run(
            [ROOT / "packaging/install-agent-rules.sh", *flags], env=env, cwd=home, capture_output=True
        )

    assert wrapper("--skip-claude", "--skip-agents").returncode == 0
    assert [name for name in FILES.values() if (home / name).exists()] == [FILES["--skip-copilot"]]
    assert wrapper("--nonsense").returncode == 2 and cryo.status() is None
