"""A purge rewrites a large dense segment at a quick level, and it is packed again later."""

import pytest

from cryo_daemon.store import dictionary
from cryo_daemon.vault.admin import maintenance
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.rewrite import scrub
from tests.store import rig


def when_quiet(vault):
    (vault.folder / "config.toml").write_text("[store]\npack_after_seconds = 0\npack_on_battery = true")
    assert maintenance.maintain(vault, UNATTENDED) is None


@pytest.mark.parametrize("pack", [when_quiet, lambda vault: maintenance.optimise_store(vault, 8)])
def test_the_text_is_gone_at_once_and_the_segment_is_packed_later(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(dictionary, "_MIN_BYTES", 1)
    monkeypatch.setattr(scrub, "_PACKED_AT_ONCE_BYTES", 100_000)
    vault, common = rig.opened(tmp_path), rig.noise("common", 6000)
    secret = rig.noise("secret", 3000).replace(" ", " xylophonist ")
    others = [rig.chat(f"id{n}", f"{n} {common}", rig.noise(n, 2000)) for n in range(60)]
    rig.import_all(vault, [*others, rig.chat("secret", *(f"{n} {secret}" for n in range(20)))])
    maintenance.optimise_store(vault, 8)
    assert any("dictionary" in place for place in rig.places_holding(tmp_path, "xylophonist"))
    expected = {id: found for id, found in rig.exported(vault).items() if id != "secret"}

    delete.purge_sessions(vault, ["secret"], UNATTENDED)
    vault = rig.opened(tmp_path)
    [rewritten] = [segment for segment in vault.snapshot.segments if segment.origin.chunk_kb]
    assert rewritten.origin.provisional and rewritten.has_dictionary
    assert not rig.places_holding(tmp_path, "xylophonist") and rig.exported(vault) == expected

    pack(vault)
    [packed] = [segment for segment in vault.snapshot.segments if segment.origin.chunk_kb]
    assert packed.origin.is_dense and packed.origin.chunk_kb == 8
    assert rig.exported(vault) == expected
