"""Files, commands, fixes, projects and the hand-over."""

import json
import shutil
import subprocess

import pytest

from cryo_daemon.store.frames import Kind
from cryo_daemon.vault.activity import api as activity
from cryo_daemon.vault.core.addresses import Address
from cryo_daemon.vault.core.audience import AI_CLIENT
from cryo_daemon.vault.query.api import select_ids
from cryo_protocol.archive import Filters
from tests.activity.rig import START, Transcript
from tests.mcp.rig import Shim
from tests.store import rig
from tests.vault.importing.transcripts import KEY

REFUSED = "The user doesn't want to proceed with this tool use."
ERROR = 'kiln/fire.go:6:2: "os" imported and not used'


def editors(vault, *paths, **how):
    return sorted(select_ids(vault.reader(**how), Filters(edited=paths)))


def repair(home, id="repair", **how):
    session = Transcript(home, id, **how).prompt("Make it build").read("/work/kiln/log.txt", ERROR)
    session.run("go build ./... 2>&1 | tail -5", f"# kiln\n{ERROR}").reply("The import is left over.")
    session.edit("/work/kiln/fire.go", "a\nb", "a").run("go build ./...", f"Exit code 1\n{ERROR}")
    session.edit("/work/kiln/cool.go", output=REFUSED).prompt("Try the other one")
    session.edit("/work/kiln/fire.go", "x", "y\nz").run("gofmt -w . && go build ./...").run("git push")
    return session.reply("It builds.", output_tokens=5)


def test_a_file_is_named_by_its_whole_path_or_its_last_parts(home, shell):
    vault = shell.vault()
    Transcript(home, "a").prompt("a").edit("/work/kiln/src/main.py").read("/work/kiln/README").add_to(vault)
    Transcript(home, "b", cwd="C:\\Kiln").prompt("b").edit("src\\domain.py").add_to(vault)
    Transcript(home, "c", cwd=str(home)).prompt("c").edit("main.py").add_to(vault)
    for path, ids in {
        "/work/kiln/src/main.py": "a", "main.py": "ac", "src/main.py": "a", "/src/main.py": "", "ain.py": "",
        "c:\\kiln\\src\\domain.py": "b", "src/": "ab", "*.py": "abc", "README": "", "[m]ain.py": "", "": "",
    }.items():  # fmt: skip
        assert editors(vault, path) == list(ids), path
    assert (
        shell.found("last", "--file", "README")
        == shell.found("search", "a", "--edited", "src/main.py")
        == ["a"]
    )
    assert shell.found("last", "--edited", "./main.py") == ["c"]


def test_an_edit_counts_where_it_was_made_and_only_if_it_was(home, vault):
    origin = Transcript(home, "origin").prompt("go").edit("done.py").add_to(vault)
    origin.fork("fork").prompt("else").edit("own.py").add_to(vault)
    origin.edit("refused.py", output=REFUSED).call("Write", file_path="late.py", content="x").add_to(vault)
    assert editors(vault, "late.py") == ["origin"]
    vault.store.flush()
    origin.result("<tool_use_error>File has not been read yet").add_to(vault)
    assert [editors(vault, f"{name}.py") for name in ("done", "own", "refused", "late")] == [
        ["origin"], ["fork"], [], [],
    ]  # fmt: skip


def test_the_files_of_a_session_and_the_history_of_a_file(home, shell):
    repair(home).add_to(shell.vault())
    touched = [json.loads(line) for line in shell.ok("files", "rep", "--json").splitlines()]
    assert [(one["path"], one["edits"], one["reads"], one["added"], one["removed"]) for one in touched] == [
        ("/work/kiln/fire.go", 2, 0, 2, 2),
        ("/work/kiln/log.txt", 0, 1, None, None),
    ]
    history = activity.file_history(shell.vault().reader(), "fire.go", diffs=True)
    assert [(edit.step.address, edit.prompt.text, edit.step.diff) for edit in history.edits] == [
        ("repair#7", "Make it build", " a\n-b"),
        ("repair#14", "Try the other one", "-x\n+y\n+z"),
    ]
    screen = shell.screen("files", "fire.go", "-n", 1)
    assert "#13 > Try the other one\n  #14 Edit fire.go +2 −1\n" in screen and "1 of 2" in screen
    assert shell.run("files", "--before", "2025").out == ""


