"""Given a pasted error, finding where it occurred before and what was run and edited next.

1. The paste is looked for whole, and then by its rarest error line. Line numbers, addresses and durations
   differ from run to run, so they are ignored.
2. An occurrence counts if the user pasted it or a call gave it. A file that was read, or searched, does not.
3. The steps after it are followed until the same command runs without the error, or the window ends.
"""

import re

import numpy as np

from cryo_daemon.index.terms import Term, literal_terms
from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import ROLE_BITS
from cryo_daemon.text import words
from cryo_daemon.vault.activity.commands import check_limit, docs_with
from cryo_daemon.vault.activity.files import turn_at
from cryo_daemon.vault.activity.steps import address_of, chosen_docs, shortened, steps_at, time_order
from cryo_daemon.vault.core.call_table import MAX_RESULT_DISTANCE, NOT_OWN
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query.listing import NO_FILTERS
from cryo_protocol.activity import Fix, Step, Turn
from cryo_protocol.archive import Filters
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import ROLES, Message

_MAX_PASTE, _MAX_LINES_TRIED, _MAX_TERMS = 20_000, 20, 24
# For each form of the error, how many of the newest candidates are read.
_MAX_CANDIDATES = 300
# How many messages after an error are looked at, and how many of their steps are given.
_WINDOW, _MAX_STEPS = 150, 10
_TEXT_LENGTH = 300

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_VARYING = re.compile(r"0x[0-9a-f]+|(?<=[:(,])\d+|(?<=line )\d+|(?<!\d)\d+\.\d+|\d{5,}")
_ERROR_WORDS = re.compile(
    r"(?i)error|exception|panic|fatal|fail|undefined|cannot|can't|not found|denied|invalid"
)
_FILE_AND_LINE = re.compile(r"^\S{1,300}(?::\d+|\(\d+,\d+\)):? ")
# What only redirects or trims a command's output.
_REDIRECTION = re.compile(r" 2>&1| \| *(?:head|tail|grep|tee)\b.*")


def fixes_for(reader: Reader, error: str, filters: Filters = NO_FILTERS, *, limit: int = 3) -> list[Fix]:
    """Those that end with the command passing come first, then the closest match, then the newest."""
    check_limit(limit)
    paste = _COLOUR.sub("", error[-_MAX_PASTE:]).strip()
    if not _terms(paste):
        raise BadInput("Give the error message, or a few words from it.")
    fixes: list[Fix] = []
    _collect(reader, paste, _candidates(reader, paste, filters), fixes, limit)
    tried = [(_candidates(reader, line, filters), line) for line in _error_lines(paste)]
    # The best of them is the rarest that occurs at all.
    for docs, line in sorted(tried, key=lambda pair: (len(pair[0]), -len(pair[1]))):
        if _collect(reader, line, docs, fixes, limit):
            break
    return sorted(fixes, key=lambda fix: (not fix.resolved, not fix.steps))[:limit]


def _error_lines(paste: str) -> list[str]:
    """The lines that report a fault, with and without the place in a file that they start with."""
    lines = [" ".join(line.split()) for line in paste.splitlines()]
    errors = [line for line in lines if _is_error_line(line)][-_MAX_LINES_TRIED:] or [max(lines, key=len)]
    forms = dict.fromkeys(form for line in errors for form in (line, _FILE_AND_LINE.sub("", line)))
    return [form for form in forms if form != paste and len(_terms(form)) > 1]


def _is_error_line(line: str) -> bool:
    return bool(_ERROR_WORDS.search(line) or _FILE_AND_LINE.match(line.strip()))


def _normalised(text: str) -> str:
    return _VARYING.sub("0", " ".join(words.fold(_COLOUR.sub("", text)).split()))


def _terms(text: str) -> list[Term]:
    terms = literal_terms(" ".join(words.fold(text).split()), whole_words=False)
    stable = [term for term in terms if not re.match(r"\d|.*(?:\d{5}|\d$|0x)", term.text)]
    # A lone code such as TS2345 has nothing else to go by.
    return sorted(stable or terms, key=lambda term: -len(term.text))[:_MAX_TERMS]


