"""Secrets that are recognised by their context: a name or flag before them, a URL, a header or a sentence."""

import re
from collections.abc import Callable
from functools import partial

from cryo_daemon.text.secrets.rule import Rule, Span
from cryo_daemon.text.secrets.values import NAME_ENDING, NameKind, is_placeholder, is_secret_value, name_kind

# Only this many bytes of a value are examined, but all of it is redacted.
_SAMPLE_SIZE = 160

_QUOTE = r"""(?:\\{0,3}["'`])"""
_OPENING = re.compile(rf"(?:[bru@N]|\*\*)?({_QUOTE})".encode())
_QUOTED = {quote: re.compile(rb"(?:[^%c\\\r\n]|\\[^\r\n])*+" % quote) for quote in b"\"'`"}
# A password may hold two-byte letters. Longer letters end it, since their scripts do not use spaces.
_LETTER = rb"[\xc3-\xdf][\x80-\xbf]"
_WORD = re.compile(rb"(?:[^\s\"'`\\\x80-\xff]|%s)*+" % _LETTER)
_FIELD = re.compile(rb"(?:[^\s\"'`\\;,&<\x80-\xff]|%s|[;,&](?![\w ]{1,24}=)(?=\w))*+" % _LETTER)
_PARAMETER = re.compile(rb"[\w.~%+/=:!$*@-]*+")
_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
_NAME = re.compile(rb"[\w-]+")
_IN_CONNECTION_STRING = re.compile(rb"=[^\s;]*; ?$")
_ENVIRONMENT_NAME = re.compile(rb"[A-Z][A-Z0-9_]{3,}")
_TYPE = re.compile(rb"(?:[A-Z][a-z]+)+(?:\[| =|\r?\n|$)")
_SCHEME = re.compile(rb"(?i)(?:bearer|basic|token|bot|digest|negotiate|ntlm|apikey) +")
_CALL = re.compile(rb"[a-z_]+(?:(?:\.\w+)*[(\[]|\.env\.)")
_PLAIN_WORD = re.compile(rb"[A-Z]?[a-z]+(?:[_/-][a-z]+)*")

_LAST_WORD = re.compile(rb"(?m)\S++(?<![:,])[ \t\r]*$")
_BLOCK_OPENER = re.compile(rb"\b(?:for [\w, ]+ in|(?:if|elif|while) (?:not|\w+ (?:not )?in)) \Z")
_BRACKETED = re.compile(rb"(?:%s)([!-~]{4,160}+)" % "«|„|“|‘|「|『".encode())
# A length, a hash's name or a date: `密码 8-16位`, `Passwort SHA256`, `пароль изменён: 12.03.2024`.
_NOT_A_PASSWORD = re.compile(
    rb"(?i)[0-9]{1,2}[-~][0-9]{1,3}|(?:sha|aes|base|pbkdf|argon|utf)-?[0-9]{1,3}[a-z]*"
    rb"|[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{2}[./][0-9]{2}[./][0-9]{4}"
)


def _value(
    data: bytes, start: int, is_secret: Callable[[bytes, bool], bool], unquoted: re.Pattern[bytes] = _FIELD
) -> Span | None:
    """The span of the value at `start`, without quotes, if `is_secret(value, quoted)`."""
    opening = _OPENING.match(data, start)
    pattern = unquoted
    if opening:
        start = opening.end()
        pattern = _QUOTED[opening[1][-1]] if len(opening[1]) == 1 else _WORD
    value = _match(pattern, data, start, start + _SAMPLE_SIZE)
    is_longer = len(value) >= _SAMPLE_SIZE - 1
    if not opening:
        value = value.rstrip(b".,;:)]}>")
    elif not is_longer and not data.startswith(opening[1], start + len(value)):
        # That quote closed a string, as in `input("Password: ")`.
        return None
    if not is_secret(value, bool(opening)):
        return None
    return start, start + len(_match(pattern, data, start, len(data)) if is_longer else value)


def _match(pattern: re.Pattern[bytes], data: bytes, start: int, end: int) -> bytes:
    found = pattern.match(data, start, end)
    return found[0] if found else b""


def _name_at(data: bytes, start: int, end: int) -> tuple[bytes, bytes]:
    """The whole name whose ending is at `start`, and some of what precedes it."""
    behind = data[max(0, start - 80) : start]
    before = behind.rstrip(_NAME_BYTES)
    name = behind[len(before) :] + _match(_NAME, data, start, end)
    return (name[1:] if before.endswith(b"\\") and name[0] in b"nrt" else name), before


