"""`cryo pick` in a real terminal."""

import shlex
import shutil
import subprocess

import pytest

from cryo_protocol.sessions import Message, Session

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="It needs tmux.")

HOSTILE = "\x1b]2;owned\x07 \x1b[2J \x9b31m \u202e <b>bold</b> [red]"


class Terminal:
    """A tmux server of its own, whose one pane runs a shell command."""

    def __init__(self, cryo):
        self.cryo = cryo
        outside = ("TMUX", "DISPLAY", "WAYLAND_DISPLAY")
        self.env = {name: value for name, value in cryo.env.items() if name not in outside}
        self.env |= {"PATH": f"{cryo.home}:{cryo.bin}:{cryo.env['PATH']}", "SHELL": "/bin/sh"}
        # This stands in for the clipboard, so that the machine's own is left alone.
        self.program("pbcopy", "cat > copied")

    def program(self, name, script):
        (self.cryo.home / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.cryo.home / name).chmod(0o700)

    def tmux(self, *words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "socket", *words]
        return subprocess.run(
            command, cwd=self.cryo.home, env=self.env, capture_output=True, text=True
        ).stdout

    def start(self, command, columns=80):
        self.tmux("new-session", "-d", "-x", str(columns), "-y", "24", f"{command}; echo exit=$?; cat")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, *texts, without="\0"):
        def screen():
            self.last = self.tmux("capture-pane", "-p")
            return all(text in self.last for text in texts) and without not in self.last and self.last

        try:
            return self.cryo.until(screen)
        except AssertionError:
            pytest.fail(f"The screen lacks {texts}, or has {without!r}:\n{self.last}")


@pytest.fixture
def terminal(cryo):
    terminal = Terminal(cryo)
    yield terminal
    terminal.tmux("kill-server")


def chat(id, title, *said, **fields):
    messages = [Message(("user", "model")[n % 2], text) for n, text in enumerate(said)]
    return Session(id, title, messages=messages, **fields)


def test_typing_moving_reading_starring_and_picking(cryo, terminal):
    filler = [f"step {n}" for n in range(2, 30)]
    deep = "padding\n" * 300 + "a late mention of nginx"
    with cryo.client() as client:
        client.add(
            [chat("proxy", "Proxy", "nginx hangs: nginx", *filler, deep), chat("pots", "Pots", "kiln")]
        )
        terminal.start('picked=$(cryo pick); echo "picked=$picked"')
        terminal.shows("Proxy", "Pots", "1/2")
        terminal.press("ngi")
        terminal.shows("proxy#1", "2 matches", without="Pots")
        terminal.press("Tab")
        terminal.shows("proxy#30", "match 2 of 2", "a late mention of nginx")
        terminal.press("C-o", "n", "Space", "Space", "Space", "Space")
        terminal.shows("proxy#1", "step 29", "q back", without="hangs")
        terminal.press("q")
        terminal.shows("Enter pick")
        terminal.press("C-s")
        terminal.shows("★ Proxy")
        assert client.read("proxy").marks.starred
    terminal.press("C-u", "kiln", "Enter")
    terminal.shows("picked=pots#1", without="Enter pick")


def test_stored_text_reaches_neither_terminal_nor_clipboard_raw(cryo, terminal):
    with cryo.client() as client:
        client.add(chat("odd", f"Odd {HOSTILE}", f"kiln {HOSTILE}", source=HOSTILE))
    terminal.start("read go; cryo pick kiln | cat", columns=160)
    terminal.tmux("pipe-pane", f"cat > {shlex.quote(str(cryo.home / 'sent'))}")
    terminal.press("Enter")
    terminal.shows("kiln ␛]2;owned␇ ␛[2J <U+009B>31m <U+202E> <b>bold</b> [red]", "Odd ␛]2", "1 match")
    terminal.press("C-y")
    terminal.shows("Copied the message.")
    assert (cryo.home / "copied").read_text().startswith("kiln ␛]2;owned␇ ␛[2J <U+009B>")
    terminal.press("Escape")
    cryo.until(lambda: b"exit=" in (cryo.home / "sent").read_bytes())
    sent = (cryo.home / "sent").read_text()
    assert "owned" in sent and not any(raw in sent for raw in ("\x1b]2;", "\x9b", "\u202e"))


def test_resuming_runs_the_client_in_the_project(cryo, terminal):
    (project := cryo.home / "my project").mkdir()
    terminal.program("claude", 'echo "claude got $* in ${PWD##*/}"')
    sessions = [
        chat("abc", "Agent", "kiln", source="claude-code", project=str(project)),
        chat("note", "Note", "glaze"),
        chat("far", "Moved", "wheel", source="claude-code", project=str(cryo.home / "gone")),
    ]
    with cryo.client() as client:
        client.add(sessions)
    terminal.start("cryo pick glaze")
    terminal.shows("Note")
    terminal.press("C-r")
    terminal.shows("There is no known way to reopen")
    terminal.press("C-u", "zzzzzz", "Enter")
    terminal.shows("No matches.", "Enter read")
    terminal.press("C-u", "wheel", "C-r")
    terminal.shows("--project-dir", "Enter read")
    terminal.press("C-u", "kiln", "C-r")
    terminal.shows("claude got --resume abc in my project", "exit=0")


def test_filters_in_the_query_know_the_folder_and_an_empty_list_does_not_blame_the_store(cryo, terminal):
    (project := cryo.home / "my project").mkdir()
    with cryo.client() as client:
        client.add([chat("here", "Ours", "kiln", project=str(project)), chat("far", "Theirs", "kiln")])
    terminal.start("cd my*; cryo pick --starred; cryo pick kiln")
    terminal.shows("No matches.")
    terminal.press("C-c")
    terminal.shows("Ours", "Theirs")
    terminal.press(" project:.")
    terminal.shows("project:.", "Ours", "1/1", "1 match", without="Theirs")
