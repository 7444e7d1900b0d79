"""The sentences that format 1's manifests hold load as typed losses, and are written back unchanged."""

import pytest
from msgspec import structs

from cryo_daemon.store import manifest
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.losses import LossKind
from tests.store import model as do
from tests.store import rig

SENTENCES = [
    ("00000004.wal is missing", LossKind.MISSING, "00000004.wal"),
    ("00000004.wal is cut short", LossKind.CUT_SHORT, "00000004.wal"),
    ("00000004.wal: bytes 50 to 90 fail their checksum", LossKind.DAMAGED, "00000004.wal"),
    ("00000007.seg: the file is cut short", LossKind.DAMAGED, "00000007.seg"),
    ("store.manifest was older than the files beside it", LossKind.OUTDATED, "store.manifest"),
    ("A repair of damaged text was interrupted", LossKind.OTHER, ""),
    ("{something} is missing", LossKind.OTHER, ""),
]


@pytest.mark.parametrize(("sentence", "kind", "file"), SENTENCES)
def test_a_recorded_sentence_loads_and_outlives_a_flush(tmp_path, sentence, kind, file):
    rig.opened(tmp_path).close()
    disk = Disk(tmp_path)
    manifest.write(disk, structs.replace(manifest.read(disk), losses=(sentence,)))
    vault = rig.opened(tmp_path)
    assert [(loss.kind, loss.file) for loss in vault.snapshot.losses] == [(kind, file)]
    assert vault.reader().damage == [sentence]
    do.add("a", "text").do(vault)
    vault.close()
    assert manifest.read(disk).losses == (sentence,)
