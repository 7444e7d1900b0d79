"""A masked reader must get the same answer for a right guess at a secret as for a wrong one."""

import msgspec
import pytest

from cryo_daemon.vault.embeddings import embed
from cryo_protocol.sessions import Message, ToolCall, ToolOutput

BODY = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
WRONG = "z1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R9"


@pytest.fixture
def secrets(archive):
    archive.add("key", f"deploy with the token ghp_{BODY} please", "done", title=f"Token ghp_{BODY}")
    archive.add("open", "deploy the token service", "deploy it where?")
    call = Message("model", "", [ToolCall("Bash", '{"command": "cat .env"}', "1")], hidden=True)
    archive.add(
        "env",
        "deploy",
        call,
        Message("tool", "", None, [ToolOutput(tool_call_id="1", content="zebra")], hidden=True),
    )


def answer(archive, text, **how):
    results = archive.search(
        text, **{"masked": True, "snippets": True, "explain": True, "advise": True} | how
    )
    return msgspec.json.encode(results).decode()


@pytest.mark.usefixtures("secrets")
@pytest.mark.parametrize("limit", [None, 1])
@pytest.mark.parametrize(
    ("template", "mode"),
    [
        ("{}", "auto"),
        ("deploy {}", "auto"),
        ("{:.12}", "auto"),
        ('"token ghp_{}"', "auto"),
        ("how did we deploy with {}", "auto"),
        ("how did we deploy with ghp_{}", "auto"),
        ("ghp_{:.3}", "exact"),
        ("ghp_{:.1}.*", "regex"),
    ],
)
def test_a_guess_changes_nothing(archive, template, mode, limit):
    right, wrong = (
        answer(archive, template.format(guess), mode=mode, limit=limit) for guess in (BODY, WRONG)
    )
    assert right == wrong and BODY.lower() not in right.lower()
    owners = [
        answer(archive, template.format(guess), mode=mode, limit=limit, masked=False)
        for guess in (BODY, WRONG)
    ]
    assert owners[0] != owners[1]


@pytest.mark.usefixtures("secrets")
def test_nor_does_excluding_it_or_asking_for_a_withheld_result(archive):
    assert answer(archive, "deploy", exclude=(BODY,)) == answer(archive, "deploy")
    assert archive.find("zebra") == ["env"] and archive.find("zebra", masked=True) == []
    assert archive.search("zebre", advise=True).suggestion == "zebra"
    assert archive.search("zebre", advise=True, masked=True).suggestion is None


@pytest.mark.parametrize("how", [{}, {"as_you_type": True}, {"fold_subagents": True, "limit": 5}])
@pytest.mark.parametrize(
    "template",
    [
        "{}",
        "{:.7}*",
        "{:.5}x{end}",
        "deploy {:.5}{end}",
        "how did we deploy with {:.5}{end}",
        "{} OR deploy",
        "title:{}",
        "{:.6} {end}",
        "source:notes {:.5}{end}",
        "{}en",
    ],
)
def test_no_correction_or_operator_reveals_a_secret(archive, template, how):
    archive.add(
        "key",
        "deploy, das ist mein postgres://me:Korvathune@db",
        title="postgres://me:Korvathune@db",
        source="notes",
    )
    archive.add("open", "deploy it", source="notes")

    def reply(guess, masked):
        text = template.format(guess, end=guess[6:])
        return answer(archive, text, fuzzy=True, masked=masked, **how)

    assert reply("korvathune", True) == reply("zelmiquoby", True)
    assert "korvathune" not in reply("korvathune", True).lower()
    assert reply("korvathune", False) != reply("zelmiquoby", False)


def test_a_secret_is_not_the_commoner_spelling_of_a_word(archive):
    for n in range(4):
        archive.add(f"key{n}", "postgres://me:Korvathune@db")
    archive.add("open", "korvahtune")
    assert archive.search("korvahtune", fuzzy=True).also_searched == ["korvathune"]
    assert archive.search("korvahtune", fuzzy=True, masked=True).also_searched == []


def test_a_password_that_is_a_word_elsewhere_does_not_lift_its_holder(archive):
    archive.add("holder", "deploy: the password is dragon77")
    archive.add("story", "dragon77 and wyvern88 fly")

    def score(guess, masked):
        hits = archive.search(f"how to deploy with {guess}", masked=masked).hits
        return next(hit.score for hit in hits if hit.session.id == "holder")

    assert score("dragon77", False) > score("wyvern88", False)
    assert score("dragon77", True) == score("wyvern88", True)


def test_a_secret_in_many_conversations_is_not_counted(archive):
    for n in range(210):
        archive.add(f"c{n}", f"use ghp_{BODY} for job {n}")
    assert archive.search(f"ghp_{BODY[:5]}", mode="exact", limit=1).total == 210
    assert archive.search(f"ghp_{BODY[:5]}", mode="exact", limit=1, masked=True).total == 0
    counted = archive.search("job", limit=5, masked=True)
    assert counted.total_is_least and 5 < counted.total < 210


@pytest.mark.usefixtures("model")
def test_meaning_knows_neither_secrets_nor_what_is_not_shared(archive):
    archive.add("secret", "the password is hunter2secret")
    archive.add("said", "hunter2secret")
    archive.add("friends", "my puppy", people=True)
    archive.add("pet", "my hound")
    embed.embed_archive(archive.vault)
    assert archive.find("hunter2secret", mode="meaning", masked=True) == ["said"]
    assert archive.find("dog", mode="meaning", masked=True) == ["pet"]
    assert sorted(archive.find("dog", mode="meaning")) == ["friends", "pet"]
    assert archive.search("puppi", advise=True, masked=True).suggestion is None


def test_an_expression_finds_the_marks_that_masking_leaves(archive, secrets):
    assert archive.find(r"token \[redacted", mode="regex", masked=True) == ["key"]
    assert archive.find(r"token \[redacted", mode="regex") == []
