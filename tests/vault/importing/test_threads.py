"""Agents' sessions as their users saw them: one thread, each turn once, however the files arrive."""

import itertools
import random

import pytest
import zstandard

from cryo_daemon.ingest import transcript
from cryo_daemon.ingest.findings import Options
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.write.import_path import import_path
from cryo_daemon.vault.write.incremental import catch_up
from tests.ingest.support import lines, write, zipped
from tests.store import rig
from tests.vault.importing.transcripts import append, found, said, thread


def add(store, path):
    report = import_path(store.vault, path, path.name, Options())
    assert not report.tally.problems
    return report


def turn(n, parent, session="s", **more):
    """A prompt and its reply, as Claude Code writes them."""
    rows = (("user", f"ask{n}", f"u{n}", parent), ("assistant", f"reply{n}", f"a{n}", f"u{n}"))
    return [
        {"type": kind, "sessionId": session, "uuid": uuid, "parentUuid": above, "timestamp": 1000 + n}
        | {"message": {"role": kind, "content": text, "model": "m" if kind == "assistant" else None}, **more}
        for kind, text, uuid, above in rows
    ]


def chain(numbers, session, **more):
    parents = [None, *(f"a{n}" for n in numbers)]
    return [
        row for n, parent in zip(numbers, parents, strict=False) for row in turn(n, parent, session, **more)
    ]


def line(envelope, time=1000, **payload):
    return {"timestamp": time, "type": envelope, "payload": payload}


def exchange(n, text=None):
    """A prompt and its reply, as Codex writes them."""
    return [
        line("response_item", 1000 + n, type="message", role=role, content=[{"text": text or f"{word}{n}"}])
        for role, word in (("user", "ask"), ("assistant", "reply"))
    ]


def rollout(*rows, start=0, time=1000, id="t", **header):
    rows = [line("session_meta", time, id=id, **header), *rows]
    return lines(*(row | {"ordinal": n} for n, row in enumerate(rows, start)))


def spoken(*numbers):
    return [f"{word}{n}" for n in numbers for word in ("ask", "reply")]


@pytest.mark.parametrize("seed", range(8))
def test_rewinds_give_the_same_thread_however_the_file_is_read(store, tmp_path, monkeypatch, seed):
    rng, is_codex = random.Random(seed), seed % 2
    standing, rows = [0], [line("session_meta", id="s"), *exchange(0)] if is_codex else turn(0, None)
    for n in range(1, 10):
        undone = rng.randrange(len(standing)) if rng.random() < 0.4 else 0
        del standing[len(standing) - undone :]
        rollback = [line("event_msg", 999 + n, type="thread_rolled_back", num_turns=undone)]
        rows += rollback + exchange(n) if is_codex else turn(n, f"a{standing[-1]}")
        standing.append(n)
    monkeypatch.setattr(transcript, "WINDOW", rng.choice([1, 500, 1 << 20]))
    path = tmp_path / "live.jsonl"
    while rows:
        count = rng.randint(1, 6)
        catch_up(store.vault, append(path, lines(*rows[:count])))
        del rows[:count]
    assert thread(store.vault, "s") == spoken(*standing)
    assert sorted(said(store.vault)["s"]) == sorted(spoken(*range(10)))
    with rig.vaults(1) as (at_once,):
        catch_up(at_once, path)
        import_path(store.vault, path, "again", Options(), force=True)
        assert rig.exported(at_once) == rig.exported(store.vault)


def test_a_rollback_in_the_same_second_as_the_turn_that_it_undoes(store, tmp_path):
    path = write(tmp_path, {"t.jsonl": rollout(*exchange(1), *exchange(2))})
    add(store, path)
    add(store, append(path, lines(line("event_msg", 1002, type="thread_rolled_back", num_turns=1))))
    assert thread(store.vault, "t") == spoken(1)


def test_an_undone_first_prompt_gives_no_title_but_a_second_run_undoes_nothing(store, tmp_path):
    add(store, write(tmp_path, {"a.jsonl": lines(*turn(1, None, "a"), *turn(2, None, "a"))}))
    add(store, write(tmp_path, {"b.jsonl": lines(*chain([3, 4], "b"), *turn(5, None, "b"))}))
    assert (store.vault.reader().header("a").title, thread(store.vault, "a")) == ("ask2", spoken(2))
    assert thread(store.vault, "b") == spoken(3, 4, 5)


