"""Tool calls whose results are secret whatever they look like: key files, the environment, process lists."""

import json
import re
import shlex
from collections.abc import Iterator

from cryo_daemon.text.secrets.operands import printed_files, prints_files
from cryo_daemon.text.secrets.shell import Command, ShellSyntaxError, simple_commands

_SECRET_FILE = re.compile(
    r"""(?ix) (?:^|[/\\=<:])
    (?: \.env(?:rc|\*|(?:\.[\w-]+)*) | (?!process\.|import\.meta\.)[\w-]+\.env | \.dev\.vars
      | id_(?:rsa|dsa|ecdsa|ed25519)[\w-]* | [\w.*-]+\.(?:pem|key|p12|pfx|ppk|tfvars|tfstate)
      | [._]netrc | \.npmrc | \.pypirc | \.pgpass | pgpass\.conf | \.my\.cnf
      | \.git-credentials | \.vault-token
      | \.?(?:credentials|secrets?)\.(?:json|ya?ml|toml|ini) | \.aws[/\\]credentials | \.kube[/\\]config
      | \.docker[/\\]config\.json | gh[/\\]hosts\.yml | \.codex[/\\]auth\.json
      | etc/shadow | proc/[\w*$]+/(?:environ|cmdline) | run/secrets/[\w.*-]+
    ) $"""
)
_HARMLESS_FILE = re.compile(
    r"(?i)[._-](?:example|sample|template|dist)\b|(?:cert|chain|public|pub)\.(?:pem|key)$"
)
_SECRET_COMMAND = re.compile(
    r"""(?ix)
      (?:env(?:\ -0|\ -u\ \w+|\ \w+=\S*)*|set|export(?:\ -p)?|declare\ -[px]+)$
    | (?: printenv | ps | pgrep\ -(?:\w*a\w*|\w*(?:lf|fl)\w*|l\ -f|f\ -l)
        | wmic\ process | (?:get-childitem|gci|dir|ls)\ env:\S*
        | gh\ auth\ token | gcloud\ auth\ .*print-\w+-token | gcloud\ secrets\ versions\ access
        | aws\ (?:configure\ (?:get|export-credentials)|secretsmanager\ get-secret-value)
        | az\ (?:account\ get-access-token|keyvault\ secret\ show) | kubectl\ .*get\ secrets?
        | security\ find-\w+-password | op\ read | vault\ (?:kv\ get|read)
        | (?:docker|kubectl)\ .*exec\ .*\ (?:env$|printenv)
      )(?:\ |$)"""
)
_SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish", "pwsh", "powershell", "cmd", "ssh", "su"}
# Programs that run a command, with the number of operands that come before it.
_LAUNCHERS = {
    **dict.fromkeys(_SHELLS, 0),
    **dict.fromkeys(("sudo", "doas", "time", "timeout", "nice", "nohup", "env", "xargs", "watch", "wsl"), 0),
    **dict.fromkeys(("command", "builtin", "exec", "eval"), 0),
    **dict.fromkeys(("ssh", "su"), 1),
}
_CONTAINER_TOOLS = {"docker", "docker-compose", "podman", "kubectl"}
_KEYWORD_OR_ASSIGNMENT = re.compile(r"(?s)if|then|elif|else|while|until|do|[{!]|\w+=.*")
_OPTION = re.compile(r"-|/[cCkK]$")
_SETTING = re.compile(r"\w+=|[0-9.]+[smhd]?$|\{\}$")
_SHELL_SYNTAX = re.compile(r"[\s;|&<(`]")
_INTERPRETER = re.compile(r"python[0-9.]*|node|deno|bun|ruby|perl|php")
# A shell command in another language: `run({cmd: "env"})`, and `os.system("env")`.
_STRING = r"""(["'`])((?:(?!\1)[^\\]|\\.)*+)"""
_TOOL_CALL = re.compile(rf"""[{{,]\s*+["']?(?:cmd|command)["']?: ?{_STRING}""")
_SUBPROCESS = re.compile(rf"\b(?:system|popen|exec|execSync|run|check_output|getoutput)\({_STRING}")
_NOT_A_SCRIPT = re.compile(r"\.(?!(?:ba|z)?sh$)\w+$")
_FRAGMENT = re.compile(r"[^;|&\n`()]+")
_COMMAND_KEYS = frozenset({"command", "cmd", "commandline", "script"})
_PATH_KEY = re.compile(r"(?i)(?:path|file|filename|uri|glob)s?$")

