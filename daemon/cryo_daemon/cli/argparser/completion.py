"""Completion scripts. Each holds the whole tree of commands, so that a key press starts no Python.

Only the values of filters come from the archive, through `cryo labels`. They are stored text, so no script
lets its shell expand them.
"""

import shlex
from collections.abc import Callable, Iterator
from typing import NamedTuple

from typer.core import TyperOption

from cryo_daemon.cli import commands
from cryo_daemon.cli.argparser.parsing import Command, Group

_GLOBAL_FLAGS = {"--db": "The store's folder", "--help": "Show help"}

_LABEL_FLAGS = ("--project", "--source", "--model", "--tag")


class Menu(NamedTuple):
    """What may follow `cryo PATH`. Each word has its description; where there is none, files are offered."""

    path: str
    words: dict[str, str]
    flags: dict[str, str]
    # The flags that take a value, with their choices if they have any.
    values: dict[str, list[str]]


def menus() -> Iterator[Menu]:
    listed = {name: commands.load(name) for name in commands.names()}
    words = {name: _summary(command.help) for name, command in listed.items()}
    yield Menu(
        "cryo",
        words | {"help": "Explain a command"},
        _GLOBAL_FLAGS | {"--version": "Show the version"},
        {"--db": []},
    )
    yield Menu("cryo help", words, {}, {})
    for name, command in (listed | {alias: listed[name] for alias, name in commands.ALIASES.items()}).items():
        yield from _menus(f"cryo {name}", command)


def _menus(path: str, command: Command | Group) -> Iterator[Menu]:
    menu = Menu(path, {}, dict(_GLOBAL_FLAGS), {"--db": []})
    if isinstance(command, Command):
        for parameter in (one for one in command.parameters if not one.hidden):
            choices = command.choices(parameter)
            if not isinstance(parameter, TyperOption):
                menu.words.update(dict.fromkeys(choices, _summary(parameter.help)))
                continue
            for flag in (*parameter.opts, *parameter.secondary_opts):
                if flag.startswith("--"):
                    menu.flags[flag] = _summary(parameter.help)
                if not parameter.is_flag:
                    menu.values[flag] = choices
    else:
        for verb, inner in command.commands.items():
            if isinstance(inner, Command):
                menu.words[verb] = _summary(inner.help)
                yield from _menus(f"{path} {verb}", inner)
    yield menu


def _summary(text: str | None) -> str:
    return (text or "").partition("\n")[0].partition(". ")[0].rstrip(".")


def _shared_body(tree: list[Menu], offer: Callable[[dict[str, str]], str]) -> Iterator[str]:
    """The body that bash and zsh share. It sets `offer` from `typed`, `previous` and `current`."""
    yield '    for word in "${typed[@]}"; do'
    paths = "|".join(shlex.quote(menu.path) for menu in tree)
    yield f'        case "$at $word" in {paths}) at="$at $word" ;; esac'
    yield "    done"
    yield f'    case "$previous" in {"|".join(_LABEL_FLAGS)}) _cryo_labels "${{previous#--}}"; return ;; esac'
    yield '    case "$at/$previous/$current" in'
    for menu in tree:
        for flag, choices in menu.values.items():
            if choices:
                yield f"        '{menu.path}/{flag}/'*) offer=({offer(dict.fromkeys(choices, ''))}) ;;"
        if free := [f"'{menu.path}/{flag}/'*" for flag, choices in menu.values.items() if not choices]:
            yield f"        {'|'.join(free)}) offer=() ;;"
    yield '        *) case "$at/$current" in'
    for menu in tree:
        yield f"            '{menu.path}/-'*) offer=({offer(menu.flags)}) ;;"
        if menu.words:
            yield f"            '{menu.path}/'*) offer=({offer(menu.words)}) ;;"
    yield "        esac ;;"
    yield "    esac"


def _bash(tree: list[Menu]) -> Iterator[str]:
    yield "_cryo_labels() {"
    yield "    local label quoted; COMPREPLY=()"
    yield "    while IFS= read -r label; do"
    yield '        printf -v quoted %q "$label"'
    yield '        if [[ $quoted == "$current"* ]]; then COMPREPLY+=("$quoted"); fi'
    yield '    done <<< "$(cryo labels "$1" 2>/dev/null)"'
    yield """    if [[ ${COMPREPLY[0]-} == "''" ]]; then COMPREPLY=(); fi"""
    yield "}"
    yield "_cryo() {"
    yield "    local at=cryo word current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]}"
    yield '    local -a offer=() typed=("${COMP_WORDS[@]:0:COMP_CWORD}")'
    yield from _shared_body(tree, shlex.join)
    yield '    COMPREPLY=($(compgen -W "${offer[*]-}" -- "$current"))'
    yield "}"
    yield "complete -o default -F _cryo cryo cryo-vault"


