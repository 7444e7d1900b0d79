"""Every cell of the matrix, by what a call does. The tables here are written out apart from the code's."""

import pytest

from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.memory import review, write
from cryo_daemon.vault.memory.rules.errors import Denied
from cryo_daemon.vault.memory.rules.payloads import ClaimedProvenance
from cryo_daemon.vault.memory.rules.trust import LAYERS, Actor, Operation, Tier, gate
from tests.memory.rig import Agent, Site

WRITE = {
    "episodic": ["yes", "yes", "yes", "quarantined"],
    "semantic": ["gated", "gated", "no", "no"],
    "procedural": ["candidate", "candidate", "candidate", "no"],
    "execution": ["yes", "yes", "no", "no"],
}
cells = pytest.mark.parametrize(("layer", "tier"), [(layer, tier) for layer in LAYERS for tier in Tier])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("matrix") / "store")
    site.configure("calls_per_minute = 10000")
    yield site
    site.vault.close()


@pytest.fixture
def agent(site, tier, request):
    """Each test gets a project of its own."""
    return Agent(site, tier.name, project=request.node.name)


def seed(agent, layer, *, admitted=True):
    reply = Agent(agent.site, "T1", project=agent.access.project).commit("Seeded glaze note", layer)
    if admitted and reply["validation_state"] == "candidate":
        agent.site.review(reply["id"])
    return reply["id"]


def verdict_of(agent, reply, word):
    is_recalled = bool(agent.recalled(word))
    if "error" in reply:
        assert reply["error"] == "TIER_VIOLATION" and not is_recalled
        return "no"
    if is_recalled:
        return "yes"
    return "gated" if reply["status"] == "pending" else reply["validation_state"]


@cells
def test_commit(agent, layer, tier):
    reply = agent.commit("Cobalt fires blue", layer, source="human", trust_tier="T0", status="active")
    assert verdict_of(agent, reply, "cobalt") == WRITE[layer][tier]
    assert reply.get("trust_tier", tier.name) == tier.name


@cells
def test_update(agent, layer, tier):
    reply = agent.update(seed(agent, layer), summary="Cobalt fires blue")
    assert verdict_of(agent, reply, "cobalt") == WRITE[layer][tier]
    is_replaced = WRITE[layer][tier] == "yes" and tier <= Tier.T1
    assert ("Seeded glaze note" in agent.recalled("seeded")) != is_replaced


@cells
def test_propose(layer, tier):
    if layer != "execution" and tier <= Tier.T1:
        assert gate(tier, Operation.PROPOSE, layer) == "yes"
    else:
        with pytest.raises(Denied):
            gate(tier, Operation.PROPOSE, layer)


@pytest.mark.parametrize("tier", Tier)
def test_witnesses_promote_a_fact_only_if_they_may_propose(agent, tier):
    for author in "abc":
        agent.commit("Cobalt fires blue", "semantic", author)
    assert bool(agent.recalled("cobalt")) == (tier <= Tier.T1)


@cells
def test_force(agent, layer, tier):
    is_allowed = tier == Tier.T0 and layer != "execution"
    actor, payload = Actor(tier, agent.access.project), {"summary": "Cobalt fires blue"}
    try:
        write.commit_memory(agent.site.vault.reader(), actor, layer, payload, ClaimedProvenance(), force=True)
    except Denied:
        assert not is_allowed
    assert bool(agent.recalled("cobalt")) == is_allowed


@cells
def test_review(agent, layer, tier):
    id = seed(agent, layer)
    try:
        review.review_memories(agent.site.vault, Actor(tier), [id], accept=False, reason=None)
    except Denied:
        assert tier != Tier.T0
    assert bool(agent.recalled("seeded")) == (tier != Tier.T0)


@cells
def test_forget(agent, layer, tier):
    id = seed(agent, layer)
    try:
        review.forget_memory(agent.site.vault, Actor(tier), id, "test", UNATTENDED)
    except Denied:
        assert tier != Tier.T0
    assert (id in agent.site.records()) == (tier != Tier.T0)


@cells
def test_recall_and_export(agent, layer, tier):
    id = seed(agent, layer)
    assert agent.recalled("seeded", layers=[layer]) == ["Seeded glaze note"]
    assert [node["id"] for node in agent("graph_export", layers=[layer])["nodes"]] == [id]


@cells
def test_what_derives_from_a_record_takes_its_tier_or_meets_the_ceiling(agent, layer, tier):
    source = agent.commit("Seen in a log")["id"]
    trusted = Agent(agent.site, "T0", project=agent.access.project)
    reply = trusted.commit("Cobalt fires blue", layer, source_ids=[source])
    if WRITE[layer][tier] == "no":
        assert reply["error"] == "TIER_CEILING"
    else:
        assert (reply["trust_tier"], verdict_of(agent, reply, "cobalt")) == (tier.name, WRITE[layer][tier])
