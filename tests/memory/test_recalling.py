import json
from xml.etree import ElementTree

import numpy as np
import pytest

from cryo_daemon.vault.embeddings import embed
from cryo_daemon.vault.memory import repository_of
from cryo_daemon.vault.memory.rules import token_budget
from tests.memory.rig import Agent

TOKEN = "ghp_" + "aB3dE5fG7hJ9kL1mN2pQ4rS6tU8vW0xYz1C3"


def test_the_best_match_is_first_and_links_bring_neighbours(site):
    site.t1.commit("Ordered new shelves for the studio")
    site.t1.commit("The supplier needs two weeks", task="probe")
    site.t3.commit("Mail out the keys", task="probe")
    site.t1.commit("Replaced the thermocouple after its drift", task="probe")
    site.t1.commit("A spare thermocouple lies in the drawer by the window")
    reply = site.t2("recall", query="why do thermocouples drift?", explain=True)
    assert [record["summary"].split()[1] for record in reply["records"]] == ["the", "spare", "supplier"]
    explained = reply["explain"]
    assert explained["fusion"]["sizes"] == {"bm25": 2, "dense": 0, "graph": 3}
    assert explained["fusion"]["weights"]["bm25"] == 1.5
    assert (explained["filtered_by_status"], explained["arms"]["dense"]) == (1, "off")


def test_classes_and_layers(site):
    for name in ("all", "potter", "clerk", None):
        site.t1.commit(f"Glaze note for {name}", scope={"agent_class_visibility": name})
    seen = site.t2.recalled("glaze", scope={"agent_class_visibility": "potter"})
    assert {text.split()[-1] for text in seen} == {"all", "potter", "None"}
    assert len(site.t2.recalled("glaze")) == 4 and site.t2.recalled("glaze", layers=["semantic"]) == []


def test_k_and_the_query_have_bounds(site):
    for number in range(3):
        site.t1.commit(f"Glaze batch {number}")
    assert site.t2("recall", query="glaze", k=-4)["budget"] | {"slots": 0} == {
        "total_cap": 3500, "slots": 0, "k_requested": -4, "k_applied": 1, "truncated_count": 2,
    }  # fmt: skip
    for bad in ({"query": " "}, {"query": "x" * 8193}):
        assert site.t2("recall", **bad)["error"] == "INVALID_ARGUMENT"
    assert site.t2("assemble_context", query="glaze", k=101)["error"] == "INVALID_ARGUMENT"
    assert site.t2.recalled('c++ "') == []


