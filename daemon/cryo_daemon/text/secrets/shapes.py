"""Secrets that are recognised by their format: vendors' keys, private keys, and long random tokens."""

import re

from cryo_daemon.text.secrets.rule import Rule, Span
from cryo_daemon.text.secrets.values import looks_random

_B62 = "[A-Za-z0-9]"
_B64URL = "[A-Za-z0-9_-]"

# Each pattern ends in an unbounded repeat, so that no part of a longer key is left.
_VENDORS = {
    "anthropic-key": rf"sk-ant-{_B64URL}{{20,}}",
    "api-key": rf"sk-{_B64URL}{{20,}}|(?:gsk_|xai-|pplx-|r8_|nvapi-|tvly-|pcsk_|lsv2_){_B64URL}{{30,}}",
    "stripe-key": rf"(?:[sr]k_(?:live|test)|whsec)_{_B62}{{16,}}",
    "aws-key": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16,}",
    "google-key": rf"AIza{_B64URL}{{30,}}|(?:GOCSPX-|ya29\.|1//0){_B64URL}{{24}}[A-Za-z0-9_.-]*{_B64URL}",
    "github-token": rf"gh[pousr]_{_B62}{{30,}}|github_pat_\w{{30,}}",
    "gitlab-token": rf"gl(?:pat|dt|rt|ptt|cbt|oas)-{_B64URL}{{20,}}",
    "npm-token": rf"npm_{_B62}{{30,}}",
    "pypi-token": rf"pypi-AgE{_B64URL}{{30,}}",
    "huggingface-token": rf"hf_{_B62}{{30,}}",
    "slack-token": r"(?:xox[abeoprs]|xapp)-[0-9][A-Za-z0-9-]{9,}",
    "discord-token": rf"[MNO][DTjz]{_B64URL}{{22,26}}\.{_B64URL}{{6}}\.{_B64URL}{{27,}}",
    "telegram-token": rf"(?:bot)?[0-9]{{8,10}}:AA{_B64URL}{{30,}}",
    "sendgrid-key": rf"SG\.{_B64URL}{{20,}}\.{_B64URL}{{30,}}",
    "age-key": r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    "service-token": (
        r"(?:do[opr]_v1_|shp(?:at|ca|pa|ss)_|dapi|sbp_)[0-9a-f]{32,}"
        r"|(?:dckr_pat_|lin_api_|ntn_|hv[sb]\.|sntry[su]_|glsa_|tskey-|ATATT3|PMAK-|figd_|dp\.pt\.)"
        rf"{_B64URL}{{24,}}"
    ),
    "jwt": rf"eyJ{_B64URL}{{8,}}\.{_B64URL}{{2,}}(?:\.{_B64URL}+)+",
}

_AFTER_AN_ESCAPE = re.compile(rb"(?:\\[nrt]|%[0-9A-F]{2}|\\u[0-9a-fA-F]{4}|\[[0-9;]*m)$")
_WORDS_OR_FILLER = re.compile(rb"[a-z]{1,14}(?:[_-]+(?:[a-z]{1,14}|[0-9]{1,4}))+$|.{0,12}?(?:x{8}|X{8})")
_AZURE_LEAD = re.compile(rb"[\w.~-]*\Z")

_KEY_LINE = re.compile(rb"[A-Za-z0-9+/]{40}")
_ONLY_KEY_LINES = re.compile(rb"(?:\s|\\[nr])*+[A-Za-z0-9+/](?:[A-Za-z0-9+/=\s]|\\[nr])*+")
_KEY_END = re.compile(rb"-----END [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----")
_TRUNCATED_KEY = re.compile(
    rb"(?:(?:\s|\\[nr])++(?:[A-Za-z0-9+/=]{16,}+"
    rb"|(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,80}))++"
)

