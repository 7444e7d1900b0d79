import ctypes
import re

from cryo_protocol import win32

_FILE, _KERNEL_OBJECT, _ACL = 1, 6, 4


def chat(id, *texts):
    return {"id": id, "title": id.title(), "messages": [{"role": "user", "content": text} for text in texts]}


def allowed(thing):
    """The SIDs that the ACL of a path or a handle lets in, as the system reports it."""
    descriptor, text, api = win32.Handle(), ctypes.c_wchar_p(), win32.advapi32
    rest = _ACL, None, None, None, None, ctypes.byref(descriptor)
    if isinstance(thing, int):
        assert api.GetSecurityInfo(win32.Handle(thing), _KERNEL_OBJECT, *rest) == 0
    else:
        assert api.GetNamedSecurityInfoW(str(thing), _FILE, *rest) == 0
    assert api.ConvertSecurityDescriptorToStringSecurityDescriptorW(
        descriptor, 1, _ACL, ctypes.byref(text), None
    )
    return set(re.findall(r"\(A;[^)]*;([^;)]+)\)", text.value))
