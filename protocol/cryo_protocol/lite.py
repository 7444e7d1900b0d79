"""The frames of `frames.py` as plain lists, for the shims, which cannot afford to import msgspec.

A frame is a list: its tag, then its fields in order. This is the part of MessagePack that such frames
need, and a property test holds it equal to msgspec's, byte for byte.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HELLO, WELCOME, FAILURE, STATUS, STOP = 0, 1, 2, 3, 4
RUN, OUTPUT, EXIT, READ, INPUT, CLOSE = 10, 11, 12, 13, 14, 15
CALL, REPLY = 20, 21
OPEN_MCP, MCP_LINE, MCP_TAKEN, MCP_REPLY = 30, 31, 32, 33

# The most that one frame may hold. Commands' input and output pass in pieces, and have no limit.
MAX_FRAME = 256 << 20
MAX_MCP_LINE = 64 << 20

_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
# For each kind of value: the markers of its forms, by the width in bytes of the number that follows.
_UNSIGNED = {1: 0xCC, 2: 0xCD, 4: 0xCE, 8: 0xCF}
_SIGNED = {1: 0xD0, 2: 0xD1, 4: 0xD2, 8: 0xD3}
_BYTES = {1: 0xC4, 2: 0xC5, 4: 0xC6}
_TEXT = {1: 0xD9, 2: 0xDA, 4: 0xDB}
_LIST = {2: 0xDC, 4: 0xDD}
_FORMS = {
    marker: (kind, width)
    for kind in (_UNSIGNED, _SIGNED, _BYTES, _TEXT, _LIST)
    for width, marker in kind.items()
}


def framed(payload: bytes) -> bytes:
    return len(payload).to_bytes(4) + payload


def encode(value: object) -> bytes:
    if value is None:
        return b"\xc0"
    if isinstance(value, bool):
        return b"\xc3" if value else b"\xc2"
    if isinstance(value, int):
        if -32 <= value < 128:
            return value.to_bytes(1, signed=True)
        return _head(_SIGNED if value < 0 else _UNSIGNED, value)
    if isinstance(value, bytes):
        return _head(_BYTES, len(value)) + value
    if isinstance(value, str):
        text = value.encode()
        return ((0xA0 + len(text)).to_bytes() if len(text) < 32 else _head(_TEXT, len(text))) + text
    if isinstance(value, list):
        head = (0x90 + len(value)).to_bytes() if len(value) < 16 else _head(_LIST, len(value))
        return head + b"".join(map(encode, value))
    raise TypeError(f"a shim's frame cannot hold a {type(value).__name__}")


def _head(kind: dict[int, int], number: int) -> bytes:
    bits = (~number).bit_length() + 1 if number < 0 else number.bit_length()
    for width, marker in kind.items():
        if bits <= 8 * width:
            return marker.to_bytes() + number.to_bytes(width, signed=number < 0)
    raise OverflowError("too large for MessagePack")


def decode(payload: bytes) -> "Any":
    return _decode(payload, 0)[0]


def _decode(payload: bytes, at: int) -> tuple[object, int]:
    marker = payload[at]
    at += 1
    if marker < 0x80 or marker >= 0xE0:
        return marker if marker < 0x80 else marker - 256, at
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at
    if 0x90 <= marker < 0xC0:
        kind, number = (_LIST, marker - 0x90) if marker < 0xA0 else (_TEXT, marker - 0xA0)
    else:
        kind, width = _FORMS[marker]
        number = int.from_bytes(payload[at : at + width], signed=kind is _SIGNED)
        at += width
    if kind is _LIST:
        items = []
        for _ in range(number):
            item, at = _decode(payload, at)
            items.append(item)
        return items, at
    if kind is _BYTES or kind is _TEXT:
        data = payload[at : at + number]
        return data if kind is _BYTES else data.decode(), at + number
    return number, at
