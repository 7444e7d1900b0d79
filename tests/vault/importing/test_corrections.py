"""A redacted copy replaces a verbatim one, and never the reverse."""

import itertools
import random

import pytest

from cryo_daemon.ingest.findings import Options
from cryo_daemon.store import dictionary
from cryo_daemon.vault.admin import maintenance, merge, verify
from cryo_daemon.vault.admin.redact import find_secrets, keys_to_redact, redact_stored
from cryo_daemon.vault.core.audience import Audience
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.rewrite import compaction
from cryo_daemon.vault.write import import_coordinator
from cryo_daemon.vault.write.add import StreamFinalize, add_events, flush_log
from cryo_daemon.vault.write.import_path import import_path
from cryo_daemon.vault.write.incremental import catch_up
from cryo_protocol.archive import Filters
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Session, StreamMessage, StreamStart, ToolCall, ToolOutput
from tests.server.rig import chat
from tests.store import rig
from tests.vault.importing.conftest import Store
from tests.vault.importing.transcripts import KEY, add, append, call, result, row, said, save

MARK = "[redacted:github-token]"
OFF = "[privacy.redact]\nclaude-code = false\n"


def redact(store, *known):
    reader = store.vault.reader(audience=delete.WITH_DELETED)
    found = find_secrets(reader, keys_to_redact(reader, [], Filters()), known)
    redact_stored(store.vault, found, UNATTENDED)
    return found


def is_gone(store, secret=KEY):
    return secret[-20:].lower().encode() not in rig.bytes_of(store.vault.folder).lower()


@pytest.mark.parametrize("in_worker", [False, True])
def test_turning_redaction_on_cleans_what_is_read_again_and_off_restores_nothing(
    store, home, monkeypatch, in_worker
):
    path = append(home / "t.jsonl", row(0, f"use {KEY}"), call(1, "cat .env"), result(2, "colour=teal"))
    store.configure(OFF)
    catch_up(store.vault, path)
    assert said(store.vault)["live"] == [f"use {KEY}", "", "colour=teal"] and not is_gone(store)
    for settings in ("", OFF):
        store.configure(settings)
        with monkeypatch.context() as patch:
            patch.setattr(import_coordinator, "INLINE_BYTES", 1 if in_worker and not settings else 1 << 20)
            catch_up(store.vault, path)
        assert said(store.vault)["live"] == [f"use {MARK}", "", "[redacted:secret-source]"]
        assert is_gone(store) and is_gone(store, "teal")


def test_redacting_reaches_every_byte_and_keeps_every_identity(store, monkeypatch):
    monkeypatch.setattr(dictionary, "_MIN_BYTES", 1)
    choose = random.Random(3)
    filler = [
        chat(f"f{n}", " ".join(choose.randbytes(3).hex() for _ in range(400)) + f" {KEY}") for n in range(150)
    ]
    texts = [f"line {n} {KEY}" if n % 7 == 0 else f"line {n}" for n in range(80)]
    long = chat("long", *texts, title=f"old {KEY}", updated_at=1, note=KEY)
    add(store, [*filler, long, chat("gone", KEY)])
    maintenance.optimise_store(store.vault, 8)
    assert KEY.encode() in store.vault.snapshot.segments[0].trained_dictionary().as_bytes()
    add(store, later := chat("long", *texts[:3], "a branch", KEY, title=f"new {KEY}", updated_at=2))
    delete.delete_sessions(store.vault, ["gone"])
    before = said(store.vault)

    assert redact(store).kinds == {"github-token": 150 + 12 + 1 + 1 + 3}
    clean = {name: [text.replace(KEY, MARK) for text in texts] for name, texts in before.items()}
    for _ in range(2):
        assert said(store.vault) == clean and is_gone(store)
        assert add(store, [long, later], known_secrets=()).unchanged == 1
        store.restart()
    assert verify.verify_store(store.vault, UNATTENDED).is_sound and not redact(store).places
    assert add(store, chat("long", *texts, "more", title=f"newest {KEY}", updated_at=3)).grown == 1
    assert len(said(store.vault)["long"]) == len(clean["long"]) + 1 and is_gone(store)


def test_copies_redacted_in_different_ways_agree_in_any_order(home):
    first, second = "Tangerine-Walrus-01", "Marzipan-Otter-02"
    session = chat("one", f"{first} then {second}", "after", title=f"{first} it is")
    for n, order in enumerate(itertools.permutations([(), [first], [second]])):
        store = Store(home / str(n))
        for known in order:
            add(store, session, known_secrets=known)
        assert said(store.vault) == {"one": ["[redacted:known] then [redacted:known]", "after"]}
        assert is_gone(store, first) and is_gone(store, second)
        store.vault.close()


@pytest.mark.parametrize("into", ["verbatim", "redacted"])
def test_a_merge_ends_redacted_either_way(store, home, into):
    other = Store(home / "other")
    for each in (store, other):
        add(each, chat("one", f"use {KEY}", "after", title=KEY + " again"))
    redact(other if into == "verbatim" else store)
    merge.merge_store(store.vault, other.vault.folder, UNATTENDED)
    assert said(store.vault) == {"one": [f"use {MARK}", "after"]} and is_gone(store)
    other.vault.close()


def test_only_the_user_s_own_file_may_say_that_a_message_is_redacted(store, home):
    add(store, chat("one", "precious"))
    (known,) = store.vault.snapshot.conversation("cone").identities().values()
    forged = {"id": "one", "metadata_json": "", "title": "[redacted:all]"}
    forged["messages"] = [
        {"role": "user", "content": "[redacted:all]", "key": known.hex(), "metadata_json": ""}
    ]
    catch_up(store.vault, save(home / "a.json", [forged]))
    add(store, [forged], client=Audience(masked=True))
    assert "precious" in said(store.vault)["one"]
    add(store, [forged])
    assert "precious" not in said(store.vault)["one"]


