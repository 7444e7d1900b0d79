"""Tool calls whose results are secret whatever they look like: key files, the environment, process lists."""

import json
import re
import shlex
from collections.abc import Iterator

from cryo_daemon.text.secrets.invocations import INTERPRETER, SHELL, invocations, takes_only_data
from cryo_daemon.text.secrets.operands import printed_files, prints_files
from cryo_daemon.text.secrets.shell import Command, ShellSyntaxError, simple_commands

_SECRET_FILE = re.compile(
    r"""(?ix) (?:^|[/\\=<:])
    (?: \.env(?:rc|(?:[._-][\w*-]++)?(?:\.[\w*-]+)*) | (?!process\.|import\.meta\.)[\w*-]+\.env | \.dev\.vars
      | id_(?:rsa|dsa|ecdsa|ed25519)[\w-]* | [\w.*-]+\.(?:pem|key|p12|pfx|ppk|tfvars|tfstate)
      | [._]netrc | \.npmrc | \.pypirc | \.pgpass | pgpass\.conf | \.my\.cnf
      | \.git-credentials | \.vault-token | id_\w*\* | \.(?:ssh|aws|kube)[/\\]\*
      | \.?(?:credentials|secrets?)\.(?:json|ya?ml|toml|ini) | \.aws[/\\]credentials | \.kube[/\\]config
      | \.docker[/\\]config\.json | gh[/\\]hosts\.yml | \.codex[/\\]auth\.json
      | etc/shadow | proc/[^/]+/(?:environ|cmdline) | run/secrets/[\w.*-]+
    ) \*? $"""
)
_HARMLESS_FILE = re.compile(
    r"(?i)[._-](?:example|sample|template|dist)\b|(?:cert|chain|public|pub)\.(?:pem|key)$"
)
_BRACES = re.compile(r"\{([^{},]*+(?:,[^{},]*+){1,15})\}")
_SECRET_COMMAND = re.compile(
    r"""(?ix)
      (?:env(?:\ -0|\ -u\ \w+|\ \w+=\S*)*|set|export(?:\ -p)?|declare\ -[px]+)$
    | (?: printenv | ps | pgrep\ -(?:\w*a\w*|\w*(?:lf|fl)\w*|l\ -f|f\ -l)
        | wmic\ process | (?:get-childitem|gci|dir|ls)\ env:\S*
        | gh\ auth\ token | gcloud\ auth\ .*print-\w+-token | gcloud\ secrets\ versions\ access
        | aws\ (?:configure\ (?:get|export-credentials)|secretsmanager\ get-secret-value)
        | az\ (?:account\ get-access-token|keyvault\ secret\ show) | kubectl\ .*get\ secrets?
        | security\ find-\w+-password | op\ read | vault\ (?:kv\ get|read)
      )(?:\ |$)"""
)
# A shell command in another language: `run({cmd: "env"})`, and `os.system("env")`.
_STRING = r"""(["'`])((?:(?!\1)[^\\]|\\.)*+)"""
_TOOL_CALL = re.compile(rf"""[{{,]\s*+["']?(?:cmd|command)["']?: ?{_STRING}""")
_SUBPROCESS = re.compile(rf"\b(?:system|popen|exec|execSync|run|check_output|getoutput)\({_STRING}")
_ESCAPE, _ESCAPED = re.compile(r"\\(.)"), {"n": "\n", "t": "\t"}
_NOT_A_SCRIPT = re.compile(r"\.(?!(?:ba|z)?sh$)\w+$")
_EXCLUDED_BY_FIND = re.compile(r" (?:-not|!) -\w+ \S+| \S++ -prune")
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
    # Both a shell and a tool's glob read `.env{,.local}` as two names.
    braces = _BRACES.search(path)
    names = [path.replace(braces[0], one, 1) for one in braces[1].split(",")] if braces else []
    return any(
        _SECRET_FILE.search(name) and not _HARMLESS_FILE.search(re.split(r"[/\\]", name)[-1])
        for name in (path, *names)
    )


def _command_line(strings: list[str]) -> str:
    """A list holds either the lines of a script or the words of one command."""
    if len(strings) < 2:
        return "".join(strings)
    line = " ".join(word if word in ("|", "||", "&&", ";") else shlex.quote(word) for word in strings)
    return "\n".join([*strings, line]) if " " in strings[0] else line


