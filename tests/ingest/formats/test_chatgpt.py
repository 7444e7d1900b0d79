import json
import random

import pytest

from cryo_daemon.ingest.findings import Attached, Failed
from cryo_protocol.sessions import ToolCall
from tests.ingest.support import chatgpt, node, one, only, piped, read, sessions, shown, texts, write, zipped


def reply(content, **more):
    return {"role": "assistant", "content": content, **more}


def test_every_packaging_of_the_json():
    talk = chatgpt("bees", "Hello", "Hi") | {"create_time": 10.9, "update_time": 20.1, "gizmo_id": "g-p-1"}
    for packaged in (talk, [talk], {"about": "x", "conversations": [talk]}):
        session = one(piped(packaged))
        assert (session.id, session.title, session.source) == ("bees", "Bees", "chatgpt-export")
        assert (session.created_at, session.updated_at, session.project) == (10, 20, "g-p-1")
        assert [(m.role, m.id, m.parent_id) for m in session.messages] == [
            ("user", "1", "0"),
            ("model", "2", "1"),
        ]


def test_branches_follow_the_thread_and_name_their_parents():
    talk = chatgpt("a", "ask", "kept")
    talk["mapping"] |= {
        "deeper": node("empty", "user", "deeper"),
        "empty": node("retry", "system", ""),
        "retry": node("1", "assistant", "retry"),
        "edit": node("0", "user", "edit"),
    }
    assert [(m.content, m.branch, m.follows) for m in one(piped(talk)).messages] == [
        ("ask", False, None),
        ("kept", False, None),
        ("retry", True, 0),
        ("deeper", True, 2),
        ("edit", True, None),
    ]


def test_without_a_current_node_the_newest_leaf_shows():
    mapping = {
        "a": node(None, "user", "a"),
        "new": node("a", "user", "new", 9),
        "old": node("a", "user", "old", 5),
    }
    assert shown(one(piped({"id": "x", "mapping": mapping, "current_node": "gone"})))[-1] == ("user", "new")


def test_any_tangle_of_parents_keeps_every_message_once():
    rng = random.Random(1)
    for _ in range(200):
        names = [str(n) for n in range(rng.randint(1, 8))]
        mapping = {name: node(rng.choice([*names, None, "gone"]), "user", name) for name in names}
        session = one(piped({"id": "x", "mapping": mapping, "current_node": rng.choice([*names, None])}))
        assert sorted(texts(session)) == names
        assert all(m.follows is None or m.follows < index for index, m in enumerate(session.messages))


def test_tool_traffic_reasoning_and_context_are_kept_hidden():
    session = one(
        piped(
            chatgpt(
                "a",
                {
                    "role": "user",
                    "content": {"content_type": "user_editable_context", "user_instructions": "Be terse"},
                },
                reply({"content_type": "thoughts", "thoughts": [{"summary": "Plan", "content": "Add up"}]}),
                reply(
                    {"content_type": "code", "text": "1+1"}, recipient="python", metadata={"model_slug": "o3"}
                ),
                {"role": "tool", "content": {"content_type": "execution_output", "text": "2"}},
                {"role": "tool", "content": {"content_type": "tether_quote", "title": "Sums", "text": "two"}},
                reply("Two", metadata={"model_slug": "gpt-4o"}),
            )
        )
    )
    assert shown(session) == [("model", "Two")]
    assert texts(session) == ["Be terse", "Plan\n\nAdd up", "", "2", "Sums\n\ntwo", "Two"]
    assert session.messages[2].tool_calls == [ToolCall("python", "1+1")]
    assert (session.model, session.messages[2].model, session.messages[5].model) == ("o3", None, "gpt-4o")


def test_voice_images_uploads_and_canvas_show():
    parts = [
        {"content_type": "audio_transcription", "text": "Spoken"},
        {"content_type": "audio_asset_pointer", "asset_pointer": "sediment://a"},
        {"content_type": "image_asset_pointer", "asset_pointer": "file-service://file-1"},
    ]
    asked = {"content_type": "multimodal_text", "parts": parts}
    session = one(
        piped(
            chatgpt(
                "a",
                {"role": "user", "content": asked, "metadata": {"attachments": [{"name": "plan.pdf"}]}},
                reply(json.dumps({"name": "Ode", "content": "O kiln"}), recipient="canmore.create_textdoc"),
            )
        )
    )
    assert shown(session) == [
        ("user", "Spoken\n\n[image: file-1]\n\n[attachment: plan.pdf]"),
        ("model", "[canvas: Ode]\n\nO kiln"),
    ]


