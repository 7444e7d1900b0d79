"""Redacts the strings of a JSON text in place, so that its layout, numbers and repeated keys survive."""

import itertools
import json
import re
from collections.abc import Callable

from cryo_daemon.text.secrets.values import NAME_ENDING, is_secret_value, name_kind

STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_STRING_OR_PIN = re.compile(rf"{STRING.pattern}|(?<![\w.+-])[0-9]{{4,}}+(?![.eE])")
_COLON = re.compile(r"\s*+:")
_SECRET_NAME = re.compile(rf"(?im){NAME_ENDING}$|authorization$|cookie$")
_SECRET_WORD = re.compile("pass|pwd|secret|token|key|credential|auth|cookie")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_JSON_START = re.compile(r'\s*+[{\["]')
_BATCH_SIZE = 256


def is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        json.loads(text, parse_int=len, object_pairs_hook=len)  # The values are not kept.
    except (ValueError, RecursionError):
        return False
    return True


def strings_to_scan(text: str, may_match: Callable[[str], bool]) -> set[str]:
    """The strings that need a closer look. If there are none, the text holds no secret.

    They are judged in batches, because a scan of each short string would cost far more.
    """
    matches, found = STRING.finditer(text), set[str]()
    while batch := [match[0] for match in itertools.islice(matches, _BATCH_SIZE)]:
        strings: list[str] = json.loads(f"[{','.join(batch)}]")
        names = "\n".join([string[-24:] for string in strings if len(string) < 128])
        if _SECRET_NAME.search(names) or may_match("\n".join(strings)):
            found.update(strings)
        else:
            found.update(filter(_JSON_START.match, strings))
    return found


def redact_strings(text: str, redact: Callable[[str, str], str]) -> str:
    """Replaces each string by `redact(name, string)`, where `name` is what the JSON calls it, or ""."""
    name = previous = ""

    def replace(match: re.Match[str]) -> str:
        nonlocal name, previous
        string: str = json.loads(match[0]) if "\\" in match[0] else match[0].strip('"')
        if _COLON.match(text, match.end()):
            # {"name": "DB_PASSWORD", "value": ...} names its value as a key would.
            name = previous if string == "value" and previous else string
            redacted = redact("", string)
        else:
            # In a list of arguments, a flag names the value that follows it.
            redacted = redact(previous if previous.startswith("--") and not name else name, string)
            name, previous = "", string
        if redacted == string:
            return match[0]
        return json.dumps(redacted, ensure_ascii=bool(_LONE_SURROGATE.search(redacted)))

    redacted = _STRING_OR_PIN.sub(replace, text)
    return text if redacted == text else redacted


def secret_names(strings: list[str]) -> list[str]:
    """Those that would make the value after them a secret. Most fail the first, quick test."""
    return [name for name in strings if _SECRET_WORD.search(name[-24:].casefold()) and _names_a_secret(name)]


def _names_a_secret(name: str) -> bool:
    return _SECRET_NAME.search(name[-24:]) is not None


def kind_by_name(name: str, value: str) -> str | None:
    """The kind of secret that `value` is, given what it is called."""
    if not _names_a_secret(name):
        return None
    sample = value[:160].encode(errors="replace")
    if name.lower().endswith(("authorization", "cookie")):
        secret = any(is_secret_value("secret", word, literal=True) for word in sample.split()[-1:])
        return ("cookie" if name.lower().endswith("cookie") else "authorization") if secret else None
    kind = name_kind(name.encode(errors="replace"))
    if kind == "password":
        sample = sample.replace(b" ", b"+")
    if kind is None or value.startswith("--") or not is_secret_value(kind, sample, literal=True):
        return None
    return "password" if kind == "password" else "secret"