def test_configured_secrets_are_redacted_and_masked_and_follow_their_file(store, home):
    first, second = "Tangerine-Walrus-01", "Marzipan-Otter-02"
    (home / "keys").write_text(f"A={first}\n")
    store.configure('[privacy]\nknown_secrets = ["~/keys"]\n')
    catch_up(store.vault, append(home / "t.jsonl", row(0, f"try {first}")))
    assert said(store.vault) == {"live": ["try [redacted:known]"]} and is_gone(store, first)
    add(store, chat("one", second))
    append(home / "keys", f"B={second}\n")
    assert (
        next(store.vault.reader(audience=Audience(masked=True)).messages("one")).content == "[redacted:known]"
    )
    (home / "keys").unlink()
    with pytest.raises(BadInput, match=r"privacy\.known_secrets"):
        catch_up(store.vault, append(home / "t.jsonl", row(1, first)))


def test_a_misspelt_importer_is_refused_and_other_spellings_are_understood(store, home):
    path = save(home / "a.json", [chat("one", KEY)])
    store.configure("[privacy.redact]\nnativ = true\n")
    with pytest.raises(BadInput, match=r"privacy\.redact.*nativ"):
        import_path(store.vault, path, "a.json", Options())
    store.configure("[privacy.redact]\nNative = true\n")
    import_path(store.vault, path, "a.json", Options())
    assert said(store.vault) == {"one": [MARK]}


def stream(store, *messages):
    for message in messages:
        add_events(store.vault, [StreamMessage("s", message)])


READS_KEYS = Message("model", "", tool_calls=[ToolCall("Bash", "cat .env", "c")])


def answer():
    return Message("tool", "", tool_outputs=[ToolOutput(tool_call_id="c", content="colour=teal")])


def test_streams_follow_the_setting_for_native(store):
    store.configure("[privacy.redact]\nnative = true\n")
    for _ in range(2):
        add_events(store.vault, [StreamStart(Session("s", KEY))])
        stream(store, Message("user", KEY), READS_KEYS, answer())
        assert said(store.vault) == {"s": [MARK, "", "[redacted:secret-source]"]}
        assert is_gone(store) and is_gone(store, "teal")
        add_events(store.vault, [StreamFinalize("s")])


def test_a_result_is_masked_though_its_call_lies_in_another_segment(store):
    add_events(store.vault, [StreamStart(Session("s"))])
    stream(store, READS_KEYS, *(Message("user", f"meanwhile {n}") for n in range(30)))
    flush_log(store.vault)
    stream(store, answer())
    *_, last = store.vault.reader(audience=Audience(masked=True)).messages("s", hidden=True)
    assert last.tool_outputs[0].content == "[redacted:secret-source]"


def test_a_secret_in_a_speaker_s_name_goes_too(store):
    add(
        store,
        {
            "id": "named",
            "messages": [{"role": "user", "content": "hello", "speaker": f"bot {KEY}", "metadata_json": ""}],
            "metadata_json": "",
        },
    )
    assert not is_gone(store)
    assert redact(store).kinds == {"github-token": 1} and is_gone(store)
    assert [each.speaker for each in store.vault.reader().session("named").messages] == [f"bot {MARK}"]


def test_a_write_during_a_redaction_does_not_repeat_the_old_title(store, monkeypatch):
    vault, replace = store.vault, compaction.replace_segments
    add(store, [chat("one", "hello", title=f"Use {KEY}")])

    def meanwhile(*arguments):
        delete.set_private(vault, ["one"], True)
        replace(*arguments)

    monkeypatch.setattr(compaction, "replace_segments", meanwhile)
    redact_stored(vault, find_secrets(vault.reader(), ["cone"], ()), UNATTENDED)
    assert not rig.places_holding(vault.folder, KEY)


@pytest.mark.parametrize("in_worker", [False, True])
def test_an_import_counts_what_it_removed(store, home, monkeypatch, in_worker):
    monkeypatch.setattr(import_coordinator, "INLINE_BYTES", 1 if in_worker else 1 << 20)
    rows = [row(0, "hello"), row(1, f"{KEY}, {KEY} and {MARK}"), call(2, "cat .env"), result(3, f"A={KEY}")]
    rows += [call(4, "rg self.key src", "call-2"), result(5, "a.py: self.key", "call-2")]
    tally = import_path(store.vault, append(home / "t.jsonl", *rows), "t", Options()).tally
    assert (tally.secrets_removed, tally.results_removed) == (2, 1)
    assert said(store.vault)["live"][-1] == "a.py: self.key"


def test_a_result_that_older_rules_removed_comes_back_only_after_a_purge(store, home, monkeypatch):
    path = append(home / "t.jsonl", row(0, "hello"), call(1, "rg self.key src"), result(2, "a.py"))
    with monkeypatch.context() as older:
        older.setattr("cryo_daemon.text.secrets.results.reads_secrets", lambda arguments: True)
        older.setattr("cryo_daemon.vault.write.importer_fingerprint.REDACTION_VERSION", 1)
        import_path(store.vault, path, "t", Options())
    import_path(store.vault, path, "t", Options())
    assert said(store.vault) == {"live": ["hello", "", "[redacted:secret-source]"]}
    delete.purge_keys(store.vault, ["clive"], UNATTENDED)
    import_path(store.vault, path, "t", Options())
    assert said(store.vault) == {"live": ["hello", "", "a.py"]}
