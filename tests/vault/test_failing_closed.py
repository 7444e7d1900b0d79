"""Whatever goes wrong with the settings, and wherever the archive goes, a secret stays masked."""

import json
import shutil

import pytest

from cryo_daemon.vault.admin.backup import back_up
from cryo_daemon.vault.core.privacy import privacy
from cryo_daemon.vault.core.settings import BadSettings, Settings
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.errors import Refused
from tests.store import rig

SECRET = "Quince4Otter9Lantern"
TOKEN = "ghp_" + "Zr4Tq8Wm1Xc6Vb3Nk9Lp2Hs7Df5Gj0Ya4UeC"


def chat(id, text, **fields):
    return {"id": id, "messages": [{"role": "user", "content": text}], "metadata_json": "", **fields}


@pytest.fixture
def setting(cryo):
    (cryo.home / "keys").write_text(f"PASSWORD={SECRET}\n")
    cryo.add([chat("a", f"it was {SECRET}")])
    return f"known_secrets = [{json.dumps(str(cryo.home / 'keys'))}]\n"


def is_masked(cryo, store):
    try:
        return "it was [redacted:" in cryo.ok("--db", store, "show", "a", "--masked")
    finally:
        cryo.stop(store)


@pytest.mark.parametrize("section", ["privacy", "Privacy", "PRIVACY"])
def test_a_section_may_be_written_in_any_letter_case(cryo, setting, section):
    cryo.configure(f"[{section}]\n{setting}")
    assert is_masked(cryo, cryo.db)


@pytest.mark.parametrize(
    ("before", "cause"),
    [
        ("", "belongs under [privacy]"),
        ("[privcy]\n", "belongs under [privacy]"),
        ("[privacy]\n[daemon]\n", "known_secrets"),
        ('[[watch.folders]]\npath = "x"\n', "belongs under [privacy]"),
        ("[privacy]\n[Privacy]\n", "appears twice"),
    ],
)
def test_a_misplaced_setting_shows_nothing(cryo, setting, before, cause):
    cryo.configure(before + setting)
    done = cryo.run("show", "a", "--masked")
    assert done.returncode == 1 and cause in done.stderr and SECRET not in done.stdout
    assert cryo.run("doctor").returncode == 1


@pytest.mark.parametrize("target", ["unmounted/config.toml", "db/config.toml"])
def test_settings_out_of_reach_show_nothing_and_doctor_says_so(cryo, setting, target):
    (cryo.db / "config.toml").symlink_to(cryo.home / target)
    for _ in ("in a running daemon", "in a new one"):
        done = cryo.run("show", "a", "--masked")
        assert done.returncode == 1 and "Cannot read" in done.stderr and SECRET not in done.stdout
        cryo.stop()
    done = cryo.run("doctor")
    assert done.returncode == 1 and "Cannot read" in done.stdout


def test_privacy_settings_follow_a_backup_and_each_way_of_restoring_it(cryo, setting):
    (inbox := cryo.home / "inbox").mkdir()
    cryo.configure(f'[privacy]\n{setting}redact = {{ aider = true }}\n[[watch.folders]]\npath = "../inbox"\n')
    backup, merged, copied, second = (cryo.home / name for name in ("backup", "merged", "copied", "second"))
    cryo.ok("backup", backup)
    assert (backup / "config.backup.toml").read_text() == (cryo.db / "config.toml").read_text()
    assert inbox.name not in cryo.ok("--db", backup, "watch", "list") and is_masked(cryo, backup)

    done = cryo.run("--db", merged, "merge", backup)
    assert is_masked(cryo, merged) and "Restored the [privacy] section of" in done.stderr
    assert inbox.name not in cryo.ok("--db", merged, "watch", "list")
    cryo.stop(merged)

    shutil.copytree(backup, copied)
    (copied / "config.toml").write_text("[privacy.redact]\ncodex = false\n")
    cryo.ok("--db", copied, "backup", second)
    assert is_masked(cryo, copied) and is_masked(cryo, second)
    assert privacy(Settings(second)).redact == {"aider": True, "codex": False}


@pytest.mark.parametrize("own", ["[daemon]\n", "[privacy]\nshare_people = true\n"])
def test_a_new_store_with_settings_of_its_own_is_restored_with_the_privacy_settings(cryo, setting, own):
    cryo.configure(f"[privacy]\n{setting}")
    cryo.ok("backup", backup := cryo.home / "backup")
    (restored := cryo.home / "restored").mkdir()
    (restored / "config.toml").write_text(own)
    for command in ("merge", "backup"):
        cryo.ok("--db", restored, command, backup)
    assert is_masked(cryo, restored) and is_masked(cryo, backup)
    assert (restored / "config.toml").read_text() == own


def test_only_the_store_that_made_a_backup_may_drop_privacy_settings_from_it(cryo, setting):
    cryo.configure(f"[privacy]\n{setting}")
    cryo.ok("backup", backup := cryo.home / "backup")
    rig.import_all(other := rig.opened(cryo.home / "other"), [rig.chat("b", "beta")])
    (other.folder / "config.toml").write_text("[daemon]\n")
    rig.merge(other, Vault.open_read_only(backup))
    with pytest.raises(Refused, match="known_secrets"):
        back_up(other, backup, UNATTENDED)
    cryo.configure("")
    cryo.ok("backup", backup)
    assert not privacy(Settings(backup)).known_secrets


@pytest.mark.parametrize("text", ["a = " + "[" * 5000, "a." * 2000 + "a = 1"], ids=["arrays", "tables"])
def test_settings_that_are_nested_too_deeply_are_refused(tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(BadSettings, match=r"config\.toml: it is nested"):
        privacy(Settings(tmp_path))


def test_a_merge_into_a_store_in_use_names_the_privacy_settings_that_it_lacks(cryo, setting):
    cryo.configure(f"[privacy]\n{setting}")
    cryo.ok("backup", "backup")
    cryo.configure("")
    assert "privacy.known_secrets" in cryo.run("merge", "backup").stderr
    assert (cryo.db / "config.toml").read_text() == ""


@pytest.mark.parametrize("command", [["search", "garden"], ["last"], ["overview"], ["export"]])
def test_a_project_filter_cannot_test_a_guess_at_a_secret(cryo, command):
    cryo.add([chat("a", "garden", project=f"/p/a b {TOKEN}")])
    right, wrong, harmless = (
        cryo.run(*command, "--masked", "--project", pattern)
        for pattern in (f"*{TOKEN[:9]}*", "*ghp_zzzzz*", "/p/a b *")
    )
    assert (right.returncode, right.stdout) == (wrong.returncode, wrong.stdout)
    assert harmless.returncode == 0 and harmless.stdout != wrong.stdout


def test_a_private_sessions_subagent_keeps_the_mark_when_it_is_exported_alone(cryo):
    cryo.add([chat("parent", "hello")])
    cryo.ok("private", "parent")
    cryo.add([chat("child", "lantern", parent="parent"), chat("grandchild", "lantern", parent="child")])
    exported = cryo.ok("export", "child", "grandchild")
    assert [json.loads(line)["private"] for line in exported.splitlines()] == [True, True]


def test_a_reason_is_masked_before_it_enters_the_audit_log(cryo):
    cryo.ok("memory", "add", "cone six is 1220 C")
    [id] = [json.loads(line)["id"] for line in cryo.ok("memory", "list", "--json").splitlines()]
    cryo.ok("memory", "forget", id, "--reason", f"it held {TOKEN}", "--yes")
    assert "it held [redacted:" in cryo.ok("memory", "audit")
