"""Whatever is wrong, a hook exits 0 with nothing that Claude Code could misread, and leaves its line."""

import os
import resource
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from cryo_daemon.vault.claude_hooks.session_state import DeferredJob, SessionState
from cryo_daemon.vault.claude_hooks.transcript_import import run_job
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.write.open_vault import open_vault
from cryo_protocol import hook_log
from tests.hooks.rig import Claude
from tests.vault.importing.transcripts import append, row, said


def failures(cryo):
    return [line for _, line in hook_log.failures(str(cryo.db.resolve()))]


def fails(cryo, *arguments, **how):
    """The line that is left."""
    hook_log.clear(str(cryo.db.resolve()))
    done = cryo.run(*arguments, **how)
    assert (done.returncode, done.stdout) == (0, "") and "Traceback" not in done.stderr
    [line] = failures(cryo)
    return line


@pytest.mark.parametrize(
    "payload",
    [
        *(b"", b"{", b"[]", b"null", b"--help", b"\xff\xfe\xfd", b"\x00\xd8a", b"{}", b"[" * 100_000),
        b'{"session_id": 7}',
        b'{"session_id": "</cryo-vault>"}',
        b'{"session_id": "s", "transcript_path": "a\\u0000b"}',
        b'{"session_id": "s", "context_window": {"used_percentage": NaN}}',
    ],
    ids=lambda payload: repr(payload[:60]),
)
def test_a_malformed_payload(archive, payload):
    assert fails(archive, "hook", "Stop", stdin=payload).startswith("Stop: The payload is not")


def test_bad_usage_is_not_exit_code_two(claude):
    for arguments in ([], ["Stopp"], ["Stop", "--loud"], ["SessionStart", "--part", "3"]):
        assert fails(claude.cryo, "hook", *arguments, stdin=claude.payload("Stop"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_payload_as_powershell_pipes_it(claude, encoding):
    claude.user("Piped.")
    payload = claude.payload("Stop", transcript_path=f"~/{claude.path.relative_to(claude.cryo.home)}")
    assert claude.cryo.run("hook", "Stop", stdin=f"{payload}\r\n".encode(encoding)).stderr == ""
    assert claude.archived()[0]["content"] == "Piped."


def test_a_transcript_that_is_missing_or_no_file_is_noted_without_its_name(claude):
    assert claude.outputs("SessionEnd", reason="other") == []
    line = fails(claude.cryo, "hook", "Stop", stdin=claude.payload("Stop"))
    assert line == "Stop: The transcript is not a file that can be read."
    os.mkfifo(claude.path)
    assert fails(claude.cryo, "hook", "Stop", stdin=claude.payload("Stop")) == line
    claude.path.unlink()


def test_a_wrong_setting_is_named_and_the_transcript_is_kept_all_the_same(cryo):
    claude = Claude(cryo)
    cryo.configure("[compaction]\nvoice = 3")
    claude.user("Kept.")
    assert "compaction.voice" in fails(cryo, "hook", "PreCompact", stdin=claude.payload("PreCompact"))
    assert claude.archived()[0]["content"] == "Kept."


def test_a_hook_starts_the_daemon(cryo):
    claude = Claude(cryo, cold=True)
    claude.user("From cold.")
    assert "From cold." in "".join(claude.contexts("SessionStart", source="compact"))


def test_a_daemon_that_cannot_start_spares_the_users_status_line(cryo):
    claude = Claude(cryo, cold=True)
    cryo.db.write_text("This is no folder.")
    assert fails(cryo, "hook", "Stop", stdin=claude.payload("Stop")).startswith("Stop: ")
    assert claude.status(10, "--after", "echo mine") == "mine"
    assert len(failures(cryo)) == 2


def test_a_daemon_that_hangs_or_input_that_never_ends_is_given_up(cryo):
    claude = Claude(cryo)
    claude.user("Late, but kept.")
    cryo.add({"messages": [{"role": "user", "content": "Start the daemon."}]})
    pid = cryo.status().pid
    os.kill(pid, signal.SIGSTOP)
    try:
        line = fails(cryo, "hook", "SessionEnd", stdin=claude.payload("SessionEnd"))
    finally:
        os.kill(pid, signal.SIGCONT)
    assert (
        line == "SessionEnd: The daemon has not answered in 1.2 s. If this recurs, run `cryo daemon status`."
    )
    cryo.until(lambda: "Late, but kept." in cryo.ok("export"))
    with cryo.popen("hook", "SessionEnd") as hook:
        assert hook.wait(timeout=30) == 0
    assert failures(cryo) == ["SessionEnd: Standard input has not ended in 1.2 s."]


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_when_no_file_can_grow_the_line_is_still_left_and_nothing_is_lost(cryo):
    claude = Claude(cryo)
    claude.prompt("Before. " * 1000)
    claude.stop()
    size, pid = (cryo.db / hook_log.NAME).stat().st_size, cryo.status().pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, limits[1]))
    claude.user("After.")
    full = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}
    with cryo.popen("hook", "Stop", **full) as hook:
        assert hook.communicate(claude.payload("Stop").encode())[0] == b"" and hook.returncode == 0
    assert any(line.startswith("Stop: ") and "too large" in line for line in failures(cryo))
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    claude.stop()
    assert "After." in [each["content"] for each in claude.archived()]


def test_a_reader_that_has_gone_is_no_failure(claude):
    with claude.cryo.popen("hook", "SessionStart") as hook:
        hook.stdout.close()
        hook.stdin.write(claude.payload("SessionStart", source="startup").encode())
        hook.stdin.close()
        assert hook.wait() == 0


def test_a_hook_imports_only_what_is_built_in(claude):
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", *arguments]
        done = subprocess.run(command, env=claude.cryo.env, input=payload, capture_output=True, text=True)
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    payload = claude.payload("SessionStart", source="startup")
    claude.cryo.ok("hook", "SessionStart", stdin=payload)
    for arguments in (["hook", "SessionStart"], ["statusline"]):
        extra = imported(claude.cryo.bin / "cryo", *arguments) - imported("-c", "pass")
        assert {name for name in extra if not name.startswith("cryo_")} == {"_socket"}


def test_a_hook_with_an_empty_store_path_does_not_block_the_prompt(cryo):
    assert cryo.run("hook", "UserPromptSubmit", "--db", "").returncode == 0


def test_a_transcript_that_cannot_be_read_does_not_hold_up_the_other_subagents(tmp_path):
    (subagents := tmp_path / "live/subagents").mkdir(parents=True)
    append(subagents / "agent-b.jsonl", row(1, "quokka", isSidechain=True, agentId="b"))
    append(subagents / "agent-a.jsonl", row(2, "wombat", isSidechain=True, agentId="a"), "{}\r{}\n")
    (store := tmp_path / "store").mkdir()
    with closing(open_vault(store)) as vault:
        run_job(
            vault, DeferredJob(tmp_path / "live.jsonl", SessionState("live"), "SessionEnd", 0), UNATTENDED
        )
        assert said(vault) == {"agent-a-live": ["wombat"], "agent-b-live": ["quokka"]}
    [(_, line)] = hook_log.failures(str(store))
    assert line.startswith("SessionEnd: Part of a transcript cannot be read")
