"""The daemon runs cheap regular expressions itself, and leaves costly ones to a process that it can kill."""

import random
import subprocess
import sys

import pytest

from cryo_daemon.search import regex
from cryo_daemon.search.regex import Regex
from cryo_daemon.search.scope import TooMuchToRead
from cryo_protocol.errors import BadInput
from tests.mcp.rig import Shim
from tests.server.rig import chat, children, is_alive

COSTLY = "[ab]*a[ab]{900}c"
# On 900,000 letters, this takes longer to match than a test waits.
ENDLESS = "|".join(f"[ab]*a[ab]{{{n}}}c" for n in range(970, 1000))


def letters(count):
    return "".join(random.Random(1).choices("ab", k=count))


@pytest.mark.parametrize(
    ("pattern", "length"),
    [(COSTLY, 10_000), (r"\pL{200}", 0), ("a?" * 300, 0)],
    ids=["long match", "large program", "long pattern"],
)
def test_a_bounded_expression_refuses_a_costly_step(pattern, length):
    with pytest.raises(TooMuchToRead):
        list(Regex(pattern, bounded=True).spans(letters(length)))


def test_many_small_steps_add_up(monkeypatch):
    monkeypatch.setattr(regex, "MAX_SECONDS", 0.01)
    expression, text = Regex(COSTLY, bounded=True), letters(2000)
    assert not list(expression.spans(text))
    with pytest.raises(TooMuchToRead):
        for _ in range(10_000):
            list(expression.spans(text))


def test_a_cheap_expression_needs_no_worker(archive, monkeypatch):
    archive.add("mail", "words " * 10_000 + "ann@example.com")
    monkeypatch.delattr("cryo_daemon.vault.core.reader.Reader.offload")
    [hit] = archive.search(r"(\w+)@\w+\.com", mode="regex", snippets=True).hits
    assert [hit.snippet.text[low:high] for low, high in hit.snippet.highlights] == ["ann@example.com"]
    with pytest.raises(BadInput, match="missing"):
        archive.find("(", mode="regex")


def test_a_costly_expression_gives_the_same_answers(archive):
    archive.add("yes", letters(8000) + "a" + "b" * 900 + "c")
    archive.add("no", letters(8000) + " c")
    assert archive.find(COSTLY, mode="regex", snippets=True) == ["yes"]
    assert sorted(archive.find(r"\pL{200}", mode="regex")) == ["no", "yes"]
    with pytest.raises(BadInput, match="too large"):
        archive.find(r"\pL{1000}", mode="regex")


@pytest.mark.parametrize("client", ["command", "mcp", "python"])
def test_a_costly_expression_ends_with_its_client(cryo, client):
    cryo.add(chat("a", letters(900_000) + " c"))
    if client == "command":
        process = cryo.popen("search", "--mode", "regex", ENDLESS)
    elif client == "mcp":
        shim = Shim(cryo)
        shim.request("tools/call", name="search", arguments={"query": ENDLESS, "mode": "regex"})
        process = shim.process
    else:
        code = f"from cryo_client import Client; Client().search({ENDLESS!r}, mode='regex')"
        process = subprocess.Popen([sys.executable, "-c", code], env=cryo.env)

    workers = cryo.until(lambda: children(cryo.status().pid))
    assert "1" in cryo.ok("stats") and process.poll() is None
    process.kill()
    process.communicate()
    cryo.until(lambda: not any(map(is_alive, workers)) and cryo.status().clients == 0)