def _candidates(reader: Reader, text: str, filters: Filters) -> Array:
    """The prompts and results that may have the text, oldest first."""
    docs = docs_with(reader, _terms(text))
    flags = reader.snapshot.catalog.flags[docs]
    docs = docs[
        np.isin(flags & ROLE_BITS, [ROLES.index("user"), ROLES.index("tool")]) & (flags & NOT_OWN == 0)
    ]
    docs = docs[chosen_docs(reader, docs, filters)]
    found: Array = docs[time_order(reader, docs)]
    return found


def _collect(reader: Reader, text: str, docs: Array, fixes: list[Fix], limit: int) -> bool:
    """Adds to `fixes` until `limit` of them are resolved. Returns whether the text occurs at all."""
    wanted, occurs = _normalised(text), False
    by_session: dict[str, list[int]] = {}
    for doc in docs[::-1][:_MAX_CANDIDATES].tolist():
        id, number = address_of(reader, doc)
        by_session.setdefault(id, []).append(number)
    for id, numbers in by_session.items():
        if sum(fix.resolved for fix in fixes) >= limit:
            return True
        messages = reader.messages_at(reader.conversation(id), sorted(numbers))
        with_error = {one.number or 0: one for one in messages if wanted in _normalised(_text_of(one))}
        for number, message in with_error.items():
            if any(fix.session.id == id and _covers(fix, number) for fix in fixes):
                occurs = True
            elif fix := _fix(reader, id, message, text, set(with_error)):
                occurs = True
                fixes.append(fix)
    return occurs


def _covers(fix: Fix, number: int) -> bool:
    """An error that recurs before it is fixed is the same error."""
    end = fix.steps[-1].number if fix.resolved else fix.error.number + _WINDOW
    return fix.error.number <= number <= end


def _text_of(message: Message) -> str:
    return "\n".join([message.content, *(output.content for output in message.tool_outputs or ())])


def _fix(reader: Reader, id: str, message: Message, text: str, with_error: set[int]) -> Fix | None:
    number, flags = message.number or 0, reader.conversation(id).flags
    near = reader.numbers(
        id, hidden=True, branches=True, first=number - MAX_RESULT_DISTANCE, last=number + _WINDOW
    )
    near = sorted(one for one in near if not flags[one] & NOT_OWN)
    cause = None
    if message.role == "tool":
        earlier = steps_at(reader, id, [one for one in near if one < number])
        cause = next((step for step in reversed(earlier) if step.result_number == number), None)
        if cause is None or not (cause.kind == "command" or cause.failed):
            return None
    later = [
        step
        for step in steps_at(reader, id, [one for one in near if one > number])
        if step.kind == "command" or (step.kind == "edit" and not step.failed)
    ]
    said = reader.numbers(id, first=number + 1, last=later[0].number if later else number + _WINDOW)
    reply = next((one for one in said if flags[one] & ROLE_BITS == ROLES.index("model")), None)
    fix = Fix(
        reader.summarise(reader.conv(id)),
        Turn(number, message.role, _matching_line(_text_of(message), text)),
        message.created_at,
        cause,
        turn_at(reader, id, reply, _TEXT_LENGTH) if reply else None,
        later[:_MAX_STEPS],
    )
    for at, step in enumerate(later):
        if (
            cause
            and _is_rerun(step, cause)
            and not step.failed
            and step.result_number not in {None, *with_error}
        ):
            kept = later[: min(at, _MAX_STEPS - 1)]
            fix.steps, fix.resolved, fix.steps_left_out = [*kept, step], True, at - len(kept)
            break
    return fix


def _is_rerun(step: Step, cause: Step) -> bool:
    """Also if other commands are chained to it."""
    old, new = (
        {_REDIRECTION.sub("", part).strip() for part in one.subject.split("&&")} for one in (cause, step)
    )
    return step.kind == cause.kind == "command" and old <= new


def _matching_line(found: str, text: str) -> str:
    lines = text.splitlines()
    wanted = _normalised(
        next((line for line in reversed(lines) if _is_error_line(line)), max(lines, key=len))
    )
    line = next((line for line in found.splitlines() if wanted in _normalised(line)), text)
    return shortened(_COLOUR.sub("", line).strip(), _TEXT_LENGTH)
