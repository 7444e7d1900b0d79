"""What only an installation on Windows needs: launchers that are programs, and the user's Path."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from cryo_daemon.machine import paths

assert sys.platform == "win32"

import ctypes  # noqa: E402
import winreg  # noqa: E402

_HWND_BROADCAST, _WM_SETTINGCHANGE, _SMTO_ABORTIFHUNG = 0xFFFF, 0x1A, 2


def write_launchers(folder: Path) -> None:
    """AI clients need .exe files, since they use no shell. The .cmd files are for scripts written for 0.2."""
    from distlib.scripts import ScriptMaker

    folder.mkdir(parents=True, exist_ok=True)
    maker = ScriptMaker(None, str(folder))
    maker.variants, maker.clobber = {""}, True
    for name, entry in paths.LAUNCHERS.items():
        _set_aside(folder / f"{name}.exe")
        maker.make(f"{name} = cryo_client._relay:{entry}")
        (folder / f"{name}.cmd").write_bytes(f'@"%~dp0{name}.exe" %*\r\n'.encode())


def remove_launchers(folder: Path) -> None:
    for name in paths.LAUNCHERS:
        _set_aside(folder / f"{name}.exe")
        (folder / f"{name}.cmd").unlink(missing_ok=True)


def _set_aside(program: Path) -> None:
    """A program that is running can be renamed, but neither replaced nor removed."""
    with suppress(FileNotFoundError):
        program.rename(f"{program}.{os.urandom(4).hex()}.old")
    for old in program.parent.glob(f"{program.name}.*.old"):
        with suppress(OSError):
            old.unlink()


def set_on_path(folder: Path, wanted: bool) -> None:
    """Edit the user's Path in the registry, so that other entries keep their `%VARIABLES%`."""
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, "Environment") as key:
        try:
            value, kind = winreg.QueryValueEx(key, "Path")
        except FileNotFoundError:
            value, kind = "", winreg.REG_EXPAND_SZ
        entries = value.split(";") if value else []
        others = [entry for entry in entries if Path(os.path.expandvars(entry)) != folder]
        if wanted == (others != entries):
            return
        if wanted or others:
            winreg.SetValueEx(key, "Path", 0, kind, ";".join([str(folder)] * wanted + others))
        else:
            winreg.DeleteValue(key, "Path")
    ctypes.windll.user32.SendMessageTimeoutW(
        _HWND_BROADCAST, _WM_SETTINGCHANGE, 0, "Environment", _SMTO_ABORTIFHUNG, 2000, None
    )