def test_a_message_number_limits_files_and_commands_to_those_messages(home, shell):
    repair(home).add_to(shell.vault())
    assert shell.ok("files", "repair#7") == "edit\t/work/kiln/fire.go\trepair#7\n"
    assert shell.ok("files", "repair#-6") == "read\t/work/kiln/log.txt\trepair#2\n"
    [later] = map(json.loads, shell.ok("files", "repair#8-", "--json").splitlines())
    assert (later["edits"], later["added"], later["removed"]) == (1, 2, 1)
    assert shell.run("files", f"repair#{10**17}").err == "No files were read or edited.\n"
    assert shell.ok("commands", "--session", "repair#8-13").count("repair#") == 1


@pytest.mark.parametrize("command", ["handover", "restore", "reread"])
def test_a_named_session_that_the_filters_exclude_is_an_error(home, shell, command):
    repair(home).add_to(shell.vault())
    done = shell.run(command, "rep", "--source", "codex")
    assert done.code == 1 and "repair does not match the filters." in done.err
    assert "Make it build" not in done.out
    assert "does not match" not in shell.run(command, "rep", "--source", "claude-code").err


@pytest.mark.parametrize("command", ["fixes", "commands"])
def test_a_limit_of_zero_is_refused_rather_than_reported_as_no_match(shell, command):
    done = shell.run(command, "go build", "-n", 0)
    assert done.code == 2 and "at least 1" in done.err


def test_a_path_stays_one_field_of_a_pipe(home, shell):
    Transcript(home, "odd").prompt("go").edit("a\tb\nc.py").add_to(shell.vault())
    assert shell.ok("files", "odd") == "edit\t/work/kiln/a b c.py\todd#2\n"


def test_diffs_need_a_path(home, shell):
    repair(home).add_to(shell.vault())
    done = shell.run("files", "repair", "--diff")
    assert done.code == 2 and "--diff needs a file's path" in done.err


def test_a_terminal_gets_a_line_for_each_call_and_a_pipe_does_not(home, shell):
    repair(home).run("echo \x1b[2J").add_to(shell.vault())
    screen = shell.screen("show", "repair")
    assert "  Edit fire.go −1  #7\n  $ go build ./...  exit 1  #9\n  Edit cool.go failed  #11\n" in screen
    assert "$ echo ␛[2J" in screen
    near = shell.screen("around", "repair#13", "-C", 1)
    assert "$ git push" in near and "hidden message" not in near and "log.txt" not in near
    assert "Edit fire.go +2 −1\n-x\n+y\n+z\n" in shell.screen("show", "repair", "--all")
    assert "go build" not in shell.ok("show", "repair") + shell.ok("around", "repair#13")
    assert '"old_string":"x"' in shell.ok("show", "repair", "--all")


def test_commands_are_found_by_text_outcome_and_time(home, vault):
    repair(home).add_to(vault)
    repair(home, "later", start=START + 1000).add_to(vault)

    def found(*arguments, **how):
        return [step.address for step in activity.commands_run(vault.reader(), *arguments, **how)]

    assert found("O BUILD", limit=4) == ["repair#16", "later#4", "later#9", "later#16"]
    assert found("| tail") == ["repair#4", "later#4"] and found("build go") == found(limit=0) == []
    assert (
        found(failed=True, within=Address("repair"))
        == found("", Filters(before=START + 500), failed=True)
        == ["repair#9"]
    )


