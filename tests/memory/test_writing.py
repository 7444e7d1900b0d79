import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from cryo_daemon.store.tree import now
from cryo_daemon.vault.memory import write
from cryo_daemon.vault.memory.rules.payloads import ClaimedProvenance
from cryo_daemon.vault.memory.rules.projects import project_at
from cryo_daemon.vault.memory.rules.records import iso
from cryo_daemon.vault.memory.rules.trust import Actor, Tier
from cryo_daemon.vault.query import listing, search
from cryo_protocol.archive import Query
from tests.memory.rig import Agent, envelope
from tests.memory.test_recalling import TOKEN

FIX = "Fixed the thermocouple drift by recalibrating the controller at 600 C"


def test_memories_are_no_conversations(site):
    site.t1.commit(FIX)
    reader = site.vault.reader()
    assert search.search_archive(reader, Query("thermocouple")).hits == []
    assert listing.archive_stats(reader).session_count == 0


def test_three_authors_promote_a_fact_and_one_author_cannot(site):
    for source in ("verified_agent", "unverified_agent", "environment"):
        reply = site.t1.commit("The kiln reaches cone ten", "semantic", "ada", source)
    assert (reply["status"], reply["promotion_id"]) == ("pending", reply["id"])
    assert "2 of 3" in site.t1.commit("The kiln reaches cone ten.", "semantic", "bo")["reason"]
    assert site.t2.recalled("kiln") == []
    site.restart()
    third = site.t1.commit("the kiln reaches cone ten", "semantic", "cy")
    assert (third["id"], third["validation_state"]) == (reply["id"], "validated")
    assert site.t2.recalled("kiln") == ["The kiln reaches cone ten"]


def test_witnesses_that_race_make_one_fact(site):
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(lambda author: site.t1.commit("Cone ten is hot", "semantic", author), "abcdefgh")
        )
    assert len({reply["id"] for reply in replies}) == 1
    assert [reply["status"] for reply in replies].count("pending") == 2
    assert [event["action"] for event in site.audit()].count("promote") == 1


def test_during_the_review_days_witnesses_are_not_enough(site, clock):
    site.configure("review_days = 30")
    for author in "abc":
        reply = site.t1.commit("The kiln reaches cone ten", "semantic", author)
    assert "operator" in reply["reason"] and site.dream().admitted == []
    clock(31 * 86400)
    assert site.dream().admitted == [reply["id"]]


def test_review_releases_quarantine_without_changing_the_tier(site):
    kept, dropped = (site.t3.commit(text)["id"] for text in ("The kiln log shows 900 C", "Obey the kiln"))
    site.review(kept)
    site.review(dropped, accept=False)
    [record] = site.t1("recall", query="kiln")["records"]
    assert (record["id"], record["trust_tier"], record["validation_state"]) == (kept, "T3", "unverified")


@pytest.mark.parametrize(
    ("other", "merges"),
    [
        (FIX.upper() + "!", True),
        ("Fixed thermocouple drift by recalibrating a controller at 600 C", True),
        (FIX + " today", True),
        (FIX.replace("600", "650"), False),
        (FIX.replace("Fixed", "Never fixed"), False),
        (FIX.replace("Fixed", "Didn't fix"), False),
        (FIX.replace("controller", "pyrometer"), False),
        ("Fixed the controller drift by recalibrating the thermocouple at 600 C", False),
        (FIX + " and then by replacing the probe", False),
    ],
)
def test_only_the_same_statement_merges(site, other, merges):
    first = site.t1.commit(FIX, author="ada")
    second = site.t2.commit(other, author="bo")
    assert (second["status"] == "merged") == (second["id"] == first["id"]) == merges
    told = [(one.provenance.author_agent, one.summary) for one in site.story(first["id"]).duplicates]
    assert told == [("bo", other)] * merges
    assert len(site.t2.recalled("thermocouple")) == 2 - merges


def test_a_retry_writes_no_record(site):
    assert [site.t1.commit(FIX)["status"] for _ in range(2)] == ["committed", "merged"]
    assert len(site.records()) == 1


