"""What only shows through the real launcher, socket and daemon."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

posix = pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd and a pseudo-terminal")


def chat(name, text):
    return json.dumps({"id": name, "title": name, "messages": [{"role": "user", "content": text}]})


@posix
def test_add_reads_files_as_the_caller_sees_them(cryo):
    (cryo.home / "sub").mkdir()
    (cryo.home / "sub/é.json").write_text(chat("relative", "x"))
    (cryo.home / "in.json").write_text(chat("redirected", "x"))
    assert cryo.ok("add", "é.json", "--db", "../db", cwd=cryo.home / "sub") == "Session saved to ../db\n"
    script = '"$0" add <(echo "$1") && "$0" add /dev/stdin < in.json'
    subprocess.run(
        ["bash", "-c", script, cryo.bin / "cryo", chat("piped", "x")], env=cryo.env, cwd=cryo.home, check=True
    )
    assert sorted(cryo.ok("search", "x").splitlines()) == [
        f"[{n}] {n}" for n in ("piped", "redirected", "relative")
    ]
    missing = cryo.run("add", "gone.json")
    assert missing.returncode == 1 and "gone.json" in missing.stderr and "Traceback" not in missing.stderr


def test_reading_and_dry_runs_create_no_store(cryo):
    assert cryo.ok("search", "x") == "No matches found.\n"
    assert cryo.ok("last") == "Showing last 0 of 0 sessions:\n\n"
    assert "1 new" in cryo.ok("add", "--dry-run", stdin=chat("a", "x"))
    assert cryo.ok("reindex").endswith("Cancelled.\n")
    assert not cryo.db.exists()


def test_an_open_stream_is_searchable_and_holds_up_no_writer(cryo):
    with cryo.popen("add", "--stream") as stream:
        stream.stdin.write(b'{"type":"session_start","session_id":"live"}\n')
        stream.stdin.write(
            b'{"type":"message","session_id":"live","message":{"role":"user","content":"early"}}\n'
        )
        stream.stdin.flush()
        cryo.until(lambda: cryo.ok("search", "early") == "[live] Untitled\n")
        cryo.ok("add", stdin=chat("other", "x" * 500_000))
        assert (
            stream.communicate(b'{"type":"finalize","session_id":"live"}\n')[0] == b"Archived 2 sessions.\n"
        )
    with cryo.popen("search", "", "--json") as cut_short:
        assert cut_short.stdout.read(6) == b'{"id":'
        cut_short.stdout.close()
        assert cut_short.stderr.read() == b""


@posix
def test_a_real_terminal_gets_colour_and_a_prompt(cryo):
    import pty

    cryo.ok("add", stdin=chat("a", "a needle"))
    screen, device = pty.openpty()
    how = {"stdin": device, "stdout": device, "stderr": device, "env": cryo.env | {"TERM": "xterm"}}

    def read_up_to(ending):
        seen = b""
        while ending not in seen:
            seen += os.read(screen, 4096)
        return seen

    with cryo.popen("search", "needle", **how):
        assert b"mneedle\x1b[0m" in read_up_to(b"cryo show")
    with cryo.popen("reindex", **how) as asking:
        read_up_to(b"(y/N): ")
        os.write(screen, b"yes\n")
        read_up_to(b"Reindexed 1 sessions")
    assert asking.returncode == 0
    with cryo.popen("hook", "SessionStart", **how):
        read_up_to(b"is for Claude Code")
    assert "hook failed" not in cryo.run("doctor").stdout
    with cryo.popen("daemon", "status", **how):
        assert b"working" not in read_up_to(b"Doing:")
    os.close(screen)
    os.close(device)


def test_damage_is_reported_after_what_could_be_read(cryo):
    noise = random.Random(1)
    cryo.ok("add", stdin="\n".join(chat(f"s{n}", noise.randbytes(40_000).hex()) for n in range(10)))
    cryo.ok("flush")
    segment = cryo.db / json.loads(cryo.ok("stats", "--json"))["active_file"]
    cryo.stop()
    content = bytearray(segment.read_bytes())
    content[len(content) // 2] ^= 1
    segment.write_bytes(content)
    done = cryo.run("export")
    assert done.returncode == 1 and done.stderr.startswith(f"Error: {segment.name}")
    assert 5 <= sum(bool(json.loads(line)["messages"]) for line in done.stdout.splitlines()) < 10


def test_the_demo_imports_searches_and_leaves_nothing(cryo, tmp_path):
    demo = Path(__file__).parents[2] / "packaging/demo/demo.py"
    done = subprocess.run(
        [sys.executable, demo],
        env=cryo.env | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        encoding="utf-8",
    )
    assert (done.returncode, done.stderr) == (0, "")
    for line in (
        "Imported 6 ChatGPT",
        "] WebSocket drops",
        "] Sourdough",
        "client_max_body_size",
        "6 unchanged",
    ):
        assert line in done.stdout
    assert not list(tmp_path.glob("cryo-demo-*")) and not cryo.db.exists()
