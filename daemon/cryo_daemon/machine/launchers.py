"""The programs in an installation's `bin`."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from cryo_daemon.machine import paths
from cryo_daemon.machine.textfile import write_temp
from cryo_protocol.errors import CryoError
from cryo_protocol.version import VERSION

# The least that a supported kernel reads of a script's first line.
_MAX_SHEBANG_LENGTH = 127


def script(name: str, python: Path) -> bytes:
    """As quick to start as can be: it imports nothing, and a shell runs only where `#!` cannot."""
    shebang = os.fsencode(f"#!{python}")
    if len(shebang) <= _MAX_SHEBANG_LENGTH and not re.search(rb"[^!-~]", shebang):
        entry = paths.LAUNCHERS[name]
        return shebang + f"\nfrom cryo_client._relay import {entry}\n\n{entry}()\n".encode()
    return os.fsencode(f'#!/bin/sh\nexec {shlex.join(paths.without_launcher(name, python))} "$@"\n')


def write_scripts(folder: Path, python: Path) -> None:
    for name in paths.LAUNCHERS:
        os.replace(write_temp(folder / name, script(name, python), 0o755), folder / name)


def link(path: Path, target: str) -> None:
    """Make `path` a link, in one step whatever file or link it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".cryo-{os.getpid()}")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    os.replace(draft, path)


def publish(prefix: Path) -> None:
    """Lead from the prefix's `bin` to the environment in use, by way of Cryo Vault 0.2's `versions`."""
    scripts = f"{paths.ENVIRONMENTS}/current/bin"
    write_scripts(prefix / scripts, prefix / scripts / "python")
    link(prefix / f"versions/v{VERSION}", f"../{scripts}")
    for name in paths.LAUNCHERS:
        link(prefix / "bin" / name, f"../versions/v{VERSION}/{name}")


def rivals() -> list[Path]:
    """Each `cryo` on the PATH that belongs to another installation."""
    found = (shutil.which("cryo", path=folder) for folder in os.get_exec_path() if folder)
    ours = paths.launcher("cryo").resolve()
    return list(
        {Path(each).resolve(): Path(each) for each in found if each and Path(each).resolve() != ours}.values()
    )


def run_cryo(store: Path, *arguments: str, quiet: bool = True) -> None:
    """Have the daemon do something, as the user would. Only it writes to a store."""
    done = subprocess.run(
        [*paths.command("cryo"), "--db", str(store), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL if quiet else sys.stderr,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise CryoError(done.stderr.strip().removeprefix("Error: ") or f"`cryo {arguments[0]}` failed.")