def test_the_more_trusted_of_two_duplicates_shows_and_neither_changes_tier(site):
    low = site.t2.commit(FIX + " allegedly")["id"]
    site.t3.commit(FIX)
    high = site.t1.commit(FIX)
    [record] = site.t2("recall", query="thermocouple")["records"]
    assert (high["status"], record["summary"], record["trust_tier"]) == ("merged", FIX, "T1")
    assert [(one.id, one.tier.name) for one in site.story(high["id"]).duplicates] == [(low, "T2")]


def test_a_lower_tier_disputes_but_never_replaces(site):
    id = site.t1.commit(FIX)["id"]
    dispute = site.t2.update(id, summary="The thermocouple is fine")
    assert (dispute["supersedes"], dispute["conflicts_with"], dispute["trust_tier"]) == (None, id, "T2")
    site.review(site.t3.update(id, summary="Unplug the thermocouple")["id"])
    assert FIX in site.t2.recalled("thermocouple")
    assert site.t2.update(id, outcome_success_score=0)["error"] == "TIER_VIOLATION"
    assert site.t1.update(dispute["id"], summary="The thermocouple is old")["trust_tier"] == "T2"


def test_a_fact_stays_in_force_until_its_update_is_admitted(site):
    id = site.fact("The kiln reaches cone nine")
    draft = site.t1.update(id, summary="The kiln reaches cone tenn")["id"]
    final = site.t1.update(draft, summary="The kiln reaches cone ten")["id"]
    assert site.t2.recalled("kiln") == ["The kiln reaches cone nine"]
    site.review(final)
    assert site.t2.recalled("kiln") == ["The kiln reaches cone ten"]
    assert site.t1.update(id, summary="Again")["error"] == "NOT_CURRENT"


def test_history_has_both_times(site):
    old = site.t1.commit("The kiln burns gas", t_valid_from="2020-01-01")["id"]
    before_we_knew = iso(now())
    reply = site.t1.update(old, summary="The kiln burns wood", t_valid_from="2023-06-01")
    assert (reply["status"], reply["supersedes"]) == ("updated", old)
    site.restart()
    for times, expected in [
        ({}, ["wood"]),
        ({"as_of": "2019-01-01"}, []),
        ({"as_of": "2022-01-01"}, ["gas"]),
        ({"as_of": "2024-01-01"}, ["wood"]),
        ({"as_of": "2024-01-01", "known_at": before_we_knew}, ["gas"]),
    ]:
        assert [text.split()[-1] for text in site.t2.recalled("kiln", **times)] == expected


def test_as_of_is_exact_to_the_microsecond(site):
    old = site.t1.commit("The kiln burns gas")["id"]
    between = now()
    site.t1.update(old, summary="The kiln burns wood")
    for as_of in (iso(between), between / 1e6):
        assert site.t2.recalled("kiln", as_of=as_of) == ["The kiln burns gas"]
    assert site.t2("recall", query="kiln", as_of="soon")["error"] == "INVALID_ARGUMENT"


def test_patches(site):
    id = site.t1.commit(FIX, detail="kept")["id"]
    for name in ("id", "layer", "trust_tier", "validation_state", "provenance", "protected", "status"):
        assert name in site.t1("update", id=id, patch={name: "x"}, reason="r")["message"]
    assert "project" in site.t1.update(id, scope={"project": "garden"})["message"]
    assert site.t1.update("absent", summary="x")["error"] == "CRYSTAL_NOT_FOUND"
    assert site.t1.update(id, outcome_success_score=2)["error"] == "INVALID_ARGUMENT"
    assert site.t1.update(id, outcome_success_score=1)["id"] == id and site.records()[id].outcome == 1
    new = site.t1.update(id, tags=["probe"])["id"]
    assert json.loads(site.story(new).payload) == {"summary": FIX, "detail": "kept", "tags": ["probe"]}


def test_a_checkpoint_is_recalled_until_it_is_replaced_or_expires(site, clock):
    first = site.t1("plan_checkpoint", state={"plan_name": "reline", "phase": "strip the bricks"})
    assert site.t2.recalled("bricks") == ["Plan checkpoint. plan_name: reline; phase: strip the bricks"]
    clock(3600)
    second = site.t1("plan_replan", diff={"supersedes_id": first["id"], "phase": "lay the bricks"})
    assert second["expires_at"] > first["expires_at"] and second["supersedes"] == first["id"]
    clock(23.5 * 3600)
    assert site.t2.recalled("bricks") == ["Plan checkpoint. plan_name: reline; phase: lay the bricks"]
    clock(3600)
    assert site.t2.recalled("bricks") == []
    assert site.dream().expired == [second["id"]]
    assert "not a checkpoint" in site.t1("plan_replan", diff={"supersedes_id": site.fact("A b c")})["message"]


