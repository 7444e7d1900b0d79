"""A purged message leaves the messages and the original, and nothing that arrives later brings it back."""

import base64
import json

import pytest

from cryo_daemon.ingest import registry
from cryo_daemon.ingest.findings import Options
from cryo_daemon.store.marks import MARKER
from cryo_daemon.store.originals.lookup import Originals
from cryo_daemon.vault.admin import backup, maintenance, verify
from cryo_daemon.vault.core.addresses import Address
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import messages
from cryo_daemon.vault.delete.delete import WITH_DELETED
from cryo_daemon.vault.originals.attachments import attachments_of
from cryo_daemon.vault.originals.reread import reread_sessions
from cryo_daemon.vault.originals.stored_files import files_of
from cryo_daemon.vault.query.export import export_sessions
from cryo_daemon.vault.rewrite import compaction, erasure
from cryo_daemon.vault.write.import_path import import_path
from cryo_protocol.errors import Refused, StoreFailure
from cryo_protocol.sessions import Marks
from tests.store import model as do
from tests.store import rig
from tests.store.faulty import FaultyDisk
from tests.vault.importing.transcripts import append, call, found, result, row, save, thread

PROMPT = "My wombat is called Gerald, and he has been\nliving under the porch since the spring of last year."
OUTPUT = "wombat burrow at the north fence\nwombat droppings by the gate"
PICTURE = b"\x89PNG\r\n\x1a\n\0\0\0\r" + b"wombat" * 20


def with_fields(line, **fields):
    return json.dumps(json.loads(line) | fields) + "\n"


def transcript(session="live"):
    image = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(PICTURE).decode()}
    thought = {"type": "thinking", "thinking": "So there is a wombat.", "signature": "E" * 120}
    rows = [
        row(1, [{"type": "text", "text": PROMPT}, {"type": "image", "source": image}]),
        json.dumps({"type": "last-prompt", "lastPrompt": " ".join(PROMPT.split())[:70] + "…"}) + "\n",
        row(2, [thought], role="assistant"),
        call(3, "grep wombat garden.txt"),
        json.dumps({"type": "progress", "parentToolUseID": "call-1", "data": {"output": "wombat bur"}})
        + "\n",
        with_fields(result(4, OUTPUT), toolUseResult={"lines": [f"+{OUTPUT[:20]}"], "stdout": OUTPUT + "\n"}),
        row(5, "He is healthy, as far as I can tell.", role="assistant"),
    ]
    return [with_fields(line, sessionId=session, cwd="/home/me/garden") for line in rows]


def add(vault, path):
    assert not import_path(vault, path, path.name, Options(), UNATTENDED).tally.problems


def choose(vault, id, first, last=None):
    return messages.select_messages(vault.reader(audience=WITH_DELETED), [Address(id, first, last or first)])


def purge(vault, id, first, last=None):
    messages.purge_messages(vault, choose(vault, id, first, last), UNATTENDED)


def restored(vault, id):
    [file] = files_of(vault.reader(), "c" + id)
    return b"".join(file.content()).decode()


def rows_of(text):
    return list(map(json.loads, text.splitlines()))


def traces(vault, word="wombat"):
    """Every place that holds the word, however it is packed."""
    vault.store.flush()
    originals = Originals(vault.snapshot.originals_files, vault.snapshot.memtable.originals)
    chunks = [
        one.load()
        for key in vault.snapshot.catalog.keys(vault.snapshot.catalog.exists)
        for one in originals.of_conversation(key)
    ]
    rows = [one.text for chunk in chunks for one in chunk.rows]
    blobs = [file.blob(hash) for file in originals.files for hash in file.table.stored.blobs]
    return rig.places_holding(vault.folder, word) + [data for data in rows + blobs if word.encode() in data]


@pytest.fixture
def vault(home):
    vault = rig.opened(home / "db")
    add(vault, append(home / "live.jsonl", *transcript()))
    assert vault.reader().numbers("live", hidden=True) == [1, 2, 3, 4, 5] and traces(vault)
    return vault


