"""Through the real shim, daemon and commands."""

import json

from tests.mcp.rig import Shim

TEN = {
    "assemble_context", "recall", "commit", "ingest", "update", "skill_invoke",
    "plan_checkpoint", "plan_replan", "session_end", "graph_export",
}  # fmt: skip


def offered(shim):
    return {tool["name"] for tool in shim.ask("tools/list")["result"]["tools"]}


def listed(cryo, *flags):
    return [json.loads(line) for line in cryo.ok("memory", "list", "--json", *flags).splitlines()]


def test_agents_and_the_operator(cryo):
    cryo.configure("[memory]\ndream_apart_seconds = 0")
    (cryo.home / "kiln/.git").mkdir(parents=True)
    (inside := cryo.home / "kiln/src").mkdir()
    with (
        Shim(cryo) as archive,
        Shim(cryo, "--tools", "all", "--read-only") as reading,
        Shim(cryo, "--tools", "memory", cwd=inside) as plain,
        Shim(cryo, "--tools=memory", "--tier", "t1", "--project", "kiln") as trusted,
    ):
        assert offered(plain) == TEN and not offered(archive) & TEN
        assert offered(reading) & TEN == {"assemble_context", "recall", "graph_export"}
        refusal = json.loads(plain.refusal("commit", layer="semantic", payload={"summary": "A fact"}))
        assert refusal.keys() == {"error", "message", "advice"} and refusal["error"] == "TIER_VIOLATION"
        assert "Unknown argument" in plain.refusal("commit", layer="semantic", payload={}, tier="T0")

        for text in ("The relay stuck closed", "Swapped the stuck relay"):
            trusted.json("commit", layer="episodic", payload={"summary": text})
        assert trusted.json("session_end")["enqueued"]
        [proposal] = cryo.until(lambda: listed(cryo, "--layer", "semantic"))
        assert proposal["id"] in cryo.ok("memory", "review")
        cryo.ok("memory", "review", proposal["id"][:8], "--accept")
        cryo.stop()
        [fact] = plain.json("recall", query="relay", layers="semantic")["records"]
        assert fact["id"] == proposal["id"]
        cryo.stop()
    assert "Recalled:   1 time" in cryo.ok("memory", "show", fact["id"])

    exported = cryo.ok("memory", "export")
    assert cryo.run("add", stdin=exported).returncode == 1 and cryo.ok("export") == ""
    cryo.ok("backup", cryo.home / "backup")
    cryo.ok("verify")
    assert "Cancelled" in cryo.ok("memory", "forget", fact["id"], "--reason", "r", stdin="n\n")
    cryo.ok("memory", "forget", fact["id"], "--reason", "not so", "--yes")
    assert "2 unchanged, 1 forgotten" in cryo.ok("memory", "import", stdin=exported)
    assert "(not so)\nThe chain of" in cryo.ok("memory", "audit")
    assert len(json.loads(cryo.ok("memory", "graph", cwd=inside))["nodes"]) == 2
    try:
        assert len(listed(cryo, "--db", cryo.home / "backup")) == 3
    finally:
        cryo.stop(cryo.home / "backup")


def test_dream_comes_when_idle(cryo):
    cryo.configure("[memory]\ndream_idle_seconds = 0.2\ndream_apart_seconds = 0")
    for text in ("The relay stuck closed", "Swapped the stuck relay"):
        cryo.ok("memory", "add", text)
    [proposal] = cryo.until(lambda: listed(cryo, "--layer", "semantic"))
    assert len(proposal["source_ids"]) == 2


def test_failures_are_plain_and_reading_creates_nothing(cryo):
    assert cryo.ok("memory", "list") == "" and "0 events" in cryo.ok("memory", "audit")
    assert not cryo.db.exists()
    for arguments, code, told in [
        (["memory", "show", "absent"], 1, "No memory has the id"),
        (["memory", "review", "absent"], 2, "--accept or --reject"),
        (["memory", "add", " "], 1, "blank"),
        (["memory", "add", "x", "--cite", "nowhere#1"], 1, "Cannot cite"),
        (["memory", "import", "absent.jsonl"], 1, "absent.jsonl"),
        (["mcp", "--project", " "], 2, "--project"),
    ]:
        done = cryo.run(*arguments)
        assert (done.returncode, told in done.stderr) == (code, True), done.stderr


def test_arguments_that_break_a_schema_fail_as_json_and_count(cryo):
    cryo.configure("[memory]\ncalls_per_minute = 3")
    wrong = [("recall", {}), ("commit", {"layer": "none", "payload": {}}), ("session_end", {"tier": "T0"})]
    with Shim(cryo, "--tools", "all") as shim:
        errors = [json.loads(shim.refusal(name, **given)) for name, given in [*wrong, wrong[0]]]
        assert [one["error"] for one in errors] == ["INVALID_ARGUMENT"] * 3 + ["RATE_LIMIT"]
        assert errors[0]["message"] == "Missing required argument: query"
        assert shim.refusal("around") == "Missing required argument: address"
        assert cryo.ok("memory", "audit").count("INVALID_ARGUMENT") == 3
        cryo.configure("[memory]\ncalls_per_minute = 0")
        assert json.loads(shim.refusal("recall", query="x"))["error"] == "UNAVAILABLE"


def test_an_agent_recalls_before_the_store_exists(cryo):
    with Shim(cryo, "--tools", "memory") as shim:
        assert shim.json("recall", query="relay")["records"] == []
    assert not cryo.db.exists()
