import json
import os
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from cryo_daemon.cli.atomic_file import replacing
from cryo_daemon.vault.query import export
from cryo_protocol.errors import Cancelled

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "![pixel](https://example.org/p.png) [go](javascript:alert(1))",
    "```\nnever closed",
    '``` " onload="x\n</code></pre><iframe>\n```',
    "<!-- never closed",
]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, value in attributes if name != "href" or value[0] != "#"}

    def handle_data(self, data):
        self.text += data


def ids(lines):
    return [json.loads(line)["id"] for line in lines.splitlines()]


def test_ids_filters_and_a_search_choose(shell):
    shell.add(shell.chat("alpha", "tea", source="x"), shell.chat("beta", "tea", "milk"), shell.chat("gamma"))
    assert ids(shell.ok("export")) == ["alpha", "beta", "gamma"]
    assert ids(shell.ok("export", "ga", "al", "gamma")) == ["gamma", "alpha"]
    assert ids(shell.ok("export", "alpha", "beta", "--source", "x")) == ["alpha"]
    assert ids(shell.ok("export", "--search", "tea", "--not", "milk")) == ["alpha"]
    assert ids(shell.ok("export", "--role", "model")) == ["beta"]
    done = shell.run("export", "nope", "beta")
    assert (done.code, ids(done.out)) == (1, ["beta"]) and "nope" in done.err


def test_json_lines_go_back_in_whole(shell, tmp_path):
    shell.add(
        shell.chat(
            "a", "one", {"content": "two", "hidden": True, "mood": "x"}, "three", tags=[1], project="p"
        )
    )
    shell.add(shell.chat("a", "one", "a retry"))
    exported = shell.ok("export")
    assert '"branch":true' in exported and '"hidden":true' in exported
    other = type(shell)(tmp_path)
    other.ok("add", stdin=exported)
    assert other.ok("export") == exported
    other.opened.close()


@pytest.mark.parametrize("format", ["jsonl", "html", "csv"])
def test_a_worker_writes_the_same(shell, monkeypatch, format):
    shell.add(*(shell.chat(f"s{n}", "é" * 100_000, "**two**") for n in range(4)))
    outputs = []
    for most in (10**9, 0):
        monkeypatch.setattr(export, "_MAX_JSON_IN_THE_DAEMON", most)
        monkeypatch.setattr(export, "MAX_DOCUMENT_IN_THE_DAEMON", most)
        outputs.append(shell.ok("export", "--format", format))
    assert outputs[0] == outputs[1] and outputs[0].count("é") == 400_000


@pytest.mark.parametrize("text", HOSTILE)
def test_stored_text_stays_text_in_a_document(shell, text):
    traffic = {"content": text, "tool_calls": [{"name": text, "arguments": text}], "model": text}
    shell.add(
        shell.chat(text, text, traffic, "the end", title=text, source=text), shell.chat("b", "x", "**fine**")
    )
    html = Page(shell.ok("export", "--format", "html"))
    viewed = Page(MarkdownIt("commonmark").render(shell.ok("export", "--format", "markdown")))
    for page in (html, viewed):
        assert not {"script", "img", "iframe"} & set(page.tags)
        assert page.attributes <= {"charset", "http-equiv", "content", "name", "id", "dir", "class"}
        assert "strong" in page.tags
    assert html.text.count(text) >= 5
    assert (viewed.tags.count("h1"), viewed.tags.count("h2")) == (2, 5)
    assert shell.ok("export", "--format", "markdown").count(text) >= 2


@pytest.mark.parametrize(
    ("name", "options", "format"),
    [
        ("a.md", [], "markdown"),
        ("a.HTML", [], "html"),
        ("a.txt", [], "jsonl"),
        ("a.html", ["-f", "md"], "markdown"),
    ],
)
def test_output_writes_a_private_file_in_the_format_of_its_name(shell, home, name, options, format):
    shell.add(shell.chat("a", "чай"))
    (home / name).write_text("earlier")
    assert shell.ok("export", "a", "-o", name, *options) == ""
    assert (home / name).read_bytes().decode() == shell.ok("export", "-o", "-", "--format", format)
    assert os.name == "nt" or (home / name).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "kept", "--search", "absent"], "Nothing to export"),
        (["-o", "kept", "absent"], "Session not found"),
        (["-o", "."], "is a folder. Name a file in it"),
        (["-o", ".", "--format", "csv"], "not a plain file"),
        (["-o", "tables/", "--format", "csv"], "names a folder"),
        (["-o", "missing/file"], "Cannot write"),
        (["-o", "db/store.manifest"], "inside the store"),
    ],
)
def test_a_failed_export_leaves_the_folder_as_it_was(shell, home, arguments, cause):
    shell.add(shell.chat("a", "x"))
    (home / "kept").write_text("earlier")
    done = shell.run("export", *arguments)
    assert done.code == 1 and cause in done.err
    assert sorted(os.listdir(home)) == ["db", "kept"] and (home / "kept").read_text() == "earlier"


def test_an_interrupted_export_keeps_the_earlier_file(home):
    (home / "kept").write_text("earlier")
    with pytest.raises(Cancelled), replacing(home / "kept", home / "db") as write:
        write(b"half")
        raise Cancelled("Ctrl-C")
    assert os.listdir(home) == ["kept"] and (home / "kept").read_text() == "earlier"
