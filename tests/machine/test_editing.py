"""An edit and its undo change nothing else, however the file was written."""

import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cryo_daemon.machine import jsonc, registration, textfile, toml_tables
from cryo_daemon.machine.change_log import ChangeLog
from cryo_daemon.machine.registration import Registration
from cryo_daemon.machine.shells import MARKERS
from cryo_daemon.machine.textfile import TextFile
from cryo_protocol.errors import BadInput, Refused

ENTRY = {"command": 'C:\\my "home"\\é😀\\cryo-vault-mcp', "args": ["--db", "x"]}

JSON_FILES = [
    "",
    "\n",
    "{}",
    "{ }\n",
    "{\n}\n",
    '{"a":1}',
    '{"servers": {}}',
    '{\n  "servers": {\n  }\n}\n',
    '{\n\t"servers": {\n\t\t"other": {"command": "x"}\n\t},\n\t"n": 1.10\n}',
    '// mine {\n{ // here\n    "url": "http://x/*y*/", /* , } */\n    "servers": { // none\n    },\n}\n',
    '{\n  "projects": {"/p": {"servers": {"cryo-vault": 1}}},\n  "list": [1, 2,],\n  "é": "\\ud800"\n}\n',
    '{"servers": {/* none */}}',
]
TOML_FILES = [
    "",
    'model = "x"',
    '# mine\nmodel = "x"   # why\n\n[mcp_servers.other]\ncommand = "y"\n\n\n',
    '[mcp_servers]\nother = { command = "y" }\n',
    'text = """\n[not.a.table]\n"""\n',
    "[[skills.config]]\na = 1\n\n[mcp_servers.x]\n\n# trusted\n[projects.p]\n\n[[skills.config]]\na = 2\n",
]
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def register(path, entry=ENTRY):
    Registration(path, "servers" if path.suffix == ".json" else "mcp_servers").write(entry, path, ChangeLog())


def unregister(path):
    change_log = ChangeLog()
    registration.undo(change_log.find("client", path), change_log)


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(
    ("name", "text"), [*(("a.json", text) for text in JSON_FILES), *(("a.toml", text) for text in TOML_FILES)]
)
def test_registering_adds_only_the_entry_and_undo_gives_back_every_byte(home, tree, name, text, saved_as):
    path = home / name
    path.write_bytes(SAVED_AS[saved_as](text))
    path.chmod(0o640)
    before = tree()
    parse, table = (jsonc.parse, "servers") if name == "a.json" else (tomllib.loads, "mcp_servers")
    expected = parse(text) if text.strip() else {}
    expected.setdefault(table, {})["cryo-vault"] = ENTRY
    register(path, ENTRY | {"args": []})
    register(path)
    edited = TextFile(path).text
    assert parse(edited) == expected and path.stat().st_mode & 0o777 == 0o640
    if saved_as == "crlf" and "\n" in text:
        assert "\n" not in edited.replace("\r\n", "")
    unregister(path)
    assert tree() == before


values = st.recursive(
    st.none() | st.integers() | st.text('/*",{}\\\n', max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.dictionaries(st.sampled_from("abc"), values, min_size=1), st.sampled_from([None, 0, 2, "\t"]), values
)
def test_any_member_can_be_put_or_removed(document, indent, value):
    text = json.dumps(document, indent=indent)
    added = jsonc.put(text, ["new", "inner"], value)
    assert json.loads(added) == document | {"new": {"inner": value}}
    assert jsonc.remove(added, ["new"]) == text
    for key in document:
        assert json.loads(jsonc.put(text, [key], value)) == document | {key: value}
        assert json.loads(jsonc.remove(text, [key])) == {k: v for k, v in document.items() if k != key}


def test_the_entry_follows_the_files_indentation(home):
    (home / "a.json").write_text('{\n\t"servers": {\n\t\t"other": {}\n\t}\n}\n')
    register(home / "a.json", {"command": "c"})
    assert (home / "a.json").read_text() == (
        '{\n\t"servers": {\n\t\t"cryo-vault": {\n\t\t\t"command": "c"\n\t\t},\n\t\t"other": {}\n\t}\n}\n'
    )


def test_undo_keeps_what_came_later(home):
    register(home / "a.json")
    (home / "a.json").write_text(
        '{"servers": {"first": {}, // mine\n "cryo-vault": {"command": "x"}}, "theme": "dark"}'
    )
    unregister(home / "a.json")
    assert (home / "a.json").read_text() == '{"servers": {"first": {} // mine\n }, "theme": "dark"}'

    register(home / "a.toml")
    later = '\n# trusted\n[projects."/p"]\ntrust = true\n'
    with (home / "a.toml").open("a") as file:
        file.write(f'\n[mcp_servers."cryo-vault".tools.search]\napprove = true\n{later}')
    unregister(home / "a.toml")
    assert (home / "a.toml").read_text() == later


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{\n"a": nope}', "line 2"),
        ("a.json", "[]", "JSON object"),
        ("a.json", '{"servers": [1]}', "servers"),
        ("a.json", '{"servers": null}', "servers"),
        ("a.json", '{"servers": {}, "servers": {}}', "twice"),
        ("a.json", "{} /* open", "line 1"),
        ("a.json", '{"a":' + "[" * 100_000, "deeply"),
        ("a.toml", "a = \n", "line 1"),
        ("a.toml", "mcp_servers = { other = {} }\n", "safely"),
    ],
    ids=range(9),
)
def test_a_file_that_cannot_be_edited_safely_is_left_alone(home, tree, name, text, cause):
    (home / name).write_text(text)
    before = tree()
    with pytest.raises(BadInput, match=f"{name}.*{cause}"):
        register(home / name)
    assert tree() == before