def test_a_purged_transcript_keeps_its_rows_its_links_and_its_other_addresses(vault, home):
    purge(vault, "live", 1, 4)
    assert not traces(vault) and not attachments_of(vault.reader(), "live")
    assert vault.reader().numbers("live", hidden=True) == [5] and vault.reader().summary("live").title is None
    rows, before = (
        [json.loads(line) for line in lines] for lines in (restored(vault, "live").splitlines(), transcript())
    )
    for name in ("type", "uuid", "sessionId", "cwd", "timestamp"):
        assert [one.get(name) for one in rows] == [one.get(name) for one in before]
    marker = {"type": "text", "text": MARKER}
    assert [one["message"]["content"] for one in rows if "message" in one] == [
        [marker, marker],
        [marker],
        [{"type": "tool_use", "id": "call-1", "name": "Bash", "input": {"text": MARKER}}],
        [{"type": "tool_result", "tool_use_id": "call-1", "content": MARKER}],
        "He is healthy, as far as I can tell.",
    ]
    assert verify.verify_store(vault, UNATTENDED).is_sound
    with pytest.raises(Refused, match="live#1 was purged"):
        messages.undelete_messages(vault, choose(vault, "live", 1))


def test_purging_a_result_leaves_every_other_row_as_it_was(vault):
    purge(vault, "live", 4)
    pairs = zip(restored(vault, "live").splitlines(), transcript(), strict=True)
    assert [at for at, (new, old) in enumerate(pairs) if json.loads(new) != json.loads(old)] == [4, 5]
    assert not traces(vault, "wombat bur")


@pytest.mark.parametrize("way", ["grown", "copied", "restored", "reread", "renumbered", "merged", "forked"])
def test_nothing_brings_a_purged_message_back(vault, home, way, monkeypatch):
    other = rig.opened(home / "other")
    add(other, home / "live.jsonl")
    purge(vault, "live", 1, 4)
    later = [transcript()[1], row(9, "And the quokka?")]
    if way == "grown":
        add(vault, append(home / "live.jsonl", *later))
    elif way == "copied":  # Every row is new, since the first differs.
        add(vault, append(home / "copy.jsonl", transcript()[1], *transcript(), *later))
    elif way == "restored":
        add(vault, append(home / "back.jsonl", restored(vault, "live"), later[1]))
    elif way == "reread":
        monkeypatch.setattr(type(registry.importer_named("claude-code")), "version", 99)
        assert not reread_sessions(vault, ["live"], UNATTENDED).tally.problems
    elif way == "renumbered":
        add(
            vault,
            append(home / "new.jsonl", *(line.replace('"u1"', '"v1"') for line in transcript()), *later),
        )
    elif way == "merged":
        add(other, append(home / "copy.jsonl", transcript()[1], *transcript(), *later))
        rig.merge(vault, other)
        rig.merge(other, vault)
        assert not traces(other)
    else:
        add(vault, append(home / "fork.jsonl", *transcript("fork"), row(9, "A fork's own prompt", "fork")))
        assert thread(vault, "fork") == ["A fork's own prompt"]
    assert not traces(vault)
    grew = way not in ("reread", "forked")
    assert thread(vault, "live") == ["He is healthy, as far as I can tell.", *["And the quokka?"] * grew]


def test_a_forks_copies_go_with_the_message(vault, home):
    add(vault, append(home / "fork.jsonl", *transcript("fork"), row(9, "A fork's own prompt", "fork")))
    assert [(one.address, one.is_copy) for one in choose(vault, "live", 1)] == [
        ("live#1", False),
        ("fork#1", True),
    ]
    purge(vault, "live", 1, 4)
    assert not traces(vault)


def test_a_deleted_message_is_in_no_read_until_it_is_brought_back(vault):
    before = restored(vault, "live"), vault.reader().session("live")
    messages.delete_messages(vault, choose(vault, "live", 1, 4))
    assert "wombat" not in restored(vault, "live") + repr(vault.reader().session("live").messages)
    assert not attachments_of(vault.reader(), "live")
    assert not any(found(vault, "droppings", mode) for mode in ("auto", "exact", "regex"))
    assert vault.reader().summary("live").message_count == 1
    reread_sessions(vault, ["live"], UNATTENDED)
    messages.undelete_messages(vault, choose(vault, "live", 1, 4))
    assert (restored(vault, "live"), vault.reader().session("live")) == before
    assert found(vault, "droppings") == ["live"] and attachments_of(vault.reader(), "live")


