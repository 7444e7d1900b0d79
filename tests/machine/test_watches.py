import pytest

from cryo_daemon.machine import agents
from cryo_daemon.machine.watches import add, remove
from cryo_daemon.vault.core.settings import Settings
from cryo_daemon.vault.watch.watches import Watch, watches
from cryo_protocol.errors import BadInput, NotFound, Refused

MINE = """# Mine.
[daemon]
idle_seconds = 5  # short

[[ watch.folders ]]  # by hand
path = '~/hand'
exclude = [
  "a",  # why
]

# About privacy.
[privacy]
share_people = true
"""


@pytest.fixture
def settings(home):
    (home / "db").mkdir()
    return Settings(home / "db")


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_adding_and_removing_leave_every_other_byte(settings, home, encoding, newline):
    settings.path.write_bytes(original := MINE.replace("\n", newline).encode(encoding))
    (odd := home / 'a "b" \\ [c] #é\x7f\n').mkdir()
    add(settings, Watch(str(odd)))
    add(settings, watch := Watch(str(odd), exclude=("[x]*",), people=True))
    assert watches(settings) == {home / "hand": Watch("~/hand", ("a",)), odd: watch}
    remove(settings, odd)
    assert settings.path.read_bytes() == original
    remove(settings, home / "hand")
    left = MINE[: MINE.index("\n[[")] + MINE[MINE.index("\n# About") :]
    assert settings.path.read_bytes() == left.replace("\n", newline).encode(encoding)


def test_a_form_that_cannot_be_edited_exactly_is_left_alone(settings, home):
    settings.path.write_text(text := '[watch]\nfolders = [{path = "~/hand"}]\n')
    for edit in (lambda: add(settings, Watch(str(home))), lambda: remove(settings, home / "hand")):
        with pytest.raises(Refused, match="safely"):
            edit()
    assert settings.path.read_text() == text


def test_refusals_name_the_cause(settings, home):
    (home / "file").touch()
    for name, cause in {"absent": "missing", "file": "not a folder", "db": "the store itself"}.items():
        with pytest.raises(BadInput, match=cause):
            add(settings, Watch(str(home / name)))
    with pytest.raises(NotFound):
        remove(settings, home)
    assert not settings.path.exists()
    settings.path.write_text('[[watch.folders]]\npath = "x"\nexlude = []\n')
    with pytest.raises(BadInput, match="exlude"):
        add(settings, Watch(str(home)))


def test_only_the_agents_that_are_there_are_found(home, monkeypatch):
    assert agents.present() == []
    for variable in ("CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.setenv(variable, str(home / "elsewhere"))
    wanted = {
        "claude-code": ".claude/projects",
        "codex": "elsewhere/sessions",
        "gemini-cli": "elsewhere/.gemini/tmp",
    }
    for folder in (*wanted.values(), ".codex/sessions", ".gemini/tmp"):
        (home / folder).mkdir(parents=True)
    found = {agent.client: agent.watch.path for agent in agents.present()}
    assert found == {client: str(home / folder) for client, folder in wanted.items()}