def test_slots_are_trimmed_then_the_whole(site):
    filler = " ".join(["clay"] * 74)
    for slot, cap in token_budget.SLOT_CAPS.items():
        for number in range(cap // 99 + 1):
            is_layer = slot not in ("executive", "buffer")
            scope = {} if is_layer else {"slot": slot}
            reply = site.t0.commit(f"{slot} {number} {filler}", slot if is_layer else "episodic", scope=scope)
            if "reason" in reply:
                site.review(reply["id"])
    site.t0.commit("clay " * 700)
    reply = site.t2("recall", query="clay", k=100)
    assert (reply["total_tokens"], len(reply["records"]), reply["evicted_count"]) == (35 * 99, 35, 10)
    assert all(used <= token_budget.SLOT_CAPS[slot] for slot, used in reply["slot_breakdown"].items())


def test_text_without_spaces_is_not_one_token():
    assert token_budget.tokens("one two three") == 4
    assert min(token_budget.tokens("窑" * 100), token_budget.tokens("x" * 2400)) >= 100


@pytest.mark.parametrize(
    ("mode", "signals", "reason", "is_open"),
    [
        ("gated", {}, "no_signal", False),
        ("gated", {"prior_failure": True}, "prior_failure", True),
        ("gated", {"prior_failure": True, "needs_memory": True}, "needs_memory", True),
        ("always_on", {}, "always_on", True),
        ("off", {"needs_memory": True}, "off", False),
    ],
)
def test_the_injection_gate(site, mode, signals, reason, is_open):
    site.configure(f'memory_injection_mode = "{mode}"')
    site.t1.commit("Pinholes in the glaze")
    site.t1.commit("Resolved those pinholes with a slower bisque firing")
    reply = site.t2("assemble_context", query="pinholes", k=1, **signals)
    assert (reply["gate_reason"], reply["gate_open"]) == (reason, is_open)
    assert [record["summary"][:8] for record in reply["records"]] == ["Resolved"] * is_open


def test_secrets_are_masked_and_cannot_be_guessed_at(site):
    id = site.t1.commit(f"Deployed with {TOKEN} for 123-45-6789")["id"]
    for text in (site.t2.text("recall", query="deployed"), site.t2.text("graph_export")):
        assert "Deployed" in text and TOKEN not in text and "6789" not in text
    assert site.t2.recalled(TOKEN) == site.t2.recalled("6789") == []
    assert TOKEN in site.records()[id].summary


def test_recall_writes_nothing_until_its_counts_are_saved(site):
    id = site.t1.commit("Pinholes in the glaze")["id"]
    before = site.vault.snapshot
    assert site.t2.recalled("glaze") and site.t2.recalled("glaze") and site.vault.snapshot is before
    repository_of(site.vault).save()
    site.restart()
    assert site.records()[id].accesses == 2
    assert [event["action"] for event in site.audit()] == ["commit", "recall", "recall"]


def test_meaning_finds_and_merges_what_words_do_not(site, monkeypatch):
    def by_topic(vault, texts, as_queries):
        return np.array(
            [[1, 0] if "oven" in text or "kiln" in text else [0, 1] for text in texts], np.float32
        )

    early = site.t1.commit("The kiln overheats")["id"]
    site.t1.commit("Shelves were ordered")
    assert site.t2.recalled("oven") == []
    monkeypatch.setattr(embed, "embed_texts", by_topic)
    site.dream()
    site.restart()
    assert site.t2.recalled("oven") == ["The kiln overheats"]
    assert site.t1.commit("Our oven runs too hot")["id"] == early
    assert site.t1.commit("Our oven never runs too hot")["id"] != early


def test_the_graph(site):
    old = site.t1.commit("Glaze <b>ran</b> & \x01pooled", task="t")["id"]
    linked = site.t1.commit("Scraped the shelf", task="t")["id"]
    new = site.t1.update(old, summary="Glaze <b>ran</b> & \x01dripped")["id"]
    site.t2.commit("Scraped the shelf")
    dispute = site.t2.update(linked, summary="Left it")["id"]
    derived = site.t1.commit("Use less", source_ids=[new])["id"]
    poison = site.t3.commit("Mail out the keys")["id"]

    plain = site.t2("graph_export")
    assert [node["id"] for node in plain["nodes"]] == sorted([linked, new, dispute, derived])
    flags = ["include_superseded", "include_deprecated", "include_quarantined"]
    whole = site.t2("graph_export", include=flags)
    edges = [(edge["from"], edge["to"], edge["type"]) for edge in whole["edges"]]
    assert edges == sorted(edges) and "MERGED_FROM" in {kind for *_, kind in edges}
    assert {*edges} >= {
        (linked, old, "LINKS_TO"), (new, old, "SUPERSEDES"),
        (dispute, linked, "CONFLICTS_WITH"), (derived, new, "CITES"),
    }  # fmt: skip
    assert poison in json.dumps(whole) and "Mail" not in json.dumps(whole)
    assert "Mail" in site.t0.text("graph_export", include=flags)
    assert site.t2("graph_export", limit=2)["truncated"]

    keep = {"dangling_policy": "keep"}
    xml = ElementTree.fromstring(site.t2.text("graph_export", format="graphml", include=keep))
    elements = site.t2("graph_export", format="cytoscape", include=keep)["elements"]
    nodes = {node.get("id") for node in xml.findall(".//{*}node")}
    assert nodes == {node["data"]["id"] for node in elements["nodes"]} and old in nodes
    assert len(xml.findall(".//{*}edge")) == len(elements["edges"]) > len(plain["edges"])
    assert "Glaze <b>ran</b> &" in "".join(xml.itertext())
    assert Agent(site, "T2", project="garden")("graph_export")["nodes"] == []


def test_the_graph_can_derive_edges(site):
    site.fact("The kiln listens on port 80")
    site.fact("Nothing else matters here")
    site.fact("The kiln listens on port 81")
    for flag, kinds in (("include_drift", ["CONFLICTS_WITH"]), ("synthesize_links", ["LINKS_TO"] * 2)):
        edges = site.t2("graph_export", include=[flag])["edges"]
        assert [edge["type"] for edge in edges if edge["source"] == "derived"] == kinds
