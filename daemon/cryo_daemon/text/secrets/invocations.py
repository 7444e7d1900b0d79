"""Which programs a simple command may run: `sudo -u app cat .env` runs `sudo` and `cat`.

No list of launchers is complete, so any program may be one, unless it is known to take only data. Each of its
words may then name another program or hold a script. A word such as `env` is too common for that, and counts
only where a command is expected: first, after a known launcher, or after a word such as `run` or `-c`.
"""

import re
from collections.abc import Iterator

from cryo_daemon.text.secrets.operands import prints_files

# A command that seems to run more programs than this counts as secret. That keeps the time linear.
MAX_PROGRAMS = 32

INTERPRETER = re.compile(r"python[0-9.]*|node|deno|bun|ruby|perl|php")
SHELL = re.compile(r"(?:[bd]?a|z|k|t?c|fi|pw|s)?sh|(?:power|\$\{?)?shell\}?|cmd|su")
_LAUNCHER = re.compile(r"sudo|doas|time|timeout|nice|nohup|env|xargs|watch|wsl|command|builtin|exec|eval")
_LAUNCHING_WORD = re.compile(r"run|exec|--|-exec(?:dir)?|-[il]*c|--command")
# What follows `--` in these goes to the tests, as a filter or an option. It is not a command.
_TEST_RUNNER = re.compile(
    r"(?:pytest|jest|vitest|(?:cargo|go|npm|pnpm|yarn|dotnet) (?:run )?(?:test|bench)) "
)
_CONTAINER_TOOLS = {"docker", "docker-compose", "podman", "nerdctl"}
# These take a host, a user, a container or a duration before the command.
_TAKES_OPERAND = {"ssh", "su", "exec", "timeout"}
# The options that are known to take no value. Any other option may take one.
_FLAGS = {"ssh": "-[46AaCfnqTtvXxY]+", "sudo": "-[AEHinSs]+", "exec": "-[diTt]+", "run": "-[diTt]+|--rm"}
_TAKES_ONLY_DATA = re.compile(
    r"(?:echo|printf|for|case|test|\[\[?|which|man|ls|cd|cp|mv|rm|mkdir|tee|curl|command -[vV]"
    rf"|(?:{INTERPRETER.pattern})(?: -[cepr]?| --eval|$)|psql|mysql|sqlite3|apply_patch"
    r"|git (?!submodule|bisect|rebase)\S+|gh (?:pr|issue|release|api))(?: |$)"
)
_NOTABLE_PROGRAMS = {"git", "printenv", "gh", "gcloud", "aws", "az", "kubectl", "op", "vault"}
_KEYWORD_OR_ASSIGNMENT = re.compile(r"(?s)if|then|elif|else|while|until|do|[{!]|\w+=.*")
_OPTION = re.compile(r"-|/[cCkK]$")
# A variable that holds options which select tests, as in `make test ARGS="-x -k set"`. It is no script.
_TEST_FILTER = re.compile(r"\w+=(?:-[\w=-]+ )*?(?:-[km]|-run|--filter|--grep) [\w .=-]+")
_SHELL_SYNTAX = re.compile(r"[ \t\n;|&<(`]")


def invocations(words: list[str]) -> Iterator[list[str]]:
    """Each program's name with its arguments. A script comes as an argument of a program with no name."""
    # How many operands come before the next command. It is negative where no command is expected.
    operands = 0
    launcher, may_be_value, programs = "", False, list[str]()
    for index, word in enumerate(words):
        if _SHELL_SYNTAX.search(word) and not _TEST_FILTER.fullmatch(word):
            yield ["", *{word, re.sub(r"^[\w-]+=(?!\()", "", word)}]
        program, is_option = _program(word), bool(_OPTION.match(word))
        if (
            word == "--"
            and operands < 0
            and _passes_to_tests(words[: min(index, 3)], words[index + 1 : index + 2])
        ):
            continue
        if operands < 0 and _LAUNCHING_WORD.fullmatch(word):
            launcher, may_be_value = word, False
            operands = int(word == "exec" or (word == "run" and bool(_CONTAINER_TOOLS & {*programs})))
            continue
        if is_option or _KEYWORD_OR_ASSIGNMENT.fullmatch(word):
            may_be_value = is_option and not re.fullmatch(_FLAGS.get(launcher, "-[il]*c") + "|--", word)
            continue
        if words[index + 1 : index + 2] == ["="] and not index:
            return  # `ps = ...` is a line of some other language.
        is_shell = SHELL.fullmatch(program)
        if operands >= 0 or is_shell or _is_notable(program):
            programs.append(program)
            if len(programs) > MAX_PROGRAMS:
                yield ["printenv"]
                return
            yield (invocation := _invocation(program, words[index + 1 :]))
            # `find` may run several commands.
            if operands == 0 and not may_be_value and takes_only_data(invocation) and "-exec" not in words:
                return
        if is_shell or (operands >= 0 and _LAUNCHER.fullmatch(program)):
            launcher, operands = program, max(operands, int(program in _TAKES_OPERAND))
        elif not may_be_value:
            operands -= 1
        may_be_value = False


def _passes_to_tests(before: list[str], after: list[str]) -> bool:
    """Whether `--` between these words starts a test runner's arguments. Tox may run any command after it."""
    first = " ".join([_program(before[0]), *before[1:]]) + " "
    return bool(_TEST_RUNNER.match(first) or (first.startswith("tox ") and _OPTION.match("".join(after))))


def _program(word: str) -> str:
    return word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")


def _is_notable(program: str) -> bool:
    return program in _NOTABLE_PROGRAMS or prints_files(program) or bool(INTERPRETER.fullmatch(program))


def takes_only_data(invocation: list[str]) -> bool:
    return prints_files(invocation[0]) or bool(_TAKES_ONLY_DATA.match(" ".join(invocation[:2])))


def _invocation(program: str, arguments: list[str]) -> list[str]:
    """Git's subcommand becomes part of its name, and the options before the subcommand are left out."""
    rest = iter(arguments)
    while program == "git" and (word := next(rest, None)):
        if word in ("-C", "-c", "--git-dir", "--work-tree"):
            next(rest, None)
        elif not word.startswith("-"):
            program = f"git {word}"
    return [program, *rest]
