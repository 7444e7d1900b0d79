"""Random operations, restarts and power cuts: the vault always agrees with the trivial model."""

import itertools
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from cryo_daemon.vault.admin import repair, verify
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.query import listing
from cryo_protocol.archive import Filters
from tests.store import model as do
from tests.store import rig
from tests.store.faulty import laid_out

WORDS = ["ant", "bee", "cow"]
ids = st.sampled_from("abc")
transcripts = st.sampled_from("st")
# A long one crosses the number from which identities are stored rather than derived.
texts = st.builds(
    list.__add__, st.sampled_from([[], [], ["dog"] * 63]), st.lists(st.sampled_from(WORDS), max_size=4)
)
times = st.integers(1, 3)


class VaultAndModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.vault, self.model, self.purged = rig.opened(self.folder), {}, set()
        self.serial = itertools.count()

    def teardown(self):
        try:
            assert verify.verify_store(self.vault, UNATTENDED).is_sound
        finally:
            shutil.rmtree(self.folder)

    def run(self, operation):
        operation.do(self.vault)
        self.model = operation.expect(self.model)
        self.purged -= self.model.keys()

    def moment(self, time):
        return time * 1000 + next(self.serial)

    @rule(id=ids, said=texts, time=times)
    def add(self, id, said, time):
        self.run(do.add(id, *said, at=self.moment(time)))

    @rule(id=ids, said=texts, time=times)
    def watch(self, id, said, time):
        self.run(do.watched(id, *said, at=self.moment(time), purged=id in self.purged))

    @rule(copies=st.dictionaries(ids, texts, min_size=1), time=times)
    def import_(self, copies, time):
        self.run(do.import_(copies, self.moment(time)))

    @rule(id=ids, word=st.sampled_from(WORDS), finalize=st.booleans())
    def stream(self, id, word, finalize):
        self.run(do.stream(id, f"{word} {next(self.serial)}", finalize=finalize))

    @rule(id=transcripts, length=st.integers(1, 4), watched=st.booleans())
    def transcript(self, id, length, watched):
        self.run(do.transcript(id, length, watched=watched, purged=id in self.purged))

    @rule(
        id=ids | transcripts,
        mark=st.sampled_from([do.delete, do.undelete, do.private, lambda id: do.private(id, False)]),
    )
    def mark(self, id, mark):
        self.run(mark(id))

    @rule(id=ids | transcripts, word=st.sampled_from(WORDS), kind=st.integers(0, 3), is_set=st.booleans())
    def organise(self, id, word, kind, is_set):
        text = word * is_set
        self.run(
            [do.star(id, is_set), do.tag(id, word, is_set), do.rename(id, text), do.note(id, text)][kind]
        )

    @rule(id=ids, back=st.integers(0, 2), how=st.sampled_from(["delete", "undelete", "purge"]))
    def remove_message(self, id, back, how):
        self.run(do.remove_message(id, back, how))

    @rule(id=ids | transcripts)
    def purge(self, id):
        self.purged |= {id} & self.model.keys()
        self.run(do.purge(id))

    @rule(operation=st.sampled_from([do.flush, do.optimise, do.reindex, do.maintain]))
    def maintenance(self, operation):
        self.run(operation)

    @rule()
    def repair(self):
        assert repair.repair_store(self.vault, UNATTENDED).found.is_sound

    @rule(how=st.sampled_from(["stop", "kill", "power cut", "lose the manifest", "lose the indexes"]))
    def restart(self, how):
        if how == "stop":
            self.vault.close()
        disk = self.vault.disk
        if how not in ("stop", "kill"):
            lost = {"lose the manifest": ".manifest", "lose the indexes": ".idx"}.get(how, ())
            image = {name: data for name, data in disk.harshest_image().items() if not name.endswith(lost)}
            if how == "lose the manifest":  # Files that were removed must not be back as well.
                image = {name: data for name, data in image.items() if name in disk.names()}
            disk = laid_out(image, self.folder)
        self.vault = Vault.open(self.folder, disk)

    @invariant()
    def agrees(self):
        assert do.seen_in(self.vault) == self.model
        for word in WORDS:
            assert rig.hits(self.vault, word) == do.holders(self.model, word)
            tagged = {id for id, chat in self.model.items() if word in chat.tags and not chat.deleted}
            assert set(listing.select_ids(self.vault.reader(), Filters(tags=(word,)))) == tagged
        shown = [chat for chat in self.model.values() if not chat.deleted]
        stats = listing.archive_stats(self.vault.reader())
        assert stats.session_count == len(shown)
        assert stats.message_count == sum(len(chat.paths - chat.removed) for chat in shown)


TestVaultAndModel = VaultAndModel.TestCase
TestVaultAndModel.settings = settings(rig.QUICK, stateful_step_count=25, max_examples=rig.EXAMPLES // 2)
