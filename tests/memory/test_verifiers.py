import json
import sys
import time
from pathlib import Path

import pytest

from tests.memory.test_recalling import TOKEN

RECIPE = "To candle the kiln, hold it at 90 C overnight"


def register(site, script, more=""):
    command = json.dumps([sys.executable, "-ISc", script])
    site.configure(f"[memory.verifiers.check]\ncommand = {command}\n{more}")


def test_a_pass_admits_the_procedure_that_the_verifier_saw(site):
    register(site, "import json, sys; sys.exit('candle' not in json.load(sys.stdin)['procedure']['summary'])")
    good = site.t1.commit(RECIPE, "procedural", skill_id="check")["id"]
    site.t1.commit("To rush the kiln, turn it all up", "procedural", skill_id="check")
    site.t2.commit("To candle the kiln, use a blowtorch", "procedural", skill_id="check")
    assert site.t1("skill_invoke", name="check")["exit_code"] == 1
    by_unverified = site.t2("skill_invoke", skill_id=good)
    assert by_unverified["passed"] and not by_unverified["admitted"] and site.t2.recalled("kiln") == []
    assert site.t1("skill_invoke", skill_id=good)["admitted"]
    assert site.t2.recalled("kiln") == [RECIPE]
    assert site.t3("skill_invoke", skill_id="check")["error"] == "TIER_VIOLATION"


def test_an_unverified_agents_procedure_is_left_to_the_operator(site):
    register(site, "")
    id = site.t2.commit(RECIPE, "procedural", skill_id="check")["id"]
    assert not site.t0("skill_invoke", skill_id="check")["admitted"]
    assert site.t0("skill_invoke", skill_id=id)["error"] == "TIER_CEILING"
    site.review(id)
    assert site.t2.recalled("kiln") == [RECIPE]


def test_a_caller_supplies_no_command_argument_or_variable(site, monkeypatch, tmp_path):
    monkeypatch.setenv("DAEMONS_OWN", "1")
    register(site, "import os, sys; print(sys.argv[1:], sorted(os.environ), os.listdir())")
    command = {"command": ["touch", str(tmp_path / "ran")]}
    assert site.t0("skill_invoke", skill_id="check", args=command)["error"] == "COMMAND_REFUSED"
    assert site.t0("skill_invoke", skill_id="touch")["error"] == "SKILL_NOT_REGISTERED"
    printed = site.t1("skill_invoke", skill_id="check", args={"LD_PRELOAD": "x"})["stdout"]
    assert printed.startswith("[] [") and printed.endswith("] []\n") and "'PATH'" in printed
    assert "DAEMONS_OWN" not in printed and "LD_PRELOAD" not in printed and not (tmp_path / "ran").exists()


def test_workdir_stays_inside_the_registered_folder(site, tmp_path):
    (tmp_path / "checks/inner").mkdir(parents=True)
    (tmp_path / "checks/link").symlink_to(tmp_path)
    register(site, "import os; print(os.getcwd())", f"workdir = '{tmp_path}/checks'")
    assert site.t1("skill_invoke", skill_id="check", workdir="inner")["stdout"].endswith("inner\n")
    for outside in ("..", str(tmp_path), "link", "a\0"):
        assert site.t1("skill_invoke", skill_id="check", workdir=outside)["error"] == "PATH_ESCAPE"


def test_output_is_capped_and_a_flood_fails(site):
    register(site, "print('x' * 9000)")
    reply = site.t1("skill_invoke", skill_id="check", output_cap_bytes=10**9)
    assert (len(reply["stdout"]), reply["overflow_flag"], reply["passed"]) == (8192, True, False)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_timeout_ends_all_that_it_started(site):
    register(
        site, "import os, time\nif pid := os.fork(): print(pid, flush=True)\ntime.sleep(60)", "timeout_s = 1"
    )
    reply = site.t1("skill_invoke", skill_id="check")
    assert (reply["exit_code"], reply["passed"]) == (-1, False)
    command_line, deadline = Path(f"/proc/{int(reply['stdout'])}/cmdline"), time.monotonic() + 5
    while command_line.exists() and command_line.read_bytes():
        assert time.monotonic() < deadline


def test_a_missing_program(site):
    site.configure('[memory.verifiers.check]\ncommand = ["./absent"]')
    assert site.t1("skill_invoke", skill_id="check")["exit_code"] == 127


def test_no_cap_cuts_a_secret_into_something_that_is_shown(site):
    register(site, f"print('using', {TOKEN!r}, 'and', '078-05-1120')")
    for cap in (20, len(TOKEN) + 4, len(TOKEN) + 21):
        reply = site.t2("skill_invoke", skill_id="check", output_cap_bytes=cap)
        assert reply["overflow_flag"] and reply["stdout"].startswith("using") and len(reply["stdout"]) <= cap
        assert TOKEN[4:12] not in reply["stdout"] and "078" not in reply["stdout"]