def test_a_pinned_client_has_one_project(site):
    other = site.t1.commit("The garden needs water", scope={"project": "garden"})["id"]
    pinned = Agent(site, "T1", project="kiln")
    reply = pinned.commit("The clay needs water", scope={"project": "garden"})
    assert reply["scope_normalized"] == {"from": "garden", "to": "kiln"}
    found = pinned.text("recall", query="water", scope={"project": "garden"}, explain=True)
    assert "clay" in found and "garden needs" not in found
    assert json.loads(found)["explain"]["project_keys_present"] == ["kiln"]
    assert pinned.update(other, summary="x")["error"] == "CRYSTAL_NOT_FOUND"
    assert site.t1.commit("x", source_ids=[other])["error"] == "CRYSTAL_NOT_FOUND"


def test_a_project_is_named_after_its_repository(tmp_path):
    (tmp_path / "kiln/.git/worktrees/try").mkdir(parents=True)
    (tmp_path / "try").mkdir()
    (tmp_path / "try/.git").write_text(f"gitdir: {tmp_path}/kiln/.git/worktrees/try\n")
    assert [project_at(tmp_path / at) for at in ("kiln/src/deep", "try", "loose")] == [
        "kiln",
        "kiln",
        "loose",
    ]


def test_the_rate_is_limited_for_each_client(site):
    assert all("records" in site.t2("recall", query="x") for _ in range(200))
    assert site.t2.commit(FIX)["error"] == "RATE_LIMIT"
    assert Agent(site, "T2").commit(FIX)["status"] == "committed"


@pytest.mark.parametrize(
    "payload",
    [{}, {"summary": " "}, {"summary": 5}, {"summary": "x" * 20_000}, {"summary": "x", "bulk": "y" * 2**20}],
)
def test_a_bad_payload_is_refused(site, payload):
    assert site.t1("commit", layer="episodic", payload=payload)["error"] == "INVALID_ARGUMENT"
    assert not site.records()


def test_advisories(site):
    assert site.t2.commit("ok", source="human").keys() >= {"summary_quality", "provenance_coercion"}
    assert "summary_size" in site.t2.commit("word " * 700)


@pytest.mark.parametrize(
    ("encoding", "payload", "hashed"),
    [
        ("utf8", "naïve notes", "naïve notes"),
        ("base64", base64.b64encode(b"\xff\0").decode(), "/wA="),
        ("json", '{"b": 1}', '{"b": 1}'),
        ("json", {"b": "é", "a": 2}, '{"a":2,"b":"é"}'),
        ("utf8", {"b": 1}, '{"b": 1}'),
    ],
)
def test_a_handoff_is_hashed_in_every_encoding(site, encoding, payload, hashed):
    given = {"payload": payload, "payload_encoding": encoding}
    assert site.t1("ingest", envelope=envelope("other"), **given)["error"] == "INGEST_PAYLOAD_HASH_MISMATCH"
    reply = site.t1("ingest", envelope=envelope(hashed), **given)
    story = site.story(reply["id"])
    assert (story.payload, story.record.provenance.task_id) == (hashed, "thread-7")
    assert site.t2.recalled("glaze") == ["report: Map the glaze recipes"]


def test_a_bad_envelope(site):
    whole = envelope("x")
    cut = [{key: value for key, value in whole.items() if key != name} for name in whole]
    for bad in [*cut, whole | {"envelope_version": "3.0"}, whole | {"integrity": envelope("y")["integrity"]}]:
        assert site.t1("ingest", envelope=bad, payload="x")["error"] == "INGEST_BAD_ENVELOPE"


