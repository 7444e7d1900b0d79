"""What the store makes of the forks and rewinds of pi, Qwen Code, Copilot CLI and Goose."""

import random

import pytest

from cryo_daemon.ingest.findings import Options
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.write.import_path import import_path
from tests.ingest.formats import test_agent_databases as databases
from tests.ingest.formats.test_newer_agents import RECORDED, qwen, step
from tests.ingest.support import lines, shown
from tests.vault.importing.transcripts import append


def stored(store, path):
    """By title, all that the store holds after importing this."""
    assert not import_path(store.vault, path, path.name, Options()).tally.problems
    reader = store.vault.reader()
    return {session.title: session for session in map(reader.session, listing.select_ids(reader))}


def branches(session):
    return [message.content for message in session.messages if message.branch and message.content]


@pytest.mark.parametrize(
    ("importer", "origin", "title"),
    [
        ("pi", "Glaze cones", "Q4 in a fork"),
        ("qwen-code", "Q1 what cone is @glaze.txt", "Q4 in a fork"),
        ("copilot-cli", "Firing: day one's plan", "Firing: day one's plan (fork)"),
    ],
)
def test_a_real_fork_shows_only_its_own_turns(store, importer, origin, title):
    found = stored(store, RECORDED / importer)
    assert shown(found[title]) == [("user", "Q4 in a fork"), ("model", "A4 the kiln is ready")]
    assert found[title].forked_from == found[origin].id
    assert not any(message.inherited for message in found[origin].messages)


def test_a_goose_fork_is_the_later_session_although_it_goes_on_first(store, home):
    said = [("1", 100, "Fire it"), ("2", 100, "Fire it"), ("2", 201, "In a fork"), ("1", 300, "Go on")]
    messages = [databases.goose_message(session, "user", time, text) for session, time, text in said]
    heads = [("1", "", "/", 100, 300, None), ("2", "", "/", 200, 201, None)]
    found = stored(
        store, databases.database(home / "a.db", databases.GOOSE, sessions=heads, messages=messages)
    )
    assert {title: len(shown(session)) for title, session in found.items()} == {"Fire it": 2, "In a fork": 1}


def test_pi_s_real_rewind_is_a_branch(store):
    session = stored(store, RECORDED / "pi")["Glaze cones"]
    prompts = [text for role, text in shown(session) if role == "user"]
    assert prompts == ["Q1 what cone is the glaze", "Q3 and the bisque", "Q7 the right turn"]
    assert branches(session) == ["Q6 a wrong turn", "Thinking on 6", "A6 the kiln is ready"]


@pytest.mark.parametrize("seed", range(6))
def test_pi_shows_the_path_to_its_last_entry_wherever_the_user_went(store, home, seed):
    choose, parents = random.Random(seed), {}
    path = append(home / "pi.jsonl", lines({"type": "session", "id": "p", "timestamp": 0, "cwd": "/"}))
    for n in range(25):
        earlier = [None, *parents]
        parents[name := f"e{n}"] = choose.choice(earlier) if choose.random() < 0.3 else earlier[-1]
        entry = {"type": "message", "id": name, "parentId": parents[name], "timestamp": n + 1}
        append(path, lines(entry | {"message": {"role": "user", "content": name}}))
        if n == 24 or choose.random() < seed / 10:
            (session,) = stored(store, path).values()
            expected = [name]
            while parent := parents[expected[0]]:
                expected.insert(0, parent)
            assert [text for _, text in shown(session)] == expected
            assert sorted(message.content for message in session.messages) == sorted(parents)


def test_qwen_s_rewind_is_a_branch_also_in_a_file_that_was_read_before(store, home):
    path = append(
        home / "q.jsonl", lines(qwen("a", None, "user", "Fire it"), qwen("b", "a", "user", "Wrong"))
    )
    stored(store, path)
    append(path, lines(qwen("c", "a", "system", subtype="rewind"), qwen("d", "c", "user", "Right")))
    session = stored(store, path)["Fire it"]
    assert (shown(session), branches(session)) == ([("user", "Fire it"), ("user", "Right")], ["Wrong"])


def test_copilot_s_rewind_cuts_the_file_and_leaves_a_branch(store, home):
    start = {"type": "session.start", "data": {"sessionId": "c"}}
    first, wrong, right = (
        {"type": "user.message", "id": text, "timestamp": time, "data": {"content": text}}
        for time, text in enumerate(("Fire it", "Wrong", "Right"), 1)
    )
    for rows in ((start, first, wrong), (start, first, right)):
        (home / "events.jsonl").write_text(lines(*rows))
        session = stored(store, home / "events.jsonl")["Fire it"]
    assert (shown(session), branches(session)) == ([("user", "Fire it"), ("user", "Right")], ["Wrong"])


def test_antigravity_s_answers_show_and_a_prompt_with_a_used_index_is_a_rewind(store, home):
    ask = {"name": "ask_question", "args": {"questions": [{"question": "Which kiln?"}]}}
    steps = [
        step(0, "USER_EXPLICIT", "USER_INPUT", content="Fire it"),
        step(1, "MODEL", "PLANNER_RESPONSE", tool_calls=[ask]),
        step(2, "MODEL", "ASK_QUESTION", content="Created At: noon\nA1: The small one"),
        step(3, "USER_EXPLICIT", "USER_INPUT", content="Wrong"),
    ]
    stored(store, path := append(home / "transcript.jsonl", lines(*steps)))
    append(path, lines(steps[3] | {"content": "Right", "created_at": "2026-01-01T00:01:00Z"}))
    session = stored(store, path)["Fire it"]
    assert [text for _, text in shown(session)] == ["Fire it", "Which kiln?", "The small one", "Right"]
    assert branches(session) == ["Wrong"]