_TOKEN_BYTES = bytes(bytes([byte]).isalnum() or byte in b"+/_-" for byte in range(256))
_LONG_RUN = b"\1" * 40
_PUBLIC_BEFORE = re.compile(
    rb"(?:base64,|\bh1:|(?i:sha\d{1,3})[:=]|(?:ssh-(?:rsa|dss|ed25519)|ecdsa-sha2-nistp\d+) |/ipfs/)$"
)
# Subresource hashes, public SSH keys, ids of calls and replies, and PNG, JPEG, GIF and PDF in base64.
_PUBLIC_START = re.compile(
    rb"sha(?:1|256|384|512)-|AAAA[BC]3NzaC1|(?:(?:srv)?toolu|call|msg|req|resp|chatcmpl)[_-]"
    rb"|iVBORw0KGgo|/9j/|R0lGOD|JVBERi0"
)
_PATH_SEGMENT = re.compile(rb"(?:^|/)(?:[A-Z]?[a-z_-]{3,}|[a-z][a-z0-9_-]{5,}|[a-z]{2}/[a-z]+)/")
_URL_BEFORE = re.compile(rb"://[^\s\"'<>()\[\]\\]*$")
_EXTENSION = re.compile(rb"\.[a-z][a-z0-9]{1,4}\b")


def _vendor_key(data: bytes, start: int, end: int) -> Span | None:
    before = data[max(0, start - 12) : start]
    if before[-1:].isalnum() and not _AFTER_AN_ESCAPE.search(before):
        return None
    return None if _WORDS_OR_FILLER.match(data[start : min(end, start + 128)]) else (start, end)


def _azure_key(data: bytes, start: int, end: int) -> Span | None:
    # Three random characters precede the part that can be recognised.
    return start - len(_AZURE_LEAD.findall(data[max(0, start - 3) : start])[0]), end


def _private_key(data: bytes, start: int, end: int) -> Span | None:
    # Any text may lie between BEGIN and END, since listings add line numbers and source code adds quotes.
    fence = data.find(b"-----", end)
    closing = _KEY_END.match(data, fence) if fence >= 0 else None
    if closing and (
        _KEY_LINE.search(data, end, min(fence, end + 300)) or _ONLY_KEY_LINES.fullmatch(data, end, fence)
    ):
        return start, closing.end()
    cut = _TRUNCATED_KEY.match(data, end)
    return (start, cut.end()) if cut else None


def _putty_key(data: bytes, start: int, end: int) -> Span | None:
    lines = _TRUNCATED_KEY.match(data, end)
    return (start, lines.end()) if lines else None


def has_long_run(data: bytes) -> bool:
    return _LONG_RUN in data.translate(_TOKEN_BYTES)


def _long_token(data: bytes, start: int, end: int) -> Span | None:
    if data.startswith(b"-----BEGIN", start):
        return None
    if data[start - 1 : start] == b"\\" and data[start] in b"nrt":
        start += 1
    sample = data[start : min(end, start + 256)]
    if end - start < 40 or not looks_random(sample):
        return None
    before = data[max(0, start - 256) : start]
    if (
        _PUBLIC_START.match(sample)
        or _PUBLIC_BEFORE.search(before[-24:])
        or _PATH_SEGMENT.search(sample[:64])
        or _URL_BEFORE.search(before)
        or _EXTENSION.match(data, end)
    ):
        return None
    return start, end


RULES = [
    Rule("private-key", r"-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----", _private_key),
    Rule("private-key", r"Private-Lines: [0-9]{1,3}", _putty_key),
    Rule("azure-key", r"[0-9]Q~[\w.~-]{31,}", _azure_key),
    *(Rule(kind, pattern, _vendor_key) for kind, pattern in _VENDORS.items()),
]

# Every random token contains this. It replaces the rule's cue in the set of all cues, where counting
# to forty would multiply the states of the DFA.
LONG_TOKEN_HINT = r"[0-9][A-Za-z]|[A-Za-z][0-9]"

# The first branch swallows a certificate or public key whole, so that its lines are not taken for tokens.
LONG_TOKEN = Rule(
    "token",
    r"-----BEGIN (?:CERTIFICATE|[A-Z ]{0,8}PUBLIC KEY)[A-Z ]{0,8}-----(?:[A-Za-z0-9+/=\s]|\\[nr])*"
    r"|[A-Za-z0-9+/_-]{40,}={0,2}",
    _long_token,
)
