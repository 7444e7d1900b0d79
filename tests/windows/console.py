"""Plays a user at a console of its own: `console.py CUE KEYS COMMAND...` prints the exit code and the screen.

The keys are typed once the screen shows the cue. `^C` stands for Ctrl-C.
"""

import ctypes
import json
import msvcrt
import os
import signal
import struct
import subprocess
import sys
import time

from cryo_protocol.win32 import Handle, check, kernel32


def screen(output):
    facts, done = ctypes.create_string_buffer(22), ctypes.byref(ctypes.c_ulong())
    check(kernel32.GetConsoleScreenBufferInfo(output, facts))
    width, _, _, cursor_row, *_, bottom_row = struct.unpack_from("9h", facts)
    last_row = max(cursor_row, bottom_row)
    cells = ctypes.create_unicode_buffer(width * (last_row + 1))
    check(kernel32.ReadConsoleOutputCharacterW(output, cells, len(cells), 0, done))
    return "\n".join(cells[start : start + width].rstrip() for start in range(0, len(cells), width))


def press(keyboard, keys):
    for key in keys:
        event = struct.pack("HxxiHHHHI", 1, True, 1, 13 if key == "\r" else 0, 0, ord(key), 0)
        check(kernel32.WriteConsoleInputW(keyboard, event, 1, ctypes.byref(ctypes.c_ulong())))


def main(cue, keys, *command):
    check(kernel32.SetConsoleCtrlHandler(None, False))
    signal.signal(signal.SIGINT, lambda *_: None)
    keyboard, display = os.open("CONIN$", os.O_RDWR), os.open("CONOUT$", os.O_RDWR)
    output = Handle(msvcrt.get_osfhandle(display))
    child = subprocess.Popen(command, stdin=keyboard, stdout=display, stderr=display)
    while cue not in screen(output) and child.poll() is None:
        time.sleep(0.05)
    if keys == "^C":
        check(kernel32.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0))
    else:
        press(Handle(msvcrt.get_osfhandle(keyboard)), keys)
    print(json.dumps([child.wait(), screen(output)]))


if __name__ == "__main__":
    main(*sys.argv[1:])
