"""Tells a secret from the names, placeholders and code that stand in the same places."""

import re
from typing import Literal

NameKind = Literal["password", "secret", "token", "key"]

# The last word of a secret's name, and what may trail it. Both RE2 and `re` read this.
NAME_ENDING = (
    r"(?:pass(?:word|wd|phrase|code)?|pwd|secret|token|key|credentials?|auth)"
    r"(?:[_-]?(?:[0-9]{1,2}|base|value|prod|production|live|dev|test|staging|old|new))?"
)

_ENDING = re.compile(rf"(?i)({NAME_ENDING})$".encode())
_KEY_OWNER = re.compile(
    rb"(?i)(?:api|secret|access|private|signing|encryption|master|licen[cs]e|account|auth|client|app"
    rb"|subscription|service|shared|session|consumer|admin|hmac|jwt|aes)[_. -]?$"
)
_NOT_A_CREDENTIAL = re.compile(
    rb"(?i)(?:page|next|continuation|starting|cancell?ation|idempotency|lock|public|pub|[be]os|pad)[_-]?$"
)
_PLACEHOLDER = re.compile(
    rb"""(?ix)
      ^[<\[{(] | ^\$[{(] | ^\$(?:env:)?[a-z_]+[0-9]?$ | ^%[a-z_(]+[%)]?s?$ | ^%s\b
    | \{\{ | \$\{ | ^\#\{ | \{[a-z_.]*\}
    | (?:^|[^a-z])(?:your|insert|replace|enter|placeholder|redacted|dummy|todo) | [_-]here$
    | ^[au]rn: | ^[0-9]{1,3}(?:\.[0-9]{1,5}){3,}$ | ^!?[01],
    | xxx | \*\*\* | \.\.\. | \xe2\x80[\xa2\xa6]
    | ^(?:(?:my|the|a|some|new|old|db|user|test|fake|example|api|access|auth|client|app|private)[_.-]?){0,3}
       (?:pass(?:word|wd|phrase)?|pwd|secret|token|key|secret[_-]?key)$
    | ^(?:true|false|null|none|nil|undefined|string|str|text|required|optional|include|omit|same-origin)$
    """
)
_VARIABLE = re.compile(rb"\$?[A-Z]+(?:_[A-Z]+[0-9]{0,2})+")
_LOCATION = re.compile(
    rb"(?:~|\.\.?|\$\w+)?/[\w.@-]+(?:/[a-z_.-]+(?:[/.]|$)|$)|/(?:home|Users)/|[A-Za-z]:[\\/]|[a-z]+://"
    rb"|[\w./-]+\.(?:json|pem|key|txt|ya?ml|p12|crt)$"
)
_EXPRESSION = re.compile(rb"[!&*@$:-]{0,2}[A-Za-z_]\w*(?:[(\[<]|(?:\??\.|->|::)[A-Za-z_]|=$)")
_WORD = re.compile(rb"[A-Z]?[a-z]{3,}|(?<![A-Za-z0-9])[A-Z]{3,}(?![a-z])")
_HEX = re.compile(
    rb"(?<![A-Za-z0-9])(?:0x)?(?:[0-9a-f]{4,}|[0-9A-F]{4,})(?![A-Za-z0-9])|[0-9a-f]{8,}|[0-9]{4,}"
)
_SYLLABLE = re.compile(rb"(?i)[aeiouy]")
_DIGIT = re.compile(rb"[0-9]")
_SYMBOL = re.compile(rb"[!@#$%^&*+~?]")
_NAMED_AFTER_A_SECRET = re.compile(rb"(?i)[a-z_]*(?:pass|pwd|secret|token|key)[a-z_]*[0-9]?")


def name_kind(name: bytes) -> NameKind | None:
    """What a variable, flag or key of this name would hold; None if nothing secret."""
    ending = _ENDING.search(name[-24:])
    if not ending:
        return None
    word = ending[1].lower()
    owner = name[: -len(word)][-24:]
    joined = owner[-1:].isalpha() and not (owner[-1:].islower() and ending[1][:1].isupper())
    if word.startswith((b"passw", b"passp", b"passc")):
        return "password"
    if word.startswith((b"pass", b"pwd")):
        # Not `bypass`, `OLDPWD`, or the outcome of a test.
        bare = not owner and word.startswith(b"pass")
        return "token" if bare else None if joined and owner.lower() != b"db" else "password"
    if word.startswith(b"secret") or (word.startswith(b"key") and _KEY_OWNER.search(owner)):
        return "secret"
    if _NOT_A_CREDENTIAL.search(owner):
        return None
    if word.startswith(b"key"):
        return None if joined else "key"
    return "token"


def is_placeholder(value: bytes) -> bool:
    """Whether it only stands for a secret: `<password>`, `$TOKEN`, `your-key`, the path of a key file."""
    if _PLACEHOLDER.search(value) or _VARIABLE.fullmatch(value):
        return True
    return bool(_LOCATION.match(value)) and not (value.startswith(b"/") and looks_random(value))


def looks_random(value: bytes) -> bool:
    """Whether it mixes cases and digits, and words and numbers make up little of it."""
    if value == value.lower() or value == value.upper() or not _DIGIT.search(value):
        return False
    if len(value.translate(None, b"-_/+")) < 0.8 * len(value):
        return False
    return _share_of_words(value) + sum(map(len, _HEX.findall(value))) / len(value) < 0.55


def is_secret_value(kind: NameKind, value: bytes, *, literal: bool) -> bool:
    """Whether a value given to a name of that kind is the secret itself.

    `literal` says that it cannot be code: it is quoted, or set in an environment or a URL.
    """
    return _could_be(kind, value) and (literal or _cannot_be_code(value)) and not is_placeholder(value)


def _could_be(kind: NameKind, value: bytes) -> bool:
    if len(value) < 4 or b" " in value:
        return False
    if kind == "password":
        return value.isascii() or bool(_DIGIT.search(value))
    if not value.isascii():
        return False
    if kind == "secret":
        return len(value) >= 8
    if kind == "token":
        return len(value) >= 12 and _share_of_words(value) < (0.75 if _DIGIT.search(value) else 0.5)
    return len(value) >= 20 and looks_random(value)


def _cannot_be_code(value: bytes) -> bool:
    if _EXPRESSION.match(value) or _NAMED_AFTER_A_SECRET.fullmatch(value):
        return looks_random(value) and len(value) >= 16 and b"(" not in value
    return len(value) >= 6 and bool(_DIGIT.search(value) or _SYMBOL.search(value, 1, len(value) - 1))


def _share_of_words(value: bytes) -> float:
    return sum(len(word) for word in _WORD.findall(value) if _SYLLABLE.search(word)) / len(value)