def test_citation_markers_go_and_their_sources_stay():
    text = '\ue203See \ue200entity\ue202["place","Fen",0]\ue201.\ue204'
    text += " \ue200cite\ue202turn0\ue201 Go【7†source】."
    references = [{"matched_text": " ", "items": [{"url": "https://example.org/fen"}]}]
    (message,) = one(piped(chatgpt("a", reply(text, metadata={"content_references": references})))).messages
    assert message.content == "See Fen. Go."
    assert json.loads(message.metadata_json) == {"sources": ["https://example.org/fen"]}


def test_empty_conversations_pass_and_malformed_ones_fail_alone():
    empty = [{"id": "a", "mapping": {}}, {"id": "b", "title": "No mapping"}]
    findings = piped([*empty, {"id": "c", "mapping": "secret"}, {"id": "d"}, chatgpt("e", "x")])
    assert [session.id for session in sessions(findings)] == ["a", "b", "e"]
    assert [failed.where[-6:] for failed in only(Failed, findings)] == ["(id c)", "(id d)"]


def marker(*fields):
    return "\ue200" + "\ue202".join(fields) + "\ue201"


LIST = {
    "todo": {"list_id": "x", "title": "Boat", "items": [{"id": "a", "text": "Drain", "details": "Frost"}]}
}
FORMULA = {"math_block_widget_always_prefetch_v2": {"content": "x^2"}}


@pytest.mark.parametrize(
    ("written", "displayed"),
    [
        (f"Try {marker('url', 'Fen', 'https://a.example')}.", "Try [Fen](https://a.example)."),
        (marker("url", "Fen", "turn0search1"), "[Fen](https://b.example)"),
        (marker("url", "Fen", "turn0search2"), "Fen"),
        (marker("genui", json.dumps(FORMULA)), "$$x^2$$"),
        (marker("genui", json.dumps(LIST)), "Boat\n- Drain — Frost"),
        (':::writing{id="1" subject="A \\"B\\""}\nDear\n:::\nOK?', 'Subject: A "B"\n\nDear\nOK?'),
        ("```\n:::note{a=1}\n:::\n```", "```\n:::note{a=1}\n:::\n```"),
    ],
)
def test_markup_becomes_what_the_page_showed(written, displayed):
    reference = {"matched_text": marker("url", "Fen", "turn0search1"), "item": {"url": "https://b.example"}}
    session = one(piped(chatgpt("a", reply(written, metadata={"content_references": [reference]}))))
    assert texts(session) == [displayed]


def test_a_research_report_shows_once_wherever_it_is_kept():
    def state(text):
        return {"report_message": {"content": {"content_type": "text", "parts": [f"{text}【4†L1】"]}}}

    widget = {"chatgpt_sdk": {"widget_state": json.dumps(state("Lime"))}}
    carrier = {"role": "tool", "content": "{}", "metadata": widget}
    library = [
        {
            "file_id": name,
            "library_artifact_type": "deep_research_report",
            "origination_thread_id": "a",
            "origination_message_id": "2",
        }
        for name in ("file_1", "file_2")
    ]
    members = {
        "conversations.json": [chatgpt("a", "Research", carrier, carrier, reply("More?"))],
        "library_files.json": library,
        "file_1.dat": {"widget_state": state("Lime")},
        "file_2.dat": {"widget_state": state("Sand")},
    }
    assert [text for _, text in shown(one(piped(zipped(members))))] == ["Research", "Lime", "Sand", "More?"]


def test_a_rewritten_canvas_shows_and_a_patch_does_not():
    def update(pattern):
        text = json.dumps({"updates": [{"pattern": pattern, "replacement": "O kiln"}]})
        return reply(text, recipient="canmore.update_textdoc")

    assert shown(one(piped(chatgpt("a", update(".*"), update("oven"))))) == [("model", "[canvas]\n\nO kiln")]


def test_a_picture_is_attached_whatever_its_content_is_called(tmp_path):
    part = {"content_type": "image_asset_pointer", "asset_pointer": "file-service://file-abc123"}
    record = {"id": "m", "author": {"role": "user"}, "content": {"content_type": "text", "parts": [part]}}
    chat = {"id": "a", "current_node": "m", "mapping": {"m": {"message": record}}}
    path = write(tmp_path, {"file-abc123.png": b"picture", "conversations.json": [chat]})
    assert [one.data for one in only(Attached, read(path, max_attachment=100))] == [b"picture"]
