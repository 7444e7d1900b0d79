"""A real daemon, on a system that is made to answer as macOS does."""

import errno
import json
import os
import socket
import struct
import sys

import pytest

from cryo_protocol import unix
from tests.server.rig import chat, preloading

# The daemon and its workers may look at what is in Documents, but neither open nor list it. The shim may.
DENYING = """
import errno, os, sys

def deny(event, arguments):
    if event in ("open", "os.scandir", "os.listdir", "os.mkdir") and "/Documents" in str(arguments[0]):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM), arguments[0])

if any("cryo_daemon" in word for word in sys.orig_argv):
    import cryo_daemon.text.os_errors
    cryo_daemon.text.os_errors.IS_MACOS = True
    sys.addaudithook(deny)
"""
ADVICE = "to Full Disk Access in System Settings"


@pytest.fixture
def denied(cryo):
    (cryo.home / "Documents").mkdir()
    (cryo.home / "Documents/a.json").write_text(json.dumps(chat("a", "quokka")))
    cryo.env |= preloading(cryo, DENYING)
    return cryo


def test_a_file_that_the_daemon_is_denied_is_read_by_the_caller(denied):
    denied.ok("add", "Documents/a.json")
    assert denied.ok("search", "quokka") == "[a] Chat a\n"


@pytest.mark.parametrize(
    "command",
    ["add Documents", "watch add Documents", "backup Documents/copy", "export -o Documents/a.jsonl"],
)
def test_a_denied_folder_fails_with_advice(denied, command):
    denied.add(chat("b", "wombat"))
    done = denied.run(*command.split())
    assert done.returncode == 1 and ADVICE in done.stderr and "`cryo daemon stop`" in done.stderr


def test_doctor_reports_a_watch_that_only_the_daemon_is_denied(denied):
    denied.configure('[[watch.folders]]\npath = "~/Documents"\n')
    assert ADVICE in denied.ok("watch", "list")
    denied.until(lambda: ADVICE in str(denied.status().services))
    done = denied.run("doctor")
    assert done.returncode == 1 and ADVICE in done.stdout

    denied.ok("daemon", "stop")
    del denied.env["PYTHONPATH"]
    denied.until(lambda: denied.ok("search", "quokka") == "[a] Chat a\n")


def test_the_user_of_a_peer_that_has_closed_is_still_known(monkeypatch):
    class Closed:
        """Answers as XNU's `uipc_ctloutput` does."""

        def getsockopt(self, level, option, size=0):
            if (level, option) == (0, 1):
                return struct.pack("II", 0, 501).ljust(size, b"\0")
            raise OSError(errno.ENOTCONN, os.strerror(errno.ENOTCONN))

    one, other = socket.socketpair()
    other.close()
    with one:
        assert unix.peer(one)[0] == os.geteuid()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        assert unix.peer(Closed()) == (501, 0)
