import os
import random
from pathlib import Path

import pytest

from cryo_daemon.ingest import limits, transcript
from cryo_daemon.ingest.findings import Checkpoint, Failed, Found, Skipped
from cryo_daemon.ingest.formats.claude_code import ClaudeCode
from tests.ingest.support import lines, one, only, piped, read, row, sessions, texts, write

QUIRKS = Path(__file__).parent / "quirks"
CLAUDE = lines(
    {"type": "summary", "summary": "Of this file", "leafUuid": "u0"},
    *(
        row(f"u{n}", ("user", "assistant")[n % 2], f"quince {n}", timestamp=1000 + n, cwd=f"/srv/{n}")
        | ({"isSidechain": True, "parentUuid": f"u{n - 1}" if n > 4 else None} if 4 <= n < 7 else {})
        for n in range(10)
    ),
    {"type": "custom-title", "customTitle": "Chosen quince", "sessionId": "s"},
    row("last", "user", "quince again"),
).encode()


def resume_of(findings):
    assert isinstance(findings[-1], Checkpoint)
    return findings[-1].resume


def joined(findings):
    """The sessions that a store would hold after these findings."""
    held = {}
    for found in only(Found, findings):
        session = found.session
        assert found.extends == (session.id in held)
        if found.extends:
            session.messages[:0] = held[session.id].messages
        held[session.id] = session
    return held


@pytest.mark.parametrize(
    "data",
    [
        CLAUDE,
        b"\xef\xbb\xbf" + CLAUDE.replace(b"\n", b"\r\n\r\n"),
        *((QUIRKS / name).read_bytes() for name in ("10-codex-doubled.jsonl", "s4-codex-old-layout.jsonl")),
    ],
    ids=["claude", "windows", "codex", "old-codex"],
)
def test_growing_in_any_steps_gives_what_one_read_gives(tmp_path, monkeypatch, data):
    whole = joined(read(write(tmp_path, {"whole.jsonl": data})))
    rng = random.Random(1)
    for attempt in range(15):
        monkeypatch.setattr(transcript, "WINDOW", rng.choice([1, 500, limits.MB]))
        path, resume, findings = tmp_path / f"{attempt}.jsonl", None, []
        cuts = sorted(rng.sample(range(data.index(b"\n"), len(data)), 12))
        for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
            with path.open("ab") as file:
                file.write(data[start:end])
            findings += read(path, resume)
            resume = resume_of(findings)
        assert joined(findings) == whole
        assert not only(Failed, findings)
        assert sessions(read(path, resume)) == []


def test_a_checkpoint_is_small_and_holds_no_text(tmp_path):
    resume = resume_of(read(write(tmp_path, {"t.jsonl": CLAUDE})))
    assert b"quince" not in resume
    assert len(resume) < 400


def test_a_resumed_read_parses_only_the_new_rows_and_the_title(tmp_path, monkeypatch):
    path = write(tmp_path, {"t.jsonl": lines(*(row(f"u{n}", "user", f"turn {n}") for n in range(500)))})
    resume = resume_of(read(path))
    with path.open("a") as file:
        file.write(lines(row("new", "user", "fresh")))
    taken, take = [], ClaudeCode.take
    monkeypatch.setattr(ClaudeCode, "take", lambda *given: taken.append(given[1]["uuid"]) or take(*given))
    session = one(read(path, resume))
    assert (session.title, texts(session), taken) == ("turn 0", ["fresh"], ["new", "u0"])


@pytest.mark.parametrize("change", ["truncate", "edit the middle", "edit and grow", "replace", "garbage"])
def test_a_file_that_did_not_just_grow_is_read_again(tmp_path, change):
    text = lines(*(row(f"u{n}", "user", f"turn {n} " + "x" * 3000) for n in range(9)))
    more = lines(row("new", "user", "fresh"))
    path = write(tmp_path, {"t.jsonl": text})
    os.utime(path, (1, 1))
    resume = resume_of(read(path))
    if change == "truncate":
        path.write_text(text[: len(text) // 2])
    elif change == "edit the middle":
        path.write_text(text.replace("turn 4", "TURN 4"))
    elif change == "edit and grow":
        path.write_text(text.replace("turn 8", "TURN 8") + more)
    elif change == "replace":
        write(tmp_path, {"next": text.replace("turn 4", "TURN 4") + more}).replace(path)
    else:
        resume = resume[:-3]
    (found,) = only(Found, read(path, resume))
    assert not found.extends
    assert found.session == one(read(path))


def test_odd_rows_are_summed_up_and_only_lost_words_fail():
    good = lines(row("a", "user", "fine")).encode()
    latin = lines(row("b", "user", "caf?")).encode().replace(b"?", b"\xe9")
    findings = piped(good + b'{"type":"novel"}\n' * 3 + b'{"torn\n' + latin + b'{"unfinished')
    assert texts(sessions(findings)[0]) == ["fine"]
    assert only(Skipped, findings) == [
        Skipped("input, line 2 and 2 more", "rows of unknown kinds"),
        Skipped("input, line 5", "lines that are not JSON objects"),
        Skipped("input, line 7", "the last line is unfinished"),
    ]
    assert only(Failed, findings) == [Failed("input, line 6", limits.NOT_UTF8, conversation=False)]


def test_a_message_over_the_limit_spares_the_rest_of_its_transcript(monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE", 5)
    findings = piped(lines(row("a", "user", "far too long"), row("b", "user", "short")))
    assert texts(sessions(findings)[0]) == ["short"]
    assert [failed.where for failed in only(Failed, findings)] == ["input, line 1"]


def test_bare_carriage_returns_are_named_rather_than_taken_for_an_unfinished_line():
    (failed,) = only(Failed, piped(CLAUDE.replace(b"\n", b"\r")))
    assert "carriage return" in failed.cause
