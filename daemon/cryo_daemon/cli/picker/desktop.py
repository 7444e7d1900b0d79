"""What the picker does outside its screen: copying text, and reopening a conversation."""

import base64
import json
import os
import shutil
import subprocess
import sys
import webbrowser

from cryo_protocol.errors import Refused

# Programs that put their input on the clipboard, each with a variable that is set where it can.
_COPIERS = (
    ("HOME", ["pbcopy"]),
    ("WAYLAND_DISPLAY", ["wl-copy"]),
    ("DISPLAY", ["xclip", "-selection", "clipboard"]),
    ("DISPLAY", ["xsel", "--clipboard", "--input"]),
    ("TMUX", ["tmux", "load-buffer", "-w", "-"]),
)
# Without -P, Python would import from the working folder.
_CRYO = (sys.executable, "-P", "-c", "from cryo_client._relay import main; main()")


def copy_with_program(text: str) -> bool:
    """Returns whether some program took it."""
    for variable, command in _COPIERS:
        if os.environ.get(variable) and shutil.which(command[0]):
            quiet = subprocess.DEVNULL
            if not subprocess.run(command, input=text.encode(), stdout=quiet, stderr=quiet).returncode:
                return True
    return False


def copy_sequence(text: str) -> str:
    """OSC 52, which asks the terminal itself to set the clipboard. It gives no answer."""
    return f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\a"


def resume_target(store: str, id: str) -> str:
    """The command or URL that `cryo resume` gives. Its warning of a missing transcript is raised too."""
    command = [*_CRYO, "--db", store, "resume", "--json", "--", id]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode or done.stderr:
        raise Refused(done.stderr.decode(errors="replace").strip())
    answer: dict[str, str] = json.loads(done.stdout)
    return answer.get("url") or answer["command"]


def reopen(target: str) -> int:
    """Open the URL, or run the command in place of this process. Returns an exit code."""
    if target.startswith("https://"):
        webbrowser.open(target)
        return 0
    if sys.platform != "win32":
        os.execv("/bin/sh", ["sh", "-c", target])
    return subprocess.call(["powershell", "-NoLogo", "-Command", target])
