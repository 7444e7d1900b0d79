import re
import shlex
from pathlib import Path

import pytest
from typer.core import TyperCommand, TyperGroup

from cryo_daemon.cli import commands
from cryo_daemon.cli.argparser.parsing import parameters, signature_of
from cryo_daemon.cli.invocation import Invocation

DOCS = "\n".join(
    page.read_text(encoding="utf-8") for page in (Path(__file__).parents[2] / "docs").glob("*.md")
)


def walk(path, command):
    if not command.hidden:
        yield " ".join(path), command
        if isinstance(command, TyperGroup):
            for verb, inner in command.commands.items():
                yield from walk([*path, verb], inner)


EVERY = dict(found for name in commands.names() for found in walk([name], commands.load(name)))
LEAVES = [name for name, command in EVERY.items() if isinstance(command, TyperCommand)]


@pytest.mark.parametrize("name", EVERY)
def test_help_is_the_same_three_ways_and_names_the_store(shell, name):
    page = shell.ok(*name.split(), "--help")
    assert page == shell.ok(*name.split(), "-h") == shell.ok("help", *name.split())
    assert f"Usage: cryo {name} " in page and "--db DIR" in page
    assert page.split("\n")[0].endswith("."), "the docstring starts with a summary of one short line"
    assert shell.opened is None


@pytest.mark.parametrize("name", LEAVES)
def test_each_command_has_an_example_that_parses(shell, name):
    examples = re.findall(rf"cryo {name}\b(.*)", shell.ok("help", *name.split()).partition("Examples:\n")[2])
    assert examples, f"give `cryo {name}` an Examples: section"
    for example in examples:
        words = shlex.split(re.split(r" (?:[<>|#]|&&|2>)", example)[0])
        if "--db" in words:
            del words[words.index("--db") : words.index("--db") + 2]
        assert signature_of(EVERY[name]).bind(words, Invocation(EVERY[name], shell.caller())) is not None


@pytest.mark.parametrize("name", LEAVES)
def test_each_command_is_in_the_manual_and_explains_its_options(name):
    *group, verb = name.split()
    # `cryo watch add|list|remove` counts for all three.
    assert re.search(rf"{' '.join(['cryo', *group])} (?:[\w-]+\\?\|)*{verb}\b", DOCS), (
        f"document `cryo {name}`"
    )
    for parameter in parameters(EVERY[name]):
        assert parameter.help or parameter.hidden or parameter.param_type_name == "argument", parameter.name


def test_the_front_page_lists_every_command_within_eighty_columns(shell):
    page = shell.ok("--help")
    assert {name for name in EVERY if " " not in name} <= set(re.findall(r"(?m)^  ([a-z-]+)  ", page))
    assert max(map(len, page.split("\n"))) < 80
    assert page == shell.ok("help") == shell.screen("-h")
