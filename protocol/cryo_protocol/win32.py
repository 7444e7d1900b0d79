"""The Win32 calls that Python does not wrap, and who owns what. Users are SIDs, in their text form."""

import ctypes
import msvcrt
import sys

assert sys.platform == "win32"

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)

# Undeclared, ctypes passes an integer in 32 bits. So every handle and pointer is wrapped in this.
Handle = ctypes.c_void_p

_TOKEN_QUERY, _TOKEN_USER = 0x8, 1
_KERNEL_OBJECT, _OWNER = 6, 0x1
_STD_OUTPUT_HANDLE = -11
_THIS_PROCESS, _THIS_THREAD = Handle(-1), Handle(-2)


def check(succeeded: object) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())


def use_stderr_as_console() -> None:
    """prompt_toolkit draws on the standard output's handle, even a pipe's. `sys.stdout` is unchanged."""
    check(kernel32.SetStdHandle(_STD_OUTPUT_HANDLE, Handle(msvcrt.get_osfhandle(2))))


def _sid_text(sid: Handle) -> str:
    text = ctypes.c_wchar_p()
    check(advapi32.ConvertSidToStringSidW(sid, ctypes.byref(text)))
    try:
        return str(text.value)
    finally:
        kernel32.LocalFree(text)


def _take_user(token: Handle) -> str:
    """Closes the token."""
    # A TOKEN_USER starts with a pointer to the SID that follows it, which has at most 68 bytes.
    answer, size = (Handle * 32)(), ctypes.c_ulong()
    try:
        check(
            advapi32.GetTokenInformation(
                token, _TOKEN_USER, answer, ctypes.sizeof(answer), ctypes.byref(size)
            )
        )
    finally:
        kernel32.CloseHandle(token)
    return _sid_text(Handle(answer[0]))


def _own_user() -> str:
    token = Handle()
    check(advapi32.OpenProcessToken(_THIS_PROCESS, _TOKEN_QUERY, ctypes.byref(token)))
    return _take_user(token)


USER = _own_user()


def owner(handle: int) -> str:
    """Whose the object is. Short of an administrator, nobody can make an object in another's name."""
    sid, descriptor = Handle(), Handle()
    if code := advapi32.GetSecurityInfo(
        Handle(handle), _KERNEL_OBJECT, _OWNER, ctypes.byref(sid), None, None, None, ctypes.byref(descriptor)
    ):
        raise ctypes.WinError(code)
    try:
        return _sid_text(sid)
    finally:
        kernel32.LocalFree(descriptor)


def sender(pipe: int) -> str:
    """Who wrote what was last read from the serving end of a pipe."""
    token = Handle()
    check(advapi32.ImpersonateNamedPipeClient(Handle(pipe)))
    try:
        check(advapi32.OpenThreadToken(_THIS_THREAD, _TOKEN_QUERY, True, ctypes.byref(token)))
    finally:
        check(advapi32.RevertToSelf())
    return _take_user(token)


class Security(ctypes.Structure):
    """SECURITY_ATTRIBUTES, from a descriptor in SDDL. Its memory is never freed: make few."""

    _fields_ = (("size", ctypes.c_ulong), ("descriptor", Handle), ("inherit_handle", ctypes.c_int))

    def __init__(self, sddl: str) -> None:
        descriptor = Handle()
        convert = advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW
        check(convert(sddl, 1, ctypes.byref(descriptor), None))
        super().__init__(ctypes.sizeof(self), descriptor, False)