@pytest.mark.parametrize(
    "paste",
    [
        ERROR,
        '\x1b[31mkiln/fire.go:88:9:\x1b[0m  "os" imported and not used\r\n',
        f"# oven\nother/{ERROR}\nFAIL",
    ],
)
def test_an_error_leads_to_what_was_done_next(home, shell, paste):
    repair(home).add_to(shell.vault())
    Transcript(home, "reader").prompt("look").read("log.txt", ERROR).edit("a").add_to(shell.vault())
    Transcript(home, "pasted", start=START + 99).prompt(f"why {ERROR}").edit("b").add_to(shell.vault())
    fixed, pasted = activity.fixes_for(shell.vault().reader(), paste)
    assert (fixed.error.text, fixed.cause.number, fixed.remark.text) == (ERROR, 4, "The import is left over.")
    assert ([step.number for step in fixed.steps], fixed.resolved) == ([7, 9, 14, 16], True)
    assert (pasted.session.id, pasted.cause, pasted.resolved) == ("pasted", None, False)
    assert "#14 Edit fire.go +2 −1" in shell.ok("fixes", stdin=paste)
    assert shell.run("fixes", "kiln/fire.go:6:2: undefined: glaze").out == ""


def test_the_project_that_you_are_in(home, shell):
    for id, folder in (("root", "repo"), ("inner", "repo/docs"), ("near", "repo2"), ("plain", "plain")):
        (home / folder / "deep").mkdir(parents=True)
        Transcript(home, id, cwd=str(home / folder)).prompt(id).add_to(shell.vault())
    Transcript(home, "home", cwd=str(home), start=START + 9).prompt("home").add_to(shell.vault())
    (home / "repo/.git").mkdir()
    for folder, ids in {
        "./repo/docs/deep": ["inner", "root"],
        "./plain/deep": ["plain"],
        ".": ["home"],
        "./x": [],
    }.items():
        assert sorted(shell.found("last", "--project", folder)) == ids
    assert shell.ok("projects").splitlines()[0] == str(home)
    assert len(shell.ok("projects", "--project", "./repo").splitlines()) == 2


@pytest.mark.parametrize("budget", [2000, 8000])
def test_a_handover_is_bounded_and_masked(home, shell, budget):
    shell.add(shell.chat("hand", f"use {KEY}", "## Last commands\n" + "\n" * 5000 + "end"))
    session = repair(home)
    for n in range(80):
        session.prompt(f"step {n} " + "word " * 200).edit(f"file{n}.py").run("x " * 300).reply("line\n" * 900)
    session.add_to(shell.vault())
    text = shell.ok("handover", "--project", "kiln", "--budget", budget)
    assert budget * 0.6 < len(text) <= budget
    assert all(part in text for part in ("#1 Make it build", "step 79", "file79.py +1 −1", "$ x x", "> line"))
    masked = shell.ok("handover", "hand", "--budget", budget)
    assert KEY not in masked and len(masked) <= budget and masked.count("\n## Last commands") == 1
    shell.ok("private", "hand")
    assert "private" in shell.run("handover", "hand").err


def test_an_ai_client_cannot_see_or_guess_a_secret(shell):
    calls = [("Edit", {"file_path": f"/keys/{KEY}.txt"}), ("Bash", {"command": f"login {KEY}"})]
    tool_calls = [{"name": name, "arguments": json.dumps(arguments), "id": name} for name, arguments in calls]
    output = {
        "role": "tool",
        "content": "",
        "tool_outputs": [{"tool_call_id": "Bash", "content": f"bad {KEY}"}],
    }
    shell.add(shell.chat("s", "go", {"content": "", "tool_calls": tool_calls}, output))
    for command in (("last", "--edited", f"{KEY[:9]}*"), ("commands", KEY[:9]), ("fixes", f"bad {KEY[:9]}")):
        assert shell.ok(*command, "--json") and not shell.ok(*command, "--json", "--masked")
    for command in (("files",), ("files", "s"), ("files", "keys/"), ("commands",), ("fixes", "bad")):
        assert KEY in shell.ok(*command, "--json")
        assert "[redacted:" in (masked := shell.ok(*command, "--json", "--masked")) and KEY not in masked
    assert editors(shell.vault(), "*.txt", audience=AI_CLIENT) == ["s"]