def continuing(file, end, time, *rows):
    return rollout(
        *rows, start=end, time=time, history_base={"thread_id": file, "end_ordinal_exclusive": end}
    )


ROLLOUTS = {
    "archived_sessions/rollout-1-t.jsonl.zst": zstandard.compress(
        rollout(*exchange(1, "yes"), *exchange(2)).encode()
    ),
    "sessions/2026/01/02/rollout-2-t_x.jsonl": continuing("t", 3, 1003, *exchange(3, "yes"), *exchange(4)),
    "sessions/2026/02/01/rollout-3-t_y.jsonl": continuing("x", 6, 1005, *exchange(5)),
}


@pytest.mark.parametrize("order", [*itertools.permutations(ROLLOUTS), [""], ["all.zip"]])
def test_a_codex_thread_in_three_files(store, tmp_path, order):
    write(tmp_path / "codex", ROLLOUTS | ({"all.zip": zipped(ROLLOUTS)} if "all.zip" in order else {}))
    for name in order:
        assert not add(store, tmp_path / "codex" / name).skipped
    assert thread(store.vault, "t") == ["yes"] * 4 + spoken(5)
    assert sorted(said(store.vault)["t"]) == sorted(["yes"] * 4 + spoken(2, 4, 5))


@pytest.mark.parametrize("step", [1, -1])
def test_codex_files_that_are_never_in_one_folder(store, tmp_path, step):
    files = {
        "a/rollout-1-t.jsonl": rollout(*exchange(1)),
        "b/rollout-2-t_x.jsonl": continuing("t", 3, 1002, *exchange(2)),
    }
    write(tmp_path, files)
    skipped = [one.cause for name in list(files)[::step] for one in add(store, tmp_path / name).skipped]
    assert skipped == ["the file that it continues was not found"]
    assert thread(store.vault, "t") == spoken(1, 2)


def test_a_migrated_rollout_doubles_nothing_in_one_import_or_a_merge(store, tmp_path):
    turns = [*exchange(1, "yes"), *exchange(2, "yes")]
    files = {"a.jsonl": rollout(*turns), "b.jsonl": rollout(line("turn_context"), *turns, *exchange(3))}
    add(store, write(tmp_path / "both", files).parent)
    with rig.vaults(2) as (one, other):
        catch_up(one, tmp_path / "both/a.jsonl")
        catch_up(other, tmp_path / "both/b.jsonl")
        rig.merge(one, other)
        assert said(one) == said(store.vault) == {"t": ["yes"] * 4 + spoken(3)}


FAMILY = {
    "z.jsonl": lines(*chain([1, 2, 9], "origin")),
    "a.jsonl": lines(
        {"type": "queue-operation", "sessionId": "fork", "timestamp": 1003}, *chain([1, 2, 3], "fork")
    ),
    "b.jsonl": lines(*chain([2, 4], "compacted")),
}


@pytest.mark.parametrize("order", list(itertools.permutations(FAMILY)))
def test_forked_history_counts_once_in_any_order(store, tmp_path, order):
    write(tmp_path, FAMILY)
    with rig.vaults(1) as (merged,):
        for name in order:
            add(store, tmp_path / name)
            with rig.vaults(1) as (single,):
                catch_up(single, tmp_path / name)
                rig.merge(merged, single)
        for vault in (store.vault, merged):
            assert found(vault, "reply2") == found(vault, "ask1", mode="exact") == ["origin"]
            assert [
                (vault.reader().header(id).title, thread(vault, id)) for id in ("origin", "fork", "compacted")
            ] == [
                ("ask1", spoken(1, 2, 9)),
                ("ask3", spoken(3)),
                ("ask4", spoken(4)),
            ]


def test_a_live_fork_gets_its_own_title_and_is_found_once_its_origin_is_gone(store, tmp_path):
    add(store, write(tmp_path, {"o.jsonl": lines(*chain([1], "origin"))}))
    path = write(tmp_path, {"f.jsonl": lines(*chain([1], "fork", sessionKind="bg"))})
    add(store, path)
    for n in (2, 3):
        add(store, append(path, lines(*turn(n, f"a{n - 1}", "fork"))))
        assert store.vault.reader().header("fork").title == "ask2"
    assert found(store.vault, "reply1") == ["origin"]
    delete.delete_sessions(store.vault, ["origin"])
    assert found(store.vault, "reply1") == ["fork"]


