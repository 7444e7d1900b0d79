import os
import shlex
import sys

import pytest

from cryo_client._relay import PAGED_COMMANDS
from cryo_daemon.cli import commands

posix = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")


def python(code):
    return shlex.join([sys.executable, "-c", code])


KEEPS = python("import sys; open('paged', 'wb').write(sys.stdin.buffer.read())")


@pytest.fixture
def at_a_terminal(cryo):
    import pty

    screen, device = pty.openpty()
    os.set_blocking(screen, False)

    def run(*command, **environ):
        how = dict.fromkeys(("stdin", "stdout", "stderr"), device)
        code = cryo.popen(*command, env=cryo.env | {"TERM": "xterm"} | environ, **how).wait(60)
        try:
            return code, os.read(screen, 4096)
        except BlockingIOError:
            return code, b""

    yield run
    os.close(screen)
    os.close(device)


def test_the_shim_pages_the_commands_that_offer_it():
    offer = [n for n in commands.names() if any("--pager" in one.opts for one in commands.load(n).params)]
    assert offer == list(PAGED_COMMANDS)


@posix
def test_the_pager_gets_a_terminals_layout_and_only_on_request(cryo, at_a_terminal):
    cryo.add([{"id": "a", "messages": [{"role": "user", "content": "needle"}]}])
    paged = cryo.home / "paged"
    _, unpaged = at_a_terminal("search", "needle", PAGER=KEEPS)
    assert b"mneedle\x1b[0m" in unpaged and not paged.exists()
    assert cryo.ok("search", "needle", "--pager", env={"CRYO_PAGER": KEEPS}) == "[a] Untitled\n"
    assert at_a_terminal("stats", CRYO_PAGER=KEEPS)[1] and not paged.exists()
    assert at_a_terminal("search", "needle", "--pager", PAGER=KEEPS) == (0, b"")
    assert paged.read_bytes() == unpaged.replace(b"\r\n", b"\n")
    assert at_a_terminal("around", "nothing", CRYO_PAGER=KEEPS) == (1, b"")
    assert b"No conversation has" in paged.read_bytes()


@posix
def test_a_pager_that_leaves_early_or_is_missing(cryo, at_a_terminal):
    cryo.add([{"id": "a", "messages": [{"role": "user", "content": "line\n" * 200_000}]}])
    assert at_a_terminal("show", "a", CRYO_PAGER=python("")) == (0, b"")
    code, screen = at_a_terminal("show", "a", "--pager", PAGER="no-such-pager")
    assert code == 1 and b"Cannot start the pager 'no-such-pager'" in screen
    assert max(map(len, screen.splitlines())) < 80


def test_only_a_long_unpaged_conversation_mentions_the_pager(shell):
    shell.add(shell.chat("long", "line\n" * 200), shell.chat("short", "line"))
    assert shell.screen("show", "long").endswith("add --pager.\n")
    assert "--pager" not in shell.screen("show", "short") + shell.screen("show", "long", CRYO_IN_PAGER="1")
