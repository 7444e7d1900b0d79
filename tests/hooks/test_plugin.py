import json
import subprocess

import pytest

from cryo_daemon.machine import plugin
from cryo_daemon.machine.change_log import ChangeLog
from cryo_protocol import hook_log
from cryo_protocol.errors import BadInput, Refused
from tests.hooks.rig import Claude

OWN = """echo "it's $((1 + 1))" | cat"""


def everything(home):
    return {path: path.is_file() and path.read_bytes() for path in home.rglob("*")}


def write_settings(content):
    plugin.settings_path().parent.mkdir()
    plugin.settings_path().write_bytes(content)


def test_what_is_installed_runs_without_our_path_or_environment(cryo):
    write_settings(json.dumps({"statusLine": {"type": "command", "command": OWN, "padding": 2}}).encode())
    cryo.db = cryo.home / "it's a store"
    plugin.install(cryo.db, ChangeLog())
    claude, bare = Claude(cryo), {"HOME": str(cryo.home), "PATH": "/usr/bin:/bin"}
    claude.user("Installed.")

    [hook] = json.loads((plugin.folder() / "hooks/hooks.json").read_text())["hooks"]["Stop"][0]["hooks"]
    subprocess.run(
        [hook["command"], *hook["args"]], input=claude.payload("Stop").encode(), env=bare, check=True
    )
    cryo.until(lambda: claude.id in cryo.ok("search", "installed", "--db", cryo.db))
    assert (
        json.dumps([hook["command"], *hook["args"][:-2]])
        in (plugin.folder() / "hooks/register.mjs").read_text()
    )

    line = json.loads(plugin.settings_path().read_text())["statusLine"]
    payload = claude.payload("Status", context_window={"used_percentage": 30})
    shown = subprocess.check_output(line["command"], shell=True, input=payload, env=bare, encoding="utf-8")
    assert shown.startswith("it's 2  ") and "30% context" in shown and line["padding"] == 2


@pytest.mark.parametrize(
    "settings",
    [
        None,
        b"{}",
        b'{\n  "model": "opus"\n}\n',
        b"\xef\xbb\xbf"
        + json.dumps({"statusLine": {"command": OWN}}, indent=4).replace("\n", "\r\n").encode(),
        '{"statusLine": {"type": "command", "command": "/home/cryo/ccusage statusline"}}'.encode("utf-16"),
    ],
)
def test_installing_twice_and_removing_leaves_all_as_it_was(home, settings):
    if settings:
        write_settings(settings)
    before = everything(home)
    assert plugin.status(home / "db") == plugin.PluginStatus("absent", "absent", [])
    plugin.install(home / "other", ChangeLog())
    assert plugin.status(home / "db") == plugin.PluginStatus("stale", "stale", [])
    plugin.install(home / "db", ChangeLog())
    assert plugin.status(home / "db") == plugin.PluginStatus("current", "current", [])
    assert plugin.remove(ChangeLog())
    assert everything(home) == before
    assert not plugin.remove(ChangeLog())


def test_a_status_line_that_the_user_set_since_is_left_alone(home):
    plugin.install(home / "db", ChangeLog())
    plugin.settings_path().write_text(theirs := '{"statusLine": {"type": "command", "command": "new"}}')
    plugin.remove(ChangeLog())
    assert plugin.settings_path().read_text() == theirs


@pytest.mark.parametrize("settings", [b'{"model": ', b"[]", b'{"statusLine": "mine.sh"}'])
def test_settings_that_cannot_be_read_stop_it_before_any_change(home, settings):
    write_settings(settings)
    before = everything(home)
    with pytest.raises(BadInput, match=r"settings\.json"):
        plugin.install(home / "db", ChangeLog())
    assert not plugin.remove(ChangeLog())
    assert everything(home) == before


def test_a_folder_of_the_same_name_is_not_ours(home):
    plugin.folder().mkdir(parents=True)
    (plugin.folder() / "SKILL.md").write_text("Mine.")
    before = everything(home)
    with pytest.raises(Refused, match="not Cryo Vault's"):
        plugin.install(home / "db", ChangeLog())
    assert not plugin.remove(ChangeLog())
    assert everything(home) == before


def test_what_the_user_put_in_the_plugin_outlives_it(home):
    plugin.install(home / "db", ChangeLog())
    mine = plugin.folder() / "skills/mine/SKILL.md"
    mine.parent.mkdir()
    mine.write_text("Mine.")
    assert plugin.remove(ChangeLog())
    assert [path for path in plugin.folder().rglob("*") if path.is_file()] == [mine]
    plugin.install(home / "db", ChangeLog())
    assert plugin.status(home / "db").plugin == "current" and mine.read_text() == "Mine."


def test_a_checkout_that_the_user_linked_is_not_written_over(home):
    manifest = home / "checkout/.claude-plugin/plugin.json"
    manifest.parent.mkdir(parents=True)
    manifest.write_text('{"name": "cryo-vault"}')
    plugin.folder().parent.mkdir(parents=True)
    plugin.folder().symlink_to(home / "checkout")
    before = everything(home)
    with pytest.raises(Refused, match="a link of your own"):
        plugin.install(home / "db", ChangeLog())
    assert everything(home) == before


def test_the_latest_failure_of_each_hook_is_shown_until_it_is_forgotten(home):
    for cause in ("First.", "Second,\n\x1b[31mlong " + "é" * 500):
        hook_log.note(str(home / "db"), "Stop", cause)
    [(_, line)] = plugin.status(home / "db").failures
    assert line.startswith("Stop: Second, [31mlong é")
    hook_log.clear(str(home / "db"))
    assert plugin.status(home / "db").failures == []
