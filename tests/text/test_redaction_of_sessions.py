import json
import random

import pytest

from cryo_daemon.text.redaction import Redactor
from cryo_protocol.sessions import Message, Session, ToolCall, ToolOutput
from tests.text.invented import GITHUB, HEX, PASSWORD, VENDOR_KEYS

redactor = Redactor()
GONE = "[redacted:github-token]"
WITHHELD = "[redacted:secret-source]"


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"out": f"one\n{GITHUB}\n"}, {"out": f"one\n{GONE}\n"}),
        ({GITHUB: 1}, {GONE: 1}),
        ({"a": [{"dbPassword": 'two "plain" words'}]}, {"a": [{"dbPassword": "[redacted:password]"}]}),
        ({"passcode": 480213, "port": 5432}, {"passcode": "[redacted:password]", "port": 5432}),
        ({"x-api-key": HEX, "commit": HEX}, {"x-api-key": "[redacted:secret]", "commit": HEX}),
        ({"Authorization": f"Basic {HEX}"}, {"Authorization": "[redacted:authorization]"}),
        ({"name": "API_TOKEN", "value": HEX}, {"name": "API_TOKEN", "value": "[redacted:secret]"}),
        (["login", "--password", PASSWORD, "now"], ["login", "--password", "[redacted:password]", "now"]),
        ({"inner": json.dumps({"pwd": PASSWORD})}, {"inner": json.dumps({"pwd": "[redacted:password]"})}),
        ({"cmd": f'PASSWORD="{PASSWORD}" run'}, {"cmd": 'PASSWORD="[redacted:password]" run'}),
    ],
    ids=range(10),
)
def test_json_is_redacted_by_content_and_by_key(given, wanted):
    assert json.loads(redactor.json_text(json.dumps(given))) == wanted


def test_json_keeps_its_layout_and_is_read_through_its_escapes():
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in GITHUB)
    template = '{ "a": 1.10,\n  "a": "§", "b": "\\u00e9", "c": "\\ud800 §" }'
    assert redactor.json_text(template.replace("§", escaped)) == template.replace("§", GONE)


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"token": "the", "key": "user_id", "max_tokens": 4096, "password": null, "x": "word"}',
        "[" * 100_000,
    ],
    ids=range(3),
)
def test_harmless_json_is_the_same_object(text):
    assert redactor.json_text(text) is text


def test_a_secret_is_found_at_any_place_in_a_long_json_text():
    for count in range(250, 260):
        given = json.dumps([*["row"] * count, {"pwd": "Otter7Lamp41"}, *["row"] * 300, GITHUB])
        wanted = given.replace("Otter7Lamp41", "[redacted:password]").replace(GITHUB, GONE)
        assert redactor.json_text(given) == wanted


def test_what_is_not_json_is_redacted_as_text():
    assert redactor.json_text(f'{{"cut": "{GITHUB}') == f'{{"cut": "{GONE}'


def test_json_stays_json_and_is_redacted_once_and_for_all():
    rng = random.Random(2)
    words = ["password", "value", "--token", "PASSWORD=", '"', "\\", "\n", " ", "{", PASSWORD, HEX]
    words += [key for _, key in VENDOR_KEYS[:4]]

    def tree(depth):
        text = "".join(rng.choices(words, k=rng.randint(1, 3)))
        if depth == 0:
            return rng.choice([text, text, 12345, -1.5e10, None])
        children = [tree(depth - 1) for _ in range(rng.randint(0, 3))]
        return rng.choice([children, json.dumps(children), {rng.choice(words): child for child in children}])

    for _ in range(1500):
        once = redactor.json_text(json.dumps([tree(3)]))
        assert isinstance(json.loads(once), list)
        assert VENDOR_KEYS[0][1] not in once
        assert redactor.json_text(once) is once


def call(arguments, id="c1"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return Message("model", "", tool_calls=[ToolCall("tool", text, id)])


def result(id="c1", content="COLOUR=teal"):
    return Message("tool", "", tool_outputs=[ToolOutput(tool_call_id=id, content=content)])


@pytest.mark.parametrize(
    "arguments",
    [
        {"file_path": "/srv/app/.env"},
        {"filePath": "C:\\app\\.env.production"},
        {"paths": ["a.txt", "/home/ada/.ssh/id_ed25519"]},
        {"command": "cd app && sudo cat ~/.aws/credentials | head"},
        {"command": ["bash", "-lc", "env | sort"]},
        {"cmd": "ps aux"},
        {"command": "/usr/bin/printenv HOME"},
        {"command": "grep URL .env.local"},
        {"command": "Get-ChildItem Env:"},
        {"command": "gh auth token"},
        {"action": {"command": ["cat", "tls/server.key"]}},
        "cat .env",
        'await tools.exec_command({cmd: "cat .env", workdir: "/srv"})',
    ],
    ids=str,
)
def test_the_result_of_reading_secrets_is_withheld(arguments):
    messages = [call(arguments), call("ls", "c2"), result("c2"), Message("user", "go on"), result()]
    redacted = redactor.messages(messages)
    assert redacted == [*messages[:-1], result(content=WITHHELD)]
    assert all(again is first for again, first in zip(redactor.messages(redacted), redacted, strict=True))


@pytest.mark.parametrize(
    "arguments",
    [
        {"file_path": ".env.example"},
        {"file_path": "/home/ada/.ssh/id_ed25519.pub"},
        {"file_path": "src/env.py", "content": "cat .env"},
        {"pattern": ".env"},
        {"command": "env DEBUG=1 pytest"},
        {"command": "docker ps; set -e; export A=1; ls -l .env; echo .env >> .gitignore"},
        {"command": "grep -r process.env src"},
        {"command": "cat notes.txt > .env"},
        "[1, 2]",
    ],
    ids=str,
)
def test_other_results_are_kept(arguments):
    messages = [call(arguments), result()]
    assert redactor.messages(messages)[1] is messages[1]


def test_a_result_finds_its_call_in_the_same_message_or_without_an_id_or_in_an_earlier_batch():
    both = Message("model", "Looking.", call("env").tool_calls, result().tool_outputs)
    [redacted] = redactor.messages([both])
    assert (redacted.content, redacted.tool_outputs[0].content) == ("Looking.", WITHHELD)

    bare = Message("tool", "COLOUR=teal")
    redacted = redactor.messages([call("env", None), bare, call("ls", None), bare])
    assert [message.content for message in redacted] == ["", WITHHELD, "", "COLOUR=teal"]

    assert redactor.messages([result()], earlier=[call("env")]) == [result(content=WITHHELD)]


def test_a_withheld_result_does_not_survive_in_its_metadata():
    answer = result()
    answer.metadata_json = '{"stdout": "COLOUR=teal", "cwd": "/srv"}'
    redacted = redactor.messages([call("env"), answer])[1]
    assert json.loads(redacted.metadata_json) == {"stdout": WITHHELD, "cwd": "/srv"}


def test_every_text_of_a_session_is_covered_and_the_original_is_left_alone():
    def session(secret):
        data = json.dumps({"note": secret})
        outputs = [ToolOutput(content=secret)]
        message = Message(
            "model", secret, [ToolCall("t", data)], outputs, "m1", metadata_json=data, hidden=True
        )
        return Session("s", secret, metadata_json=data, messages=[message], project=secret, updated_at=5)

    original = session(GITHUB)
    redacted = redactor.session(original)
    assert redacted == session(GONE)
    assert original == session(GITHUB)
    assert redactor.session(redacted) is redacted
