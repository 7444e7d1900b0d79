"""`cryo redact` on memories."""

import io

import numpy as np
import pytest

from cryo_daemon.vault.admin.redact import find_secrets, keys_to_redact, redact_stored
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.embeddings import embed
from cryo_daemon.vault.memory import transfer
from cryo_daemon.vault.memory.rules.trust import OPERATOR
from cryo_daemon.vault.rewrite import compaction
from cryo_protocol.archive import Filters
from cryo_protocol.errors import Cancelled
from tests.store.rig import merge, places_holding

# No rule knows its shape, so it is in the index too.
SECRET = "Tangerine7Walrus7"


def redact(site):
    reader = site.vault.reader()
    found = find_secrets(reader, keys_to_redact(reader, [], Filters()), [SECRET])
    redact_stored(site.vault, found, UNATTENDED)
    return found


def leaks(site):
    return places_holding(site.folder, SECRET) + places_holding(site.folder, SECRET.lower())


def remember(site):
    first = site.t1.commit(f"The relay opens with {SECRET}", tags=[SECRET], note=f"or {SECRET}")["id"]
    second = site.t1("update", id=first, patch={"phase": 2}, reason=f"tried {SECRET}")["id"]
    site.t1("plan_checkpoint", state={"summary": "Rotate the relay's key", "plan_name": SECRET})
    site.t1.commit("Nothing to hide about the relay")
    return second


def test_a_secret_goes_from_provenance_and_scope_too_and_a_merge_carries_that(site, other):
    payload = {"summary": "The kiln is at cone six", "scope": {"sensitivity_tag": SECRET}, "skill_id": SECRET}
    provenance = {"source": "verified_agent", "author_agent": SECRET, "task_id": f"task {SECRET}"}
    id = site.t1("commit", layer="episodic", payload=payload, provenance=provenance)["id"]
    merge(other.vault, site.vault)
    assert leaks(other) and redact(site).memories.keys() == {id}
    merge(other.vault, site.vault)
    assert not leaks(site) and not leaks(other)
    assert site.records()[id].provenance.task_id.startswith("task [redacted:")


def test_a_memory_that_is_embedded_again_after_its_redaction_ranks_as_before(site, monkeypatch):
    monkeypatch.setattr(embed, "embed_texts", lambda vault, texts, as_queries: np.ones((len(texts), 2)))
    site.t1.commit("The kiln is at cone six", note=SECRET)
    [before] = site.t1("recall", query="oven")["records"]
    redact(site)
    site.dream()
    [after] = site.t1("recall", query="oven")["records"]
    assert after["score"] == before["score"]


def take_in(site, data):
    return transfer.import_memories(site.vault, OPERATOR, io.BytesIO(data), "it", UNATTENDED)


def exported(site):
    return b"".join(transfer.export_memories(site.vault.reader(), [*site.records().values()]))


def test_no_byte_is_left_and_the_memories_go_on_working(site):
    id = remember(site)
    assert site.t2.recalled(SECRET) and leaks(site)
    assert len(redact(site).memories) == 3
    assert not site.t2.recalled(SECRET)
    assert site.t2.commit("The relay opens with [redacted:known]")["id"] == id
    site.restart()
    assert not leaks(site) and not redact(site).places
    assert "The relay opens with [redacted:known]" in site.t2.recalled("relay opens")
    assert '"note":"or [redacted:known]"' in site.story(id).payload
    assert [len(event["ids"]) for event in site.audit() if event["action"] == "redact"] == [3]


def test_a_change_during_the_rewrite_does_not_write_the_secret_again(site, monkeypatch):
    id, replace = remember(site), compaction.replace_segments

    def meanwhile(*arguments):
        assert site.t1.update(id, outcome_success_score=1)["status"] == "updated"
        replace(*arguments)

    monkeypatch.setattr(compaction, "replace_segments", meanwhile)
    redact(site)
    assert not leaks(site) and site.records()[id].outcome == 1


def test_a_second_run_finishes_one_that_was_interrupted(site, monkeypatch):
    id = site.t1.commit("The relay opens")["id"]
    site.t1("update", id=id, patch={"phase": 2}, reason=f"tried {SECRET}")
    site.vault.store.flush()

    def interrupted(*_):
        raise Cancelled

    with monkeypatch.context() as patched, pytest.raises(Cancelled):
        patched.setattr(compaction, "replace_segments", interrupted)
        redact(site)
    assert leaks(site) and redact(site).places and not leaks(site)


def test_a_redaction_travels_and_is_never_undone_by_a_verbatim_copy(site, other):
    id = remember(site)
    verbatim = exported(site)
    take_in(other, verbatim)
    other.review(id, accept=False)
    redact(site)
    assert not take_in(site, verbatim).problems
    for into, source in ((site, other), (other, site)):
        merge(into.vault, source)
    assert not leaks(site) and not leaks(other)
    assert exported(site) == exported(other) and site.records()[id].rejected_at


def test_a_copy_that_only_claims_to_be_redacted_changes_no_word(site, other):
    remember(site)
    take_in(other, before := exported(site))
    redact(other)
    take_in(site, exported(other).replace(b"The relay opens", b"The vault opens"))
    assert b"The vault opens" not in exported(site) and exported(site).count(
        b"The relay opens"
    ) == before.count(b"The relay opens")
