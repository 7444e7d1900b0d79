"""A regular expression is narrowed by the index, and loses no match by it."""

import random

import pytest
import re2

from cryo_daemon.search.regex_prefilter import required


@pytest.mark.parametrize(
    ("pattern", "literals"),
    [
        (r"def \w+\(self", ["def ", "(self"]),
        (r"https?://\S+\.pdf", ["http", "://", ".pdf"]),
        (r"^error (one|two) at [a-z\]]+:$", ["error ", " at ", ":"]),
        (r"ab(?i)*c", ["a", "c"]),
        (r"[](][[:alpha:](]x", ["x"]),
        (r"one|two", []),
        (r"caf\x41 \Qa*\E", []),
    ],
)
def test_the_literals_of(pattern, literals):
    assert required(pattern) == literals


def test_every_match_of_random_patterns_holds_their_literals():
    choose, matched = random.Random(1), 0
    syntax = r"( ) (?: (?i) (?P<n> | * + ? {0} {1,2} {,2} { } [ ] [^ [:alpha:] . - $"
    syntax += r" \b \w \. \\ \x61 \141 \Q \E \pL"
    deltas = [*syntax.split(), *"aabb" * 5]
    options = re2.Options()
    options.log_errors = False
    for _ in range(6000):
        pattern = "".join(choose.choices(deltas, k=choose.randint(1, 7)))
        try:
            expression = re2.compile(pattern, options)
        except re2.error:
            continue
        if literals := required(pattern):
            for _ in range(25):
                text = "".join(choose.choices("aaabbb.-]{", k=choose.randrange(6)))
                if expression.search(text):
                    matched += 1
                    assert all(literal in text for literal in literals), (pattern, text)
    assert matched > 2000


def test_only_the_messages_that_hold_the_literals_are_read(archive, monkeypatch):
    for number in range(20):
        archive.add(f"other{number}", "nothing of note")
    archive.add("code", "see", "DEF Größe(Self):")
    # Past this, a search would go to a worker.
    monkeypatch.setattr("cryo_daemon.vault.query.search.MAX_READS_IN_DAEMON", 3)
    monkeypatch.delattr("cryo_daemon.vault.core.reader.Reader.offload")
    assert archive.find(r"def \S+ße\(self", mode="regex") == ["code"]