# These keep long texts away from the patterns above.
MAX_WORDS, MAX_WORD_LENGTH = 64, 256
# How deep scripts may lie in one another, as in `ssh host "sh -c '...'"`. A deeper one counts as secret.
MAX_DEPTH = 8


def reads_secrets(arguments: str) -> bool:
    """Whether a tool call with these arguments, JSON or a bare command line, prints secrets."""
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        parsed = arguments
    if isinstance(parsed, str):
        is_path = len(parsed.split(maxsplit=1)) == 1 or parsed.startswith(("/", "~"))
        return (is_path and _is_secret_file(parsed.strip())) or _is_secret_code(parsed)
    return any(
        _is_secret_code(_command_line(strings))
        if key.lower() in _COMMAND_KEYS
        else _PATH_KEY.search(key[-12:]) and any(map(_is_secret_file, strings))
        for key, strings in _fields(parsed)
    )


def _fields(parsed: object) -> Iterator[tuple[str, list[str]]]:
    waiting = [("command", parsed)]
    while waiting:
        key, value = waiting.pop()
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            yield key, [item for item in value if isinstance(item, str)]
            waiting += [(key, item) for item in value if isinstance(item, dict)]
        elif isinstance(value, str):
            yield key, [value]


def _is_secret_file(path: str) -> bool:
    path = path[-MAX_WORD_LENGTH:]
    return bool(_SECRET_FILE.search(path)) and not _HARMLESS_FILE.search(re.split(r"[/\\]", path)[-1])


def _command_line(strings: list[str]) -> str:
    """A list holds either the lines of a script or the words of one command."""
    if len(strings) < 2:
        return "".join(strings)
    line = " ".join(word if word in ("|", "||", "&&", ";") else shlex.quote(word) for word in strings)
    return "\n".join([*strings, line]) if " " in strings[0] else line


def _is_secret_code(code: str) -> bool:
    """For a tool that takes either a shell script or a program that calls a shell tool."""
    return _is_secret_script(code, 0) or _embeds_secret_command(_TOOL_CALL, code, 0)


def _embeds_secret_command(call: re.Pattern[str], code: str, depth: int) -> bool:
    scripts = (_unescaped(found[2]) for found in call.finditer(code))
    return any(_is_secret_script(script, depth + 1) for script in scripts)


def _unescaped(string: str) -> str:
    return re.sub(r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), string)


def _is_secret_script(script: str, depth: int) -> bool:
    if depth > MAX_DEPTH:
        return True
    try:
        commands = simple_commands(script)
    except ShellSyntaxError:
        return any(_is_suspect_fragment(fragment[0]) for fragment in _FRAGMENT.finditer(script))
    runs = [(command, list(_invocations(command.words))) for command in commands]
    invocations = [words for _, each in runs for words in each]
    return (
        any(_is_secret_file(file) for command in commands for file in command.input_files)
        or any(_is_secret_invocation(words, depth) for words in invocations)
        or _reads_listed_secret(commands, invocations)
        or _runs_secret_input(runs, depth)
    )


def _is_suspect_fragment(fragment: str) -> bool:
    """Where a script cannot be parsed, quotes protect nothing and every argument may be a file."""
    words = re.sub(r"""["'<]""", " ", fragment).split()
    return any(
        _is_secret_command(run) or (prints_files(run[0]) and any(map(_is_secret_file, run[1:])))
        for run in _invocations(words)
    )


def _program(word: str) -> str:
    return re.split(r"[/\\]", word[-MAX_WORD_LENGTH:])[-1].lower().removesuffix(".exe")


