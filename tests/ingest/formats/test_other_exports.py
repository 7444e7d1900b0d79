import os

import pytest

from cryo_daemon.ingest.findings import Unrecognised
from tests.ingest.support import hidden, lines, one, piped, read, sessions, shown, texts, write, zipped


def test_claude_ai_without_parents_keeps_its_order_pastes_and_artifacts():
    asked = {
        "uuid": "1",
        "sender": "human",
        "text": "Flat",
        "attachments": [{"file_name": "a.txt", "extracted_content": "Pasted"}],
        "files": [{"file_name": "a.txt"}, {"file_name": "b.png"}],
    }
    blocks = [
        {"type": "tool_use", "name": "artifacts", "input": {"title": "Ode", "content": "O kiln"}},
        {"type": "tool_use", "name": "search", "input": "kilns"},
        {"type": "token_budget"},
    ]
    session = one(
        piped(
            {
                "uuid": "c",
                "name": "Kilns",
                "model": "m",
                "chat_messages": [
                    asked,
                    {"uuid": "2", "sender": "assistant", "text": "Polluted", "content": blocks},
                ],
            }
        )
    )
    assert shown(session) == [
        ("user", "Flat\n\n[attachment: a.txt]\n\nPasted\n\n[attachment: b.png]"),
        ("model", "[artifact: Ode]\n\nO kiln"),
    ]
    assert (session.id, session.title, session.model, hidden(session)) == ("c", "Kilns", "m", ["kilns"])


def test_takeout_s_html_among_other_products():
    def card(product, cell):
        return (
            f'<div class="outer-cell mdl-cell"><p class="mdl-typography--title">{product}<br></p>'
            f'<div class="content-cell">{cell}</div>'
            '<div class="content-cell caption">Products:</div></div>'
        )

    reply = "<p>It&#39;s <b>so</b>:</p><ul><li>one</li><li>two</li></ul><pre><code>a\n  b</code></pre>"
    page = card("Gemini Apps", f"Prompted&nbsp;Why<br>so?<br>Jan 1, 1970, 1:01:00\u202fAM CET<br>{reply}")
    page += card("Gemini Apps", "Used an Assistant feature<br>Jan 2, 1970, 1:00:00 AM CET<br>")
    members = {f"Takeout/Chat/{n}/MyActivity.html": card("Search", "Searched for Gemini") for n in range(60)}
    session = one(
        piped(
            zipped(members | {"Takeout/My Activity/Gemini Apps/MyActivity.html": page}),
            timezone="Europe/Paris",
        )
    )
    assert shown(session) == [("user", "Why\nso?"), ("model", "It's so:\n\n- one\n- two\n\n```\na\n  b\n```")]
    assert session.created_at == 60


def test_takeout_in_another_language_keeps_its_prompts():
    record = {"header": "Gemini-Apps", "title": "Eingegebener Prompt: Warum", "time": "2025-01-01T00:00:00Z"}
    assert texts(one(piped([record]))) == ["Eingegebener Prompt: Warum"]


def test_sharegpt_entries_that_share_an_id_stay_apart():
    def entry(prompt):
        turns = {
            "human": prompt,
            "function_call": '{"name":"f","arguments":"x"}',
            "observation": "y",
            "gpt": '<div class="markdown prose"><p>A &amp; B</p></div>',
        }
        return {"id": 0, "conversations": [{"from": who, "value": text} for who, text in turns.items()]}

    first, second = sessions(piped([entry("One"), entry("Two")]))
    assert first.id != second.id
    assert (shown(first), hidden(first)) == ([("user", "One"), ("model", "A & B")], ["x", "y"])


def test_openai_style_lines():
    messages = [
        {"role": "system", "content": "Rules"},
        {"role": "user", "content": "Price?"},
        {"role": "assistant", "function_call": {"name": "price", "arguments": "{}"}},
    ]
    session, _ = sessions(piped(lines(*[{"messages": messages}] * 2)))
    assert (session.id, session.title, session.importer) == ("", "Price?", "openai-messages")
    assert (shown(session), hidden(session)) == ([("user", "Price?")], ["Rules", "{}"])


def nexus(stamp, more=""):
    return (
        f"---\nnexus: nexus-ai-chat-importer\nprovider: claude\nconversation_id: n\n{more}---\n"
        f"# Title: Kilns\n\n>[!nexus_user] **User** - {stamp}\n> Which?\n\n"
        f">[!nexus_agent] **Assistant · m** - {stamp}\n> Electric.\n"
        ">>[!nexus_attachment] **kiln.png**\n<!-- UID: u2 -->\n\n---\n"
    )


def test_a_nexus_note():
    session = one(piped(nexus("14/03/2025 at 22:05:00"), timezone="Europe/Paris"))
    assert shown(session) == [("user", "Which?"), ("model", "Electric.\n[attachment: kiln.png]")]
    assert (session.id, session.title, session.model) == ("n", "Kilns", "m")
    assert (session.messages[1].id, session.messages[1].created_at) == ("u2", 1741986300)
    with pytest.raises(Unrecognised):
        piped(nexus("14/03/2025", "artifact_id: a\n"))


def test_nexus_dates_that_can_be_read_both_ways():
    def day(more="", **options):
        return (
            one(piped(nexus("01/02/1970 at 00:00", more), timezone="UTC", **options)).messages[0].created_at
            // 86400
        )

    assert (day(), day(date_order="mdy"), day("create_time: 1970-01-02T00:00:00Z\n")) == (31, 1, 1)


def test_notes_are_read_only_when_asked_for(tmp_path):
    body = "\n\n".join(["a" * 900, "b" * 900, "## Next", "```\n\n# code\n```", "c" * 1400, "tail " * 30])
    write(
        tmp_path,
        {
            "glazes.md": f"---\nTitle: 'Glazes'\ndate: 1970-01-02\n---\n{body}",
            "plain.txt": "Hi",
            ".hidden.md": "x",
            "a.json": "{}",
        },
    )
    os.utime(tmp_path / "plain.txt", (7, 7))
    with pytest.raises(Unrecognised):
        read(tmp_path)
    glazes, plain = sessions(read(tmp_path, importer="markdown_folder", timezone="UTC"))
    assert (glazes.title, glazes.created_at, plain.title, plain.created_at) == ("Glazes", 86400, "plain", 7)
    assert [text[0] for text in texts(glazes)] == ["a", "b", "#"]
    assert "\n\n".join(texts(glazes)) == body
    assert one(read(write(tmp_path, {"plain.txt": "Edited"}), importer="markdown-folder")).id == plain.id
