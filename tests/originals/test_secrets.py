"""No secret stays in an original. Each test searches the decompressed store."""

import base64
import json
from pathlib import Path

import pytest

from tests.originals import sources
from tests.originals.sources import add, append, call, chatgpt, jsonl, note, redact_all, restored, result, row
from tests.store import model as do
from tests.store import rig
from tests.text.invented import GITHUB, PASSWORD, noise

RECORDED = Path(__file__).parents[1] / "ingest" / "formats" / "recorded"
KNOWN = "plum-orchard-gate"
# No rule would take these for secrets, except by where they came from.
ENV = "GREETING=wombat burrows\nCOLOUR=heliotrope dusk\n"
CAT = {"command": "cat .env"}
PROMPT = row(0, "Check the settings")


def leaks(vault, *secrets):
    return [(secret, place) for secret in secrets for place in rig.places_holding(vault.folder, secret)]


def planted(value, secret):
    """The secret is added to every string, and as a key to every object."""
    if isinstance(value, dict):
        return {key: planted(item, secret) for key, item in value.items()} | {f"a {secret}": secret}
    if isinstance(value, list):
        return [planted(item, secret) for item in value]
    return f"{value} {secret}" if isinstance(value, str) else value


def hiding_places(secret):
    deep = [secret]
    for _ in range(120):
        deep = [deep]
    drawing = base64.b64encode(f"<svg><text>{secret}</text></svg>".encode()).decode()
    embedded = json.dumps({"padding": "." * 30, "a": f"x\n{secret}"}, separators=(",", ":"))
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in secret)
    return [
        *(note(f"see\n{secret}"), {secret: 1}, {"signature": secret}, {"deep": deep}, {"a": embedded}),
        *({"a": json.dumps({"b": secret}, indent=1)}, {"a": f"\ufdd0 {secret}"}, {"a": f"\ud800 {secret}"}),
        *({"a": float("nan"), "deep": deep}, {"a": "x " * 200 + secret}),
        {"url": f"data:image/svg+xml;base64,{drawing}"},
        *(f'{{"a":"{escaped}"}}'.encode(), f'{{"a":"{escaped}","b'.encode()),
        f'{{"a":"torn\\n{secret}'.encode(),
        f'{{"a":NaN,"b":"\ufdd0c {secret}"}}'.encode(),
    ]  # fmt: skip


@pytest.mark.parametrize("way", ["on arrival", "redact", "again", "merge", "merged into"])
@pytest.mark.parametrize("secret", [GITHUB, KNOWN])
def test_a_secret_goes_wherever_a_row_hides_it(way, secret, vault, other, path):
    rows, known = [PROMPT, *hiding_places(secret)], [KNOWN] if secret == KNOWN else []
    for one in (vault, other):
        sources.configure(one, sources.VERBATIM)
    if way != "on arrival":
        add(vault, path, rows)
        assert leaks(vault, secret)
    if way == "redact":
        redact_all(vault, known)
    elif way in ("on arrival", "again"):
        add(vault, path, rows, known_secrets=[KNOWN])
    else:
        add(other, path, known_secrets=[KNOWN])
        rig.merge(*((vault, other) if way == "merge" else (other, vault)))
        vault = vault if way == "merge" else other
    add(vault, path, force=True)  # The verbatim file does not put it back.
    assert not leaks(vault, secret)
    back = restored(vault)
    assert len(back) == len(rows) and secret not in ascii(back) and not redact_all(vault, known).places
    assert back[-1]["b"].startswith("\ufdd0c [redacted:")


def test_a_secret_is_known_by_its_name_in_any_field(vault, path):
    fields = [{"db": {"password": PASSWORD}}, {"argv": ["--password", PASSWORD]}]
    add(vault, path, [PROMPT, *fields, {"env": [{"name": "DB_PASSWORD", "value": PASSWORD}]}])
    assert not leaks(vault, PASSWORD) and len(restored(vault)) == 4


