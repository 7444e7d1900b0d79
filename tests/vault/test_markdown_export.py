"""Markdown exports, as GitHub's own renderer shows them with its safeguards off."""

import random
import re
from html.parser import HTMLParser

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from markdown_it import MarkdownIt

from cryo_daemon.vault.query.documents import markdown
from cryo_protocol.sessions import Message, Session

MARKDOWN_TAGS = {
    *("h1", "h2", "h3", "h4", "h5", "h6", "p", "a", "em", "strong", "del", "code", "pre", "br", "hr"),
    *("ul", "ol", "li", "input", "blockquote", "table", "thead", "tbody", "tr", "th", "td"),
}
COMMONMARK = MarkdownIt("commonmark")
COMMONMARK.validateLink = lambda url: True


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.live = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        scheme = re.match(r"([a-z][a-z0-9+.-]*):", (dict(attrs).get("href") or "").strip().lower())
        if tag not in MARKDOWN_TAGS or (scheme and scheme[1] not in ("http", "https", "mailto")):
            self.live.append(self.get_starttag_text())

    def handle_comment(self, data):
        self.live.append(data)


def exported(*texts, label="Kiln"):
    messages = [Message("model", text, number=number) for number, text in enumerate(texts, 1)]
    messages.append(Message("user", "the end", number=len(texts) + 1, speaker=label))
    return "".join(markdown.conversation(Session("s", label, project=label), messages))


def check(document):
    options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
    extensions = ["table", "autolink", "strikethrough", "tasklist"]
    gfm = cmarkgfm.markdown_to_html_with_extensions(document, options, extensions)
    for html in (gfm, COMMONMARK.render(document)):
        assert Page(html).live == [], document
        assert html.endswith("</h2>\n<p>the end</p>\n"), document


@pytest.mark.parametrize(
    "text",
    [
        "http://example.com/`<img src=x onerror=alert(1)>`",
        "www.example.com/`<img src=x>`",
        "http://example.com/\\<img src=x>",
        "[a](javascript:alert(1))",
        "[a](JaVa&#x73;cript&colon;alert(1))",
        "[a](\n<javascript:alert(1)>)",
        "[a](data:text/html,x)",
        "<javascript:alert(1)>",
        "<1`@b.c> <img src=x onerror=alert(1)> `",
        "<`@b.c> <javascript:alert(1)> `",
        "[a]\n\n> [a]: javascript:alert(1)",
        "[`a]: javascript:x`\n\n[`a]",
        '[a](http://x "`") <img src=x> `',
        "a | b\n-|-\n`x | <img src=x>`",
        "`" * 300 + "\n" + "`" * 260 + "\n<img src=x>\n" + "`" * 300,
        "``` | a\n-|-",
        "- [x] \n ===\n  ```",
        "-    a\nb\n    ```<img src=x>",
        "word " * 10_000 + "[a](javascript:alert(1))",
    ],
    ids=lambda text: text[:40],
)
def test_live_markup_is_shown_as_text(text):
    document = exported(text)
    check(document)
    assert all(line in document for line in text.split("\n"))
    check(exported("hello", label=text[:500]))


@pytest.mark.parametrize(
    "text",
    [
        "Use `<div>` or ``a ` <b>``, since 1 < 2. See <https://example.com/a>.",
        '[docs](https://example.com/a_(b)?c=d&e=f "Title"), [a](src/a.py:12), [top](#top)',
        "1. Write:\n   ```html\n   <img src=x>\n   ```\n2. Done: `f() -> list[int]:`",
        "| tag | use |\n|---|---|\n| `<p>` | text |",
        "Indented:\n\n    <img src=x>",
        "word " * 10_000 + "[a](https://example.com)",
    ],
    ids=lambda text: text[:40],
)
def test_ordinary_markdown_stays_markdown(text):
    document = exported(text)
    check(document)
    assert f"#1\n\n{text}\n\n## " in document


PARTS = [
    *("`", "`", "``", "```", "~~~", "\n```\n", "\n", "\n", "\n\n", "\r", " ", " ", "  ", "    ", "\t"),
    *("> ", "- ", "1. ", "2. ", "- [x] ", "# ", "|", "\n-|-\n", "\n|-|\n", "\n---\n", "\\", "*", "a"),
    *("[", "]", "(", ")", "](", "[a]", "[^a]", ": ", "!", "<", ">", "&#106;", "http://a.b/", "www.a.b"),
    *("javascript:x", "<img src=x>", "`<img src=x>`", "`<img src=x>`", "<!--", "[a](http://a.b", "\0", "\f"),
    *("\xa0", '"', "'", "a@b.c", "<1", "@b.c>", "<1`@b.c>", "<`@b.c>", "<ab:", "<javascript:x>", "mailto:"),
]  # fmt: skip


def test_no_mixture_of_markup_comes_alive():
    choose = random.Random(7)
    for _ in range(1000):
        first, second, label = ("".join(choose.choices(PARTS, k=choose.randint(1, 12))) for _ in range(3))
        check(exported(first, second, label=label))
