"""Which arguments of a command name files whose text it prints. A search pattern is not a file."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple


class _Syntax(NamedTuple):
    """The options of a program whose first operand is a pattern.

    Leaving out an option that takes a value is safe: the value is then taken for the pattern, and the
    pattern for a file.
    """

    # Options that give the pattern, so that every operand is a file.
    pattern: str = ""
    # Options whose value is no file that is printed.
    other: str = ""
    # Options whose value selects files.
    files: str = ""
    # Options with which no text is printed.
    quiet: str = ""


_CONTEXT = "-A -B -C -m --after-context --before-context --context --max-count"
_QUIET = "-q -c --quiet --count"
_GREP = _Syntax("-e -f --regexp --file", f"{_CONTEXT} -d -D --exclude --exclude-dir", "--include", _QUIET)
_RIPGREP = (
    "-t -T -r -M -j -E -d --type --type-not --replace --threads --sort --sortr --max-depth --max-columns"
)
_SYNTAXES = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "git grep"), _GREP),
    "rg": _Syntax(_GREP.pattern, f"{_CONTEXT} {_RIPGREP}", "-g --glob --iglob", _QUIET),
    "sed": _Syntax("-e -f --expression --file", quiet="-i --in-place"),
    **dict.fromkeys(("awk", "gawk"), _Syntax("-e -f --source --file", "-F -v")),
    "jq": _Syntax("-f --from-file", "--arg --argjson --indent"),
}
_PRINTERS = re.compile(
    r"cat|bat|tac|nl|head|tail|less|more|cut|sort|uniq|diff|yq|strings|xxd|od|hexdump|base64"
    r"|type|gc|get-content|findstr|select-string|git (?:show|diff|blame|cat-file)"
)
_GIT_SUMMARY = re.compile(r"--(?:(?:short|num)?stat(?:=[\d,]+)?|name-only|name-status|quiet)")


def prints_files(program: str) -> bool:
    return program in _SYNTAXES or bool(_PRINTERS.fullmatch(program))


def printed_files(program: str, arguments: list[str]) -> list[str]:
    if program in _SYNTAXES:
        files = _after_pattern(_SYNTAXES[program], iter(arguments))
    elif program in ("git diff", "git show") and _is_git_summary(arguments):
        files = []
    elif program == "yq" and len(arguments) > 1 and arguments[0].startswith("."):
        files = arguments[1:]
    else:
        files = [word for last, word in zip(["", *arguments], arguments, strict=False) if last != "-Pattern"]
    # These exclude files, in ripgrep's globs and in Git's paths.
    return [file for file in files if not file.startswith(("!", ":!", ":^", ":(exclude)"))]


def _is_git_summary(arguments: list[str]) -> bool:
    """Whether Git prints only names and counts. `git show HEAD:.env` prints the file whatever the options."""
    options = [word for word in takewhile("--".__ne__, arguments) if word.startswith("-")]
    summaries = [word for word in options if _GIT_SUMMARY.fullmatch(word)]
    is_plain = {*options} <= {*summaries, "--cached", "--staged"} and ":" not in "".join(arguments)
    return bool(summaries) and is_plain


def _after_pattern(syntax: _Syntax, arguments: Iterator[str]) -> list[str]:
    pattern, other, selecting, quiet = (options.split() for options in syntax)
    operands: list[str] = []
    files: list[str] = []
    has_pattern = False
    word = ""
    for following in arguments:
        previous, word = word, following
        if word == "--":
            operands += arguments
        elif not word.startswith("-"):
            if previous != "--color" or word not in ("always", "never", "auto"):
                operands.append(word)
        elif found := _option(word, pattern + other + selecting + ([] if operands else quiet)):
            if found[0] in quiet:
                return []
            option, value = found[0], found[1] or next(arguments, "")
            if option in ("--arg", "--argjson"):  # These take a name and a value.
                next(arguments, "")
            has_pattern |= option in pattern
            if option in selecting:
                files.append(value)
    return files + (operands if has_pattern else operands[1:])


def _option(word: str, known: list[str]) -> tuple[str, str] | None:
    """The known option in a word such as `--file=x` or `-rnA3`, and the value that is joined to it."""
    if word.startswith("--"):
        option, _, value = word.partition("=")
        return (option, value) if option in known else None
    for offset, letter in enumerate(word[1:], start=2):
        if f"-{letter}" in known:
            return f"-{letter}", word[offset:]
    return None