def _is_secret_code(code: str) -> bool:
    """`code` is either a shell script or a program that calls a shell tool."""
    return _is_secret_script(code, 0) or _embeds_secret_command(_TOOL_CALL, code, 0)


def _embeds_secret_command(call: re.Pattern[str], code: str, depth: int) -> bool:
    scripts = (_ESCAPE.sub(lambda m: _ESCAPED.get(m[1], m[1]), found[2]) for found in call.finditer(code))
    return any(_is_secret_script(script, depth + 1) for script in scripts)


def _is_secret_script(script: str, depth: int) -> bool:
    if depth > MAX_DEPTH:
        return True
    try:
        commands = simple_commands(script)
    except ShellSyntaxError:
        return any(_is_suspect_fragment(fragment[0]) for fragment in _FRAGMENT.finditer(script))
    runs = [(command, list(invocations(command.words))) for command in commands]
    invoked = [words for _, each in runs for words in each]
    return (
        any(_is_secret_file(file) for command in commands for file in command.input_files)
        or any(_is_secret_invocation(words, depth) for words in invoked)
        or _reads_listed_secret(commands, invoked)
        or _runs_secret_input(runs, depth)
    )


def _is_suspect_fragment(fragment: str) -> bool:
    """Where a script cannot be parsed, quotes protect nothing and every argument may be a file."""
    return any(
        _is_secret_command(words) or (prints_files(words[0]) and any(map(_is_secret_file, words[1:])))
        for words in invocations(re.sub(r"""["'<]""", " ", fragment).split())
    )


def _is_secret_command(words: list[str]) -> bool:
    line = " ".join(word[:MAX_WORD_LENGTH] for word in words[:MAX_WORDS])
    return bool(_SECRET_COMMAND.match(line[: 2 * MAX_WORD_LENGTH]))


def _is_secret_invocation(words: list[str], depth: int) -> bool:
    program, *arguments = words
    if not program:
        return any(_is_secret_script(script, depth + 1) for script in arguments)
    takes_code = INTERPRETER.fullmatch(program) or program.endswith("awk")
    if takes_code and any(_embeds_secret_command(_SUBPROCESS, code, depth) for code in arguments):
        return True
    if prints_files(program):
        return any(map(_is_secret_file, printed_files(program, arguments)))
    return _is_secret_command(words)


def _reads_listed_secret(commands: list[Command], invoked: list[list[str]]) -> bool:
    """Whether a secret file's name reaches a reader through a variable, `find` or `xargs`."""
    listed = [word for command in commands for word in command.words if re.match(r"\w+=", word)]
    for words in invoked:
        if words[0] in ("for", "find", "ls"):
            listed += _EXCLUDED_BY_FIND.sub("", " ".join(words)).split()
    if not any(map(_is_secret_file, listed)):
        return False
    has_xargs = any(program == "xargs" for program, *_ in invoked)
    return any(
        has_xargs or any("$" in file or file == "{}" for file in printed_files(program, arguments))
        if prints_files(program)
        else SHELL.fullmatch(program) and "{}" in "".join(arguments)
        for program, *arguments in invoked
    )


def _runs_secret_input(runs: list[tuple[Command, list[list[str]]]], depth: int) -> bool:
    """Whether a here-document or echoed text prints secrets, and something may run it."""
    invoked = [words for _, each in runs for words in each]
    runs_scripts = any(SHELL.fullmatch(program) or program.endswith(".sh") for program, *_ in invoked)
    runs_pipe = any(
        SHELL.fullmatch(program) and sum(not word.startswith("-") for word in arguments) <= (program == "ssh")
        for program, *arguments in invoked
    )
    for command, each in runs:
        programs, texts = [words[0] for words in each], command.documents
        if programs in (["echo"], ["printf"]) and (runs_pipe or command.output_files):
            texts = command.words[1:]
        is_code = any(map(INTERPRETER.fullmatch, programs))
        if is_code and any(_embeds_secret_command(_SUBPROCESS, code, depth) for code in texts):
            return True
        is_data = each and takes_only_data(each[-1]) and not any(map(SHELL.fullmatch, programs))
        is_other_file = any(_NOT_A_SCRIPT.search(file[-MAX_WORD_LENGTH:]) for file in command.output_files)
        may_run = not is_data or (runs_scripts and not is_code and not is_other_file)
        if may_run and any(_is_secret_script(script, depth + 1) for script in texts):
            return True
    return False
