import pytest

from tests.ingest.support import hidden, one, piped, shown

START = "\n# aider chat started at 2026-01-01 01:00:00\n\n> Aider v1  \n"
RUN = START + (
    "\n#### /add a.py  \n\n#### /ask Why?  \n#### Say.  \n\n#### Why?  \n#### Say.  \n"
    "\nBecause.\n\n> quoted\n\n> Tokens: 2k sent.\nCost: $0.01.  \n"
    "\n#### /run ls  \n> a.py\n\nb.py  \n> Add it? y  \n"
    "\n#### Fix  \n#### /tmp too  \n\nFixed.\n\n"
)


def test_commands_and_outputs_of_several_lines_are_hidden():
    session = one(piped(RUN))
    assert shown(session) == [
        ("user", "Why?\nSay."),
        ("model", "Because.\n\n> quoted"),
        ("user", "Fix\n/tmp too"),
        ("model", "Fixed."),
    ]
    assert hidden(session) == [
        *("Aider v1", "/add a.py", "/ask Why?\nSay.", "Tokens: 2k sent.\nCost: $0.01."),
        *("/run ls", "a.py\n\nb.py", "Add it? y"),
    ]
    assert session.title == "Why? Say."


def test_the_ids_are_those_that_version_0_3_1_gave():
    session = one(piped(RUN))
    assert session.id == "aider-1d41d0ae1c637708"
    assert [message.id for message in session.messages if "/" not in message.id] == [
        f"turn-{number}" for number in range(8)
    ]


def test_a_question_that_is_not_repeated_shows():
    session = one(piped(START + "\n#### /ask Why?  \n\nBecause.\n"))
    assert (shown(session)[0], session.title) == (("user", "/ask Why?"), "Why?")


@pytest.mark.parametrize(
    ("plain", "saved"),
    [
        ("#### ", "####\xa0"),
        ("  \n", " \xa0\n"),
        ("#### Fix  ", "\x1b[32m#### Fix  \x1b[0m"),
        ("# aider", "#\xa0aider"),
    ],
)
def test_no_break_spaces_and_colours_change_nothing(plain, saved):
    assert one(piped(RUN.replace(plain, saved))) == one(piped(RUN))