@pytest.mark.parametrize("file", sorted(RECORDED.rglob("*.jsonl"))[::2], ids=lambda file: file.name[:12])
def test_secrets_planted_in_every_string_of_a_recorded_transcript_go(file, vault, home):
    rows = sources.parsed(file.read_bytes())
    rows = [one | {"unheard-of": planted(one, GITHUB)} for one in rows]
    assert add(vault, home / file.name, rows).new and vault.snapshot.originals_files
    assert not leaks(vault, GITHUB)


def test_an_export_is_verbatim_until_it_is_redacted_and_a_later_one_brings_nothing_back(vault, home):
    def exported(*texts):
        one = chatgpt("s", f"My key is {GITHUB}", *texts, title=f"About {GITHUB}")
        return one | {"unheard-of": planted(one, GITHUB)}

    add(vault, home / "conversations.json", [[exported()]])
    assert restored(vault) == [exported()]
    assert redact_all(vault).places
    add(vault, home / "conversations.json", [[exported("A later answer")]])
    assert not leaks(vault, GITHUB)
    assert "A later answer" in str(restored(vault))


@pytest.mark.parametrize("way", ["again", "merge"])
def test_a_copy_of_a_message_that_came_in_a_later_read_is_redacted_with_it(way, vault, other, path):
    text = f"The gate opens with {KNOWN} today"
    for one in (row(0, text), note(text)):
        append(vault, path, [one])
    add(vault if way == "again" else other, path, known_secrets=[KNOWN])
    rig.merge(vault, other)
    assert not leaks(vault, KNOWN) and restored(vault)[1]["lastPrompt"].startswith("The gate opens with [red")


def test_two_copies_that_each_lack_another_secret_merge_into_one_that_lacks_both(vault, other, path):
    sources.write(path, [PROMPT, {"a": KNOWN, "b": KNOWN[::-1]}])
    add(vault, path, known_secrets=[KNOWN])
    add(other, path, known_secrets=[KNOWN[::-1]])
    rig.merge(vault, other)
    assert not leaks(vault, KNOWN, KNOWN[::-1])


def progress(data, call_id="toolu_0001"):
    return {"type": "progress", "sessionId": "s", "parentToolUseID": call_id, "data": data}


