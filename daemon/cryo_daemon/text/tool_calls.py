"""What a tool call does, and whether its result says that it failed, whichever client made it.

A tool's name decides the kind of action, and the subject is the first argument with one of the usual names.
A call that does not fit is of the kind "other". The index stores some of this, so raise `VERSION` whenever a
call or a result comes to be read differently.
"""

import contextlib
import functools
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from cryo_protocol.activity import StepKind

VERSION = 1

# In lower case, without underscores or a name space.
_TOOLS: dict[StepKind, str] = {
    "command": "bash shell powershell exec execcommand shellcommand localshell localshellcall "
    "runshellcommand runcommand runcommands runterminalcmd runterminalcommand runinterminal "
    "executecommand terminal",
    "read": "read readfile view viewfile notebookread viewimage",
    "edit": "edit multiedit write notebookedit create replace editfile writefile createfile deletefile "
    "applypatch patch strreplace searchreplace writetofile replaceinfile replacefilecontent applydiff editor "
    "multireplacefilecontent replacestringinfile inserteditintofile texteditor strreplaceeditor "
    "strreplacebasededittool",
    "search": "grep glob find ls rg list listdir listdirectory listfiles grepsearch filesearch searchfiles "
    "searchfilecontent codebasesearch semanticsearch findbyname findpath websearch websearchcall "
    "googlewebsearch",
    "subagent": "task agent spawnagent invokeagent runsubagent newtask",
}
_KINDS = {name: kind for kind, names in _TOOLS.items() for name in names.split()}
_PATH = ("filepath", "path", "absolutepath", "targetfile", "notebookpath", "relativeworkspacepath")
_SUBJECTS: dict[StepKind, tuple[str, ...]] = {
    "command": ("command", "cmd", "commandline", "commands"),
    "read": _PATH,
    "edit": _PATH,
    "search": ("pattern", "query", "regex", "globpattern", "dirpath", "directorypath", "path"),
    "subagent": ("description", "taskname", "prompt", "message"),
    "other": ("description", "subject", "title", "url", "query", "skill", "name", "id", "taskid", *_PATH),
}
_MAX_PATH = 4096
_OLD = ("oldstring", "oldstr", "oldtext", "targetcontent")
_NEW = (
    "newstring", "newstr", "newtext", "replacementcontent", "newsource",
    "content", "contents", "filetext", "codecontent", "codeedit", "code",
)  # fmt: skip

_XML_ARGUMENT = re.compile(r"(?s)<(path|command|regex|content|diff)>(.*?)(?:</\1>|\Z)")
_SEARCH_REPLACE = re.compile(r"(?ms)^[-<]{3,} SEARCH\n(.*?)(?:^={3,}\n(.*?)(?:^[+>]{3,} REPLACE|\Z)|\Z)")
_PATCH_START = "*** Begin Patch"
_PATCHED_FILE = re.compile(r"(?m)^\*\*\* (?:Add|Update|Delete) File: (.+)\n?")
_MOVED_TO = re.compile(r"\*\*\* Move to: (.+)")
_PATCH_COMMAND = re.compile(r"(?:cd (\S+) && )?apply_?patch\b")
# Codex's models call tools from JavaScript, as in `await tools.exec_command({cmd: "ls"})`.
_JS_STRING = r"""(["'`])((?:\\.|(?!\1)[^\\])*+)\1"""
_SCRIPTED = re.compile(rf"""(?s)(?:\b(?:cmd|command)["']?\s*:\s*|(?=.\*\*\* Begin Patch)){_JS_STRING}""")
_JS_ESCAPE = re.compile(r"""\\([nt\\"'`$])""")
_ABSOLUTE = re.compile(r"[/~]|[A-Za-z]:/")

# Clients write a command's status before its output or after it, so only the ends of a result are read.
_EDGE = 300
_STATUS_BEFORE = re.compile(
    r"(?:Error: )?(?:(?:Chunk ID|Wall time): .*\n)*"
    r"(?:Exit code:?|Process exited with code|Command failed with exit code) (-?\d{1,10})\b"
)
_STATUS_AFTER = re.compile(
    r'(?:\nExit Code: |exited with (?:exit )?code |"exit_code": ?)(-?\d{1,10})'
    r'(?:>|,"duration_seconds":[\d.]+\}\}|\}\}|(?:\n(?:Signal|Background PIDs|Process Group PGID): .*)*)'
    r"\s*(?:</untrusted_context>\s*)?\Z"
)
_REFUSED = re.compile(
    r"""<tool_use_error>|\{"error":|The user (?:doesn't want to|rejected|denied)|\[Request interrupted"""
    r"|Permission to use .{1,200} denied|Claude requested permissions|apply_patch verification failed"
    r"|(?:exec command|patch) rejected|aborted by user|unsupported call|E(?:NOENT|ACCES|ISDIR|PERM): "
)
# The result of an edit is the client's own sentence. That of a read or a command may start with anything.
_EDIT_FAILED = re.compile(r"Error\b|Failed to|Could not|File has (?:not )?been|String to replace not found")


