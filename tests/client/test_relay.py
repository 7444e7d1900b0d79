import json
import os
import signal
import subprocess
import sys

import pytest

from cryo_daemon.store.lock import StoreLock
from tests.server.rig import chat, open_stream, preloading

REFUSE_SOCKETS = """
import sys
def refuse(event, arguments):
    if event in {events}:
        raise PermissionError(1, "Operation not permitted")
sys.addaudithook(refuse)
"""


def shell(cryo, script):
    env = cryo.env | {"PATH": f"{cryo.bin}{os.pathsep}{cryo.env['PATH']}"}
    return subprocess.run(["bash", "-c", script], cwd=cryo.home, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("command", [["cryo", "stats"], ["cryo-vault", "stats"], ["cryo-vault-mcp"]])
def test_the_shims_import_only_what_is_built_in(cryo, command):
    def imported(*arguments):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *arguments], env=cryo.env, input=b"", capture_output=True
        )
        assert done.returncode == 0
        return {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}

    extra = imported(cryo.bin / command[0], *command[1:]) - imported("-c", "pass")
    ours = {name for name in extra if name.startswith(("cryo_client", "cryo_protocol"))}
    # The MCP shim answers a client's opening itself, and is started once for a whole session.
    allowed = imported("-c", "import json") if command == ["cryo-vault-mcp"] else set()
    assert ours and extra - ours <= {"_socket", "select"} | allowed


def test_some_commands_start_no_daemon(cryo):
    for arguments in (["--help"], ["--version"], ["help", "add"], ["search", "x", "-h"], ["mcp", "--help"]):
        assert "cryo" in cryo.ok(*arguments)
    assert cryo.run().returncode == 2
    assert cryo.status() is None
    assert cryo.ok("search", "--", "--help") == "No matches found.\n"


def test_db_goes_on_either_side_of_the_command(cryo):
    del cryo.env["CRYO_DB_PATH"]
    assert cryo.ok("--db", "db", "add", stdin=json.dumps(chat("a", "--db"))) == "Session saved to db\n"
    assert cryo.ok("search", "--db=db", "--mode", "exact", "--", "--db") == "[a] Chat a\n"
    assert "Session: a" in cryo.ok("show", "a", "--db", cryo.db)
    assert cryo.run("stats", "--db").returncode == 2
    assert not (cryo.home / ".cryo").exists()


def test_odd_surroundings(cryo):
    (cryo.home / "one.json").write_text(json.dumps(chat("a", "quokka")))
    (cryo.home / "two.json").write_text(json.dumps(chat("b", "wombat " * 400_000)))
    done = shell(
        cryo,
        """set -e
        cryo add <(cat one.json) >/dev/null
        cryo add /dev/stdin <two.json >/dev/null
        echo kept | { cryo search quokka; cat; }
        cryo search wombat <&- 2>&-
        cryo search wombat >&-
        mkdir gone; cd gone; rmdir ../gone; cryo search quokka
        """,
    )
    assert (done.stdout, done.stderr) == ("[a] Chat a\nkept\n[b] Chat b\n[a] Chat a\n", "")
    missing = cryo.run("add", "absent.json")
    assert missing.returncode == 1 and "absent.json: No such file" in missing.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems' file names are Unicode")
def test_bytes_that_are_not_utf8(cryo):
    folder = cryo.home / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    cryo.db = folder / "db"
    cryo.env |= {"CRYO_DB_PATH": str(cryo.db), "CRYO_ODD": os.fsdecode(b"\xff")}
    (folder / os.fsdecode(b"\xff.json")).write_text(json.dumps(chat("a", "quokka")))
    cryo.ok("add", b"\xff.json", cwd=folder)
    assert cryo.ok("search", "quokka", cwd=folder) == "[a] Chat a\n"
    assert cryo.ok("search", b"zz\xff\xfezz") == "No matches found.\n"
    assert "Session not found" in cryo.ok("show", b"\xff")
    assert "caf" in cryo.ok("daemon", "status")
    assert "No such file" in cryo.run("add", b"\xfe").stderr


def test_output_that_is_closed_slow_or_full(cryo):
    cryo.add([chat(f"n{n}", f"{n} " + "lantern " * 5000) for n in range(30)])
    whole = cryo.ok("export")
    cut = shell(cryo, "cryo export | head -c 10")
    assert (cut.stdout, cut.stderr) == (whole[:10], "")

    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    process = cryo.popen("export", stdout=writing)
    os.close(writing)
    with open(reading, "rb") as pipe:
        assert pipe.read().decode() == whole
    assert process.wait() == 0

    if os.path.exists("/dev/full"):
        full = shell(cryo, "cryo export >/dev/full")
        assert (full.returncode, full.stderr) == (1, "Error: No space left on device\n")


def test_ctrl_c_is_quiet_and_cancels_the_request(cryo):
    # A background shell would have started the tests with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    stream = open_stream(cryo)
    signal.signal(signal.SIGINT, previous)
    stream.send_signal(signal.SIGINT)
    assert stream.wait(30) == -signal.SIGINT and stream.stderr.read() == b""
    cryo.until(lambda: cryo.status().clients == 0)


@pytest.mark.parametrize(
    ("refused", "daemon_runs"),
    [({"socket.__new__"}, True), ({"socket.connect"}, True), ({"socket.bind"}, False)],
)
def test_a_sandbox_without_sockets_can_read_but_not_write(cryo, refused, daemon_runs):
    cryo.add([chat("packed", "quokka")])
    cryo.add(chat("logged", "quokka"))
    if not daemon_runs:
        cryo.stop()
    sandbox = preloading(cryo, REFUSE_SOCKETS.format(events=refused))
    assert sorted(cryo.ok("search", "quokka", env=sandbox).split("\n")) == [
        "",
        "[logged] Chat logged",
        "[packed] Chat packed",
    ]
    write = cryo.run("add", stdin=json.dumps(chat("b", "wombat")), env=sandbox)
    assert write.returncode == 1 and "Operation not permitted" in write.stderr
    assert "Traceback" not in write.stderr
    assert (cryo.status() is not None) == daemon_runs


def test_a_store_that_is_locked_from_out_of_reach_can_still_be_read(cryo):
    cryo.add(chat("a", "quokka"))
    cryo.stop()
    lock = StoreLock.acquire(cryo.db)
    reader, writer = cryo.popen("search", "quokka"), cryo.popen("flush")
    assert reader.communicate()[0] == b"[a] Chat a\n"
    assert b"Timed out waiting for lock" in writer.communicate()[1] and writer.returncode == 1
    lock.release()


def test_recall_answers_in_json_when_no_daemon_can_start(cryo):
    (cryo.home / "file").write_text("")
    done = cryo.run("--db", "file", "recall", "--json", "stats")
    assert done.returncode == 1
    assert json.loads(done.stdout).items() >= {"ok": False, "kind": "db"}.items()
