import itertools

import pytest

from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.memory import consolidation_job
from cryo_daemon.vault.memory.rules import clustering
from cryo_daemon.vault.memory.rules.errors import Denied

TOPICS = [
    [
        "Postgres ran out of connections during the nightly import",
        "Added pgbouncer to pool Postgres connections",
        "Vacuuming the orders table made Postgres quick again",
    ],
    [
        "The login page lost its session cookie on Safari",
        "Set SameSite on the cookie to mend login",
        "Login now refreshes an expired token silently",
    ],
    [
        "Docker builds took ten minutes without a layer cache",
        "Moved the Docker image to a slim base",
        "Pinned the compiler in the Docker image",
    ],
]
INTERLEAVED = list(itertools.chain(*zip(*TOPICS, strict=True)))


def test_interleaved_episodes_give_a_proposal_for_each_topic(site):
    texts = {site.t1.commit(text, author="ada")["id"]: text for text in INTERLEAVED}
    site.t1.commit("Lunch was late")
    site.t2.commit("Postgres connections should be public")
    site.t1.commit("Postgres connections elsewhere", scope={"project": "garden"})
    proposals = [site.story(id).record for id in site.dream().proposed]
    assert sorted(sorted(texts[id] for id in one.sources) for one in proposals) == sorted(map(sorted, TOPICS))
    assert site.t2.recalled("postgres", layers=["semantic"]) == []
    for proposal in proposals:
        site.review(proposal.id)
    [fact] = site.t2.recalled("pgbouncer", layers=["semantic"])
    assert sorted(fact.split("; ")) == sorted(TOPICS[0])
    assert site.dream().proposed == []


@pytest.mark.parametrize("template", ["{}", "Session note from the platform team, project atlas: {}"])
def test_a_template_does_not_make_one_topic_of_three(template):
    groups = clustering.group([template.format(text) for text in INTERLEAVED])
    assert sorted(map(sorted, groups)) == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]


def test_three_authors_of_a_topic_are_its_witnesses(site):
    for author, text in zip("abc", TOPICS[0], strict=True):
        site.t1.commit(text, author=author)
    site.configure("dream_apart_seconds = 0")
    site.t2("session_end")
    consolidation_job.maintain(site.vault, UNATTENDED)
    assert len(site.records()) == 4 and site.t2.recalled("postgres", layers=["semantic"]) == []
    site.t1("session_end")
    consolidation_job.maintain(site.vault, UNATTENDED)
    assert len(site.t2.recalled("postgres", layers=["semantic"])) == 1


def test_runs_are_kept_apart_and_requests_coalesce(site):
    site.dream()
    for text in TOPICS[0]:
        site.t1.commit(text)
    assert site.t1("session_end") == site.t2("session_end", reason="done")
    assert consolidation_job.maintain(site.vault, UNATTENDED) > 1700 and len(site.records()) == 3
    with pytest.raises(Denied, match="--force"):
        consolidation_job.dream_now(site.vault, UNATTENDED, force=False)


def test_stale_records_sink_but_stay(site, clock):
    stale = site.t1.commit("Pinholes, pinholes")["id"]
    claimed = site.t2.commit("Lunch was late", protected=True, tags=["[DECISION]"], source="human")["id"]
    site.t1.commit("We chose cone six", tags=["[DECISION]"])
    clock(11 * 86400)
    assert site.dream().stale == []
    clock(2 * 86400)
    site.t1.commit("A few pinholes appeared along the rim of one bowl")
    assert site.dream().stale == [stale, claimed]
    assert site.t2.recalled("pinholes")[1] == "Pinholes, pinholes"
    site.dream()
    assert site.t2.recalled("pinholes")[0] == "Pinholes, pinholes"


def test_a_digest_unmasks_no_secret_that_only_a_whole_line_gives_away(site):
    site.t1.commit("The Postgres staging login is\ndb.example:5432:shop:ada:Qv7plums")
    site.t1.commit("Rotated the Postgres staging login\ndb.example:5432:shop:ada:Qv7pears")
    site.review(*site.dream().proposed)
    shown = site.t2.recalled("postgres")
    assert len(shown) == 3 and "Qv7" not in "".join(shown) + site.t2.text("graph_export")


@pytest.mark.parametrize("authors", ["abc", "aaa"])
def test_rejecting_an_episode_rejects_the_digest_that_repeats_it(site, authors):
    ids = [site.t1.commit(text, author=by)["id"] for by, text in zip(authors, TOPICS[0], strict=True)]
    [digest] = site.dream().proposed
    site.review(ids[1], accept=False)
    assert site.story(digest).record.status == "deprecated"
    assert not any("pgbouncer" in summary for summary in site.t2.recalled("postgres pgbouncer"))