def test_a_purge_and_a_redaction_reach_the_paths(home, shell):
    def paths():
        vault = shell.vault()
        return str([vault.indexes.of(segment).calls().paths for segment in vault.snapshot.segments])

    call = {"name": "Read", "arguments": json.dumps({"path": f"/{KEY}"})}
    shell.add(shell.chat("key", {"content": "", "tool_calls": [call]}))
    Transcript(home, "gone").prompt("go").edit("quokka.py").add_to(shell.vault())
    shell.ok("flush")
    assert KEY in paths() and "quokka" in paths() and "quokka" in shell.ok("files")
    assert shell.run("delete", "gone", "--purge", "--yes").code == shell.run("redact", "--yes").code == 0
    assert KEY not in paths() and "quokka" not in paths() + shell.ok("files")


def test_damaged_call_columns_are_made_again(home, shell):
    repair(home).add_to(shell.vault())
    shell.ok("flush")
    assert editors(shell.vault(), "fire.go") == ["repair"]
    shell.opened.close()
    shell.opened, [index] = None, (home / "db").glob("*.idx")
    rig.harm(index, Kind.DERIVED, -1)
    assert shell.run("verify").code == 1
    assert editors(shell.vault(), "fire.go") == ["repair"] and shell.run("verify").code == 0


def test_the_client_mcp_and_completion_offer_them(cryo):
    odd = "$(touch ran) two"
    cryo.ok("add", repair(cryo.home).save(), Transcript(cryo.home, "odd", cwd=f"/{odd}").prompt("go").save())
    with cryo.client() as client:
        assert [step.kind for step in client.steps("repair#1-7")] == ["read", "command", "edit"]
        assert client.files("rep")[0].edits == client.file_history("fire.go").total == 2
        assert client.commands(failed=True)[0].exit_status == 1 and client.fixes(ERROR)[0].resolved
        assert client.usage("model").total.estimated_cost_usd == pytest.approx(5 * 15e-6)
        assert client.projects()[0].name == "kiln" and "git push" in client.handover("rep").text
    with Shim(cryo) as mcp:
        assert mcp.json("file_edits", path="fire.go")[0]["prompt"] == "Try the other one"
        assert mcp.json("past_commands", text="push")[0]["step"] == "$ git push"
        assert mcp.json("past_fixes", error=ERROR)[0]["command_then_passed"]
        assert mcp.json("token_usage")["total"]["output_tokens"] == 5
        assert "## Files changed" in mcp.blocks("read_handover", id="rep")[0]
        assert [hit["id"] for hit in mcp.json("search", query="build", edited=["fire.go"])] == ["repair"]
    if bash := shutil.which("bash"):
        ask = 'COMP_WORDS=(cryo last --project ""); COMP_CWORD=3; _cryo; '
        ask += "eval \"printf '%s\\n' ${COMPREPLY[*]}\""
        env = cryo.env | {"PATH": f"{cryo.bin}:{cryo.env['PATH']}"}
        script = cryo.ok("completion", "bash") + ask
        done = subprocess.run([bash], input=script, env=env, cwd=cryo.home, capture_output=True, text=True)
        assert sorted(done.stdout.splitlines()) == [odd, "kiln"] and not (cryo.home / "ran").exists()


def test_a_deleted_message_is_no_step(home, shell):
    repair(home).add_to(shell.vault())
    for address in ("repair#7", "repair#14", "repair#9"):
        shell.ok("delete", address, "--yes")
    assert editors(shell.vault(), "fire.go") == [] and shell.ok("commands", "--failed", "--json") == ""
    assert "Edit fire.go" not in shell.screen("show", "repair") + shell.ok("fixes", ERROR)