def test_maintenance_finishes_an_interrupted_purge(vault, monkeypatch):
    def full(*_):
        raise StoreFailure("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(compaction, "replace_segments", full)
        with pytest.raises(StoreFailure, match="may still be on the disk"):
            purge(vault, "live", 1, 4)
    assert traces(vault) and "wombat" not in restored(vault, "live") and not found(vault, "wombat")
    maintenance.maintain(vault, UNATTENDED)
    assert not traces(vault) and not erasure.unfinished(vault.snapshot)


def test_the_next_backup_drops_a_purged_message_without_being_forced(vault, home):
    backup.back_up(vault, home / "copy", UNATTENDED, disk=FaultyDisk(home / "copy"))
    purge(vault, "live", 1, 4)
    backup.back_up(vault, home / "copy", UNATTENDED, disk=FaultyDisk(home / "copy"))
    assert not traces(rig.opened(home / "copy"))


def chatgpt(path, *texts, **fields):
    mapping = {}
    for at, text in enumerate(texts):
        message = {
            "id": f"message-{at}",
            "author": {"role": "assistant" if at % 2 else "user"},
            "create_time": 100 + at,
            "content": {"content_type": "text", "parts": [text]},
            "metadata": {"search_queries": [text.split()[-1] + " facts"]},
        }
        parent = f"message-{at - 1}" if at else None
        mapping[f"message-{at}"] = {"id": f"message-{at}", "parent": parent, "message": message}
    conversation = {"id": "gpt", "title": "Pets", "update_time": len(texts), "mapping": mapping}
    return save(path, [conversation | {"current_node": f"message-{len(texts) - 1}"} | fields])


@pytest.mark.parametrize(("first", "again"), [("wombat", "wombat"), ("It is a wombat", "It is a big wombat")])
def test_a_newer_export_brings_back_neither_the_text_nor_what_stood_beside_it(home, first, again):
    vault = rig.opened(home / "db")
    add(vault, chatgpt(home / "a.json", "What is this?", first))
    purge(vault, "gpt", 2)
    add(vault, chatgpt(home / "b.json", "What is this?", again, "Is it a quokka"))
    assert not traces(vault) and thread(vault, "gpt") == ["What is this?", "Is it a quokka"]
    nodes = json.loads(restored(vault, "gpt"))["mapping"].values()
    assert [node["message"]["content"]["parts"] for node in nodes] == [
        ["What is this?"],
        [MARKER],
        ["Is it a quokka"],
    ]
    assert "quokka facts" in restored(vault, "gpt")


def test_chatgpts_star_carries_over_until_the_user_takes_it_away(home):
    vault = rig.opened(home / "db")
    add(vault, chatgpt(home / "a.json", "What is this?", is_starred=True))
    assert vault.reader().summary("gpt").marks == Marks(starred=True)
    do.star("gpt", False).do(vault)
    add(vault, chatgpt(home / "b.json", "What is this?", "A quokka", is_starred=True))
    assert vault.reader().summary("gpt").marks is None


@pytest.mark.parametrize("undeleted_first", [False, True])
def test_a_restored_transcript_does_not_put_its_markers_in_the_place_of_messages(
    vault, home, undeleted_first
):
    title, said = vault.reader().header("live").title, thread(vault, "live")
    messages.delete_messages(vault, choose(vault, "live", 1, 5))
    (home / "back").mkdir()
    resumed = append(home / "back/live.jsonl", restored(vault, "live"), row(6, "And in winter?"))
    assert MARKER in resumed.read_text()
    if undeleted_first:
        messages.undelete_messages(vault, choose(vault, "live", 1, 5))
    add(vault, resumed)
    messages.undelete_messages(vault, choose(vault, "live", 1, 5))
    assert thread(vault, "live") == [*said, "And in winter?"]
    assert vault.reader().header("live").title == title
    assert vault.reader().numbers("live", hidden=True, branches=True) == [1, 2, 3, 4, 5, 6]
    assert rows_of(restored(vault, "live")) == rows_of("".join([*transcript(), row(6, "And in winter?")]))


def test_an_export_keeps_a_purged_message_out_of_another_store(vault, home):
    for number in (1, 2, 3, 4):
        purge(vault, "live", number)
    with (home / "export.jsonl").open("wb") as file:
        export_sessions(vault.reader(), ["live"], file.write)
    fresh, older = rig.opened(home / "fresh"), rig.opened(home / "older")
    for name in ("export.jsonl", "live.jsonl"):
        add(fresh, home / name)
    assert not traces(fresh) and thread(fresh, "live") == thread(vault, "live")

    for name in ("live.jsonl", "export.jsonl"):
        add(older, home / name)
    assert thread(older, "live") == thread(vault, "live")
    messages.undelete_messages(older, choose(older, "live", 1))
    assert PROMPT in thread(older, "live")[0]
