"""A valid file is recognised wherever its head ends, and an unreadable export is never passed over."""

import json
import random
from functools import partial
from pathlib import Path

import pytest

from cryo_daemon.ingest import limits, registry
from cryo_daemon.ingest.findings import Failed, Opened, Skipped
from cryo_daemon.ingest.head import Head
from cryo_protocol.errors import BadInput
from tests.ingest.support import chatgpt, native, one, only, piped, read, row, sessions, texts, write, zipped

# What a cut can fall inside of, and what looks like syntax inside a string.
AWKWARD = ["привет", "東京", "🙂", ", ", ": ", '"', "\\", "[", "]", "{", "}", "\\u", "word "]
TIME = "2025-03-14T21:05:00Z"


def json_samples(text):
    """By importer: one JSON document, or a tuple of the rows of JSON Lines."""
    turns = [{"role": "user", "content": text}, {"role": "assistant", "content": text}]
    gemini = {"sessionId": "g", "projectHash": "00", "startTime": TIME}
    prompt = {"id": "a", "type": "user", "content": text}
    request = {"requestId": "r", "message": {"text": text}, "response": [{"value": text}]}
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
    telegram = {"id": 1, "type": "message", "date_unixtime": "6", "from": "Wren", "text": text}
    chat = {"name": text, "type": "personal_chat", "id": 7, "messages": [telegram]}
    claude = {"uuid": "c", "summary": text, "chat_messages": [{"uuid": "1", "sender": "human", "text": text}]}
    parts = [{"id": "p", "type": "text", "text": text}]
    fragment = {"message": {"fragments": [{"type": "REQUEST", "content": text}]}}
    response = {"response": {"_id": "r", "sender": "human", "message": text}}
    design = {"role": "user", "content": {"role": "user", "content": text}}
    return {
        "deepseek": [[{"id": "d", "inserted_at": TIME, "mapping": {"1": fragment}}]],
        "grok": [{"conversations": [{"conversation": {"id": "g"}, "responses": [response]}]}],
        "open-webui": [[{"id": "w", "chat": {"history": {"messages": {"1": turns[0]}}, "messages": turns}}]],
        "librechat": [{"conversationId": "l", "messages": [{"text": text, "isCreatedByUser": True}]}],
        "ai-studio": [{"runSettings": {}, "chunkedPrompt": {"chunks": [{"text": text, "role": "user"}]}}],
        "native": [native("a", text), [native("a", text)], (native("a", text), native("b", text))],
        "chatgpt": [[chatgpt("a", text), chatgpt("b", text)], {"conversations": [chatgpt("a", text)]}],
        "claude-ai": [[claude], {"uuid": "d", "messages": [design]}],
        "claude-code": [(row("1", "user", text), row("2", "assistant", text))],
        "codex": [
            ({"type": "session_meta", "payload": {"id": "x"}}, {"type": "response_item", "payload": item})
        ],
        "gemini-cli": [(gemini, prompt), gemini | {"summary": text, "messages": [prompt]}],
        "gemini-takeout": [[{"header": "Gemini Apps", "title": f"Prompted {text}", "time": TIME}]],
        "vscode-copilot": [
            {"requests": [request], "sessionId": "v"},
            (
                {"kind": 0, "v": {"sessionId": "v", "requests": []}},
                {"kind": 2, "k": ["requests"], "v": [request]},
            ),
        ],
        "cursor": [({"role": "user", "message": {"content": text}},)],
        "opencode": [
            {
                "info": {"id": "o", "title": text, "time": {"created": 5}},
                "messages": [{"info": {"role": "user"}, "parts": parts}],
            }
        ],
        "chronicle-mirror": [
            ({"t": 5, "text": text, "sid": "s", "uuid": "u", "role": "user", "door": "prompt"},)
        ],
        "telegram": [chat, {"about": text, "personal_information": {}, "chats": {"list": [chat]}}],
        "slack": [[{"text": text, "type": "message", "user": "U1", "ts": "6.0"}]],
        "sharegpt": [[{"id": 0, "conversations": [{"value": text, "from": "human"}]}]],
        "openai-messages": [({"messages": turns}, {"messages": turns})],
        "cline": [
            [{"role": "user", "content": f"<task>{text}</task>"}, turns[1]],
            {"version": 1, "updated_at": TIME, "agent": "lead", "sessionId": "c", "messages": turns},
        ],
        # Up to its "parts", a row is like Claude Code's. They come well within a real head.
        "qwen-code": [({"message": {"parts": parts}, "sessionId": "q", "uuid": "1", "type": "user"},)],
        "copilot-cli": [
            (
                {"type": "session.start", "data": {"sessionId": "c"}},
                {"type": "user.message", "data": {"content": text}},
            )
        ],
        "pi": [
            (
                {"type": "session", "id": "p", "timestamp": TIME, "cwd": "/"},
                {"type": "message", "message": turns[0]},
            )
        ],
        "antigravity": [({"source": "USER_EXPLICIT", "created_at": TIME, "content": text},)],
    }


