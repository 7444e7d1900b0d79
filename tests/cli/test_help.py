import inspect
import pkgutil
import re
import shlex

import pytest

from cryo_daemon.cli import commands
from cryo_daemon.cli.argparser.parsing import Command, Group
from cryo_daemon.cli.invocation import Invocation


def walk(path, command):
    if not command.hidden:
        yield " ".join(path), command
        if isinstance(command, Group):
            for verb, inner in command.commands.items():
                yield from walk([*path, verb], inner)


EVERY = dict(found for name in commands.names() for found in walk([name], commands.load(name)))
LEAVES = [name for name, command in EVERY.items() if isinstance(command, Command)]


def test_every_command_module_is_listed_once():
    assert commands.names() == sorted(module.name for module in pkgutil.iter_modules(commands.__path__))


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
        parsed = EVERY[name].make_context(name, words, obj=Invocation(Group(), shell.caller()))
        assert parsed.params.keys() == {parameter.name for parameter in EVERY[name].parameters}


@pytest.mark.parametrize("name", LEAVES)
def test_no_parameter_looks_at_the_daemons_own_folder_terminal_or_environment(name):
    command = EVERY[name]
    assert "pathlib" not in repr(inspect.get_annotations(inspect.unwrap(command.callback)))
    for parameter in command.parameters:
        assert not (parameter.envvar or getattr(parameter, "prompt", None)), parameter.name


@pytest.mark.parametrize("name", LEAVES)
def test_choices_may_be_typed_in_any_case(name):
    command = EVERY[name]
    for parameter in command.parameters:
        for choice in command.choices(parameter):
            words = [*(flag for flag in parameter.opts[:1] if flag.startswith("-")), choice.swapcase()]
            parsed = command.make_context(name, words, resilient_parsing=True)
            assert parsed.params[parameter.name] in (choice, [choice]), parameter.name


@pytest.mark.parametrize("name", LEAVES)
def test_each_command_explains_its_options(name):
    for parameter in EVERY[name].parameters:
        assert parameter.help or parameter.hidden or parameter.param_type_name == "argument", parameter.name


def test_the_front_page_opens_with_ten_commands(shell):
    opening = shell.ok("--help").partition("Start here:\n")[2].partition("\n\n")[0]
    assert [line.split()[0] for line in opening.splitlines()][:3] == ["setup", "add", "search"]
    assert len(opening.splitlines()) == 10


def test_the_front_page_lists_every_command_within_eighty_columns(shell):
    page = shell.ok("--help")
    assert {name for name in EVERY if " " not in name} <= set(re.findall(r"(?m)^  ([a-z-]+)  ", page))
    assert max(map(len, page.split("\n"))) < 80
    assert page == shell.ok("help") == shell.screen("-h")
