"""Runs tests/windows under Wine: `make test-windows`, or `python tests/windows/wine/run.py [PYTEST ARGS]`.

The first run builds a Wine prefix, a Windows Python and a virtual environment in `.venv/windows`, or in
the folder that WINDOWS_TEST_DIR names. The project runs from this checkout.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import random_dll

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
WORK = Path(os.environ.get("WINDOWS_TEST_DIR") or ROOT / ".venv" / "windows").resolve()
PYTHON_VERSION = "3.11"
PYTHON, VENV = WORK / "python", WORK / "venv"
LIBRARIES = VENV / "Lib" / "site-packages"

# With the arithmetic of search, since there numpy 1 makes 32-bit integers unless it is told otherwise.
_TESTS = ["tests/windows", "tests/index/test_postings.py", "tests/search/test_scores.py"]

_TOOLS = {
    "wine": "on Debian, the packages wine and wine64",
    "wineserver": "on Debian, the package wine",
    "micromamba": "it fetches conda-forge's Python for Windows",
}
_WINE = {
    "HOME": str(WORK / "home"),
    "LANG": "C.UTF-8",
    "PATH": os.environ["PATH"],
    "WINEPREFIX": str(WORK / "prefix"),
    "WINEDEBUG": "-all",
    # No offer to download .NET or a browser, and no entries in the desktop's menus.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
    "WINEPATH": "Z:" + str(PYTHON / "Library" / "bin"),
    "PYTHONPYCACHEPREFIX": "Z:" + str(WORK / "bytecode"),
}


def wine(*command):
    """Through pipes: Wine gives Python no usable streams for a file or a closed input."""
    with subprocess.Popen(
        ["wine", *map(str, command)],
        env=_WINE,
        cwd=ROOT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        os.set_blocking(process.stdout.fileno(), False)
        # Wine's own services inherit the pipe and outlive the command, so its end says nothing.
        while True:
            try:
                code = process.wait(0.2)
            except subprocess.TimeoutExpired:
                code = None
            sys.stdout.buffer.write(process.stdout.read() or b"")
            sys.stdout.flush()
            if code is not None:
                return code


def step(what, code):
    if code:
        sys.exit(f"Could not {what}: exit code {code}. To start afresh, remove {WORK}.")


def requirements():
    """The project's pins, but for those that `requirements.txt` here replaces."""
    own = [line for line in (HERE / "requirements.txt").read_text().splitlines() if line and line[0] != "#"]
    replaced = tuple(line.partition("==")[0] + "==" for line in own if "==" in line)
    pins = (ROOT / "packaging" / "constraints.txt").read_text().splitlines()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = [each.removesuffix("; sys_platform == 'win32'") for each in project["dependencies"]]
    return [*needed, *own, "pytest", "pytest-timeout"], [pin for pin in pins if not pin.startswith(replaced)]


def prepare():
    (WORK / "home").mkdir(parents=True, exist_ok=True)
    if not (PYTHON / "python.exe").exists():
        print("Fetching Python for Windows", flush=True)
        create = ["micromamba", "create", "--yes", "--quiet", "--no-rc", "--root-prefix", WORK / "mamba"]
        what = ["--platform", "win-64", "--channel", "conda-forge", f"python={PYTHON_VERSION}"]
        step("fetch Python for Windows", subprocess.call([*create, "--prefix", PYTHON, *what]))
    if not (VENV / "pyvenv.cfg").exists():
        print("Making a Wine prefix and a virtual environment", flush=True)
        step("set Wine to Windows 10", wine("winecfg", "-v", "win10"))
        step("make a venv", wine(PYTHON / "python.exe", "-m", "venv", "--without-pip", f"Z:{VENV}"))
    if not (stand_in := WORK / "prefix" / "drive_c" / "windows" / "system32" / random_dll.NAME).exists():
        stand_in.write_bytes(random_dll.content())
    needed, pins = requirements()
    stamp, wanted = WORK / "installed.txt", "\n".join([*needed, *pins])
    if not stamp.exists() or stamp.read_text() != wanted:
        print("Fetching the libraries' wheels for Windows", flush=True)
        shutil.rmtree(LIBRARIES, ignore_errors=True)
        (WORK / "constraints.txt").write_text("\n".join(pins))
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary", ":all:"]
        target = ["--platform", "win_amd64", "--python-version", PYTHON_VERSION, "--target", LIBRARIES]
        step("fetch the wheels", subprocess.call([*pip, *target, "-c", WORK / "constraints.txt", *needed]))
        stamp.write_text(wanted)
    sources = [f"Z:{ROOT / part}" for part in ("protocol", "client", "daemon")]
    (LIBRARIES / "cryo.pth").write_text("\n".join(sources))
    shutil.copy(HERE / "sitecustomize.py", LIBRARIES)


def main():
    if missing := [f"{tool} ({hint})" for tool, hint in _TOOLS.items() if not shutil.which(tool)]:
        sys.exit("The Windows tests need programs that are not on PATH:\n  " + "\n  ".join(missing))
    try:
        prepare()
        arguments = ["-p", "no:cacheprovider", "--timeout", "900", *(sys.argv[1:] or _TESTS)]
        return wine(VENV / "Scripts" / "python.exe", "-m", "pytest", *arguments)
    finally:
        # This prefix's server alone, and with it every process of the run.
        subprocess.call(["wineserver", "--kill"], env=_WINE)


if __name__ == "__main__":
    sys.exit(main())
