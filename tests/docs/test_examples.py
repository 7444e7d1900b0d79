"""The manual's examples do what it says. A `console` block is run; in what it prints, `...` is any text."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from cryo_daemon.cli import commands
from cryo_daemon.cli.argparser.parsing import Group
from tests.docs.manual import PAGES, blocks, prose
from tests.docs.reader import Reader, write_export, write_transcript

STEP = re.compile(r"(?m)^(laptop)?\$ (.*)\n((?:(?!(?:laptop)?\$ ).*\n)*)")
BRING_IN = "docs/guide/bring-in.md"
# These share one store, since a daemon for each page would be slow. So the order matters.
GUIDE = [
    f"docs/guide/{name}.md"
    for name in ("agents", "restore", "share", "find", "clients", "backup", "delete", "sync")
]
READING_A_REMOTE = "docs/internals/sync-format.md"


@pytest.fixture
def machines(home, tmp_path_factory):
    """Two machines that share a Dropbox folder. The second is for the prompt `laptop$`."""
    desktop, laptop = Reader(home), Reader(tmp_path_factory.mktemp("laptop"))
    write_export(home)
    write_transcript(home)
    (home / "Dropbox").mkdir()
    (laptop.home / "Dropbox").symlink_to(home / "Dropbox")
    yield desktop, laptop
    for machine in (desktop, laptop):
        for lock in machine.home.glob("*/daemon.lock"):
            machine.stop(lock.parent)
        machine.stop()


def matches(expected, printed):
    """Where lines break does not count, since that depends on the length of the home's path."""
    pieces = (re.escape("".join(piece.split())) for piece in expected.split("..."))
    return re.fullmatch(".*".join(pieces), "".join(printed.split()))


def follow(machines, page):
    desktop, laptop = machines
    steps = STEP.findall("".join(blocks(page, "console")))
    assert steps
    keys = []
    for on_laptop, command, expected in steps:
        answers = keys if "sync join" in command else re.findall(r"\(y/N\): (\w+)", expected)
        code, printed = (laptop if on_laptop else desktop).type(command, answers)
        assert code == 0 and matches(expected, printed), f"{page}\n$ {command}\n{printed}"
        keys += re.findall(r"AGE-SECRET-KEY-\w+", printed)


def test_bringing_chats_in(machines):
    follow(machines, BRING_IN)


def test_the_rest_of_the_guide(machines):
    follow(machines, "README.md")
    machines[0].ok("add", ".claude/projects")
    for page in GUIDE:
        follow(machines, page)
    if not all(map(shutil.which, ("age", "zstd", "jq"))):
        pytest.skip("The guide passed, but reading its remote needs age, zstd and jq.")
    follow(machines, READING_A_REMOTE)


def test_no_page_with_commands_to_run_is_left_out():
    followed = {"README.md", BRING_IN, *GUIDE, READING_A_REMOTE}
    assert {page for page in PAGES if blocks(page, "console")} == followed


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_that_are_not_run_exist_with_their_options(page):
    lines = re.findall(r"(?m)^cryo (.*)", "".join(blocks(page, "sh")))
    for line in lines + re.findall(r"`cryo ([^`]+)`", prose(page)):
        name, *words = shlex.split(re.split(r" [#|<>] ", line)[0])
        if name == "help" or name.startswith("-"):
            continue
        command = commands.find(name)
        assert command, line
        if isinstance(command, Group):
            if not words:
                continue
            command = command.commands[words[0]]
        flags = {flag for one in command.parameters for flag in (*one.opts, *one.secondary_opts)}
        assert {word for word in words if word.startswith("-")} <= flags | {"--db", "--help"}, line


def test_the_python_example_runs(cryo):
    [program] = blocks("docs/reference/python.md", "python")
    printed = subprocess.check_output([sys.executable, "-c", program], env=cryo.env, text=True)
    assert printed == "proxy-1 A timeout\nnginx gives 504\n"


def test_the_examples_of_formats_can_be_added(cryo, tmp_path):
    page = "docs/reference/formats.md"
    [importer], [session, events] = blocks(page, "python"), blocks(page, "json")
    (tmp_path / "parrot.py").write_text(importer)
    (tmp_path / "parrot-1.dist-info").mkdir()
    (tmp_path / "parrot-1.dist-info/METADATA").write_text("Name: parrot\nVersion: 1\n")
    (tmp_path / "parrot-1.dist-info/entry_points.txt").write_text(
        "[cryo_vault.importers]\nparrot = parrot:IMPORTER\n"
    )
    cryo.env["PYTHONPATH"] = str(tmp_path)
    cryo.ok("add", stdin=session)
    cryo.ok("add", "--stream", stdin=events)
    cryo.ok("add", stdin='{"id": "polly", "squawks": ["Which kiln?"]}')
    assert sorted(re.findall(r"\[(.+)\]", cryo.ok("search", "kiln"))) == ["kiln-1", "polly", "s"]
