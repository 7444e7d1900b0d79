"""Stars, tags, titles and notes: the clock that orders them, and all that must reach them."""

import io

import pytest

from cryo_daemon.ingest.findings import Options
from cryo_daemon.store import clock
from cryo_daemon.vault.admin import backup, redact, verify
from cryo_daemon.vault.core.audience import AI_CLIENT
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.marks.marks import set_marks, tags_in_use
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.query.search import search_archive
from cryo_daemon.vault.write.add import add_sessions
from cryo_daemon.vault.write.admission import Sender
from cryo_daemon.vault.write.import_path import import_stream
from cryo_protocol.archive import Filters, MarkChange, Query
from cryo_protocol.errors import BadInput, Refused
from cryo_protocol.sessions import Marks
from tests.store import model as do
from tests.store import rig
from tests.store.faulty import FaultyDisk
from tests.store.rig import merge
from tests.vault.importing.transcripts import KEY


@pytest.fixture
def pair():
    with rig.vaults(2) as (laptop, desktop):
        do.import_({"a": ["first", "second"], "b": ["other"]}).do(laptop)
        merge(desktop, laptop)
        yield laptop, desktop


def marks(vault, id="a"):
    return vault.reader().summary(id).marks


def test_marks_merge_field_by_field_and_outlive_a_newer_copy(pair):
    laptop, desktop = pair
    set_marks(laptop, ["a"], MarkChange(True, ("kilns", "old"), title="Mine"))
    merge(desktop, laptop)
    set_marks(desktop, ["a"], MarkChange(add_tags=("glaze",), remove_tags=("OLD",)))
    set_marks(laptop, ["a"], MarkChange(note="It crazed"))
    do.add("a", "first", "second", "third", at=5).do(desktop)
    merge(laptop, desktop)
    merge(desktop, laptop)
    for vault in pair:
        assert marks(vault) == Marks(True, ("glaze", "kilns"), "Mine", "It crazed")
        assert rig.hits(vault, "crazed") == rig.hits(vault, "mine") == {"a"}
        assert not rig.hits(vault, "copy5")
    do.rename("a", "").do(laptop)
    assert rig.hits(laptop, "copy5") == {"a"} and not rig.hits(laptop, "mine")


@pytest.mark.parametrize(
    ("first", "second", "field", "value"),
    [
        (do.note("a", "early"), do.note("a", "late"), "note", "late"),
        (do.private("a"), do.private("a", False), "private", False),
        (do.delete("a"), do.undelete("a"), "deleted", False),
        (do.remove_message("a", 0, "delete"), do.remove_message("a", 0, "undelete"), "removed", frozenset()),
    ],
)
def test_a_clock_that_runs_ahead_cannot_undo_a_later_decision(pair, monkeypatch, first, second, field, value):
    laptop, desktop = pair
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: 1 << 56)
        first.do(laptop)
    merge(desktop, laptop)
    second.do(desktop)
    merge(laptop, desktop)
    assert getattr(do.seen_in(laptop)["a"], field) == value


def test_the_clock_follows_any_conversation_through_a_restart_and_a_purge(pair, monkeypatch):
    laptop, desktop = pair
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now", lambda: 1 << 56)
        do.note("a", "unseen by the desktop").do(desktop)
        do.star("b").do(laptop)
    for operation in (do.purge("b"), do.optimise):
        operation.do(laptop)
    laptop.close()
    laptop = Vault.open(laptop.folder, laptop.disk)
    do.note("a", "later").do(laptop)
    merge(desktop, laptop)
    assert marks(desktop).note == "later"


def test_two_purges_at_the_same_time_are_both_carried_out(pair, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: 1 << 56)
    desktop = pair[1]
    with rig.vaults(1) as [third]:
        do.add("a", "first", "second", "swordfish", at=2).do(desktop)
        merge(third, desktop)
        for vault in pair:
            do.purge("a").do(vault)
            merge(third, vault)
        assert not rig.places_holding(third.folder, "swordfish")


def test_a_tie_goes_to_the_same_machine_in_both_stores(pair, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: 1 << 56)
    for vault in pair:
        do.note("a", vault.folder.name).do(vault)
    merge(*pair)
    merge(*reversed(pair))
    winner = max(pair, key=lambda vault: clock.machine_id(vault.disk))
    assert [marks(vault).note for vault in pair] == [winner.folder.name] * 2