def text_samples(text):
    card = '<div class="outer-cell mdl-cell"><p class="mdl-typography--title">Gemini Apps<br></p>'
    return {
        "aider": f"# aider chat started at 2026-01-01 01:00:00\n\n#### {text}  \n\nDone.\n",
        "cursor": f"user:\n<user_query>\n{text}\n</user_query>\n\nassistant:\nDone\n",
        "gemini-takeout": f'{card}<div class="content-cell">Prompted {text}<br>'
        "Jan 1, 2025, 1:01:00 AM UTC<br><p>Done</p></div></div>",
        "nexus-markdown": "---\nconversation_id: n\n---\n"
        f">[!nexus_user] **User** - 14/03/2025 at 22:05:00\n> {text}\n",
        "whatsapp": f"[14.03.25, 21:05:00] Wren: {text}\n[14.03.25, 21:06:00] Pike: ok\n",
    }


def is_read_from_text(importer):
    return importer.kind != "notes" and not all(suffix.endswith("db") for suffix in importer.suffixes)


def files_of(importer, choose):
    """Valid files of that format, spelled in several ways."""
    text = "".join(choose.sample(AWKWARD, len(AWKWARD)))
    for sample in json_samples(text).get(importer, []):
        for sort_keys in (False, True):
            dump = partial(json.dumps, ensure_ascii=choose.random() < 0.7, sort_keys=sort_keys)
            if isinstance(sample, tuple):
                yield "".join(dump(each) + "\n" for each in sample)
            else:
                yield dump(sample, indent=choose.choice([None, 1]))
    if sample := text_samples(text).get(importer):
        yield sample


