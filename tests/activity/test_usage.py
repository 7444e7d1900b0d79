"""Tokens count once, survive every way of copying a conversation, and are priced as the library would."""

import io
import itertools
import json
import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import genai_prices
import numpy as np
import pytest

from cryo_daemon.ingest.findings import Options
from cryo_daemon.ingest.formats import claude_code
from cryo_daemon.store.frames import Kind
from cryo_daemon.vault.activity import prices
from cryo_daemon.vault.activity.api import usage_report
from cryo_daemon.vault.core.audience import AI_CLIENT
from cryo_daemon.vault.core.local_days import date_of, local_days
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.originals.reread import reread_sessions
from cryo_daemon.vault.write.import_path import import_stream
from cryo_protocol.archive import Filters
from cryo_protocol.sessions import TokenUsage
from tests.activity.rig import MODEL, START, Transcript, add
from tests.store import rig


def outputs(vault, by="session", filters=Filters(), **how):  # noqa: B008
    return {row.group: row.output_tokens for row in usage_report(vault.reader(**how), by, filters).rows}


def test_a_reply_counts_once_across_rows_reads_and_forks(home, vault):
    origin = Transcript(home, "origin").prompt("go").reply("so", "one", output_tokens=1).add_to(vault)
    vault.store.flush()
    assert outputs(vault) == {"origin": 1}
    origin.reply("then", "one", output_tokens=40).reply("more", "two", output_tokens=2)
    origin.fork("fork").prompt("else").reply("own", output_tokens=500).add_to(vault)
    origin.add_to(vault)
    assert outputs(vault) == {"origin": 42, "fork": 500}
    assert usage_report(vault.reader()).total.replies == 3
    vault.store.flush()
    assert outputs(vault) == {"origin": 42, "fork": 500}
    before = vault.snapshot.revision("corigin")
    assert origin.add_to(vault) and vault.snapshot.revision("corigin") == before


def test_a_subagents_replies_count_once_for_its_parent(home, vault):
    helper = (
        Transcript(home, "helper").prompt("look").reply("seen", "sub", "claude-haiku-4-5", output_tokens=7)
    )
    main = Transcript(home, "main").prompt("go").reply("so", output_tokens=1)
    main.row("progress", data={"message": helper.rows[1]}).add_to(vault)
    assert outputs(vault, "model") == {MODEL: 1, "claude-haiku-4-5": 7}
    helper.id, helper.rows = "main", [row | {"isSidechain": True, "agentId": "a"} for row in helper.rows]
    helper.add_to(vault)
    assert outputs(vault) == {"main": 8}
    assert outputs(vault, filters=Filters(models=("*haiku*",))) == {"main": 7}


