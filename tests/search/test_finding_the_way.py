import json
import time

import pytest

from cryo_protocol.archive import Filters
from cryo_protocol.errors import NotFound
from cryo_protocol.sessions import Message, Session
from tests.mcp.rig import Shim

MARCH_14 = 1_741_910_400
DAY = 86_400


def row(uuid, minute, text, **more):
    said = {"t": (MARCH_14 + 60 * minute) * 1000, "sid": "s", "uuid": uuid, "text": text}
    return said | {"role": "user", "door": "prompt", "origin": "composer"} | more


def memory(minute, text, **span):
    return {"t": (MARCH_14 + 60 * minute) * 1000, "event": "memory", "sid": "s", "text": text} | span


@pytest.fixture
def mirror(home):
    folder = home / "mirror/2025-03-14"
    folder.mkdir(parents=True)
    rows = [
        row("a", 1, "Which kiln?"),
        row("b", 2, "An electric kiln.", role="assistant", tools=["ls kilns"], results=["kiln.txt"]),
        row("c", 3, "I am the other agent, with a kiln.", origin="peer"),
        row("d", 4, "Now glazes."),
    ]
    times = {"t_from": (MARCH_14 + 180) * 1000, "t_to": (MARCH_14 + 240) * 1000}
    memories = [
        memory(9, "We turned to glazes.", from_uuid="gone", to_uuid="d", **times),
        memory(5, "I compared kilns.", from_uuid="a", to_uuid="b"),
    ]
    for name, lines in (("s.jsonl", rows), ("s.memories.jsonl", memories)):
        (folder / name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder.parent


def numbers(excerpt):
    return [message["number"] for message in excerpt["messages"]]


def test_around_counts_what_shows_and_marks_the_rest(archive):
    hidden = Message("tool", "output", hidden=True)
    archive.add(
        "chat",
        "one",
        "two",
        hidden,
        hidden,
        "five",
        "six",
        "seven",
        Message("model", "retry", branch=True, follows=0),
    )

    def around(*arguments):
        return json.loads(archive.shell.ok("around", "--json", *arguments))

    middle = around("ch#5", "-B", 1, "-A", 1)
    assert (numbers(middle), middle["target"], middle["passed_over"]) == ([2, 5, 6], 5, {"5": 2})
    assert not middle["at_start"] and not middle["at_end"]
    assert numbers(around("chat#5", "-B", 1, "-A", 0, "--all")) == [4, 5]
    assert numbers(around("chat#3", "-B", 1, "-A", 1)) == [2, 3, 5]
    assert numbers(around("chat", "-A", 1)) == [1, 2]
    assert [message["branch"] for message in around("chat#8", "-B", 1)["messages"]] == [False, True]
    page = archive.shell.ok("around", "chat#5")
    for mark in (
        "[start of the conversation]",
        "[2 hidden messages]\n\n>>> this one\n--- Message 5",
        "[end of",
    ):
        assert mark in page
    for address, cause in (
        ("chat#9", "chat has no message 9"),
        ("chat#0", "no message 0"),
        ("nope#1", "not found"),
    ):
        done = archive.shell.run("around", address)
        assert done.code == 1 and cause in done.err
    archive.add("empty")
    assert numbers(around("empty")) == []


def test_overview_counts_the_messages_of_a_period(archive):
    def on(day, role="user", **more):
        return Message(role, f"day {day}", created_at=MARCH_14 + day * DAY, **more)

    archive.add(
        "long", on(-9), on(0), on(0, "model"), on(0, "tool", hidden=True), on(2), source="a", project="/p"
    )
    archive.add("short", "no time of its own", source="b", created_at=MARCH_14 + 5)
    archive.add("undated", "never")
    period = ("overview", "--after", "2025-03-14", "--before", "2025-03-16")
    found = json.loads(archive.shell.ok(*period, "--json"))
    assert (found["session_count"], found["message_count"]) == (2, 4)
    assert (found["sources"], found["roles"]) == ({"a": 3, "b": 1}, {"user": 3, "model": 1})
    assert (found["projects"], found["days"]) == ({"/p": 3}, {"2025-03-14": 3, "2025-03-16": 1})
    assert [(busy["session"]["id"], busy["first"]) for busy in found["busiest"]] == [
        ("long", 2),
        ("short", 1),
    ]
    screen = archive.shell.screen(*period)
    assert "2025-03-15 \n" in screen and "█" in screen and max(map(len, screen.splitlines())) < 80
    assert "█" not in archive.shell.ok(*period)
    assert archive.shell.ok("overview").startswith("6 messages in 3 conversations")
    assert archive.shell.screen("overview", "--after", "2030-01-01") == "0 messages in 0 conversations\n"


def test_drill_goes_by_ids_and_else_by_time(shell, mirror):
    shell.ok("add", mirror)
    assert "#0 I compared kilns.\n  #1 We turned to glazes." in shell.ok("overview", "--memories", "only")
    assert "Memories" not in shell.ok("overview", "--after", "2025-03-15")

    def texts(*arguments):
        [excerpt] = json.loads(shell.ok("drill", "--json", *arguments))["excerpts"]
        return [message["content"] for message in excerpt["messages"]]

    assert texts("#0") == texts("0") == texts("b") == ["Which kiln?", "An electric kiln."]
    assert len(texts("#0", "--all")) == 4
    assert texts("#1") == ["I am the other agent, with a kiln.", "Now glazes."]
    assert shell.run("drill", "#2").code == 1
    shell.ok("delete", "chronicle-s", "--yes")
    assert shell.run("drill", "#0").code == 1


def test_a_claude_code_session_keeps_its_memories_off_the_thread(archive, shell):
    span = '{"memory": {"from_uuid": "b", "to_uuid": "c/1"}}'
    note = Message("system", "We fired it.", metadata_json=span, hidden=True, branch=True, follows=3)
    said = [Message("user", f"said {id}", id=id) for id in ("a", "b", "c/1", "d")]
    archive.add("code", *said, note, source="claude-code")
    archive.add("other", *said, note)
    assert shell.ok("overview", "--memories", "only") == "Memories:\n  #0 We fired it.\n"
    assert numbers(json.loads(shell.ok("drill", "code#5", "--json"))["excerpts"][0]) == [2, 3]
    assert "We fired it." in shell.ok("around", "code#5")
    assert shell.run("drill", "code#4").code == 1


@pytest.mark.parametrize(
    ("id", "fields", "way"),
    [
        ("abc-1", {"importer": "chatgpt", "source": "renamed"}, "https://chatgpt.com/c/abc-1"),
        ("abc-1", {"source": "chatgpt-export"}, "https://chatgpt.com/c/abc-1"),
        (
            "u",
            {"importer": "nexus-markdown", "metadata_json": '{"provider":"claude"}'},
            "https://claude.ai/chat/u",
        ),
        ("u", {"importer": "claude-code", "project": "/my $(app)"}, "cd '/my $(app)' && claude --resume u"),
        ("agent-1-u", {"importer": "claude-code", "parent": "u"}, "claude --resume u"),
        ("chronicle-u", {"importer": "chronicle-mirror"}, "claude --resume u"),
        ("u", {"importer": "codex", "project": "relative"}, "codex resume u"),
        (
            "u",
            {"importer": "codex", "project": "/a\\'; ls #\\"},
            r"""cd /a\\''"'"'; ls #'\\ && codex resume u""",
        ),
        ("u", {"importer": "codex", "project": "/窯\u3000a"}, "cd '/窯\u3000a' && codex resume u"),
        ("u", {"importer": "codex", "project": "/a\x15ls #"}, None),
        ("u", {"importer": "codex", "project": "/a\nls"}, None),
        ("u; rm x", {"importer": "codex"}, None),
        ("-flag", {"importer": "codex"}, None),
        ("u", {"source": "notes"}, None),
    ],
)
def test_resume(archive, id, fields, way):
    archive.add(id, "hello", **fields)
    done = archive.shell.run("resume", "--", id)
    assert (done.code, done.out) == ((0, f"{way}\n") if way else (1, ""))


def recall(shell, *arguments, **how):
    done = shell.run("recall", *arguments, **how)
    reply = json.loads(done.out)
    assert done.code == {None: 0, "usage": 2, "db": 1}[reply.get("kind")] and reply["ok"] == (not done.code)
    assert set(reply) == ({"ok", "action", "text", "data"} if reply["ok"] else {"ok", "error", "kind"})
    return reply


def test_the_recall_contract(archive, shell, mirror):
    shell.ok("add", mirror)
    archive.add("web", "see src/kiln/fire.py", source="web", project="/work/pots", created_at=MARCH_14 + DAY)

    def said(*options, query="kiln", **how):
        hits = recall(shell, "--json", "search", *options, "--", query, **how)["data"]["hits"]
        return sorted(hit["snippet"][:6] for hit in hits)

    assert said() == ["An ele", "Which ", "peer: ", "see sr"]
    assert len(said("--hidden")) == 7 and len(said("--limit", 2)) == 2
    assert said("--speaker", "peer,agent") == ["An ele", "peer: "]
    assert said("--speaker", "user", "--source", "chronicle") == ["Which "]
    assert said("--context", "pots") == said("--from", "2025-03-15") == ["see sr"]
    assert (
        len(said("--to", "2025-03-13", TZ="Etc/GMT+5", offset=-18000)) == 3
        and said("--to", "2025-03-13") == []
    )
    assert said("--mode", "anchor", query="the kiln in src/kiln/fire.py") == ["see sr"]

    [hit] = recall(shell, "search", "--json", "--mode", "fts", "electric")["data"]["hits"]
    assert (hit["source"], hit["time"], hit["ranks"]) == ("chronicle", "2025-03-14 00:02", {"fts": 1})
    text = recall(shell, "--json", "around", "--before", 0, "--", hit["id"])["text"]
    assert (
        ">>> #" in text
        and "  An electric kiln.\n[2 hidden messages]" in text
        and "Which kiln?" not in text.partition("\n")[2]
    )
    assert "Which kiln?" in recall(shell, "--json", "drill", "#0")["text"]
    assert recall(shell, "--json", "overview", "--memories-only")["text"].count("\n") == 1
    assert "Memory" not in recall(shell, "--json", "overview", "--no-memories")["text"]
    assert ">>> #1 | 2025-03-15 00:00 | user" in recall(shell, "--json", "around", "web#1")["text"]
    assert "web: 1 message, " in recall(shell, "--json", "stats")["text"]
    stats = recall(shell, "--json", "stats")["data"]
    assert (stats["messages"], stats["memories"], stats["sources"]["web"]["from"]) == (5, 2, "2025-03-15")


@pytest.mark.parametrize(
    ("arguments", "kind", "cause"),
    [
        ("search", "usage", "needs a query"),
        ("", "usage", "Missing"),
        ("dance", "usage", "must be one of"),
        ("search --limit x a", "usage", "'--limit'"),
        ("search --nope a", "usage", "--nope"),
        ("search --source nope a", "usage", "The archive has: web"),
        ("search --speaker nope a", "usage", "Unknown speaker"),
        ("search --from soon a", "usage", "Invalid date"),
        ("around nope#1", "usage", "not found"),
        ("search --mode vector a", "db", "cryo embed"),
        ("associate web#1", "db", "cryo embed"),
    ],
)
def test_recall_fails_in_json(archive, arguments, kind, cause):
    archive.add("web", "a", source="web")
    reply = recall(archive.shell, "--json", *arguments.split())
    assert reply["kind"] == kind and cause in reply["error"]


def test_only_recall_withholds_a_live_sessions_last_hours(archive, shell):
    now = int(time.time())
    said = [Message("user", f"kiln {hours}", created_at=now - 3600 * hours) for hours in (7, 5)]
    archive.add("live", *said, source="chronicle")
    archive.add("web", said[1], source="web")
    reply = recall(shell, "--json", "search", "kiln")
    assert sorted(hit["id"] for hit in reply["data"]["hits"]) == ["live#1", "web#1"]
    assert reply["data"]["withheld"] == 1 and "--recent" in reply["text"]
    assert len(recall(shell, "--json", "search", "--recent", "kiln")["data"]["hits"]) == 3
    assert "live" in archive.find("kiln 5", masked=True)


@pytest.mark.parametrize("filler", ["word ", "東京", "\n", '"\x01'])
def test_recall_is_masked_and_capped(archive, shell, filler):
    secret = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    archive.add("big", *(f"kiln {n} {secret} {filler * 3000}." for n in range(70)), title="t" * 1024)
    for arguments in (("around", "big#35", "--before", 99, "--after", 99), ("search", "kiln", "--limit", 99)):
        text = recall(shell, "--json", *arguments)["text"]
        assert len(text) < 6500 and "[capped" in text and secret not in text and "redacted" in text


@pytest.mark.usefixtures("model")
def test_no_action_of_recall_reaches_what_is_private(archive, shell, mirror):
    shell.ok("add", mirror)
    archive.add("web", "my kiln is cold", source="web")
    shell.ok("embed")
    asked = ("search kiln", "search --mode vector kiln", "associate web#1", "overview", "stats")
    aimed = ("around chronicle-s#1", "associate chronicle-s#1", "drill #0", "drill b")

    def answers(questions):
        return [recall(shell, "--json", *one.split()) for one in questions]

    assert all("chronicle" in reply["text"] for reply in answers(asked))
    assert all(reply["ok"] for reply in answers(aimed))
    shell.ok("private", "chronicle-s")
    for reply in answers(asked):
        assert reply["ok"] and "chronicle" not in str(reply) and "compared" not in str(reply)
    assert [reply.get("kind") for reply in answers(aimed)] == ["usage"] * len(aimed)


def test_mcp_and_the_python_client_answer_alike(cryo, mirror):
    cryo.ok("add", mirror)
    client = cryo.client()
    client.add(Session("friends", messages=[Message("user", "kiln")], people=True))
    assert [one.content for one in client.drill("#0").excerpts[0].messages] == [
        "Which kiln?",
        "An electric kiln.",
    ]
    assert client.overview(filters=Filters(after=MARCH_14)).message_count == 4
    with pytest.raises(NotFound):
        client.around("nope#1")
    with Shim(cryo) as shim:
        listed = {tool["name"] for tool in shim.ask("tools/list")["result"]["tools"]}
        assert listed >= {"around", "overview", "associate", "drill"} and "archive_search" not in listed
        [hit] = shim.json("archive_search", query="kiln", mode="fts", speakers=["agent"], sources="chronicle")
        assert [hit] == shim.json("search", query="kiln", role="model")
        assert shim.json("archive_stats") == shim.json("stats")
        excerpt = shim.json("around", address=hit["address"], before=1, after=0)
        assert [one["text"] for one in excerpt["messages"]] == [
            one.content for one in client.around(hit["address"], before=1, after=0).messages
        ]
        assert excerpt["messages"][1]["target"] and excerpt["at_start"]
        assert shim.json("drill", key="#0")["memory"] == "I compared kilns."
        overview = shim.json("overview")
        assert (overview["session_count"], [one["key"] for one in overview["memories"]]) == (1, ["#0", "#1"])
        assert "not found" in shim.refusal("around", address="friends#1")
        assert "cryo embed" in shim.refusal("associate", address=hit["address"])


@pytest.mark.usefixtures("model")
def test_an_agents_own_recall_calls_never_come_back(shell, home):
    def turn(uuid, role, content):
        return {"type": role, "sessionId": "s", "uuid": uuid, "message": {"role": role, "content": content}}

    call = {"type": "tool_use", "id": "t", "name": "mcp__cryo-vault__around", "input": {"address": "puppy#1"}}
    rows = [
        turn("1", "user", "look up my kiln"),
        turn("2", "assistant", [call]),
        turn("3", "user", [{"type": "tool_result", "tool_use_id": "t", "content": "my puppy is ill"}]),
    ]
    (home / "s.jsonl").write_text("".join(json.dumps(one) + "\n" for one in rows))
    shell.ok("add", home / "s.jsonl")
    shell.ok("embed")
    assert "my puppy is ill" in shell.ok("show", "s", "--all")
    for mode in ("auto", "exact", "regex", "meaning"):
        assert (
            shell.found("search", "--mode", mode, "puppy"),
            shell.found("search", "--mode", mode, "kiln"),
        ) == ([], ["s"])
    assert recall(shell, "--json", "search", "--hidden", "--recent", "puppy")["data"]["hits"] == []
