"""Deleting, purging and the private mark cover originals and attachments."""

import pytest

from cryo_daemon.ingest.findings import Options
from cryo_daemon.store.frames import Kind
from cryo_daemon.vault.admin import backup, repair
from cryo_daemon.vault.core.audience import AI_CLIENT
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.originals.attachments import attachments_of
from cryo_daemon.vault.originals.stored_files import files_of
from cryo_daemon.vault.write import rebuild
from cryo_daemon.vault.write.admission import Sender
from cryo_protocol.errors import Damaged, Refused
from tests.originals import sources
from tests.originals.sources import add, append, attached, note, picture, pictured, restored, row
from tests.store import model as do
from tests.store import rig
from tests.store.faulty import FaultyDisk

SHARED, OWN = picture("shared"), picture("own")
GONE = [pictured(0, "The first prompt", SHARED), note("swordfish"), pictured(1, "The second prompt", OWN)]
KEPT = [pictured(0, "Another session", SHARED, "t")]


def holds(vault, data):
    return data in rig.bytes_of(vault.folder)


@pytest.mark.parametrize("place", ["log", "files", "packed"])
def test_a_purge_takes_the_original_and_the_attachments_that_no_other_shares(place, vault):
    for rows in (GONE, KEPT):
        sources.pipe(vault, rows, Sender.AUTOMATIC if place == "log" else Sender.USER)
    if place == "packed":
        do.optimise.do(vault)
    assert holds(vault, OWN) and holds(vault, b"swordfish") and rig.bytes_of(vault.folder).count(SHARED) <= 2
    do.purge("s").do(vault)
    assert not holds(vault, OWN) and not holds(vault, b"swordfish")
    assert restored(vault, "t") == KEPT and attached(vault, "t") == [SHARED]
    sources.pipe(vault, GONE, Sender.AUTOMATIC)
    assert not holds(vault, OWN) and not holds(vault, b"swordfish")
    do.purge("t").do(vault)
    assert not holds(vault, SHARED) and not list(vault.folder.glob("*.org"))


@pytest.mark.parametrize("kind", [Kind.BLOCK, Kind.TABLE])
def test_a_purge_waits_for_a_repair_and_then_takes_what_was_set_aside(kind, vault):
    sources.pipe(vault, GONE)
    rig.harm(next(vault.folder.glob("*.org")), kind)
    vault = rig.opened(vault.folder)
    with pytest.raises(Damaged, match="cryo repair"):
        do.purge("s").do(vault)
    assert repair.repair_store(vault, UNATTENDED).set_aside
    do.maintain.do(vault)
    assert not do.seen_in(vault) and not holds(vault, OWN) and not list(vault.folder.glob("*.damaged"))


@pytest.mark.parametrize("first", ["the purge", "the longer copy"])
def test_a_purge_elsewhere_leaves_only_the_rows_that_it_never_saw(first, vault, other):
    later = pictured(2, "Only on the other machine", picture("later"))
    sources.pipe(vault, GONE)
    sources.pipe(other, [*GONE, later])
    do.purge("s").do(vault)
    for pair in [(other, vault), (vault, other)][:: 1 if first == "the purge" else -1]:
        rig.merge(*pair)
    for one in (vault, other):
        assert restored(one) == [later] and attached(one) == [picture("later")]
        assert not holds(one, OWN) and not holds(one, b"swordfish")


def test_purged_rows_stay_away_once_the_cleaned_file_is_added(vault, other, home):
    def back_up():
        backup.back_up(vault, home / "backup", UNATTENDED, disk=FaultyDisk(home / "backup"))

    sources.pipe(vault, GONE)
    rig.merge(other, vault)
    back_up()
    do.purge("s").do(vault)
    sources.pipe(vault, GONE[::2])
    back_up()
    rig.merge(vault, other)
    rig.merge(other, vault)
    for folder in (vault.folder, other.folder, home / "backup"):
        assert not rig.places_holding(folder, "swordfish")
    assert restored(vault) == restored(other) == GONE[::2]


def test_a_rebuild_leaves_the_original_as_the_file_now_is(vault, path):
    add(vault, path, [GONE[0], note("swordfish"), pictured(1, "swordfish", OWN), note("swordfish")])
    sources.write(path, rows := [GONE[0], note("herring")])
    surplus = rebuild.find_surplus(vault.reader(), path, "s", Options())
    assert rebuild.rebuild_from_sources(vault, path, "s", Options(), surplus, UNATTENDED)[1]
    assert restored(vault) == rows and attached(vault) == [SHARED]
    assert not holds(vault, OWN) and not holds(vault, b"swordfish")


def test_a_deleted_conversation_gives_and_takes_no_rows_until_it_is_back(vault, path):
    append(vault, path, GONE)
    do.delete("s").do(vault)
    append(vault, path, [note("meanwhile"), row(2, "A third prompt")])
    assert not files_of(vault.reader(), "cs") and not holds(vault, b"meanwhile")
    do.undelete("s").do(vault)
    append(vault, path, [note("afterwards")])
    assert restored(vault) == sources.parsed(path.read_bytes())


def test_an_ai_client_neither_reads_nor_writes_originals(vault):
    sources.pipe(vault, GONE)
    for read, name in ((files_of, "cs"), (attachments_of, "s")):
        with pytest.raises(Refused, match="cannot be masked"):
            read(vault.reader(audience=AI_CLIENT), name)
    assert sources.pipe(vault, KEPT, Sender.AI_CLIENT).new
    sources.pipe(vault, [*GONE, note("planted"), row(2, "Planted")], Sender.AI_CLIENT)
    assert not restored(vault, "t") and not attached(vault, "t") and restored(vault) == GONE
    do.private("s").do(vault)
    assert restored(vault) == GONE