def test_links_stay_links_and_what_was_created_goes(home, tree):
    (home / "dotfiles.json").write_text("{}")
    (home / "a.json").symlink_to("dotfiles.json")
    before = tree()
    for path in (home / "a.json", home / "new/deep/a.json", home / "new/a.toml"):
        register(path)
    assert (home / "a.json").is_symlink() and "cryo-vault" in (home / "dotfiles.json").read_text()
    for path in (home / "a.json", home / "new/deep/a.json", home / "new/a.toml"):
        unregister(path)
    assert tree() == before


def test_a_read_only_file_and_a_newer_write_are_respected(home, tree):
    path = home / "a.json"
    path.write_text("{}")
    stale = TextFile(path)
    path.write_text('{"theirs": 1}')
    with pytest.raises(Refused, match="just changed"):
        stale.save('{"ours": 1}')
    path.chmod(0o444)
    with pytest.raises(Refused, match="read-only"):
        register(path)
    assert tree() == {"a.json": (0o100444, b'{"theirs": 1}')}


def test_a_huge_file_is_refused(home, monkeypatch):
    monkeypatch.setattr(textfile, "MAX_BYTES", 4)
    (home / "a.json").write_text('{"a": 1}')
    with pytest.raises(BadInput, match="at most"):
        register(home / "a.json")


@pytest.mark.parametrize("content", [b"", b"\n", b"a", b"a\n", b"a\r\n\r\n", b"a\r\nb", b"caf\xe9\n\n\n"])
def test_a_block_is_added_once_and_removed_without_trace(home, tree, content):
    (home / "rc").write_bytes(content)
    before = tree()
    for body in ("old", "new"):
        file = TextFile(home / "rc")
        ChangeLog().edit("path", file, MARKERS.with_block(file, body))
    assert file.text.splitlines()[-3:] == [MARKERS.start, "new", MARKERS.end] and "old" not in file.text
    ChangeLog().revert("path", file, MARKERS.without_block(file))
    assert tree() == before


@pytest.mark.parametrize("lines", [["start"], ["end"], ["start", "start", "end"]])
def test_a_marker_without_its_partner_removes_no_text(home, lines):
    (home / "rc").write_text("a\n" + "".join(f"{getattr(MARKERS, line)}\nmine\n" for line in lines))
    with pytest.raises(BadInput, match="line 2"):
        MARKERS.with_block(TextFile(home / "rc"), "new")


def test_a_header_that_is_quoted_in_a_string_is_the_users_text():
    keys, text = ("mcp_servers", "cryo-vault"), 'advice = """\n[mcp_servers.cryo-vault]\n"""\n'
    edited = toml_tables.put(text, keys, {"command": "cryo"})
    assert edited != text and toml_tables.put(edited, keys, None) == text


def test_keys_that_the_user_added_to_a_toml_entry_keep_their_values(home):
    (home / "a.toml").write_text(
        '[mcp_servers.cryo-vault]\ncommand = "old"\nsince = 2026-01-02\nenv = { "A B" = "\\u007f" }\n'
    )
    expected = tomllib.loads((home / "a.toml").read_text())
    expected["mcp_servers"]["cryo-vault"] |= ENTRY
    register(home / "a.toml")
    assert tomllib.loads((home / "a.toml").read_text()) == expected
    unregister(home / "a.toml")
    assert (home / "a.toml").read_text() == ""
