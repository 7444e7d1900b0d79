"""DeepSeek, Grok, Open WebUI, LibreChat, AI Studio and claude.ai's newer layouts."""

import base64
import html
import json

import pytest

from cryo_daemon.ingest.findings import Failed, Opened, Skipped
from tests.ingest.support import hidden, one, only, piped, read, sessions, shown, write, zipped


def fragments(parent, second, *listed):
    listed = [{"type": each[0], "content": each[1]} if isinstance(each, tuple) else each for each in listed]
    time = f"1970-01-01T08:00:{second:02}+08:00"
    return {"parent": parent, "message": {"model": "m", "inserted_at": time, "fragments": listed}}


def test_deepseek_shows_the_newest_reply_with_its_links():
    search = {"type": "SEARCH", "results": [{"url": "https://a.example", "title": "Slip", "cite_index": 1}]}
    upload = {"type": "FILE", "files": [{"file_name": "a.pdf"}]}
    mapping = {
        "root": {"parent": None, "message": None},
        "1": fragments("root", 1, upload, ("REQUEST", "How thick?")),
        "3": fragments("1", 9, search, ("THINK", "Hmm"), ("RESPONSE", "Cream[citation:1]")),
        "2": fragments("1", 2, ("RESPONSE", "Milk")),
    }
    chat = {"id": "d", "title": "", "inserted_at": "1970-01-01T08:00:01+08:00", "mapping": mapping}
    session = one(piped(zipped({"conversations.json": [chat]})))
    assert shown(session) == [
        ("user", "How thick?\n\n[attachment: a.pdf]"),
        ("model", "Cream[1](https://a.example)"),
    ]
    assert hidden(session) == ["Slip\n\nhttps://a.example", "Hmm", "Milk"]
    assert (session.source, session.model, session.created_at, session.updated_at) == ("deepseek", "m", 1, 9)


def grok(*responses, leaf=None):
    listed = [
        {
            "response": {
                "_id": name,
                "parent_response_id": parent,
                "sender": "human" if name.startswith("q") else "ASSISTANT",
                "message": name,
                "create_time": {"$date": {"$numberLong": str(1_750_000_000_000 + 1000 * index)}},
                **(more[0] if more else {}),
            }
        }
        for index, (name, parent, *more) in enumerate(responses)
    ]
    chat = {"conversation": {"id": "g", "leaf_response_id": leaf}, "responses": listed}
    return one(piped(zipped({"ttl/30d/x/prod-grok-backend.json": {"conversations": [chat], "tasks": []}})))


@pytest.mark.parametrize(
    ("links", "leaf", "thread"),
    [
        ([("q1", None), ("a1", "q1"), ("a2", "q1")], "a1", "q1 a1"),
        ([("q1", None), ("a1", "q1"), ("q2", None), ("a2", "q2")], None, "q2 a2"),
        ([("q1", "gone"), ("a1", "q1"), ("q2", "lost"), ("a2", "q2")], None, "q1 a1 q2 a2"),
        ([("q1", None), ("a1", None), ("q2", None)], None, "q1 a1 q2"),
    ],
    ids=["retried", "edited", "parents-not-exported", "no-links"],
)
def test_grok_s_thread(links, leaf, thread):
    session = grok(*links, leaf=leaf)
    assert [text for _, text in shown(session)] == thread.split()
    assert (len(session.messages), session.updated_at) == (len(links), 1_750_000_000 + len(links) - 1)


def test_what_else_a_grok_export_holds_is_reported():
    chat = {"conversation": {"id": "g"}, "responses": [{"response": {"sender": "human", "message": "Hi"}}]}
    findings = piped(
        {"projects": [{}], "conversations": [chat], "tasks": [], "media_posts": [{}, {}], "v": 1}
    )
    assert shown(one(findings)) == [("user", "Hi")]
    assert [each.cause for each in only(Skipped, findings)] == [
        "Imagine posts, which are no conversations: 2",
        "projects, which are no conversations: 1",
    ]


def test_grok_s_cards_artifacts_and_reasoning():
    reply = {
        "message": 'So.<grok:render card_id="c"><argument name="citation_id">3</argument></grok:render>\n'
        '<xaiArtifact artifact_id="1" title="a.py">\nprint()\n</xaiArtifact>',
        "thinking_trace": "Hmm",
        "card_attachments_json": [json.dumps({"id": "c", "url": "https://a.example"})],
    }
    session = grok(("q", None), ("a", "q", reply))
    assert shown(session)[1] == (
        "model",
        "So.\n[artifact: a.py]\n\nprint()\n\n[sources]\n- https://a.example",
    )
    assert hidden(session) == ["Hmm"]