def _assignment(wanted: tuple[NameKind, ...], data: bytes, start: int, end: int) -> Span | None:
    name, before = _name_at(data, start, end)
    kind = name_kind(before[-8:] + name if name.lower() == b"key" else name)
    if kind is None or kind not in wanted:
        return None
    if before.endswith(b":") and data[end - 1 : end] == b":":
        # This is one part of an ARN or URN.
        return None
    is_unspaced = data[end - 1 : end] == b"=" and data[end - 2 : end - 1] != b" "
    in_url = is_unspaced and before.endswith((b"?", b"&", b"&amp;"))
    environment = bool(_ENVIRONMENT_NAME.fullmatch(name))
    literal = in_url or (
        is_unspaced and (environment or name.startswith(b"-") or bool(_IN_CONNECTION_STRING.search(before)))
    )
    if data[end - 1 : end] == b">":
        literal = literal or data.find(b"</" + name, end, end + _SAMPLE_SIZE) >= 0
    # `DB_PASSWORD: x` is YAML, as in a Compose file. After a lower-case name, `x` could be a variable.
    if environment and data[end - 2 : end] == b": " and b"_" in name:
        literal = not _TYPE.match(data, end, end + _SAMPLE_SIZE)

    def is_secret(value: bytes, quoted: bool) -> bool:
        if quoted and kind == "password" and (environment or b"phrase" in name.lower()):
            value = value.replace(b" ", b"+")
        return (quoted or not _CALL.match(value)) and is_secret_value(kind, value, literal=quoted or literal)

    return _value(data, end, is_secret, _PARAMETER if in_url else _FIELD)


def _flag(wanted: tuple[NameKind, ...], data: bytes, start: int, end: int) -> Span | None:
    name = _match(_NAME, data, start, end)
    kind = name_kind(name)
    if kind is None or kind not in wanted or data[start - 1 : start] == b"-":
        return None
    if name.startswith((b"--no-", b"--ask-")) or data.startswith(b"-", end):
        return None
    # Manuals say "the --password option", so a plain word counts only in quotes.
    return _value(data, end, lambda value, quoted: is_secret_value(kind, value, literal=quoted), _WORD)


def _argument(data: bytes, start: int, end: int) -> Span | None:
    """A password where a command's syntax leaves no doubt."""
    if data.startswith((b"-", b"/"), end):
        return None
    return _value(data, end, lambda value, _: len(value) > 3 and not is_placeholder(value), _WORD)


def _sql_password(data: bytes, start: int, end: int) -> Span | None:
    # Prose, too, has things "identified by" a quoted name.
    return _argument(data, start, end - 1) if data[start:end].isupper() or b"ass" in data[start:end] else None


def _named_value(data: bytes, start: int, end: int) -> Span | None:
    kind = name_kind(_name_at(data, start, end)[0])
    if kind is None:
        return None
    return _value(data, end, lambda value, _: is_secret_value(kind, value, literal=True))


def _setter(data: bytes, start: int, end: int) -> Span | None:
    return _named_value(data, start + len(data[start:end].rstrip(b"\"', ")) - 1, end)


def _sentence(data: bytes, start: int, end: int) -> Span | None:
    kind: NameKind = "secret" if re.match(rb"(?i)api|secret|access", data[start:end]) else "password"
    return _value(data, end, lambda value, quoted: is_secret_value(kind, value, literal=quoted), _WORD)


def _translated(data: bytes, start: int, end: int) -> Span | None:
    """A password after another language's word for it, as in `пароль: ...` or `密码是...`."""
    cue = data[start:end]
    # Without a colon or the like, quotes say little: `пароль "admin" не подходит` may be about a user.
    assigned = cue.decode(errors="replace").replace("*", "").rstrip().endswith((":", "=", "："))
    if bracketed := _BRACKETED.match(data, end):
        return bracketed.span(1) if is_secret_value("password", bracketed[1], literal=assigned) else None

    def is_secret(value: bytes, quoted: bool) -> bool:
        # A table of translations gives the word for "password" to a name that is the same word.
        is_word = value.lower() == cue[: len(value)].lower()
        return not (is_word or _NOT_A_PASSWORD.fullmatch(value)) and is_secret_value(
            "password", value, literal=quoted and assigned
        )

    return _value(data, end, is_secret, _WORD)


