"""Tool calls whose results are secret whatever they look like: key files, the environment, process lists."""

import json
import re
from collections.abc import Iterator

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
_READERS = re.compile(
    r"(?i)cat|bat|tac|nl|head|tail|less|more|[ef]?grep|rg|sed|awk|cut|sort|tr|diff|jq|yq|strings|xxd|od|base64"
    r"|type|gc|get-content|findstr|select-string|git (?:show|diff)"
)
_SECRET_COMMAND = re.compile(
    r"""(?ix)
      (?:env(?:\ -0)?|set|export(?:\ -p)?|declare\ -[px]+)$
    | (?: printenv | ps | pgrep\ -\w*a\w* | wmic\ process | (?:get-childitem|gci|dir|ls)\ env:\S*
        | gh\ auth\ token | gcloud\ auth\ .*print-\w+-token | gcloud\ secrets\ versions\ access
        | aws\ (?:configure\ (?:get|export-credentials)|secretsmanager\ get-secret-value)
        | az\ (?:account\ get-access-token|keyvault\ secret\ show) | kubectl\ .*get\ secrets?
        | security\ find-\w+-password | op\ read | vault\ (?:kv\ get|read)
        | (?:docker|kubectl)\ .*exec\ .*\ (?:env$|printenv)
      )(?:\ |$)"""
)
# The last two find a command inside a script that calls a shell tool: `run({cmd: "env"})`.
_SEPARATOR = re.compile(r"""[;|&\n`()]|\b(?:cmd|command)"?: ?["']|["'] ?[,}]""")
_WRAPPER = re.compile(r"(?i)sudo|time|command|exec|then|do|(?:ba|z)?sh|pwsh|powershell|cmd|-\w+|/c|\w+=.*")
_COMMAND_KEYS = frozenset({"command", "cmd", "commandline", "script"})
_PATH_KEY = re.compile(r"(?i)(?:path|file|filename|uri|glob)s?$")
# A command is judged by its first words, so that no pattern here meets a long text.
_WORDS, _WORD_LENGTH = 64, 256


def reads_secrets(arguments: str) -> bool:
    """Whether a tool call with these arguments, JSON or a bare command line, prints secrets."""
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        parsed = arguments
    if isinstance(parsed, str):
        return _is_secret_file(parsed.strip()) or _runs_secret_command(parsed)
    return any(
        _runs_secret_command(" ".join(strings))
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
    path = path[-_WORD_LENGTH:]
    return bool(_SECRET_FILE.search(path)) and not _HARMLESS_FILE.search(re.split(r"[/\\]", path)[-1])


def _runs_secret_command(script: str) -> bool:
    for command in _SEPARATOR.split(script):
        words = [word.strip("\"'")[-_WORD_LENGTH:] for word in command.split(maxsplit=_WORDS)[:_WORDS]]
        while words and _WRAPPER.fullmatch(words[0]):
            del words[0]
        # `ps = ...` is a line of some other language, in a here-document.
        if not words or words[1:2] == ["="]:
            continue
        words[0] = words[0].rpartition("/")[2]
        if _SECRET_COMMAND.match(" ".join(words)[: 2 * _WORD_LENGTH]):
            return True
        reads = _READERS.fullmatch(words[0]) or _READERS.fullmatch(" ".join(words[:2]))
        if reads and any(map(_is_secret_file, _inputs(words))):
            return True
    return False


def _inputs(words: list[str]) -> Iterator[str]:
    """The arguments up to a redirection of the output."""
    for word in words[1:]:
        if word.startswith(">"):
            return
        yield word
