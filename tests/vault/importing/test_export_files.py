"""The files beside an export's conversations are kept with their messages. All the exports are invented."""

import json
import zipfile

import pytest

from cryo_daemon.ingest import limits
from cryo_daemon.ingest.findings import Attached, Failed, Skipped
from tests.cli.conftest import shell  # noqa: F401
from tests.ingest.support import chatgpt, only, piped, read, sessions, write, zipped

PNG, WAV = b"\x89PNG a picture", b"RIFF....WAVE a recording"
CHAT = "0a1b2c3d-0000-4000-8000-00000000000a"


def pointer(kind, file):
    return {"content_type": f"{kind}_asset_pointer", "asset_pointer": f"sediment://{file}"}


def turn(role, *parts, **more):
    return {"role": role, "content": {"content_type": "multimodal_text", "parts": parts}, **more}


def telegram(*files):
    listed = [{"id": n, "date_unixtime": "6", "text": f"Look {n}", "file": f} for n, f in enumerate(files, 1)]
    return {"id": 7, "name": "Wren", "type": "personal_chat", "messages": listed}


CHATGPT = chatgpt(
    CHAT,
    turn("user", pointer("image", "file-Aa1"), "Look", metadata={"attachments": [{"id": "file-Aa1"}]}),
    turn("tool", pointer("image", "file_00b2"), pointer("image", "file-Gone")),
    turn("user", {"text": "Listen"}, {"audio_asset_pointer": pointer("audio", "file_00c3")}),
)
GROK = [
    {"_id": "q", "sender": "human", "message": "Look", "file_attachments": ["a-1"]},
    {"_id": "a", "message": "Drawn", "thinking_trace": "Hmm", "generated_image_urls": ["u/b-2/image.jpg"]},
]
TAKEOUT = {"header": "Gemini Apps", "title": "Prompted Look", "time": "2025-03-14T21:05:00Z"}
CARD = (
    '<div class="outer-cell"><p class="mdl-typography--title">Gemini Apps<br></p><div class="content-cell">'
    'Prompted Look<br><a href="my%20pot.png">my pot.png</a><br>'
    "Jan 1, 2025, 1:01:00 AM UTC<br><p>Nice</p></div>"
)
SLACK = {"type": "message", "ts": "6.0", "text": "Look", "files": [{"id": "F1", "name": "pot.png"}]}
# Each has one file that nothing refers to. What is expected: a word of the message, the name and the bytes.
EXPORTS = {
    "chatgpt": (
        {
            "conversations-000.json": [CHATGPT],
            "conversations-001.json": [chatgpt("b", "Hello")],
            "conversation_asset_file_names.json": {"file-Aa1.dat": "pot.png"},
            "file-Aa1.dat": PNG,
            "user-x/file_00b2-drawn.png": PNG + b"2",
            f"{CHAT}/audio/file_00c3-voice.wav": WAV,
            "dalle-generations/file-Aa12-stray.webp": b"stray",
        },
        [
            ("Look", "pot.png", PNG),
            ("00b2", "file_00b2-drawn.png", PNG + b"2"),
            ("Listen", "file_00c3-voice.wav", WAV),
        ],
    ),
    "grok": (
        {
            "x/prod-grok-backend.json": {
                "conversations": [{"conversation": {"id": "g"}, "responses": [{"response": r} for r in GROK]}]
            },
            "x/prod-mc-asset-server//a-1/content": WAV,
            "x/prod-mc-asset-server//b-2/content": PNG,
            "x/prod-mc-asset-server//c-3/content": b"stray",
        },
        [("Look", "a-1", WAV), ("Drawn", "b-2-image.jpg", PNG)],
    ),
    "takeout-json": (
        {
            "Gemini Apps/MyActivity.json": [
                TAKEOUT | {"attachedFiles": ["a.wav"], "safeHtmlItem": [{"html": 'Drawn <img src="b.png">'}]}
            ],
            "Gemini Apps/a.wav": WAV,
            "Gemini Apps/b.png": PNG,
            "Gemini Apps/c.png": b"stray",
        },
        [("Look", "a.wav", WAV), ("Drawn", "b.png", PNG)],
    ),
    "takeout-html": (
        {"Gemini Apps/MyActivity.html": CARD, "Gemini Apps/my pot.png": PNG, "Gemini Apps/c.png": b"stray"},
        [("Look", "my pot.png", PNG)],
    ),
    "telegram": (
        {
            "result.json": telegram("(File not included.)", "chats/chat_01/photos/pot.png"),
            "chats/chat_01/photos/pot.png": PNG,
            "photos/pot.png": b"stray",
        },
        [("Look 2", "pot.png", PNG)],
    ),
    "whatsapp": (
        {
            "_chat.txt": "[14.03.25, 21:05:00] Wren: Look \u200e<Anhang: 00000012-PHOTO.png>\n"
            "[14.03.25, 21:06:00] Pike: \u200ePTT-20250314-WA0001.opus (file attached)\nListen\n",
            "00000012-PHOTO.png": PNG,
            "PTT-20250314-WA0001.opus": WAV,
            "00000013-PHOTO.png": b"stray",
        },
        [("Look", "00000012-PHOTO.png", PNG), ("Listen", "PTT-20250314-WA0001.opus", WAV)],
    ),
    "slack": (
        {
            "kilns/2025-03-04.json": [SLACK],
            "__uploads/F1/pot.png": PNG,
            "kilns/attachments/F2-a.png": b"stray",
        },
        [("Look", "pot.png", PNG)],
    ),
}