def _alone_on_line(data: bytes, start: int, end: int) -> Span | None:
    """A password on the line after its label. An indented line after `for c in password:` is code."""
    is_code = _BLOCK_OPENER.search(data, max(0, start - 80), start) and data[end - 1 : end] in b" \t"
    is_alone = _LAST_WORD.match(data, end, end + _SAMPLE_SIZE)
    return _translated(data, start, end) if is_alone and not is_code else None


def _authorization(data: bytes, start: int, end: int) -> Span | None:
    scheme = _SCHEME.match(data, end, end + 32)
    if data.startswith(b"AWS4-", end):
        return None

    def is_secret(value: bytes, _: bool) -> bool:
        words = _PLAIN_WORD.fullmatch(value) and len(value) < 24
        code = data[end - 1 : end] in b" =:" and not is_secret_value("secret", value, literal=False)
        return len(value) >= 8 and not (words or (code and not scheme) or is_placeholder(value))

    start = scheme.end() if scheme else end
    # Any quote that opens the header's value is in the cue, so one that stands here closes it.
    return None if _OPENING.match(data, start) else _value(data, start, is_secret, _PARAMETER)


def _token(data: bytes, start: int, end: int) -> Span | None:
    return _value(data, end, lambda value, _: is_secret_value("token", value, literal=True), _PARAMETER)


def _cookie(data: bytes, start: int, end: int) -> Span | None:
    cookies = data.index(b":", start, end) + 1
    cookies = end - len(data[cookies:end].lstrip(b" \"'"))
    values = (pair.partition(b"=")[2] for pair in data[cookies:end].split(b";", 64))
    secret = any(is_secret_value("token", value[:_SAMPLE_SIZE], literal=True) for value in values)
    return (cookies, end) if secret else None


def _url_password(data: bytes, start: int, end: int) -> Span | None:
    password = data.index(b":", start + 3, end) + 1
    return None if is_placeholder(data[password : end - 1][:_SAMPLE_SIZE]) else (password, end - 1)


def _webhook(data: bytes, start: int, end: int) -> Span | None:
    path = data.index(b"/", start, end) + 1
    last = data[data.rindex(b"/", start, end) + 1 : end]
    return None if len(last) < 12 or is_placeholder(last[:_SAMPLE_SIZE]) else (path, end)


def _pgpass(data: bytes, start: int, end: int) -> Span | None:
    line = data[start:end].rstrip()
    password, end = line.split(b":", 4)[4], start + len(line)
    return None if is_placeholder(password[:_SAMPLE_SIZE]) else (end - len(password), end)


# French puts a no-break space before a colon.
_SPACE = "(?:[ \t]|\u00a0|\u202f|\u3000)"
_OPERATOR = r"(?:: ?(?:str|string|String) ?=|:=|=>|[:=>])"
_ASSIGNS = rf"{_QUOTE}?\]?(?:\*\*)?{_SPACE}{{0,8}}{_OPERATOR}(?:\*\* )?{_SPACE}{{0,8}}"
_ASSIGNMENT = rf"(?i){NAME_ENDING}{_ASSIGNS}"
_FLAG = rf"(?i)\B--?[a-z-]*{NAME_ENDING} +"
_NAMES: dict[str, tuple[NameKind, ...]] = {"password": ("password",), "secret": ("secret", "token", "key")}
_PASSWORD_FLAGS = {
    "mysql|mysqldump|mysqladmin|mariadb": "-p",
    "sshpass|(?:docker|podman|az) login|mongo|mongosh": "-p +",
    "redis-cli": "-a +",
    "sqlcmd|bcp": "-P +",
    "curl": r"""(?:-u|--user) +["']?[\w.@-]+:""",
}


def _any_case(words: str) -> str:
    """RE2 reads bytes here, so it folds the case of ASCII letters only."""
    forms = (form for word in words.split("|") for form in (word, word.capitalize(), word.upper()))
    return f"(?:{'|'.join(dict.fromkeys(forms))})"


