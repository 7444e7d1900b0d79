"""The mod under Node, against a stand-in engine and a real daemon; and where it cuts."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from cryo_daemon.vault.claude_hooks.split_point import MessageShape, keep_from
from tests.hooks.rig import PLUGIN

NODE = shutil.which("node")
needs_node = pytest.mark.skipif(not NODE, reason="needs Node")


def window_of(turns):
    """Each turn is four messages and about 2,000 tokens."""
    messages = []
    for turn in range(turns):
        call = {"tool_use_id": f"t{turn}", "tool": "Bash", "input": {"command": "ls"}, "text": "r" * 6000}
        result = {"tool_use_id": f"t{turn}", "text": "r" * 6000, "isError": False}
        messages += [
            {"role": "user", "text": f"Prompt {turn}", "toolUses": []},
            {"role": "assistant", "text": "", "toolUses": [call]},
            {"role": "user", "text": "", "toolUses": [], "toolResults": [result]},
            {"role": "assistant", "text": "a" * 1970, "toolUses": []},
        ]
    return [message | {"handle": f"h{at}"} for at, message in enumerate(messages)]


def engine(claude, event, input, *, has_cryo=True, window=1_000_000, **scene):
    path = os.pathsep.join([str(claude.cryo.bin)] * has_cryo + [os.defpath])
    context = {"window": window, "percent": 81}
    scene = {"id": claude.id, "event": event, "input": input, "context": context} | scene
    command = [NODE, Path(__file__).with_name("engine.mjs"), PLUGIN / "hooks/register.mjs"]
    env = claude.cryo.env | {"PATH": path}
    return json.loads(subprocess.check_output(command, input=json.dumps(scene).encode(), env=env))


def compaction(claude, messages, **scene):
    return engine(claude, "session.compact", {"trigger": "auto", "messages": messages}, **scene)


@needs_node
@pytest.mark.parametrize(("turns", "window", "kept_turns"), [(200, 1_000_000, 60), (80, 200_000, 30)])
def test_only_the_older_part_is_summarised(claude, turns, window, kept_turns):
    messages = window_of(turns)
    seen = compaction(claude, messages, window=window)
    [older], (summary, *kept) = seen["summarised"], seen["result"]["messages"]
    assert older["messages"] + kept == messages
    assert len(kept) == 4 * kept_turns and summary["text"] == "Summary"
    assert "first person" in older["instructions"]
    claude.user("Hello.")
    assert claude.outputs("PreCompact", trigger="auto", custom_instructions=older["instructions"]) == []


@needs_node
def test_what_the_mod_kept_is_neither_repeated_nor_archived_twice(claude):
    claude.user("It began in /work/kiln/plan.md.")
    claude.assistant("So it did. " * 9000)
    kept = [
        claude.user("A recent prompt."),
        *claude.tool("Bash", {}, "out"),
        claude.assistant("A recent reply."),
    ]
    claude.stop("Last.")
    compaction(claude, window_of(10))
    given = claude.compact()
    assert "/work/kiln/plan.md" in given and "A recent prompt." not in given
    for row in kept:
        claude.write(row)
    claude.prompt("A new prompt.")
    claude.stop("A new reply.")
    shown = [each["content"] for each in claude.archived() if not each.get("hidden")]
    assert shown[2:] == ["A recent prompt.", "A recent reply.", "Last.", "A new prompt.", "A new reply."]
    assert claude.compact().count("A recent prompt.") == 1, "without the mod, the hooks take over"


@needs_node
@pytest.mark.parametrize(("core", "result"), [("skips", "skip"), ("throws", "error")])
def test_a_compaction_that_fails_leaves_the_stretch_to_the_hooks(claude, core, result):
    claude.user("A recent prompt.")
    assert compaction(claude, window_of(10), core=core)["result"].keys() == {result}
    assert "A recent prompt." in claude.compact()


@needs_node
def test_the_mod_steps_aside(claude):
    messages = window_of(10)
    subagents = {"trigger": "auto", "agentId": "a1", "messages": messages}
    assert engine(claude, "session.compact", subagents)["summarised"] == [subagents]
    assert compaction(claude, messages, has_cryo=False)["summarised"] == [
        {"trigger": "auto", "messages": messages}
    ]
    assert compaction(claude, messages[:4])["summarised"][0]["messages"] == messages[:4]
    claude.cryo.configure("[compaction]\nsplit = false")
    assert compaction(claude, messages)["summarised"][0]["messages"] == messages


@needs_node
def test_squish(claude):
    def squish(args, command="squish", **scene):
        return engine(
            claude, "command.run", {"command": command, "args": args}, messages=window_of(10), **scene
        )

    claude.user("Hello.")
    claude.stop()
    seen = squish(" the vent ")
    assert seen["registered"] == ["squish"] and seen["commands"] == [
        {"command": "compact", "args": "the vent"}
    ]
    assert seen["summarised"][0]["instructions"].endswith("the vent")
    assert len(seen["summarised"][0]["messages"]) == 20
    assert squish("", "cryo-vault:squish", refuses="register")["commands"] == [
        {"command": "compact", "args": ""}
    ]
    assert squish("the vent", refuses="run")["filled"] == ["/compact the vent"]
    status = squish("status")
    assert "81% full" in status["result"]["text"] and "compaction is on" in status["result"]["text"]
    assert status["commands"] == squish("auto of")["commands"] == []
    assert squish("auto OFF")["autoCompact"] is False
    assert "a policy owns it" in squish("auto off", refuses="set")["result"]["text"]
    assert "did not answer" in squish("", has_cryo=False)["result"]["text"]


@needs_node
def test_the_mod_reads_the_fill_where_no_status_line_does(claude):
    engine(claude, "session.measure", {"changed": ["context"]})
    assert "81% full" in claude.prompt("Go.")


@needs_node
@pytest.mark.parametrize("event", ["session.measure", "prompt.submit", "tool.call"])
def test_every_reading_is_against_the_point_of_compaction(claude, event):
    def status_line(size):
        """Claude Code gives the status line a percentage of 400,000, and the mod one of the whole window."""
        window = {"context_window_size": size, "total_input_tokens": 300_000, "used_percentage": 75}
        return claude.cryo.ok("statusline", stdin=claude.payload("Status", context_window=window))

    scene = {"context": {"window": 1_000_000, "tokens": 300_000, "percent": 30}, "threshold": 367_000}
    assert engine(claude, event, {"changed": ["context"]}, **scene)["result"] == {"changed": ["context"]}
    reading = "81% full (300,000 of 367,000 usable tokens)"
    assert reading in claude.fire("PostToolUse")
    assert "81% context" in status_line(1_000_000)
    assert reading in claude.prompt("Go.")
    assert "75% context" in status_line(400_000), "the limit was another model's"

    def squish(args):
        return engine(claude, "command.run", {"command": "squish", "args": args}, **scene)["result"]["text"]

    assert reading in squish("status")
    squish("auto off")
    assert "30% full (300,000 of 1,000,000 usable tokens)" in claude.prompt("Go.")
    assert "75% context" in status_line(1_000_000), "the limit has fallen since the mod reported it"


@pytest.mark.parametrize("seed", range(40))
def test_a_cut_keeps_calls_with_their_results_and_frees_half(seed):
    chance, messages = random.Random(seed), []
    for step in range(chance.choice([3, 100, 600])):
        if chance.random() < chance.choice([0, 0.3]):
            messages.append(MessageShape("user", chance.randrange(2000)))
        calls = [f"{step}.{n}" for n in range(chance.randrange(4))]
        messages += [MessageShape("assistant", chance.randrange(900), [call]) for call in calls]
        for call in calls:
            messages += [MessageShape("user", 50)] * (chance.random() < 0.1)
            messages.append(MessageShape("user", chance.randrange(9000), results=[call]))
    window = chance.choice([200_000, 1_000_000])
    total = sum(message.bytes for message in messages) / 4
    if (cut := keep_from(messages, window, None)) is None:
        assert len(messages) < 30
        return
    kept = messages[cut:]
    assert {id for each in kept for id in each.results} == {id for each in kept for id in each.calls}
    tokens = sum(message.bytes for message in kept) / 4
    assert cut >= 6 and tokens <= min(120_000, 0.3 * window, total / 2)
    if total > 250_000:
        assert tokens >= (60_000 if window == 1_000_000 else 50_000)