def codex(kind, **payload):
    return {"timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload}


def gemini(id, kind, content, **more):
    return {"id": id, "timestamp": "2026-01-01T00:00:00Z", "type": kind, "content": content, **more}


_RESPONSE = {"functionResponse": {"id": "shell_1", "name": "shell", "response": {"output": ENV}}}
_CALL = {"id": "shell_1", "name": "shell", "args": CAT}
COPIES = {
    "claude-code": [
        PROMPT,
        call(1, CAT),
        progress({"type": "bash_progress", "output": ENV[:16], "fullOutput": ENV}),
        result(2, ENV, toolUseResult={"stdout": ENV, "lines": ENV.splitlines()}),
        progress({"output": ENV.splitlines()[1]}),
        jsonl([result(3, ENV)])[:-12],
    ],
    "a subagent's call": [
        PROMPT,
        call(1, {"prompt": "Look around"}),
        progress({"message": call(2, CAT, "toolu_nested")}),
        progress({"message": result(3, ENV, "toolu_nested", toolUseResult={"stdout": ENV})}),
    ],
    "a subagent's call that repeats its parent's": [
        PROMPT,
        call(1, CAT),
        result(2, "No such file"),
        progress({"message": call(3, CAT, "toolu_nested")}, "toolu_task"),
        progress({"message": result(4, ENV, "toolu_nested")}, "toolu_task"),
    ],
    "codex": [
        codex("session_meta", id="s"),
        codex("event_msg", type="user_message", message="Check the settings"),
        codex("response_item", type="function_call", name="shell", call_id="c1", arguments=json.dumps(CAT)),
        codex("event_msg", type="exec_command_end", call_id="c1", stdout=ENV, aggregated_output=ENV),
        codex("event_msg", type="item_completed", item={"id": "c1", "formatted_output": ENV[:23]}),
        codex("response_item", type="function_call_output", call_id="c1", output=f"Exit code: 0\n{ENV}"),
    ],
    "gemini-cli": [
        {"sessionId": "s", "projectHash": "0"},
        gemini("m1", "user", "Check the settings"),
        gemini("m2", "gemini", "", toolCalls=[_CALL | {"result": [_RESPONSE], "resultDisplay": ENV[:23]}]),
        gemini("m3", "user", [_RESPONSE]),
        {
            "$set": {
                "messages": [gemini("m1", "user", "Check the settings"), gemini("m4", "user", [_RESPONSE])]
            }
        },
    ],
}


@pytest.mark.parametrize("way", ["whole", "row by row", "redact"])
@pytest.mark.parametrize("name", COPIES)
def test_the_copies_of_a_withheld_result_go_with_it(name, way, vault, path):
    rows = COPIES[name]
    if way == "redact":
        importers = ("claude-code", "codex", "gemini-cli")
        sources.configure(vault, "[privacy.redact]\n" + "".join(f'"{one}" = false\n' for one in importers))
    for batch in [[one] for one in rows] if way == "row by row" else [rows]:
        append(vault, path, batch)
    if way == "redact":
        assert leaks(vault, "wombat") and redact_all(vault).places
    assert not leaks(vault, "wombat", "heliotrope")
    back = restored(vault)
    assert len(back) == len(rows) and back[:2] == rows[:2]


def test_a_withheld_result_goes_from_its_side_file(vault, path):
    preview = "<persisted-output>\nSaved to: /p/s/tool-results/big.txt\n</persisted-output>"
    (folder := path.with_suffix("") / "tool-results").mkdir(parents=True)
    (folder / "big.txt").write_text(ENV)
    add(vault, path, [PROMPT, call(1, CAT), result(2, preview)])
    assert not leaks(vault, "wombat") and sources.content_of(vault).endswith(b"}\n[redacted:secret-source]")


def test_signatures_and_images_stay_even_in_a_row_that_loses_a_secret(vault, path):
    opaque = {"signature": "E" + noise(300), "encrypted_content": "gAAAAAB" + noise(200) + "_-=="}
    thinking = [
        {"type": "thinking", "thinking": "Hmm", **opaque},
        {"type": "redacted_thinking", "data": "E" + noise(200)},
    ]
    rows = [sources.pictured(0, "Look", sources.picture(0, 900)), row(1, thinking, role="assistant")]
    add(vault, path, [one | {"key": GITHUB} for one in rows])
    assert not redact_all(vault).places
    assert restored(vault) == [one | {"key": "[redacted:github-token]"} for one in rows]


def test_an_attached_text_and_its_name_are_redacted(vault, other):
    files = [(f"{GITHUB}.txt", f"key: {GITHUB}\n".encode())]
    for one in (vault, other):
        sources.pipe(one, [[chatgpt("s", "See the file")]], files=files)
    assert redact_all(vault).places
    rig.merge(vault, other)
    rig.merge(other, vault)
    for one in (vault, other):
        do.flush.do(one)
        assert not leaks(one, GITHUB) and sources.attached(one) == [b"key: [redacted:github-token]\n"]


@pytest.mark.parametrize("way", ["on arrival", "redact"])
def test_a_secret_in_a_projects_path_stays_in_no_checkpoint(way, vault, path):
    if way == "redact":
        sources.configure(vault, sources.VERBATIM)
    add(vault, path, [PROMPT | {"cwd": f"/work/{GITHUB}"}])
    if way == "redact":
        redact_all(vault)
    assert not leaks(vault, GITHUB)


def test_a_result_with_the_same_text_as_a_withheld_one_is_restored_as_it_was(vault, path):
    same = "Sibling tool call errored"
    rows = [PROMPT, call(1, CAT), call(2, {"command": "ls"}, "toolu_0002"), result(3, same)]
    rows.append(result(4, same, "toolu_0002"))
    # Claude Code gives a row's parent first, and its own id last.
    add(vault, path, [{"parentUuid": None, "message": None} | one for one in rows])
    *_, withheld, kept = restored(vault)
    assert same not in json.dumps(withheld) and kept == rows[-1]