_PASSWORD_WORDS = _any_case(
    "пароль|пароля|паролем|passwort|kennwort|contraseña|contrasena|mot de passe|senha|palavra-passe"
    "|wachtwoord|hasło|heslo|lösenord|passord|adgangskode|salasana|jelszó|parola|şifre|şifrem|κωδικός"
    "|kata sandi|mật khẩu|密码|密碼|口令|パスワード|暗証番号|비밀번호|패스워드|รหัสผ่าน|पासवर्ड"
    "|كلمة المرور|كلمة السر|رمز عبور|סיסמה"
)
# "For the router", "is", and the particles that Chinese, Japanese and Korean join to the word.
_OF = "от|для|к|für|vom|zum|de|del|para|du|pour|do|da|voor|di|per"
_IS = "это|—|–|-|ist|lautet|es|est|é|è|is|to|je|är|er|on|adalah|là|คือ|هي|היא"
_JOINED_IS = "就是|是|为|為|改为|改成|设为|设置为|は|を|는|은"
_COLON = rf"""(?:["']|\*\*)?{_SPACE}?(?::|=|：)(?:\*\*)?"""
_QUALIFIER = r"""(?: [^\s:="'`]+){1,3}?"""
_TRANSLATED = (
    rf"{_PASSWORD_WORDS}(?:(?: (?:{_OF}){_QUALIFIER})?(?:{_SPACE}(?:{_IS})(?:{_COLON}|{_SPACE})|{_COLON})"
    rf"|(?:{_JOINED_IS})(?:{_COLON})?)?{_SPACE}*"
)
# This is a rule of its own, because in `пароль X логин: Y` the qualifier is the password.
_QUALIFIED = rf"(?:{_PASSWORD_WORDS}|(?i:password (?:for|of))){_QUALIFIER}{_COLON}{_SPACE}*"
_ON_NEXT_LINE = rf"(?:{_PASSWORD_WORDS}|(?i:password))(?:{_QUALIFIER})?{_COLON}[ \t\r]*\n\s*(?:```\w*\s+)?"

RULES = [
    Rule(
        "webhook",
        r"(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks"
        r"|\.webhook\.office\.com/webhookb2|hooks\.zapier\.com/hooks)/[\w@/-]*\w",
        _webhook,
    ),
    Rule("url-password", r"""://[^\s:/"'<>\[\\]*:[^\s/"'<>\\]+@""", _url_password),
    Rule("authorization", rf"(?i)authorization{_QUOTE}?\]? ?[:=,] ?{_QUOTE}?", _authorization),
    Rule("authorization", r"\b[Bb]earer ", _token),
    Rule("cookie", r"""(?i)cookie["']?: ?["']?[\w.-]+=[^\r\n"'\\]+""", _cookie),
    *(
        Rule(kind, cue, partial(locate, names))
        for kind, names in _NAMES.items()
        for cue, locate in ((_ASSIGNMENT, _assignment), (_FLAG, _flag))
    ),
    Rule(
        "secret",
        r"""(?i)(?:setx(?: /m)? +|(?:SetEnvironmentVariable|putenv|setenv|define)\( ?["'])"""
        r"""\w+(?:["'], ?| +)""",
        _setter,
    ),
    Rule("secret", r"(?i)[?&;](?:sig|signature|x-amz-signature|x-goog-signature|sessionid)=", _token),
    *(
        # In one shared pattern, a command without its flag would be searched again after every match.
        Rule("password", rf"\b(?:{commands})(?: +[^\s|;&]+)*? +{flag}", _argument)
        for commands, flag in _PASSWORD_FLAGS.items()
    ),
    Rule(
        "password",
        r"(?i)ConvertTo-SecureString +(?:-String +)?|\bnet +user +[\w.-]+ +|\s/(?:pass|password|rp):"
        r"|\bnet +use +\S+ +(?:\S+ +)?/user:\S+ +|\bmachine +\S+\s+login +\S+\s+password +",
        _argument,
    ),
    Rule("password", r"""(?i)\b(?:identified by|(?:with|encrypted|login) password) +["']""", _sql_password),
    Rule(
        "secret",
        # Kubernetes and .NET configuration, which keep the name and the value apart.
        rf"""(?i){NAME_ENDING}["']?,?\s+["']?value["']?[:=] ?""",
        _named_value,
    ),
    Rule(
        "password",
        r"(?m)^(?:[\w.-]*[a-z.][\w.-]*|\*):(?:[0-9]{4,5}|\*):[a-zA-Z_*][\w-]*:[\w.*-]+:\S+\r?$",
        _pgpass,
    ),
    Rule(
        "password",
        r"(?i)(?:pass(?:word|phrase|code)|api key|secret key|access token)"
        r"(?: (?:for|to|of|on)(?: [\w.@-]+){1,3})? (?:is|was)(?: now| set to)?:? +"
        r"|(?:set|changed?) (?:the |my )?password to +",
        _sentence,
    ),
    Rule("password", _TRANSLATED, _translated),
    Rule("password", _QUALIFIED, _translated),
    Rule("password", _ON_NEXT_LINE, _alone_on_line),
]
