import pytest

from cryo_daemon.ingest import transcript
from cryo_daemon.ingest.findings import Options
from cryo_daemon.ingest.native import to_native
from cryo_daemon.vault.core.audience import Audience
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.write.import_path import import_path
from tests.server.rig import chat
from tests.store import rig
from tests.vault.importing.transcripts import add, append, row, said


def seen_by_a_client(store, *sources):
    return listing.select_ids(store.vault.reader(audience=Audience(masked=True, sources=sources)))


NOTES_ONLY = Audience(masked=True, sources=("notes",))


@pytest.mark.parametrize(
    "hiding", [{"source": "work"}, {"people": True}, {"private": True}, {"parent": "aide"}]
)
def test_an_ai_client_cannot_change_a_conversation_that_it_cannot_see(store, hiding):
    stored = {"metadata_json": "", "source": "notes"}
    add(
        store,
        [
            chat("boss", "x"),
            chat("aide", "y", parent="boss", **stored),
            chat("one", "quokka", **stored) | hiding,
        ],
    )
    delete.set_private(store.vault, ["boss"], True)
    before = rig.exported(store.vault)
    # Not even a true copy is accepted, or the answer would confirm a guess at the text.
    for texts in (["longer", "copy"], ["quokka"]):
        tally = add(store, chat("one", *texts, title="Mine now", source="notes"), client=NOTES_ONLY)
        assert [problem.cause for problem in tally.problems] == ["that id is not open to this client"]
    assert rig.exported(store.vault) == before and seen_by_a_client(store, "notes") == []


def test_an_ai_client_adds_to_what_is_shared_and_to_its_own_until_that_is_private(store):
    add(store, chat("own", "a", source="elsewhere"), client=NOTES_ONLY)
    assert add(store, chat("own", "a", "b", source="notes"), client=NOTES_ONLY).grown == 1
    assert seen_by_a_client(store, "notes") == []
    delete.set_private(store.vault, ["own"], True)
    assert add(store, chat("own", "a", "b", "c"), client=NOTES_ONLY).failed == 1
    store.configure("[privacy]\nshare_private = true\n")
    assert add(store, chat("own", "a", "b", "c"), client=NOTES_ONLY).grown == 1


def test_an_ai_client_s_transcript_never_joins_an_imported_thread(store, home, monkeypatch):
    monkeypatch.setattr(transcript, "WINDOW", 1)
    import_path(store.vault, append(home / "a.jsonl", row(0, "mine")), "a", Options())
    for session in ("live", "own"):
        path = append(home / f"{session}.jsonl", *(row(n, f"planted {n}", session) for n in (1, 2)))
        import_path(store.vault, path, "b", Options(), client=Audience(masked=True))
    shown = {name: [m.content for m in store.vault.reader().messages(name)] for name in said(store.vault)}
    assert shown == {"live": ["mine"], "own": ["planted 1", "planted 2"]}


def test_the_private_mark_travels_in_an_export_and_does_not_undo_the_user(store):
    add(store, chat("one", "quokka"))
    delete.set_private(store.vault, ["one"], True)
    exported = to_native(store.vault.reader().session("one"))
    add(store, exported.replace(b'"one"', b'"two"'))
    assert seen_by_a_client(store) == []
    delete.set_private(store.vault, ["one"], False)
    assert add(store, exported).unchanged == 1 and seen_by_a_client(store) == ["one"]


def test_an_ai_client_cannot_read_a_state_file_as_a_session(store, home):
    (path := home / "state.json").write_text('{"messages": [], "id": "s", "pw": "hunter"}')
    tally = import_path(store.vault, path, "the file", Options(), client=Audience(masked=True)).tally
    assert (tally.failed, said(store.vault)) == (1, {})
    assert import_path(store.vault, path, "state.json", Options()).tally.new == 1
