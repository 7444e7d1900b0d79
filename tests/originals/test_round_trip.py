"""Whatever a source said comes back equal as JSON."""

import base64
import json
import os
import random
import sys

import pytest

from cryo_daemon.ingest import transcript
from cryo_daemon.store.originals.records import ATTACHMENTS
from cryo_daemon.store.originals.remainder import Encoder, expanded
from cryo_daemon.store.records import Entry
from cryo_daemon.vault.admin import verify
from cryo_daemon.vault.core.task import UNATTENDED
from tests.originals import sources
from tests.originals.sources import add, append, chatgpt, content_of, jsonl, note, parsed, restored, row
from tests.store import model as do
from tests.store import rig

MARK = "\ufdd0"
PICTURE = base64.b64encode(sources.picture(1, 91)).decode()
TEXTS = [
    "ok",
    "Which glaze suits a cone six firing?",
    "a text that is long enough to be looked for inside longer ones",
    "     1→first line of a file\n     2→second line of a file, which is longer",
    "first line of a file\nsecond line of a file, which is longer",
    f'陶器 "quoted" \\ {MARK}c and {MARK}! and {MARK}',
    '{"path":"a.txt"}',
]
ODD = [
    *("", " ", "\x00", "\u2028", MARK, *(MARK + code for code in "sjb!ic0"), "[lost]", "s-row-0001"),
    *(PICTURE, PICTURE[:-1], PICTURE + "\n", f"data:image/png;base64,{PICTURE}"),
    "iVBORw0KGgo" + "A" * 38 + "B==",
]  # fmt: skip
NUMBERS = [0, -1, 2**63, -(2**64), 10**40, 0.1, 1e300, 5e-324, -0.0, True, None]
# No JSON parser but Python's takes these, so a row that has one is kept as its bytes.
UNPARSED = ["\ud800", "a\udfffb", float("nan"), float("inf")]


def any_value(choose, depth=0, unparsed=()):
    kind = choose.randrange(8 if depth < 3 else 4)
    if kind < 4:
        return choose.choice(
            [TEXTS, ODD, [*NUMBERS, *unparsed], [" or ".join(choose.sample(TEXTS, 2))]][kind]
        )
    items = [any_value(choose, depth + 1, unparsed) for _ in range(choose.randrange(4))]
    if kind == 4:
        return items
    keys = [*TEXTS[:2], *ODD, "input", "id", "data", "signature", "s-node-0001"]
    members = {choose.choice(keys): item for item in items}
    if kind == 5:
        embedded = {"padding": "." * 30, **members}
        return json.dumps(embedded, separators=choose.choice([(",", ":"), None]), ensure_ascii=False)
    return members


def any_rows(choose):
    rows = [row(0, TEXTS[1])]
    for n in range(1, 30):
        text, extra = choose.choice(TEXTS), any_value(choose, unparsed=UNPARSED)
        arguments = {"content": text, MARK + "s": 1} if n % 2 else {"path": "a.txt"}
        deep = [text]
        for _ in range(choose.choice([98, 150])):
            deep = [deep]
        line = jsonl([row(n, "torn")])[:-1]
        one = choose.choice([
            row(n, text, extra=extra),
            row(n, text, role="assistant", extra=extra),
            sources.call(n, arguments, f"toolu_{n:04}") | {"extra": extra, "again": {"args": arguments}},
            sources.result(n, text, f"toolu_{n - 1:04}", toolUseResult=extra),
            sources.pictured(n, text, sources.picture(n % 2)),
            {"type": "unheard-of", "extra": extra},
            row(n, text, extra=deep),
            choose.choice([line[: choose.randrange(1, len(line))], b"17", b'"text"', b"[]", b"\r", b"1e999"]),
        ])  # fmt: skip
        if isinstance(one, dict) and choose.random() < 0.5:
            one = json.dumps(one, ensure_ascii=False).encode(errors="backslashreplace")
        rows.append(one)
    return rows


@pytest.mark.parametrize("seed", range(rig.EXAMPLES))
def test_any_rows_come_back_however_they_arrive_and_are_packed(seed, vault, other, path, monkeypatch):
    choose = random.Random(seed)
    monkeypatch.setattr(transcript, "WINDOW", choose.choice([1000, transcript.WINDOW]))
    content = jsonl(any_rows(choose))
    sources.configure(vault, sources.VERBATIM * (seed % 2))
    cuts = sorted(choose.sample(range(content.index(b"\n"), len(content)), choose.randrange(12)))
    for start, end in zip([0, *cuts], [*cuts, len(content)], strict=True):
        append(vault, path, content[start:end])
        if choose.random() < 0.3:
            choose.choice([do.flush, do.maintain]).do(vault)
            rig.merge(other, vault)
    expected = parsed(content)
    assert restored(vault) == expected
    vault = rig.opened(vault.folder)
    assert restored(vault) == expected
    rig.merge(other, vault)
    for one in (vault, other):
        do.optimise.do(one)
        assert restored(one) == expected and verify.verify_store(one, UNATTENDED).is_sound
    # Read whole, it has other placeholders, and is no news.
    add(vault, path, force=True)
    stored = [one.summary for one in vault.snapshot.originals.of_conversation("cs")]
    assert sum(one.end - one.first for one in stored if one.series != ATTACHMENTS) == len(expected)


