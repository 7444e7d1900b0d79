"""What the archive must hold after each scenario, whichever client played it.

`real_*.py` holds the real clients to this, and `test_recorded.py` their recorded transcripts.
"""

import json
import re

from tests.clients.mock_model import SUMMARY, TITLE

PROMPTS = {
    1: "Q1 which kiln suits porcelain",
    2: "Q2 and which glaze for stoneware",
    3: "Q3 how long to dry a teapot",
    4: "Q4 what makes celadon green",
}
SEED = {
    "id": "seed",
    "title": "Glazes with wollastonite",
    "messages": [
        {"role": "user", "content": "What goes into a tenmoku?"},
        {"role": "model", "content": "Mostly feldspar, with some iron."},
    ],
}


class Archive:
    """What `cryo` shows. `run` takes its arguments, and returns its output."""

    def __init__(self, run):
        self._run = run

    def sessions(self):
        return [json.loads(line) for line in self._run("export").splitlines()]

    def only_session(self):
        sessions = self.sessions()
        assert len(sessions) == 1, [thread(session) for session in sessions]
        return sessions[0]

    def hits(self, word):
        return re.findall(r"^\[(\S+)\]", self._run("search", word), re.MULTILINE)


def turns(*numbers):
    return [message for n in numbers for message in (("user", PROMPTS[n]), ("model", f"A{n} done."))]


def _said(session, branch):
    return [
        (message["role"], message["content"].strip())
        for message in session["messages"]
        if message["content"] and not message.get("hidden") and message.get("branch", False) == branch
    ]


def thread(session):
    """What `cryo show` shows, apart from slash commands."""
    return [
        (role, text) for role, text in _said(session, False) if not (role == "user" and text.startswith("/"))
    ]


def branches(session):
    return _said(session, True)


def _is_titled_by(session, number):
    return session["title"] in (TITLE, PROMPTS[number])


def first_turn(archive):
    session = archive.only_session()
    assert thread(session) == turns(1)
    return session["id"]


def tools(archive):
    """The model found the conversation `seed`, and read it."""
    sessions = [each for each in archive.sessions() if each["id"] != "seed"]
    assert list(map(thread, sessions)) == [turns(1)]
    assert "wollastonite" in json.dumps(sessions)
    assert archive.hits("wollastonite") == ["seed"]


def resume(archive):
    session = archive.only_session()
    assert thread(session) == turns(1, 2)
    assert branches(session) == []
    assert _is_titled_by(session, 1), session["title"]
    assert session["project"].endswith("project")


def fork(archive):
    sessions = sorted(archive.sessions(), key=lambda session: turns(2)[0] in thread(session))
    assert len(sessions) == 2
    original, forked = sessions
    assert thread(original) == turns(1)
    assert thread(forked) in (turns(2), turns(1, 2))
    assert archive.hits("porcelain") == [original["id"]]
    assert archive.hits("stoneware") == [forked["id"]]
    assert PROMPTS[1] not in forked["title"]


def subagent(archive):
    sessions = sorted(archive.sessions(), key=lambda session: bool(session.get("parent")))
    assert len(sessions) == 2
    parent, child = sessions
    assert child["parent"] == parent["id"]
    assert thread(parent) == turns(1)
    assert thread(child) == turns(2)
    assert archive.hits("porcelain") == [parent["id"]]
    assert re.search("look.into.it|stoneware", child["title"], re.IGNORECASE), child["title"]


def rewind(archive):
    session = archive.only_session()
    assert thread(session) == turns(1, 3)
    assert branches(session) == turns(2)


def compaction(archive):
    session = archive.only_session()
    assert thread(session) == turns(1, 2, 3, 4)
    assert branches(session) == []
    assert SUMMARY in json.dumps(session)
    assert _is_titled_by(session, 1), session["title"]