def test_stored_conversations_gain_counts_by_a_reread(home, vault, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(claude_code, "_count_tokens", lambda row, log: None)
        Transcript(home, "old").prompt("go").reply("so", output_tokens=9).add_to(vault).path.unlink()
    assert outputs(vault) == {}
    reread_sessions(vault, ["old"], UNATTENDED)
    assert outputs(vault) == {"old": 9} and vault.reader().conversation("old").count == 2


def test_counts_survive_merges_in_any_order_and_an_export(home, shell):
    readings = [[("a", 1)], [("a", 5), ("b", 2)], [("b", 1), ("c", 30)]]
    sessions = [
        rig.chat("one", "hi", token_usage=[TokenUsage(id, START, MODEL, 0, count) for id, count in reading])
        for reading in readings
    ]
    with rig.vaults(3) as sources:
        for source, session in zip(sources, sessions, strict=True):
            rig.import_all(source, [session])
        exports = []
        for order in itertools.permutations(sources):
            with rig.vaults(1) as [merged]:
                for source in order:
                    rig.merge(merged, source)
                assert outputs(merged) == {"one": 37}
                exports.append(rig.exported(merged)["one"][0])
    assert len(set(exports)) == 1
    shell.ok("add", stdin=exports[0].decode())
    with rig.vaults(1) as [again]:
        import_stream(again, io.BytesIO(shell.ok("export").encode()), "export", Options())
        assert outputs(again) == {"one": 37}


def test_counts_survive_rewrites_and_a_damaged_frame(home, shell):
    long = Transcript(home, "long").prompt("go")
    for n in range(60):
        long.reply(rig.noise(n, 4000), output_tokens=n)
    long.add_to(shell.vault())
    Transcript(home, "gone").prompt("go").reply("so", output_tokens=5).add_to(shell.vault())
    shell.ok("optimise", "--yes")
    assert shell.run("delete", "gone", "--purge", "--yes").code == 0
    assert outputs(shell.vault()) == {"long": sum(range(60))}
    shell.opened.close()
    shell.opened = None
    [segment] = [path for path in (home / "db").glob("*.seg") if rig.frames_of(path, Kind.USAGE)]
    rig.harm(segment, Kind.USAGE)
    assert outputs(shell.vault()) == {"long": sum(range(60))}
    assert shell.run("verify").code == 1


def test_an_ai_client_counts_nothing_private(home, shell):
    for id in ("open", "secret"):
        Transcript(home, id).prompt(id).reply("so", output_tokens=3).add_to(shell.vault())
    shell.ok("flush")
    shell.ok("private", "secret")
    assert outputs(shell.vault()) == {"open": 3, "secret": 3}
    assert outputs(shell.vault(), audience=AI_CLIENT) == {"open": 3}


def test_periods_and_their_filters_go_by_each_reply(home, shell):
    session = Transcript(home, "s").prompt("go").reply("a", output_tokens=1)
    session.clock += 4 * 86_400
    session.reply("b", output_tokens=20).reply("c", None, "kiln-9000", output_tokens=300).add_to(
        shell.vault()
    )
    assert outputs(shell.vault(), "week") == {"2025-12-29": 1, "2026-01-05": 320}
    assert outputs(shell.vault(), "day", Filters(before="2026-01-02")) == {"2026-01-01": 1}
    rows = list(
        map(json.loads, shell.ok("usage", "--json", "--timezone", "America/Los_Angeles").splitlines())
    )
    assert [(row["day"], row["unpriced_replies"]) for row in rows] == [("2025-12-31", 0), ("2026-01-04", 1)]
    by_model = usage_report(shell.vault().reader(), "model")
    assert [row.estimated_cost_usd for row in by_model.rows] == [None, pytest.approx(21 * 15e-6)]
    screen = shell.screen("usage", "--by", "model")
    assert "█" in screen and "estimates" in screen and "No price is known for: kiln-9000" in screen


def codex_row(kind, **payload):
    return {"timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload}


def codex_count(total):
    last = {"input_tokens": 100, "cached_input_tokens": 60, "output_tokens": 7, "reasoning_output_tokens": 5}
    info = {"last_token_usage": last, "total_token_usage": {"input_tokens": total}}
    return codex_row("event_msg", type="token_count", info=info)


WHEN = {"timestamp": "2026-01-01T00:00:00Z"}
OTHER_AGENTS = {
    "codex": [
        codex_row("session_meta", id="s"),
        codex_row("turn_context", model="m"),
        codex_row("event_msg", type="agent_message", message="so"),
        *map(codex_count, (100, 100)),
        codex_row("event_msg", type="token_count", info=None),
    ],
    "gemini-cli": [
        {"sessionId": "s", "projectHash": "h"},
        *[
            {"id": "r", "type": "gemini", "content": "so", "model": "m", **WHEN}
            | {"tokens": {"input": 100, "cached": 60, "output": 2, "thoughts": 5}}
        ]
        * 2,
    ],
    "opencode": [
        {
            "info": {"id": "s", "time": {"created": 1767225600000}},
            "messages": [
                {
                    "info": {"id": "r", "role": "assistant", "modelID": "m"}
                    | {"tokens": {"input": 40, "output": 2, "reasoning": 5, "cache": {"read": 60}}},
                    "parts": [{"id": "p", "type": "text", "text": "so"}],
                }
            ],
        }
    ],
    "pi": [
        {"type": "session", "id": "s", "cwd": "/p", **WHEN},
        {"type": "message", "id": "r", "parentId": None, **WHEN}
        | {
            "message": {"role": "assistant", "model": "m", "content": "so"}
            | {"usage": {"input": 40, "output": 7, "cacheRead": 60}}
        },
    ],
    "qwen-code": [
        {
            "type": "assistant",
            "sessionId": "s",
            "uuid": "r",
            "model": "m",
            "message": {"parts": [{"text": "so"}]},
        }
        | {"usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 60, "totalTokenCount": 107}}
    ],
}


@pytest.mark.parametrize("source", OTHER_AGENTS)
def test_each_vendors_counts_mean_the_same(home, vault, source):
    (home / "s.jsonl").write_text("".join(json.dumps(row) + "\n" for row in OTHER_AGENTS[source]))
    add(vault, home / "s.jsonl")
    [row] = usage_report(vault.reader(), "source", Filters(models=("m",))).rows
    assert (row.group, row.replies) == (source, 1)
    assert (row.input_tokens, row.output_tokens, row.cache_read_tokens) == (40, 7, 60)


@pytest.mark.parametrize("model", ["claude-opus-4-6", "gpt-5.4", "gemini-2.5-pro", "deepseek-chat"])
def test_costs_are_the_librarys_with_its_tiers_dates_and_hours(vault, model):
    generator = random.Random(0)
    counts = np.array([[generator.randrange(130_000) for _ in range(50)] for _ in range(5)])
    counts[4] = np.minimum(counts[3], counts[4])
    times = np.array([START + generator.randrange(300 * 86_400) for _ in range(50)])
    expected = [
        genai_prices.calc_price(
            genai_prices.Usage(
                input_tokens=fresh + read + written,
                output_tokens=output,
                cache_read_tokens=read,
                cache_write_tokens=written,
                cache_write_1h_tokens=hour,
            ),
            model,
            genai_request_timestamp=datetime.fromtimestamp(time, UTC),
        ).total_price
        for (fresh, output, read, written, hour), time in zip(counts.T.tolist(), times.tolist(), strict=True)
    ]
    found = prices.costs(vault.reader(), [model], np.zeros(50, int), times, counts)
    assert found.tolist() == pytest.approx(list(map(float, expected)))


@pytest.mark.parametrize("name", ["America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_local_days_follow_the_clock_changes(name):
    zone, times = ZoneInfo(name), np.arange(START, START + 365 * 86_400, 1_700)
    expected = [datetime.fromtimestamp(time, zone).date() for time in times.tolist()]
    assert list(map(date_of, local_days(times, zone).tolist())) == expected
