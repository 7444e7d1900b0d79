"""Dense packing puts conversations on one subject side by side."""

import itertools
import random

import pytest

from cryo_daemon.index import doc_reordering
from cryo_daemon.store.memtable import MemoryPart
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.records import Delta, Entry, HeadRecord
from cryo_daemon.vault.admin import maintenance
from cryo_daemon.vault.write import add
from cryo_protocol.sessions import Message, Session
from tests.store import rig


def test_shuffled_subjects_come_together_and_nothing_changes(home):
    choose = random.Random(1)

    def text(subject):
        return " ".join(f"{choose.choice([subject, 'any'])}{choose.randrange(60)}" for _ in range(40))

    subjects = choose.sample(["kiln", "moss", "tide", "wool"] * 32, 128)
    vault = rig.opened(home / "db")
    add.add_sessions(
        vault, [Session(f"{one}{n}", messages=[Message("user", text(one))]) for n, one in enumerate(subjects)]
    )
    before = rig.exported(vault)
    maintenance.optimise_store(vault, None)
    [segment] = vault.snapshot.segments
    # As they arrived, the subject changes about 95 times.
    assert len(list(itertools.groupby(key[1:5] for key in segment.table.keys))) < 20
    assert rig.exported(vault) == before
    vault.close()


@pytest.mark.parametrize("count", [0, 1, 7, 8, 33])
def test_every_conversation_gets_a_rank_of_its_own_with_or_without_shared_words(count):
    for said in ("only{}", "same", ""):
        deltas = [Delta(f"c{n}", HeadRecord(1, 1, 1, 1), 1, [Entry(0, said.format(n))]) for n in range(count)]
        memory = Delta("mfact", HeadRecord(1, 1, 1, 1), 1, [Entry(0, "same")])
        first, *others = doc_reordering.ranks(
            [MemoryPart([memory, *deltas], ConversationNumbers())], lambda: None
        ).tolist()
        assert all(rank < first for rank in others) if said else first == 0
        assert sorted(others) == (list(range(count)) if said else [0] * count)