class Action(NamedTuple):
    kind: StepKind
    subject: str
    # An edit is given as pairs of old and new text, or as the lines of a patch.
    replacements: tuple[tuple[str, str], ...] = ()
    patch: str = ""


class Outcome(NamedTuple):
    failed: bool
    exit_status: int | None = None


def actions_of(name: str, arguments: str) -> list[Action]:
    """At least one. A patch gives one for each file, and a script one for each command in it."""
    kind, fields = _KINDS.get(_plain(name[-100:]), "other"), _fields(arguments)
    if kind == "edit" and _PATCH_START in arguments and not _first(fields, _PATH):
        patch = _first(fields, ("input", "patch", "patchtext")) or arguments
        return list(_patched(patch, "")) or [Action("other", "")]
    if kind == "command" and not fields:
        found = _scripted(arguments) if _plain(name[-100:]) == "exec" else [Action(kind, arguments)]
        return list(found) or [Action("other", arguments)]
    if kind == "edit" and fields.get("command") == "view":
        kind = "read"
    subject = _first(fields, _SUBJECTS[kind])
    if kind == "command":
        subject = subject or next((_joined(fields[key], key) for key in _SUBJECTS[kind] if key in fields), "")
        if patch_command := _PATCH_COMMAND.match(subject):
            folder = full_path(patch_command[1] or "", _first(fields, ("workdir",)))
            return list(_patched(subject, folder)) or [Action(kind, subject)]
    if not subject or (kind in ("read", "edit") and len(subject) > _MAX_PATH):
        return [Action("other", "")]
    return [Action(kind, subject, tuple(_replacements(fields)) if kind == "edit" else ())]


def outcome_of(kind: StepKind, result: str) -> Outcome:
    start = result[:_EDGE]
    if kind in ("command", "edit") and (
        status := _STATUS_BEFORE.match(start) or _STATUS_AFTER.search(result[-_EDGE:])
    ):
        return Outcome(int(status[1]) != 0, int(status[1]))
    return Outcome(bool(_REFUSED.match(start) or (kind == "edit" and _EDIT_FAILED.match(start))))


def full_path(path: str, folder: str | None) -> str:
    """With forward slashes. A relative path is taken to be in `folder`, if that is absolute."""
    path, folder = path.replace("\\", "/"), (folder or "").replace("\\", "/")
    if _ABSOLUTE.match(folder) and not _ABSOLUTE.match(path):
        path = f"{folder.rstrip('/')}/{path}"
    return posixpath.normpath(path) if path else ""


def is_absolute(path: str) -> bool:
    return _ABSOLUTE.match(path) is not None


@functools.lru_cache(1024)
def _plain(name: str) -> str:
    """Another program's `create` or `search` is not ours to interpret, so MCP's tools keep their prefix."""
    if not name.startswith("mcp"):
        name = re.split(r"\.|__", name)[-1].removesuffix("_v2")
    return name.replace("_", "").replace("-", "").lower()


def _fields(arguments: str) -> dict[str, Any]:
    if arguments.startswith("<"):  # Cline's older calls.
        return {name: value.strip("\n") for name, value in _XML_ARGUMENT.findall(arguments)}
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return _by_plain_name(msgspec.json.decode(arguments))
    return {}


def _by_plain_name(value: object) -> dict[str, Any]:
    return (
        {key.replace("_", "").lower(): one for key, one in value.items()} if isinstance(value, dict) else {}
    )


def _first(fields: dict[str, Any], names: Iterable[str]) -> str:
    return next((value for name in names if isinstance(value := fields.get(name), str) and value), "")


def _joined(words: object, name: str) -> str:
    """A command that was given as a list, without the shell that only wraps it."""
    if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
        return ""
    if len(words) == 3 and words[1] in ("-c", "-lc", "-Command"):
        return str(words[2])
    return "\n".join(words) if name == "commands" or words[:1] == ["apply_patch"] else shlex.join(words)


def _replacements(fields: dict[str, Any]) -> Iterator[tuple[str, str]]:
    several = fields.get("edits") or fields.get("replacementchunks")
    for one in map(_by_plain_name, several) if isinstance(several, list) else [fields]:
        if blocks := _SEARCH_REPLACE.findall(_first(one, ("diff",))):
            yield from blocks
        else:
            yield _first(one, _OLD), _first(one, _NEW)


def _patched(patch: str, folder: str) -> Iterator[Action]:
    pieces = _PATCHED_FILE.split(patch.partition("\n*** End Patch")[0])
    for path, lines in zip(pieces[1::2], pieces[2::2], strict=True):
        if moved := _MOVED_TO.match(lines):
            yield Action("edit", full_path(path.strip(), folder))
            path = moved[1]
        yield Action("edit", full_path(path.strip(), folder), patch=lines)


def _scripted(script: str) -> Iterator[Action]:
    for _, literal in _SCRIPTED.findall(script) if "tools." in script else ():
        text = _JS_ESCAPE.sub(lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), literal)
        is_patch = text.startswith(_PATCH_START) or _PATCH_COMMAND.match(text)
        yield from _patched(text, "") if is_patch else [Action("command", text)]
