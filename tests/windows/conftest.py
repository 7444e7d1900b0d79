"""These tests run on Windows alone. Elsewhere `make test-windows` runs them under Wine."""

import sys

import pytest

from tests.conftest import BIN

collect_ignore_glob = [] if sys.platform == "win32" else ["*"]


@pytest.fixture(scope="session", autouse=True)
def launchers():
    """The wheel's are scripts, which Windows cannot start."""
    from cryo_daemon.machine.windows import write_launchers

    if not (BIN / "cryo.exe").exists():
        write_launchers(BIN)