def _zsh(tree: list[Menu]) -> Iterator[str]:
    yield "#compdef cryo cryo-vault"
    yield '_cryo_labels() { compadd -- ${(f)"$(cryo labels "$1" 2>/dev/null)"} }'
    yield "_cryo() {"
    yield "    local at=cryo word current=${words[CURRENT]} previous=${words[CURRENT-1]}"
    yield '    local -a offer typed; typed=("${(@)words[1,CURRENT-1]}")'
    yield from _shared_body(
        tree, lambda words: shlex.join(f"{word}:{text}".rstrip(":") for word, text in words.items())
    )
    yield "    if (( $#offer )); then _describe cryo offer; else _files; fi"
    yield "}"
    yield 'if [[ ${funcstack[1]-} == _cryo ]]; then _cryo "$@"'
    yield "elif (( $+functions[compdef] )); then compdef _cryo cryo cryo-vault; fi"


def _fish(tree: list[Menu]) -> Iterator[str]:
    def quoted(text: str) -> str:
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"

    yield "function __cryo_at"
    yield "    set -l at cryo"
    yield "    for word in (commandline -opc)"
    yield f'        contains -- "$at $word" {" ".join(quoted(menu.path) for menu in tree)}'
    yield '        and set at "$at $word"'
    yield "    end"
    yield '    test "$at" = "$argv"'
    yield "end"
    yield "complete -c cryo-vault -w cryo"
    for menu in tree:
        start = f"complete -c cryo -n '__cryo_at {menu.path}'"
        for word, text in menu.words.items():
            yield f"{start} -f -a {word} -d {quoted(text)}"
        for flag, text in menu.flags.items():
            choices = menu.values.get(flag)
            value = f" -x -a {quoted(' '.join(choices))}" if choices else " -r -F" * (flag in menu.values)
            if flag in _LABEL_FLAGS:
                value = f" -x -a '(cryo labels {flag[2:]} 2>/dev/null)'"
            yield f"{start} -l {flag[2:]}{value} -d {quoted(text)}"


def _powershell(tree: list[Menu]) -> Iterator[str]:
    yield "Register-ArgumentCompleter -Native -CommandName cryo, cryo-vault -ScriptBlock {"
    yield "    param($current, $command, $cursor)"
    yield "    $menus = @{"
    for menu in tree:
        yield f"        '{menu.path}' = '{' '.join(menu.words)}'; '{menu.path}/-' = '{' '.join(menu.flags)}'"
        for flag, choices in menu.values.items():
            yield f"        '{menu.path}/{flag}' = '{' '.join(choices)}'"
    yield "    }"
    yield "    $typed = @($command.CommandElements | Where-Object { $_.Extent.EndOffset -lt $cursor })"
    yield f'    if ("$($typed[-1])" -in {", ".join(map(repr, _LABEL_FLAGS))}) {{'
    yield '        return cryo labels "$($typed[-1])".Substring(2) 2>$null |'
    yield """            Where-Object { $_.StartsWith($current.Trim("'")) } | ForEach-Object {"""
    yield "            $quoting = [Management.Automation.Language.CodeGeneration]"
    yield "            $escaped = $quoting::EscapeSingleQuotedStringContent($_)"
    yield """            if ($_ -match '^\\w[\\w.-]*$') { $_ } else { "'$escaped'" } }"""
    yield "    }"
    yield "    $at = 'cryo'"
    yield '    foreach ($word in $typed) { if ($menus.ContainsKey("$at $word")) { $at = "$at $word" } }'
    yield '    $key = "$at/$($typed[-1])"'
    yield "    if (-not $menus.ContainsKey($key)) { $key = $at + $(if ($current -like '-*') { '/-' }) }"
    yield "    -split $menus[$key] | Where-Object { $_.StartsWith($current) }"
    yield "}"


SCRIPTS = {"bash": _bash, "zsh": _zsh, "fish": _fish, "powershell": _powershell}