def _invocations(words: list[str]) -> Iterator[list[str]]:
    """The command and those that it launches, each as a program's name and its arguments.

    A script that is given to a launcher in one word comes as the argument of a program with no name.
    """
    start: int | None = next(
        (n for n, w in enumerate(words) if not _KEYWORD_OR_ASSIGNMENT.fullmatch(w)), None
    )
    for _ in range(MAX_DEPTH):
        # `ps = ...` is a line of some other language.
        if start is None or words[start + 1 : start + 2] == ["="]:
            return
        program, words = _program(words[start]), words[start + 1 :]
        if program == "git" and words:
            skipped = 2 if words[0] in ("-C", "-c") else words[0] == "--no-pager"
            program, words = " ".join(["git", *words[skipped : skipped + 1]]), words[skipped + 1 :]
        yield [program, *words]
        if program in _LAUNCHERS:
            operands = _LAUNCHERS[program]
        elif program in _CONTAINER_TOOLS and (verb := _index(words, "exec", "run")) is not None:
            words, operands = words[verb + 1 :], 1
        elif program == "find" and (verb := _index(words, "-exec", "-execdir")) is not None:
            words, operands = words[verb + 1 :], 0
        else:
            return
        start = _launched(words, operands)
        end = len(words) if start is None else start + 1
        yield from (["", word] for word in words[:end] if _SHELL_SYNTAX.search(word))
    # There are too many launchers to follow, so assume the worst.
    yield ["printenv"]


def _index(words: list[str], *wanted: str) -> int | None:
    return next((place for place, word in enumerate(words) if word in wanted), None)


def _launched(arguments: list[str], operands: int) -> int | None:
    """Where the command begins among a launcher's arguments. Any option is taken to allow a value."""
    may_be_value = False
    for place, word in enumerate(arguments):
        program, is_option = _program(word), bool(_OPTION.match(word))
        if not is_option and not _SETTING.match(word):
            is_known = program in _LAUNCHERS or program in _CONTAINER_TOOLS or program in ("git", "find")
            if is_known or prints_files(program) or _INTERPRETER.fullmatch(program):
                return place
            if _is_secret_command([program, *arguments[place + 1 : place + MAX_WORDS]]):
                return place
            if not may_be_value and (operands := operands - 1) < 0:
                return place
        may_be_value = is_option
    return None


def _is_secret_command(words: list[str]) -> bool:
    line = " ".join(word[:MAX_WORD_LENGTH] for word in words[:MAX_WORDS])
    return bool(_SECRET_COMMAND.match(line[: 2 * MAX_WORD_LENGTH]))


def _is_secret_invocation(words: list[str], depth: int) -> bool:
    program, *arguments = words
    if not program:
        return any(_is_secret_script(script, depth + 1) for script in arguments)
    if _INTERPRETER.fullmatch(program):
        return any(_embeds_secret_command(_SUBPROCESS, code, depth) for code in arguments)
    if prints_files(program):
        return any(map(_is_secret_file, printed_files(program, arguments)))
    return _is_secret_command(words)


def _reads_listed_secret(commands: list[Command], invocations: list[list[str]]) -> bool:
    """Whether a secret file's name reaches a reader through a variable, `find` or `xargs`."""
    listed = [word for command in commands for word in command.words if re.match(r"\w+=", word)]
    for program, *arguments in invocations:
        if program in ("for", "find", "ls") and not _index(arguments, "-not", "!", "-prune"):
            listed += arguments
    if not any(map(_is_secret_file, listed)):
        return False
    has_xargs = any(program == "xargs" for program, *_ in invocations)
    return any(
        has_xargs or any("$" in file or file == "{}" for file in printed_files(program, arguments))
        for program, *arguments in invocations
        if prints_files(program)
    )


def _runs_secret_input(runs: list[tuple[Command, list[list[str]]]], depth: int) -> bool:
    """Here-documents and echoed text are data, unless an interpreter or a shell may run them."""
    shells = [words for _, each in runs for words in each if words[0] in _SHELLS or words[0].endswith(".sh")]
    reads_pipe = any(len(words) == 1 and words[0] in _SHELLS for words in shells)
    for command, each in runs:
        programs = [words[0] for words in each]
        if any(map(_INTERPRETER.fullmatch, programs)):
            if any(_embeds_secret_command(_SUBPROCESS, code, depth) for code in command.documents):
                return True
        elif _SHELLS.intersection(programs) or (
            shells and not any(_NOT_A_SCRIPT.search(file[-MAX_WORD_LENGTH:]) for file in command.output_files)
        ):
            echoed = command.words[1:] if reads_pipe and programs in (["echo"], ["printf"]) else []
            if any(_is_secret_script(script, depth + 1) for script in command.documents + echoed):
                return True
    return False