def test_any_object_of_an_export_comes_back(vault, home):
    choose = random.Random(0)
    export = [
        chatgpt(
            f"s{n}" if n else "s", *choose.choices(TEXTS, k=4), extra=[any_value(choose) for _ in range(5)]
        )
        for n in range(10 * rig.EXAMPLES // 4)
    ]
    add(vault, home / "conversations.json", [export])
    assert [restored(vault, one["id"]) for one in export] == [[one] for one in export]


def test_a_text_is_stored_in_its_message_alone(vault, path):
    text = rig.noise(0, 5000)
    add(vault, path, [row(0, text), note(text), sources.call(1, {"a": text[::-1]}), note(text[::-1])])
    [originals] = vault.folder.glob("*.org")
    assert originals.stat().st_size < 1000


def test_a_rewritten_file_gives_its_newest_version_in_any_order(vault, other, path):
    start = [row(0, "The first prompt"), row(1, "The first answer", role="assistant")]
    old, new = [*start, row(2, "A second prompt"), note("x")], [*start, note("y"), row(3, "Another prompt")]
    for one, versions in ((vault, [old, new, start]), (other, [new, start, old])):
        for version in versions:
            add(one, path, version)
        assert restored(one) == new
    add(vault, path, [*old, row(4, "The old version goes on")])
    rig.merge(other, vault)
    assert content_of(other) == content_of(vault) and restored(vault) == parsed(path.read_bytes())


def test_a_change_beside_a_redacted_string_is_a_new_version(vault, path):
    for n in (1, 2):
        rows = [row(0, "The first prompt"), note("[redacted:token]") | {"count": n}]
        os.utime(sources.write(path, rows), (n, n))
        add(vault, path)
        assert restored(vault) == rows


def test_a_watched_subagent_keeps_its_details_as_they_were_when_it_finished(vault, home):
    path, details = home / "agent-a.jsonl", home / "agent-a.meta.json"
    rows = [row(n, f"Prompt number {n}", isSidechain=True, agentId="a") for n in range(3)]
    for n, one in enumerate(rows):
        task = {"description": "Look into it", "finished": n == 2}
        details.write_text(json.dumps(task))
        append(vault, path, [one])
        assert restored(vault, "agent-a-s") == [*rows[: n + 1], task]
    assert vault.reader().session("agent-a-s").title == "Look into it"


def test_a_file_of_several_conversations_comes_back_whole_but_for_the_deleted(vault, path):
    rows = [row(n, f"Prompt number {n}", "st"[n // 2 % 2]) for n in range(7)]
    for one in rows:
        append(vault, path, [one])
    assert restored(vault, "s") == restored(vault, "t") == rows
    do.purge("t").do(vault)
    assert restored(vault, "s") == [one for one in rows if one["sessionId"] == "s"]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name.")
def test_a_file_whose_name_is_not_unicode_is_kept(vault, home):
    append(vault, home / os.fsdecode(b"caf\xe9.jsonl"), [row(0, "The first prompt")])
    assert restored(vault) == [row(0, "The first prompt")]


def test_a_chats_text_is_stored_once_in_spite_of_short_messages():
    said = [*["ok"] * 20, "a message that is long enough to be replaced"] * 3
    text = "".join(f"1/2/26, 10:{n:02} - A: {one}\n" for n, one in enumerate(said))
    entries = [Entry(0, one) for one in said]
    row = Encoder(entries).row(text, 0)
    assert b"long enough" not in row.text
    assert json.loads(expanded(row, dict(enumerate(entries, 1)), lambda hash: None)) == text


def test_a_message_whose_id_is_not_in_the_row_keeps_its_own_place_there():
    said = [("message-1", "The same text"), ("message-2", "Another text"), (None, "The same text")]
    entries = [Entry(0, text, id=id) for id, text in said]
    row = Encoder(entries).row(document := [{"id": id, "text": text} for id, text in said], 0)
    entries[0].content = document[0]["text"] = "[deleted]"
    assert json.loads(expanded(row, dict(enumerate(entries, 1)), lambda hash: None)) == document
