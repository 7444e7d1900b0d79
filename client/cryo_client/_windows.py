"""A shim's streams on Windows. Pipes and files get UTF-8; a console gets text, whatever its code page."""

import _winapi
import codecs
import ctypes
import msvcrt
import os
import sys

from cryo_protocol import win32

assert sys.platform == "win32"

# STATUS_CONTROL_C_EXIT, by which cmd.exe knows that a command was interrupted.
INTERRUPTED = 0xC000013A - (1 << 32)

_ESCAPE_SEQUENCES = 0x1 | 0x4  # ENABLE_PROCESSED_OUTPUT, ENABLE_VIRTUAL_TERMINAL_PROCESSING
_CHARACTERS_PER_WRITE = 8192

# For each stream that was written to: None, or the console's decoder. A piece may end within a character.
_decoders: dict[int, codecs.IncrementalDecoder | None] = {}


def is_terminal(descriptor: int) -> bool:
    """Whether it is a console (`isatty` is true of NUL too). Turns on colour for an output console."""
    handle, mode = win32.Handle(msvcrt.get_osfhandle(descriptor)), ctypes.c_ulong()
    if not os.isatty(descriptor) or not win32.kernel32.GetConsoleMode(handle, ctypes.byref(mode)):
        return False
    if descriptor and not win32.kernel32.SetConsoleMode(handle, mode.value | _ESCAPE_SEQUENCES):
        os.environ["TERM"] = "dumb"
    return True


def write(descriptor: int, data: bytes) -> None:
    if descriptor not in _decoders:
        new_decoder = codecs.getincrementaldecoder("utf-8")
        _decoders[descriptor] = new_decoder("replace") if is_terminal(descriptor) else None
    handle = msvcrt.get_osfhandle(descriptor)
    if decoder := _decoders[descriptor]:
        _show(handle, decoder.decode(data))
        return
    while data:
        # Not `os.write`, which reports a closed pipe as an invalid argument.
        data = data[_winapi.WriteFile(handle, data)[0] :]


def _show(console: int, text: str) -> None:
    written = ctypes.byref(ctypes.c_ulong())
    for start in range(0, len(text), _CHARACTERS_PER_WRITE):
        units = text[start : start + _CHARACTERS_PER_WRITE].encode("utf-16-le")
        win32.check(
            win32.kernel32.WriteConsoleW(win32.Handle(console), units, len(units) // 2, written, None)
        )
