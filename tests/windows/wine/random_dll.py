"""A `bcryptprimitives.dll` for Wine 8, without which no library that is written in Rust loads.

They want one function of it. The file holds no code: only an export table, which forwards that function
to an older one that takes the same arguments.
"""

import struct

NAME = "bcryptprimitives.dll"
_PAGE, _BLOCK = 0x1000, 0x200


def _exports():
    texts = [text.encode() + b"\0" for text in (NAME, "ProcessPrng", "advapi32.SystemFunction036")]
    addresses, names, ordinals, own_name = _PAGE + 40, _PAGE + 44, _PAGE + 48, _PAGE + 50
    function = own_name + len(texts[0])
    target = function + len(texts[1])
    directory = struct.pack("<12x7I", own_name, 1, 1, 1, addresses, names, ordinals)
    return directory + struct.pack("<IIH", target, function, 0) + b"".join(texts)


def content():
    exports = _exports()
    stub = struct.pack("<2s58xI", b"MZ", 64)
    # x86-64, one section, a DLL.
    header = struct.pack("<4sHH12xHH", b"PE", 0x8664, 1, 240, 0x2022)
    layout = struct.pack("<H22xQII8xH6xII", 0x20B, 0x1_8000_0000, _PAGE, _BLOCK, 6, 2 * _PAGE, _BLOCK)
    # For a console, at any address; and of sixteen tables, only the first.
    rest = struct.pack("<4xHH36xIII120x", 3, 0x160, 16, _PAGE, len(exports))
    section = struct.pack("<8sIIII12xI", b".edata", len(exports), _PAGE, _BLOCK, _BLOCK, 0x4000_0040)
    return (stub + header + layout + rest + section).ljust(_BLOCK, b"\0") + exports.ljust(_BLOCK, b"\0")
