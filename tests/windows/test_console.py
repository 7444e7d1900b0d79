import json
import subprocess
import sys
from pathlib import Path

from tests.windows.support import chat

CONTROL_C_EXIT = 0xC000013A


def at_a_console(cryo, *arguments, cue="", keys="", through=(), **environ):
    player = [sys.executable, Path(__file__).with_name("console.py"), cue, keys]
    done = subprocess.run(
        [*player, *through, cryo.bin / "cryo.exe", *arguments],
        input=b"",
        capture_output=True,
        env=cryo.env | {"NO_COLOR": "1"} | environ,
        creationflags=subprocess.CREATE_NO_WINDOW,
        timeout=90,
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return json.loads(done.stdout)


def test_a_session_at_a_console(cryo):
    typed = json.dumps(chat("typed", "Привет, café"), ensure_ascii=False)
    code, screen = at_a_console(cryo, "add", cue="Ctrl-Z", keys=f"{typed}\r\x1a\r")
    assert code == 0 and "Its id is typed" in screen

    code, screen = at_a_console(cryo, "search", "привет")
    assert code == 0 and "Привет, café" in screen

    code, screen = at_a_console(cryo, "add", cue="Ctrl-Z", keys="^C")
    assert code == CONTROL_C_EXIT and "Traceback" not in screen
    cryo.until(lambda: cryo.status().clients == 0)

    code, screen = at_a_console(cryo, "delete", "typed", cue="(y/N)", keys="y\r")
    assert code == 0 and cryo.ok("search", "привет", "--json") == ""

    # NUL passes for a terminal with `isatty`.
    with cryo.popen("stats", stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as silent:
        assert (silent.stderr.read(), silent.wait()) == (b"", 0)


def test_the_picker_at_a_console_and_in_a_pipe(cryo):
    """Wine's console prints escape sequences as text, so only what was drawn last is a safe cue."""
    cryo.add([chat("pet", "a quokka")])
    code, screen = at_a_console(cryo, "pick", "quokka", cue="#1 user", keys="\x1b")
    assert code == 0 and "Traceback" not in screen

    pipe = "import subprocess, sys; print('got', subprocess.check_output(sys.argv[1:]).split())"
    through = sys.executable, "-c", pipe
    code, screen = at_a_console(cryo, "pick", "quokka", cue="#1 user", keys="\r", through=through)
    assert code == 0 and "got [b'pet#1']" in screen.replace("\n", "")
