import random

import pytest

from cryo_daemon.text.anchors import Anchor, anchors

ANCHORS = [
    ("url", "https://example.org/a_b/c?x=1&y=2#top"),
    ("url", "https://en.wikipedia.org/wiki/Kiln_(pottery)"),
    ("url", "http://localhost:8080"),
    ("path", "/etc/nginx/nginx.conf"),
    ("path", "~/.cryo"),
    ("path", "../shared"),
    ("path", "src/store"),
    ("path", "daemon/text/word_list.py"),
    ("path", ".github/workflows"),
    ("path", "/home/ада/заметки"),
    ("path", r"C:\Users\ada\notes.txt"),
    ("path", r"D:\backup"),
    ("path", "C:/Users/ada"),
    ("path", r"\\nas\share\photos"),
    ("path", r"build\out"),
    ("path", "docker-compose.yml"),
    ("path", "@types/node"),
    ("sha", "f2a10e7"),
    ("sha", "9fceb02d0ae598e95dc970b74767f19372d61af8"),
    ("sha", "3f2b8c1e-7a4d-4e9b-b1c6-5d8e2f0a9c47"),
    ("sha", "0x8007000d"),
    ("version", "v1.2"),
    ("version", "3.11.7"),
    ("version", "2.0.0-rc.1"),
    ("ident", "retry_count"),
    ("ident", "useEffect"),
    ("ident", "HTTPServer"),
    ("ident", "MAX_RETRIES"),
    ("ident", "__init__"),
    ("ident", "std::vector"),
    ("pr", "#1234"),
    ("pr", "PR 77"),
    ("handle", "@ada_l"),
    ("snowflake", "175928847299117063"),
]


@pytest.mark.parametrize(("kind", "text"), ANCHORS)
@pytest.mark.parametrize(
    "place", ["§", "what about §?", "we saw it (in §).", "see §, then §.", "关于§的问题"]
)
def test_an_anchor_is_cut_from_its_sentence(kind, text, place):
    assert anchors(place.replace("§", text)) == [Anchor(kind, text)]


@pytest.mark.parametrize("marks", ['""', "``", "''", "“”", "‘’", "«»", "「」"])
def test_a_quotation_loses_its_marks(marks):
    query = f"why did it say {marks[0]}can't open file{marks[1]} when it's there?"
    assert anchors(query) == [Anchor("quote", "can't open file")]


def test_anchors_are_found_inside_quotes_and_between_slashes():
    assert anchors('"no retry_count" useState/useEffect main.py:12') == [
        ("quote", "no retry_count"),
        ("ident", "retry_count"),
        ("ident", "useState"),
        ("ident", "useEffect"),
        ("path", "main.py"),
    ]


@pytest.mark.parametrize(
    "query",
    [
        "",
        "that thing about the retry logic",
        "what's the dog's name, and isn't it the Joneses' dog?",
        "music of the '80s and the kids' rock 'n' roll",
        "it cost $1.50, €1.234.567 or 19.99",
        "and/or he/she/they TCP/IP km/h 24/7 w/o 1/2 on 2024/01/15",
        'a 27" screen or a 32" one, a lone " and """"',
        "defaced 1234567 1000000e5 the #1 fan",
        "mail ada@example.org @ noon, e.g. on my iPhone",
        "pi is 3.14159265358979323",
        "http://",
    ],
)
def test_prose_has_no_anchors(query):
    assert anchors(query) == []


def test_an_anchor_always_stands_in_its_query():
    rng = random.Random(3)
    pieces = [text for _, text in ANCHORS] + list("\"'`/\\.:#@ \n()é東")
    for _ in range(3000):
        query = "".join(rng.choices(pieces, k=rng.randint(1, 8)))
        assert all(anchor.text and anchor.text in query for anchor in anchors(query))


# Work that grew with the square of these lengths would run into the suite's time limit.
@pytest.mark.parametrize("unit", ["a", "1.", "a/", "/", "a-", "a:", " '", "é", "a::"])
def test_a_huge_query_is_read_to_its_end(unit):
    assert anchors(unit * 100_000 + " v1.2")[-1] == ("version", "v1.2")
