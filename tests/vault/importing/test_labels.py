"""A long title, or any other long label, is cut short and its whole text is kept as a message."""

import pytest

from cryo_daemon.ingest.native import to_native
from cryo_daemon.store.copy import Copy
from cryo_daemon.vault.admin import merge
from cryo_daemon.vault.core.audience import Audience
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.write.add import add_events, add_sessions
from cryo_daemon.vault.write.labels import LABELS, MAX_LABEL_LENGTH
from cryo_protocol.sessions import Message, Session, StreamFinalize, StreamMessage, StreamStart
from tests.server.rig import chat
from tests.store import rig
from tests.vault.importing.conftest import Store
from tests.vault.importing.transcripts import KEY, add, said

LONG = "kiln notes " * 500 + "quokka"
SHORT = "kiln notes " * 92 + "kiln notes…"


def session(**labels):
    return Session("one", messages=[Message("user", "hello")], **labels)


def store_as_0_3_1_did(store, **labels):
    store.vault.commit(
        lambda transaction: transaction.add(transaction.tree("cone").merge(Copy.of(session(**labels))))
    )


def by_file(store, **labels):
    add(store, chat("one", "hello") | labels)


def by_ai_client(store, **labels):
    add(store, chat("one", "hello") | labels, client=Audience(masked=True))


def by_python_client(store, **labels):
    add_sessions(store.vault, [session(**labels)])


def by_stream(store, **labels):
    start = StreamStart(Session("one", messages=[Message("user", "ignored")], **labels))
    add_events(store.vault, [start, StreamMessage("one", Message("user", "hello")), StreamFinalize("one")])


def by_merge(store, **labels):
    folder = store.vault.folder.with_name("other")
    if not folder.exists():
        store_as_0_3_1_did(other := Store(folder), **labels)
        other.vault.close()
    merge.merge_store(store.vault, folder, UNATTENDED)


@pytest.mark.parametrize("arrive", [by_file, by_ai_client, by_python_client, by_stream, by_merge])
def test_a_long_title_is_cut_and_kept_once_however_it_arrives(store, arrive):
    arrive(store, title=LONG)
    arrive(store, title=LONG)
    assert add(store, to_native(store.vault.reader().session("one"))).failed == 0
    assert store.vault.reader().session("one").title == SHORT and len(SHORT) <= MAX_LABEL_LENGTH
    assert said(store.vault) == {"one": ["hello", LONG]}
    assert [message.content for message in store.vault.reader().messages("one")] == ["hello"]


@pytest.mark.parametrize("name", LABELS)
def test_every_label_has_the_limit(store, name):
    by_python_client(store, **{name: "a" * MAX_LABEL_LENGTH})
    assert said(store.vault) == {"one": ["hello"]}
    by_python_client(store, **{name: LONG}, updated_at=5)
    assert getattr(store.vault.reader().session("one"), name) == SHORT
    assert said(store.vault) == {"one": ["hello", LONG]}


@pytest.mark.parametrize("title", [f"{LONG} {n}" for n in range(6)], ids=range(6))
def test_a_title_stored_by_an_earlier_release_is_cut_when_it_is_added_again(store, title):
    store_as_0_3_1_did(store, title=title)
    by_python_client(store, title=title)
    assert store.vault.reader().session("one").title == SHORT
    assert said(store.vault) == {"one": ["hello", title]}


@pytest.mark.parametrize("filler", ["a ", "東", "a="])
def test_a_key_at_the_cut_is_masked_and_redacted_whole(store, filler):
    title = (filler * MAX_LABEL_LENGTH)[: MAX_LABEL_LENGTH - 24] + f"{KEY} {LONG}"
    by_file(store, title=title)
    masked = store.vault.reader(audience=Audience(masked=True)).session("one")
    assert KEY[:8] not in repr(masked)
    store.configure("[privacy.redact]\nnative = true\n")
    by_file(store, title=title)
    assert said(store.vault) == {"one": ["hello", title.replace(KEY, "[redacted:github-token]")]}
    assert not rig.places_holding(store.vault.folder, KEY[:12])


def test_redaction_does_not_push_a_title_over_the_limit(store):
    store.configure("[privacy.redact]\nnative = true\n")
    by_file(store, title="PASSWORD=Ot7er! " * (MAX_LABEL_LENGTH // 16))
    stored = store.vault.reader().session("one")
    assert len(stored.title) > MAX_LABEL_LENGTH
    assert add(store, to_native(stored)).unchanged == 1 and said(store.vault) == {"one": ["hello"]}
