"""Every supported system can install without a compiler. This asks the package index: `make test-install`."""

import os
import subprocess
import sysconfig
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.machine.rig import ROOT

UV = Path(sysconfig.get_path("scripts")) / "uv"
PINS = "packaging/constraints.txt"
MACS = ["aarch64-apple-darwin", "x86_64-apple-darwin"]
OTHERS = ["x86_64-pc-windows-msvc", "x86_64-manylinux_2_28", "aarch64-manylinux_2_28"]
WHEELS_ONLY = ("--only-binary", ":all:")


@pytest.fixture
def resolve(tmp_path_factory):
    def resolve(platform, python, *flags, macos="13.0"):
        target = ["--python-platform", platform, "--python-version", python]
        cache = tmp_path_factory.getbasetemp() / "uv"
        done = subprocess.run(
            [UV, "pip", "compile", "pyproject.toml", "--no-header", "--no-annotate", *target, *flags],
            cwd=ROOT,
            env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": macos, "UV_CACHE_DIR": str(cache)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return resolve


def names(requirements):
    lines = [line for line in requirements.splitlines() if not line.startswith("#")]
    return {canonicalize_name(Requirement(line).name) for line in lines}


@pytest.mark.parametrize("python", ["3.11", "3.13", "3.14"])
@pytest.mark.parametrize("platform", MACS + OTHERS)
def test_every_library_is_pinned_to_a_version_with_a_wheel(resolve, platform, python):
    # onnxruntime has no wheel for Python 3.14 on macOS 13 or on an Intel Mac.
    extra = [] if platform in MACS and python == "3.14" else ["--extra", "semantic"]
    found = names(resolve(platform, python, *WHEELS_ONLY, "--constraint", PINS, *extra))
    assert "google-re2" in found and found <= names((ROOT / PINS).read_text())


def test_search_by_meaning_has_wheels_for_python_3_14_from_macos_14_on_apple_silicon(resolve):
    flags = [*WHEELS_ONLY, "--constraint", PINS, "--extra", "semantic"]
    assert "onnxruntime" in names(resolve(MACS[0], "3.14", *flags, macos="14.0"))


@pytest.mark.parametrize("platform", MACS)
def test_without_the_pins_a_mac_still_gets_wheels(resolve, platform):
    """pipx and `uv tool` know nothing of the pins, and take the newest version even if it must be built."""
    assert resolve(platform, "3.13") == resolve(platform, "3.13", *WHEELS_ONLY)
