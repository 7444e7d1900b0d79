"""Typos, identifiers typed as words, other languages, and subagents."""

import pytest

from cryo_daemon.mcp.tools.search import shape_of
from cryo_protocol.sessions import Message, ToolOutput


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("ngnix", "nginx"),
        ("kuberentes timeuot", "kubernetes timeout"),
        ("Jginx", "nginx"),
        ("ngnix OR Apache source:web", "nginx OR Apache source:web"),
        ("pottery OR ngnix", "pottery OR nginx"),
        ("why does kuberentes give a timout", "why does kubernetes give a timeout"),
        ("why is it that my nerves give a timeout", None),
        ('"ngnix"', None),
        ("ngnix*", None),
        ("nginx potery", None),
        ("lottery source:web", None),
        ("9fceb03", None),
        ("qqqqq", None),
    ],
)
def test_typos_are_corrected(archive, typed, meant):
    archive.add("a", "nginx serves a timeout under kubernetes at 9fceb02, lotery", source="web")
    archive.add("b", "pottery lottery")
    results = archive.search(typed, fuzzy=True)
    assert results.corrected == meant
    assert [hit.session.id for hit in results.hits] == archive.find(meant or typed)


def test_a_terminal_corrects_and_says_so_and_a_pipe_only_if_asked(archive, shell):
    archive.add("a", "nginx gives a timeout")
    assert shell.screen("search", "ngnix").startswith("Searched for: nginx")
    assert shell.screen("search", "ngnix", "--no-fuzzy") == "No matches found.\nDid you mean: nginx\n"
    assert shell.ok("search", "ngnix") == "No matches found.\n"
    done = shell.run("search", "ngnix", "--fuzzy")
    assert done.out == shell.ok("search", "nginx") and done.err.startswith("Searched for: nginx")


def test_a_misspelling_that_is_in_the_archive_finds_both_spellings(archive):
    archive.add("typo", "I recieved no mail")
    for n in range(3):
        archive.add(f"right{n}", "you receive mail")
    archive.add("form", "receiving mail")
    for text in ("recieve", "why do we not recieve anything"):
        results = archive.search(text, fuzzy=True, snippets=True)
        assert (results.also_searched, results.total) == (["receive"], 5)
        assert all(hit.snippet.highlights for hit in results.hits)
    assert archive.find("recieve", fuzzy=True)[0] == "typo" and archive.find("recieve") == ["typo"]
    assert archive.search("receive", fuzzy=True).total == 4


def test_a_lookup_allows_for_a_missing_letter_in_a_word_that_the_archive_has(archive):
    archive.add("typo", "the enviroment variable")
    for n in range(19):
        archive.add(f"right{n}", "an environment variable")
    assert archive.find("enviroment variable", fuzzy=True) == ["typo"]
    archive.add("twentieth", "an environment variable")
    results = archive.search("enviroment variable", fuzzy=True)
    assert (results.also_searched, results.total, results.hits[0].session.id) == (["environment"], 21, "typo")
    assert archive.search("how is the enviroment kept", fuzzy=True).also_searched == []


@pytest.mark.parametrize("name", ["fetchTideTable", "fetch_tide_table", "FETCH-TIDE-TABLE"])
def test_an_identifier_is_found_by_its_words_and_its_other_spellings(archive, name):
    output = Message("tool", "", tool_outputs=[ToolOutput(content=f"calls {name}() once")], hidden=True)
    archive.add("code", "look", output)
    archive.add("prose", "the table of each tide: fetch it, fetch the tide, a table", title="Tide table")
    for typed in (
        "fetch tide table",
        "fetch_tide_table",
        "fetchTideTable",
        "who calls fetchTideTable so often",
    ):
        first = archive.search(typed, snippets=True).hits[0]
        assert first.session.id == "code" and first.snippet.highlights, typed
    assert archive.find("fetch tide ta", as_you_type=True)[0] == "code"


def test_a_question_finds_an_identifier_by_its_words(archive):
    archive.add("code", "getUserMedia throws")
    assert archive.find("why does get user media fail") == ["code"]