@pytest.mark.parametrize("importer", [each.name for each in registry.importers() if is_read_from_text(each)])
def test_a_file_reads_the_same_wherever_its_head_ends(importer, tmp_path, monkeypatch):
    choose = random.Random(importer)
    files = list(files_of(importer, choose))
    assert files
    for content in files:
        data = content.encode(choose.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"]))
        path = write(tmp_path, {"general/2025-03-14.json": data})
        monkeypatch.setattr(limits, "HEAD", len(data) + 1)
        whole = read(path, timezone="UTC")
        assert only(Opened, whole)[0].importer == importer, content
        assert sessions(whole) and not only(Failed, whole), content
        # It takes four bytes to tell the encoding.
        for size in range(4, len(data) + 1):
            monkeypatch.setattr(limits, "HEAD", size)
            assert read(path, timezone="UTC") == whole, data[:size]


def test_a_head_that_ends_inside_a_string_gives_what_came_before_it():
    start = b'[{"id": "a", "parts": ["kept", {"text": "'
    data = start + json.dumps("".join(AWKWARD)).encode()[1:-1]
    for size in range(len(start), len(data) + 1):
        assert Head(data[:size], partial=True).objects == [{"id": "a", "parts": ["kept", {"text": None}]}]


@pytest.mark.parametrize("shift", range(12))
def test_a_long_escaped_conversation_is_recognised_at_every_alignment(shift):
    text = "x" * shift + "да, [нет] " * (limits.HEAD // 30)
    assert texts(one(piped(zipped({"export.json": [chatgpt("a", text)]})))) == [text]


def test_an_unrelated_file_is_given_up_at_the_longest_head(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HEAD", 4 * limits.HEAD)
    late = {"padding": "x" * limits.MAX_HEAD} | chatgpt("a", "x")
    path = write(tmp_path, {"late.json": late})
    with pytest.raises(BadInput, match="no known format"):
        read(path)
    assert one(read(path, importer="chatgpt")).id == "a"


@pytest.mark.parametrize("importer", [None, "chatgpt"])
@pytest.mark.parametrize("content", ["", "\0\0", "<html>Sign in</html>", '[{"new": "layout"}]', '[{"ti'])
def test_an_unreadable_shard_fails_in_a_folder_and_in_a_zip(tmp_path, content, importer):
    members = {"conversations-000.json": [chatgpt("a", "x")], "conversations-001.json": content}
    write(tmp_path / "unpacked", members)
    for path in (tmp_path / "unpacked", write(tmp_path, {"e.zip": zipped(members)})):
        findings = read(path, importer=importer)
        assert [session.id for session in sessions(findings)] == ["a"]
        assert any("conversations-001.json" in failed.where for failed in only(Failed, findings))
        assert not only(Skipped, findings)


@pytest.mark.parametrize(
    "name",
    [
        "conversations (1).json",
        "conversations copy.json",
        "conversations copy 2.json",
        "conversations-001 - Copy (2).json",
        "conversations 2.json",
        "conversations-001.json.zst",
        "conversations-001.json.gz",
        "Takeout/My Activity/Gemini Apps/MyActivity.json",
        "WhatsApp Chat with Wren.txt",
        "ChatExport_2025-03-14/result.json",
        ".aider.chat.history.md",
        "rollout-2026-01-01T00-00-00-x.jsonl",
        "0a1b2c3d-0000-4000-8000-000000000001.jsonl",
        "chats/session-1.json",
    ],
)
def test_an_unreadable_file_that_is_named_like_an_export_fails(tmp_path, name):
    write(tmp_path, {"a.json": native("a", "x"), "other.json": "\0\0", name: "\0\0"})
    assert [failed.where for failed in only(Failed, read(tmp_path))] == [str(tmp_path.name / Path(name))]


@pytest.mark.parametrize("content", ["", '{"ty', '{"type": "new-kind"}\n'])
def test_a_transcript_that_has_only_just_begun_is_no_failure(tmp_path, content):
    write(tmp_path, {"a.json": native("a", "x"), "0a1b2c3d-0000-4000-8000-000000000001.jsonl": content})
    assert one(read(tmp_path)).id == "a"


def test_a_named_importer_reads_its_unrecognised_shard_and_leaves_those_of_other_formats():
    # With no message, date or `current_node`, nothing says that this is ChatGPT's.
    bare = {"id": "b", "title": "Bare", "mapping": {"0": {"parent": None}}}
    claude = {"uuid": "c", "chat_messages": []}
    data = zipped({"a/conversations.json": [bare], "b/conversations.json": [claude]})
    assert [failed.where for failed in only(Failed, piped(data))] == ["input:a/conversations.json"]
    assert one(piped(data, importer="chatgpt")).id == "b"


def test_a_large_inner_zip_is_counted_and_a_named_importer_opens_it(monkeypatch):
    monkeypatch.setattr("cryo_daemon.ingest.zips._SMALL_ZIP", 10)
    inner = zipped({"conversations.json": [chatgpt("b", "x")]})
    data = zipped({"conversations.json": [chatgpt("a", "x")], "part2.zip": inner})
    assert only(Skipped, piped(data)) == [Skipped("input", "files that hold no conversations: 1")]
    assert [session.id for session in sessions(piped(data, importer="chatgpt"))] == ["a", "b"]


@pytest.mark.parametrize(
    "content",
    [
        [{"id": "x", "mapping": {"1": {"message": {"pieces": [{"content": "Hello"}]}}}}],
        [{"id": "x", "mapping": {"1": {"message": {"author": {}, "body": {"text": "Hello"}}}}}],
        [{"uuid": "x", "chat_messages": [{"sender": "human", "body": {"text": "Hello"}}]}],
    ],
)
def test_a_file_that_only_resembles_a_format_fails(content):
    assert only(Failed, piped(content))


def test_a_transcript_whose_messages_are_in_an_unknown_layout_fails_in_a_folder(tmp_path):
    rows = '{"kind": "new", "message": {"body": [{"text": "Hello"}]}}\n'
    write(tmp_path, {"a.json": native("a", "x"), "rollout-2026-01-01T00-00-00-x.jsonl": rows})
    assert len(only(Failed, read(tmp_path))) == 1