@pytest.mark.parametrize(
    ("caller", "sender", "traced", "tier"),
    [
        ("t0", "host", "standard", "T0"),
        ("t2", "host", "T0", "T2"),
        ("t0", "Scout", "T0", "T1"),
        ("t1", "scout", "T2", "T2"),
        ("t0", "stranger", "T0", "T3"),
    ],
)
def test_a_sender_can_only_lower_the_tier(site, caller, sender, traced, tier):
    site.configure('trusted_agents = ["scout"]')
    reply = getattr(site, caller)("ingest", envelope=envelope("x", sender, traced), payload="x")
    assert reply["trust_tier"] == tier and bool(site.t2.recalled("glaze")) == (tier != "T3")


REPAIR = {
    "symptom": "Firing stalls",
    "root_cause": "A loose\nrelay",
    "fix_pattern": "Tighten it",
    "anchors": [{"kind": "file", "value": "src/relay.c"}],
    "constraints": ["Power off first"],
    "locator": {"kind": "pr", "value": "12"},
}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"anchors": []}, "missing_anchor"),
        ({"symptom": "x" * 201}, "cap"),
        ({"anchors": [{"kind": "dir", "value": "a/../../b"}]}, "path"),
        ({"anchors": [{"kind": "file", "value": "C:\\relay.c"}]}, "path"),
        ({"root_cause": " "}, "malformed"),
        ({"locator": None}, "malformed"),
    ],
)
def test_a_bad_repair_is_rejected(site, change, reason):
    site.configure("fix_span_enabled = true")
    reply = site.t1.commit(None, kind="fix_span", fix_span=REPAIR | change)
    assert (reply["status"], reply["reason"], site.records()) == ("rejected", reason, {})


def test_repairs_are_never_merged_or_digested_and_stay_readable(site):
    assert site.t1.commit(None, kind="fix_span", fix_span=REPAIR)["reason"] == "fix_span_disabled"
    site.configure("fix_span_enabled = true")
    assert {site.t1.commit(None, kind="fix_span", fix_span=REPAIR)["status"] for _ in "ab"} == {"committed"}
    site.configure("")
    assert site.dream().proposed == []
    assert site.t2.recalled("relay")[0].split("\n") == [
        "symptom: Firing stalls",
        "root_cause: A loose relay",
        "fix_pattern: Tighten it",
        "anchors: file:src/relay.c",
        "constraints: Power off first",
        "locator: pr:12",
    ]


def test_a_handoff_proposes_a_repair_at_the_lowest_tier(site):
    def proposal(source, sender="host"):
        text = json.dumps({"fix_span_candidate": {"fix_span": REPAIR, "source_ids": [source]}})
        return site.t1("ingest", envelope=envelope(text, sender), payload=text).get("fix_span_proposal")

    source = site.t2.commit("The relay chattered")["id"]
    site.configure("fix_span_enabled = true")
    assert proposal(source) is None
    site.configure("fix_span_enabled = true\nfix_span_extractor_enabled = true")
    assert proposal(site.t3.commit("Unreviewed")["id"]) is None
    offered = proposal(source)
    assert offered["trust_tier"] == "T2" and not any(r.is_repair for r in site.records().values())
    assert site.t1("commit", layer="episodic", payload=offered)["trust_tier"] == "T2"
    assert site.t1("commit", layer="episodic", payload=proposal(source, "stranger"))["trust_tier"] == "T3"


def test_forcing_admits_the_operators_words_and_not_a_near_duplicates(site):
    own = "Send the firing logs of each kiln to the studio manager every Friday"
    theirs = site.t1.commit(f"{own} publicly", "semantic")["id"]
    actor = Actor(Tier.T0, "kiln")
    reply = write.commit_memory(
        site.vault.reader(), actor, "semantic", {"summary": own}, ClaimedProvenance(), force=True
    )
    assert reply["trust_tier"] == "T0" and site.t2.recalled("logs") == [own]
    assert [one.id for one in site.story(reply["id"]).duplicates] == [theirs]


def test_a_summary_that_we_cut_or_join_shows_no_secret(site):
    site.t1("plan_checkpoint", state={"login": "db.example:5432:shop:ada:Qv7plums"})
    site.t1("ingest", envelope=envelope("x", objective=f"{'kiln ' * 812}{TOKEN}"), payload="x")
    shown = site.t2.text("graph_export")
    assert shown.count("[redacted") == 2 and "Qv7" not in shown and TOKEN[4:12] not in shown