FOREIGN = [
    ("Rechnungen", "Die Rechnung vom Maler ist da"),
    ("Kind", "Wir spielen mit den Kindern"),
    ("Groesse", "Größe: 42"),
    ("Übergröße", "Uebergroesse"),
    ("Mueller", "I wrote to Müller about it"),
    ("canción", "Estas son las canciones que me gustan"),
    ("cheval", "Les chevaux sont dans le pré"),
    ("informações", "Eu não tenho essa informação"),
    ("gatti", "Il gatto non mangia"),
    ("boeken", "Ik heb een boek"),
    ("bilarna", "Jag har en bil"),
    ("kitaplar", "Bu bir kitap"),
    ("δρόμοι", "ο δρόμος"),
    ("农场", "颱風過後的農場"),
    ("頭髮", "我的头发"),
    ("里面", "房子裡面"),
    ("שלום", "שָׁלוֹם"),
    ("احمد", "سافر أحمد"),
    ("مدرسة", "في المدرسة"),
    ("wo sind meine alten Fahrkarten", "Eine Fahrkarte nach Ulm"),
]


def test_other_languages_forms_match_and_are_highlighted(archive):
    for query, text in FOREIGN:
        archive.add(query.replace(" ", "-"), text)
    for query, _ in FOREIGN:
        hits = archive.search(query, snippets=True, explain=True).hits
        found = [hit.session.id for hit in hits if hit.snippet.highlights and "inside" not in hit.tier]
        assert found == [query.replace(" ", "-")], query


def test_other_languages_do_not_harm_english(archive):
    archive.add("serve", "they serve the food at a fair rate")
    archive.add("blu", "a blu ray")
    archive.add("rato", "Espera un rato, que ya voy con las llaves")
    assert archive.find("server") == archive.find("blue") == []
    assert archive.find("rates") == ["serve"]


def test_the_form_as_typed_ranks_first(archive):
    archive.add("flag", "netstat -ano", "ano ano nuevo", title="ano")
    archive.add("year", "Te deseo un nuevo y muy feliz año, con mucha salud para toda la familia")
    assert archive.find("año") == archive.find("año nuevo", limit=2) == ["year", "flag"]
    archive.add("simple", "我们一起去农场看看今年的收成怎么样")
    archive.add("traditional", "農場")
    assert archive.find("农场") == archive.find("農場")[::-1] == ["simple", "traditional"]


def test_subagents_fold_under_their_parent_on_a_terminal_only(archive, shell):
    archive.add("parent", "plan the work", title="Big job")
    for n in range(30):
        archive.add(f"agent{n}", "kiln kiln", parent="agent0" if n else "parent")
    archive.add("other", "a longer message that has a kiln in it")
    archive.add("orphan", "another and even longer message that has a kiln in it", parent="gone")

    first, *rest = [archive.search("kiln", fold_subagents=True, limit=1, offset=n).hits for n in range(4)]
    assert [[hit.session.id for hit in page] for page in rest] == [["other"], ["orphan"], []]
    assert first[0].session.title == "Big job" and first[0].subagents
    whole = archive.search("kiln", fold_subagents=True, limit=20)
    assert (whole.total, len(whole.hits[0].subagents)) == (3, 30)
    screen = shell.screen("search", "kiln")
    assert (screen.count("subagent agent"), screen.count("Untitled")) == (2, 2) and "Big job" in screen
    assert shell.screen("search", "kiln", "--no-fold").count("Untitled") == 20
    assert len(shell.found("search", "kiln")) == 32
    shape = shape_of(archive.search("kiln").hits[0])
    assert (shape["id"][:5], shape["parent"], shape["parent_title"]) == ("agent", "parent", "Big job")


def test_a_parent_that_the_reader_cannot_see_is_not_named(archive):
    archive.add("friends", "hello", title="Private", people=True)
    archive.add("agent", "kiln", parent="friends")
    for fold in (False, True):
        assert "Private" not in str(archive.search("kiln", masked=True, fold_subagents=fold))
        assert "Private" in str(archive.search("kiln", fold_subagents=fold))


def test_an_option_is_not_corrected(archive):
    archive.add("a", "run the source code with verbose output")
    assert archive.search("run verbse", fuzzy=True).corrected == "run verbose"
    assert archive.search("run -source:codex", fuzzy=True).corrected is None