@pytest.mark.parametrize("packed", [False, True], ids=["folder", "zip"])
@pytest.mark.parametrize("name", EXPORTS)
def test_files_are_kept_with_their_messages(shell, tmp_path, name, packed):  # noqa: F811
    members, expected = EXPORTS[name]
    write(tmp_path / "export", {"export.zip": zipped(members)} if packed else members)
    done = shell.run("add", tmp_path / "export")
    assert done.code == 0, done.err
    assert "files that no message refers to, and that were not kept: 1" in done.err
    ids = [json.loads(line)["id"] for line in shell.ok("export").splitlines()]
    listed = [
        json.loads(line) for id in ids for line in shell.run("attachments", id, "--json").out.splitlines()
    ]
    assert [each["name"] for each in listed] == [file for _, file, _ in expected]
    for each, (word, file, data) in zip(listed, expected, strict=True):
        assert word in shell.ok("show", each["address"])
        shell.run("attachments", each["address"], "--save", tmp_path / "saved")
        assert (tmp_path / "saved" / file).read_bytes() == data


def test_no_path_leads_out_of_the_export(tmp_path):
    outside = write(tmp_path, {"private/key.png": PNG})
    files = [
        "../private/key.png",
        "photos/../../private/key.png",
        str(outside),
        "photos/link.png",
        "files/key.png",
    ]
    write(tmp_path / "export", {"result.json": telegram(*files, "photos/own.png"), "photos/own.png": WAV})
    (tmp_path / "export/photos/link.png").symlink_to(outside)
    (tmp_path / "export/files").symlink_to(outside.parent)
    findings = read(tmp_path / "export/result.json", max_attachment=1000)
    assert only(Attached, findings) == [Attached(5, "own.png", len(WAV), WAV)]


def test_a_loose_whatsapp_chat_takes_none_of_the_user_s_other_files(tmp_path):
    chat = "14/03/2025, 21:05 - Wren: taxes.pdf (file attached)\n"
    path = write(tmp_path, {"taxes.pdf": b"%PDF", "WhatsApp Chat with Wren.txt": chat})
    findings = read(path, max_attachment=1000)
    assert sessions(findings) and not only(Attached | Skipped, findings)


def test_a_large_file_is_named_and_not_read(monkeypatch):
    data = zipped(
        {"result.json": telegram("files/a.bin", "files/b.bin"), "files/a.bin": b"a" * 11, "files/b.bin": b"b"}
    )
    opened, real = [], zipfile.ZipFile.open
    monkeypatch.setattr(
        zipfile.ZipFile, "open", lambda self, each: opened.append(each.filename) or real(self, each)
    )
    findings = piped(data, max_attachment=10)
    assert only(Attached, findings) == [Attached(0, "a.bin", 11, None), Attached(1, "b.bin", 1, b"b")]
    assert opened == ["result.json", "files/b.bin"]


def test_files_count_towards_the_zip_s_limit_and_fail_alone(monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_FLOOR", 10_000)
    monkeypatch.setattr(limits, "EXPANSION_RATIO", 1)
    members = {"files/bomb.bin": bytes(400_000), "files/b.bin": b"b"}
    findings = piped(zipped({"result.json": telegram(*members), **members}), max_attachment=limits.MB)
    [failure] = only(Failed, findings)
    assert "bomb.bin" in failure.where and "zip bomb" in failure.cause
    assert sessions(findings) and only(Attached, findings) == [Attached(1, "b.bin", 1, b"b")]