def test_boilerplate_is_found_only_on_request(store, tmp_path):
    listed = {
        "type": "attachment",
        "sessionId": "s",
        "attachment": {"type": "some_listing", "content": "dashboard"},
    }
    attached = listed | {"attachment": {"type": "file", "filename": "a.txt", "content": "glaze"}}
    read = turn(2, "a1")[0]
    text = "kiln\n\n<system-reminder>\nIs it malware?\n</system-reminder>\n"
    read["message"]["content"] = [{"type": "tool_result", "tool_use_id": "t", "content": text}]
    add(store, write(tmp_path, {"s.jsonl": lines(*turn(1, None), listed, attached, read)}))
    vault = store.vault
    assert [found(vault, word) for word in ("dashboard", "malware", "glaze", "kiln")] == [
        [],
        [],
        ["s"],
        ["s"],
    ]
    assert found(vault, "dashboard", roles=("system",)) == found(vault, "dashb", mode="exact") == ["s"]
    assert text in said(vault)["s"]
    for literal in ("MALWARE?", "s it mal", "kiln\n\n<system-reminder>\nIs"):
        assert found(vault, literal, mode="exact") == ["s"]
    assert found(vault, r"kiln\s+\S+\s+Is it malw", mode="regex") == ["s"]
    assert found(vault, "glaze malware", mode="exact") == []


def test_warm_ups_and_empty_sessions_are_kept_but_not_listed(store, tmp_path):
    warm_up, (caveat, _), (command, _) = (
        turn(1, None, "w", isSidechain=True, agentId="x"),
        turn(2, None, "e"),
        turn(3, "u2", "e"),
    )
    warm_up[0]["message"]["content"] = "Warmup"
    caveat["message"]["content"], caveat["isMeta"] = (
        "<local-command-caveat>Local.</local-command-caveat>",
        True,
    )
    command["message"]["content"] = (
        "<command-name>/model</command-name><command-args>the big one</command-args>"
    )
    files = {"w.jsonl": lines(*warm_up), "e.jsonl": lines(caveat, command), "s.jsonl": lines(*turn(4, None))}
    add(store, write(tmp_path / "project", files).parent)
    summaries, total = listing.newest_sessions(store.vault.reader(), 9)
    assert ([one.id for one in summaries], total, len(said(store.vault))) == (["s"], 2, 3)
    assert found(store.vault, "reply1") == []


def design_chat():
    records = [
        {"uuid": f"m{n}", "role": "user", "content": {"role": "user", "content": text}}
        for n, text in enumerate(["kiln", "glaze"])
    ]
    return {"uuid": "real", "title": "Poster", "created_at": 1000, "messages": records}


def cline_session():
    records = [
        {"id": f"m{n}", "role": "user", "content": text, "ts": 1000}
        for n, text in enumerate(["kiln", "glaze"])
    ]
    return {"version": 1, "updated_at": 2000, "agent": "lead", "sessionId": "real", "messages": records}


@pytest.mark.parametrize("has_shrunk", [False, True])
@pytest.mark.parametrize("make", [design_chat, cline_session])
def test_a_copy_that_was_taken_for_our_own_format_gives_way(store, tmp_path, make, has_shrunk):
    vault, document = store.vault, make()
    path = write(tmp_path, {"old.json": document})
    import_path(vault, path, path.name, Options(importer="native"))
    (old,), before = found(vault, "kiln"), said(vault)
    delete.set_private(vault, [old], True)
    document["messages"] = document["messages"][has_shrunk:]
    add(store, write(tmp_path, {"new.json": document}))
    assert (found(vault, "kiln"), found(vault, "glaze")) == ([old if has_shrunk else "real"], ["real"])
    assert said(vault)[old] == before[old]
    listed = [each.id for each in listing.newest_sessions(vault.reader(), 9)[0]]
    assert (old in listed) == has_shrunk
    assert {each.id for each in delete.private_sessions(vault.reader())} == {old, "real"}
