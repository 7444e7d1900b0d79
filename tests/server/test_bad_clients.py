import random
import signal

from cryo_protocol import lite
from tests.server.rig import HELLO, chat, dial, open_stream, read_to_end


def test_garbage_ends_only_its_own_connection(cryo):
    cryo.add(chat("a", "quokka"))
    pid, rng = cryo.status().pid, random.Random(1)
    run = lite.encode([lite.RUN, [b"stats"], [b"/", b"db", False, False, False, 80, 0, []]])
    attempts = [
        b"GET / HTTP/1.1\r\n\r\n",
        lite.framed(b""),
        HELLO + b"\xff\xff\xff\xff",
        HELLO + lite.framed(b"\x91" * 100_000),
        HELLO + lite.framed(b"\x92\x14" + b"\x91" * 100_000 + b"\x00"),
        HELLO + lite.framed(lite.encode([99])),
        HELLO + lite.framed(lite.encode([lite.CALL, 7])),
        HELLO + lite.framed(run) + lite.framed(lite.encode([lite.INPUT, b"unasked", None])),
        *(HELLO + lite.framed(rng.randbytes(rng.randrange(40))) for _ in range(30)),
    ]
    for attempt in attempts:
        with dial(cryo) as connection:
            connection.sendall(attempt)
            assert b"bug in Cryo Vault" not in read_to_end(connection)
    assert cryo.ok("search", "quokka") == "[a] Chat a\n"
    assert cryo.status().pid == pid
    assert "ERROR" not in (cryo.db / "daemon.log").read_text()


def test_stalled_clients_delay_nobody_and_dead_ones_are_let_go(cryo):
    cryo.add([chat(f"n{n}", f"{n} " + "lantern " * 5000) for n in range(30)])
    silent, halfway = dial(cryo), dial(cryo)
    halfway.sendall(HELLO + (200 << 20).to_bytes(4) + b"only a little")
    not_reading = cryo.popen("export")
    not_writing = open_stream(cryo)
    cryo.until(lambda: cryo.status().clients == 2)

    cryo.add(chat("a", "quokka"))
    cryo.ok("flush")
    assert cryo.ok("search", "quokka") == "[a] Chat a\n"

    for process in (not_reading, not_writing):
        process.send_signal(signal.SIGKILL)
        process.wait()
    silent.close()
    halfway.close()
    cryo.until(lambda: cryo.status().clients == 0)


def test_past_the_limit_clients_are_refused_but_status_and_stop_work(cryo):
    cryo.configure("[daemon]\nmax_clients = 2\n")
    streams = [open_stream(cryo), cryo.popen("add", "--stream")]
    cryo.until(lambda: cryo.status().clients == 2)
    refused = cryo.run("stats")
    assert refused.returncode == 1 and "daemon.max_clients" in refused.stderr
    for stream in streams:
        stream.communicate()
    cryo.until(lambda: cryo.status().clients == 0)
    cryo.ok("stats")