def test_open_webui_s_steps_read_the_same_from_its_text_and_from_its_list():
    arguments, result = (html.escape(json.dumps(value)) for value in ('{"at":"<Fen>"}', "Rain"))
    text = (
        '<details type="reasoning" done="true">\n<summary>Thought</summary>\n&gt; Hmm\n</details>\n'
        f'<details type="tool_calls" id="c" name="weather" arguments="{arguments}" result="{result}">\n'
        "<summary>Tool Executed</summary>\n</details>\nWet"
    )
    output = [
        {"type": "reasoning", "content": [{"type": "output_text", "text": "Hmm"}]},
        {"type": "function_call", "call_id": "c", "name": "weather", "arguments": '{"at":"<Fen>"}'},
        {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_text", "text": "Rain"}]},
        {"type": "message", "content": [{"type": "output_text", "text": "Wet"}]},
    ]

    def chat(**more):
        messages = {
            "q": {"parentId": None, "role": "user", "content": "Weather?"},
            "a": {"parentId": "q", "role": "assistant", "content": text, "timestamp": 1, **more},
            "b": {"parentId": "q", "role": "assistant", "content": "Dry", "timestamp": 2},
        }
        history = {"currentId": "a", "messages": messages}
        return one(piped([{"id": "w", "chat": {"params": {"system": "Be brief"}, "history": history}}]))

    assert chat() == chat(output=output)
    assert shown(chat()) == [("user", "Weather?"), ("model", "Wet")]
    assert hidden(chat()) == ["Be brief", "Hmm", '{"at":"<Fen>"}', "Rain", "Dry"]


def test_librechat_s_list_and_tree_agree():
    call = {"type": "tool_call", "name": "weather", "args": "{}", "output": "Rain"}
    parts = [
        {"type": "think", "think": "Hmm"},
        {"type": "tool_call", "tool_call": call},
        {"type": "text", "text": {"value": "Wet"}},
    ]
    asked = {"messageId": "q", "parentMessageId": "0000", "isCreatedByUser": True, "text": "Weather?"}
    first = {"messageId": "a", "parentMessageId": "q", "isCreatedByUser": False, "text": "Dry"}
    second = first | {"messageId": "b", "text": "", "content": parts}
    session = one(piped({"conversationId": "l", "messages": [asked, first, second]}))
    assert session == one(
        piped({"conversationId": "l", "messagesTree": [asked | {"children": [first, second]}]})
    )
    assert shown(session) == [("user", "Weather?"), ("model", "Wet")]
    assert hidden(session) == ["Hmm", "{}", "Rain", "Dry"]


def test_ai_studio_s_files_have_no_suffix_and_keep_their_id_as_they_grow(tmp_path):
    pasted = {"mimeType": "text/plain", "data": base64.b64encode(b"Cone six").decode()}
    chunks = [
        {"role": "user", "inlineFile": pasted},
        {"role": "user", "text": "How hot?"},
        {"role": "model", "text": "Hmm", "isThought": True},
        {"role": "model", "text": "Very", "parts": [{"text": "Very"}]},
    ]

    def saved(count):
        return {"runSettings": {"model": "models/m"}, "chunkedPrompt": {"chunks": chunks[:count]}}

    files = {
        "Google AI Studio/Kiln v1.2": saved(4),
        "Google AI Studio/Branch": saved(2),
        "Other/Kiln": saved(4),
    }
    write(tmp_path, files)
    branch, session = sessions(read(tmp_path))
    assert shown(session) == [("user", "[attachment]\n\nCone six"), ("user", "How hot?"), ("model", "Very")]
    assert (session.title, session.model, hidden(session)) == ("Kiln v1.2", "m", ["Hmm"])
    assert one(piped(zipped({"Google AI Studio/Kiln v1.2": saved(2)}))).id == session.id != branch.id


def test_claude_ai_s_created_files_and_citations_show_and_leave_the_other_ids_alone():
    citation = {"details": {"type": "web_search_citation", "url": "https://a.example"}}
    blocks = [
        {"type": "text", "text": "Here"},
        {"type": "tool_use", "name": "create_file", "input": {"path": "/out/ode.md", "file_text": "O kiln"}},
        {"type": "tool_result", "content": "Created"},
        {"type": "text", "text": "Done", "citations": [citation, citation]},
    ]
    session = one(
        piped({"uuid": "c", "chat_messages": [{"uuid": "1", "sender": "assistant", "content": blocks}]})
    )
    assert [(message.id, message.content) for message in session.messages if not message.hidden] == [
        ("1", "Here"),
        ("1/1", "[artifact: ode.md]\n\nO kiln"),
        ("1/3", "Done"),
        ("1/sources", "[sources]\n- https://a.example"),
    ]


def test_claude_ai_s_design_chats():
    blocks = [{"type": "thinking", "text": "Hmm"}, {"type": "text", "text": "Drawn"}]
    messages = [
        {"uuid": "1", "role": "user", "content": {"role": "user", "content": "A poster"}},
        {"uuid": "2", "role": "assistant", "content": {"content": "Drawn", "contentBlocks": blocks}},
    ]
    chat = {"uuid": "d", "title": "Chat", "project": {"name": "Ferry"}, "messages": messages}
    findings = piped(zipped({"design_chats/d.json": chat}))
    session = one(findings)
    assert (only(Opened, findings)[0].importer, only(Failed, findings)) == ("claude-ai", [])
    assert (shown(session), hidden(session)) == ([("user", "A poster"), ("model", "Drawn")], ["Hmm"])
    assert (session.id, session.title, session.project) == ("d", "A poster", "Ferry")