def test_an_ai_client_can_neither_see_nor_probe_a_secret_in_a_mark(pair):
    vault = pair[0]
    set_marks(vault, ["a"], MarkChange(add_tags=(KEY,), title=f"Key {KEY}", note=f"kiln {KEY}"))
    reader = vault.reader(audience=AI_CLIENT)
    hits = search_archive(reader, Query("kiln")).hits
    assert [hit.session.id for hit in hits] == ["a"]
    assert KEY not in repr((hits, reader.session("a"), tags_in_use(reader)))
    assert not listing.select_ids(reader, Filters(tags=(KEY[:9] + "*",)))
    for mode in ("auto", "exact", "regex"):
        assert not search_archive(reader, Query(KEY, mode)).hits
        assert search_archive(vault.reader(), Query(KEY, mode)).hits


def test_redacting_reaches_present_and_past_marks_and_travels_in_a_merge(pair):
    laptop, desktop = pair
    for operation in (
        do.rename("a", f"Key {KEY}"),
        do.flush,
        do.rename("a", ""),
        do.note("a", f"kiln {KEY}"),
    ):
        operation.do(laptop)
    merge(desktop, laptop)
    redact.redact_stored(laptop, redact.find_secrets(laptop.reader(), ["ca"], ()), UNATTENDED)
    merge(laptop, desktop)
    merge(desktop, laptop)
    for vault in pair:
        assert marks(vault).note == "kiln [redacted:github-token]"
        assert not rig.places_holding(vault.folder, KEY)
        assert verify.verify_store(vault, UNATTENDED).is_sound


@pytest.mark.parametrize("has_more", [False, True])
def test_a_purge_takes_the_marks_that_it_knew_and_only_hides_the_others(pair, has_more):
    laptop, desktop = pair
    set_marks(laptop, ["a"], MarkChange(add_tags=("swordfish",), note="swordfish"))
    merge(desktop, laptop)
    do.purge("a").do(laptop)
    if has_more:
        do.rename("a", "Only here").do(desktop)
    merge(laptop, desktop)
    merge(desktop, laptop)
    for vault in pair:
        assert not rig.places_holding(vault.folder, "swordfish")
        assert do.seen_in(vault).get("a") == (
            do.Chat(None, 1, deleted=True, own_title="Only here") if has_more else None
        )


def test_an_export_carries_marks_and_deletions_and_never_overrules_the_store(pair):
    vault = pair[0]
    set_marks(vault, ["a"], MarkChange(True, ("kilns",), title="Mine", note="It crazed"))
    do.remove_message("a", 1, "delete").do(vault)
    export = rig.lines([vault.reader().session("a")])
    assert b"first" not in export
    with rig.vaults(1) as [fresh]:
        import_stream(fresh, io.BytesIO(export), "export", Options())
        assert rig.lines([fresh.reader().session("a")]) == export
        do.add("a", "first", "second", at=2).do(fresh)
        assert [message.content for message in fresh.reader().session("a").messages] == ["second"]
    for operation in (do.star("a", False), do.rename("a", ""), do.remove_message("a", 1, "undelete")):
        operation.do(vault)
    before = rig.exported(vault)
    assert import_stream(vault, io.BytesIO(export), "export", Options()).tally.unchanged == 1
    assert rig.exported(vault) == before


def test_only_the_users_own_file_deletes_a_message_and_an_ai_client_sets_no_mark(pair):
    vault = pair[0]
    known = vault.snapshot.conversation("ca").identities()[1].hex()
    for sender, starred, count in (
        (Sender.AI_CLIENT, None, 2),
        (Sender.AUTOMATIC, Marks(True), 2),
        (Sender.USER, Marks(True), 1),
    ):
        add_sessions(vault, [rig.chat("a", "first", marks=Marks(True, deleted_messages=(known,)))], sender)
        assert (marks(vault), vault.reader().summary("a").message_count) == (starred, count)


@pytest.mark.parametrize(
    ("change", "kind"),
    [(do.note("a", "x"), "marks"), (do.remove_message("a", 0, "purge"), "deleted messages")],
)
def test_a_backup_with_marks_that_the_store_lacks_is_not_replaced(pair, tmp_path, change, kind):
    laptop, desktop = pair

    def back_up(vault):
        backup.back_up(vault, tmp_path / "copy", UNATTENDED, disk=FaultyDisk(tmp_path / "copy"))

    back_up(laptop)
    change.do(laptop)
    back_up(laptop)
    with pytest.raises(Refused, match=f"with {kind} that"):
        back_up(desktop)
    merge(desktop, laptop)
    do.note("a", "").do(desktop)
    back_up(desktop)


@pytest.mark.parametrize(
    "change",
    [
        MarkChange(True, ("two words",)),
        MarkChange(True, note="x" * 4001),
        MarkChange(True, tuple(map(str, range(101)))),
    ],
)
def test_a_mark_past_a_limit_changes_nothing(pair, change):
    with pytest.raises(BadInput):
        set_marks(pair[0], ["a", "b"], change)
    assert marks(pair[0]) is None
