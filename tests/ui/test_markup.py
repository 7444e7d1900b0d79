"""Stored text as HTML."""

import random
from html.parser import HTMLParser

import pytest

from cryo_daemon.ui import markup

HOSTILE = [
    "<script>document.title = 'ran'</script>",
    "<img src=ELSEWHERE/a onerror=\"document.title = 'ran'\">",
    "![pixel](ELSEWHERE/b)",
    "[link](javascript:document.title='ran')",
    "[link](JaVa&#x53;cript:alert(1)) <javascript:alert(1)> [x](data:text/html,a) [y](/do/purge)",
    'ELSEWHERE/"onmouseover="alert(1) [a](ELSEWHERE/c "\\" onclick=\\"alert(1)")',
    r"$\href{javascript:alert(1)}{x}$ $\text{<img src=ELSEWHERE/d>}$",
    r"$\style{background:url(ELSEWHERE/e)}{x}$",
    r"$$\text{&lt;/mtext&gt;&lt;script&gt;}$$ $\newcommand{\a}{\a\a}\a$",
    '```"><img src=ELSEWHERE/f>\n</code></pre><iframe src=ELSEWHERE/g>\n```',
    "```html\n<link rel=stylesheet href=ELSEWHERE/h>\n```",
    "| <b onclick=a> | b |\n|:-:|--:|\n| </table><base href=ELSEWHERE> | `x` |",
    '<div data-load="/part/resume" data-do="purge">',
]
ALLOWED_ATTRIBUTES = {
    "class",
    "href",
    "target",
    "rel",
    "title",
    "tabindex",
    "dir",
    "type",
    "data-copy-code",
    "start",
}
ALLOWED_TAGS = set(
    "a blockquote br button code div em h3 hr li ol p pre s span strong table tbody td th thead tr ul".split()  # noqa: SIM905
)


class Checked(HTMLParser):
    def handle_starttag(self, tag, attrs):
        is_math = tag.startswith("m") and tag not in ("meta", "maction", "mglyph")
        assert tag in ALLOWED_TAGS or is_math
        for name, value in attrs:
            assert name in (markup.formulas._ATTRIBUTES if is_math else ALLOWED_ATTRIBUTES)
            assert name != "href" or value.lower().startswith(("http://", "https://", "mailto:"))


def test_no_mixture_of_hostile_text_makes_markup_of_its_own():
    texts = [text.replace("ELSEWHERE", "http://127.0.0.1") for text in HOSTILE]
    chance = random.Random(20)
    for _ in range(300):
        pieces = [text[chance.randrange(3) : chance.randrange(10, 200)] for text in chance.sample(texts, 3)]
        for text in (chance.choice(texts), chance.choice(["", " ", "\n", "\n\n"]).join(pieces)):
            Checked().feed(markup.markdown(text))
            Checked().feed(markup.typed(text))


@pytest.mark.parametrize(
    ("text", "part"),
    [
        (r"so \(x^2\) is", "<msup>"),
        ("so $x_1$ is", "<msub>"),
        ("Then\n\\[\n\\frac{a}{b}\n- c\n=\nd\n\\]", "<mfrac>"),
        ("from $5 to $10 a month", "from $5 to $10 a month"),
        ("use $HOME/$USER or $PATH:$DIR", "use $HOME/$USER or $PATH:$DIR"),
        (r"as in \[1\]", "as in [1]"),
        ("$a^b^c$", "<code>a^b^c</code>"),
        ("```python\nimport os\n```", '<span class="keyword">import</span>'),
        ("[1]: http://127.0.0.1/source", ">http://127.0.0.1/source</a>"),
        ("a <thing> b", "a &lt;thing&gt; b"),
        ("*" * 40_000, "*" * 40_000),
    ],
    ids=lambda value: value[:20],
)
def test_markdown(text, part):
    assert part in markup.markdown(text)


def test_what_a_person_typed_keeps_its_characters():
    assert "  2*3*4 __init__" in markup.typed("  2*3*4 __init__\n```\ncode\n```")
