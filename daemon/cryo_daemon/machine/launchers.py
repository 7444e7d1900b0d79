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

# Older kernels read no more than this of a script's first line.
_MAX_SHEBANG_LENGTH = 127


def script(name: str, python: Path) -> bytes:
    """A quick launcher: it imports only the relay, and uses a shell only if `#!` cannot work."""
    shebang = os.fsencode(f"#!{python}")
    if len(shebang) <= _MAX_SHEBANG_LENGTH and not re.search(rb"[^!-~]", shebang):
        entry = paths.LAUNCHERS[name]
        return shebang + f"\nfrom cryo_client._relay import {entry}\n\n{entry}()\n".encode()
    return os.fsencode(f'#!/bin/sh\nexec {shlex.join(paths.without_launcher(name, python))} "$@"\n')


def write_scripts(folder: Path, python: Path) -> None:
    for name in paths.LAUNCHERS:
        os.replace(write_temp(folder / name, script(name, python), 0o755), folder / name)


def link(path: Path, target: str) -> None:
    """Make `path` a link, atomically replacing any file or link that was there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temp = path.with_name(f".cryo-{os.getpid()}")
    temp.unlink(missing_ok=True)
    temp.symlink_to(target)
    os.replace(temp, path)


def publish(prefix: Path) -> None:
    """Link the prefix's `bin` to the environment in use, through `versions/` as Cryo Vault 0.2 did."""
    scripts = f"{paths.ENVIRONMENTS}/current/bin"
    write_scripts(prefix / scripts, prefix / scripts / "python")
    link(prefix / f"versions/v{VERSION}", f"../{scripts}")
    for name in paths.LAUNCHERS:
        link(prefix / "bin" / name, f"../versions/v{VERSION}/{name}")


def other_installations() -> list[Path]:
    """Each `cryo` on the PATH that belongs to another installation."""
    found = (shutil.which("cryo", path=folder) for folder in os.get_exec_path() if folder)
    by_target = {Path(each).resolve(): Path(each) for each in found if each}
    by_target.pop(paths.launcher("cryo").resolve(), None)
    return list(by_target.values())


def run_cryo(store: Path, *arguments: str, quiet: bool = True) -> None:
    """Run a `cryo` command, for work that only the daemon may do."""
    done = subprocess.run(
        [*paths.cryo_on(store), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL if quiet else sys.stderr,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise CryoError(done.stderr.strip().removeprefix("Error: ") or f"`cryo {arguments[0]}` failed.")
