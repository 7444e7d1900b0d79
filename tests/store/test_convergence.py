"""The order in which copies arrive, or stores merge, makes no difference; an export loses nothing."""

import copy
import io
import json
from unittest import mock

from hypothesis import example, given
from hypothesis import strategies as st
from msgspec import structs

from cryo_daemon.ingest.findings import Options
from cryo_daemon.store.copy import Copy
from cryo_daemon.store.tree import Tree
from cryo_daemon.vault.admin import backup
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.rewrite import tombstones
from cryo_daemon.vault.write import import_path
from cryo_daemon.vault.write.add import add_sessions
from cryo_daemon.vault.write.admission import Sender
from cryo_protocol.sessions import Message, Session, ToolCall, ToolOutput
from tests.originals import sources
from tests.store import model as do
from tests.store import rig
from tests.store.faulty import FaultyDisk
from tests.store.rig import merge

ids = st.sampled_from("ab")
marked_ids = st.sampled_from("abt")
times = st.none() | st.integers(1, 3)


@st.composite
def copies(draw, among="a"):
    """Few texts, so that copies overlap, fork and tie, and siblings are twins."""
    texts = st.sampled_from(["x", "y"])
    lead = draw(st.sampled_from([0, 0, 0, 63]))
    messages = [Message("user", "lead") for _ in range(lead)]
    messages += [Message("user", text) for text in draw(st.lists(texts, max_size=3))]
    for text in draw(st.lists(texts, max_size=3)):
        parents = [None, *range(len(messages))][lead:]
        messages.append(Message("user", text, branch=True, follows=draw(st.sampled_from(parents))))
    title = draw(st.sampled_from([None, "One", "Two"]))
    return Session(draw(st.sampled_from(among)), title, messages=messages, updated_at=draw(times))


@st.composite
def copies_with_ids(draw):
    """Parts of one tree at the source, whose messages have ids and times."""
    parents = [None, 0, 1, 1, 0, 4, None]
    thread = [tip := draw(st.integers(0, 6))]
    while (tip := parents[tip]) is not None:
        thread.insert(0, tip)
    messages = [
        Message("user", draw(st.sampled_from("xy")) if n == 2 else "x", id=f"m{n}", created_at=n)
        for n in thread
    ]
    return Session("a", draw(st.sampled_from([None, "One"])), messages=messages, updated_at=draw(times))


def add(vault, *sessions, sender=Sender.USER):
    tally = add_sessions(vault, copy.deepcopy(sessions), sender)
    return tally.new + tally.grown


@rig.QUICK
@given(
    st.lists(copies(), min_size=2, max_size=4) | st.lists(copies_with_ids(), min_size=2, max_size=4),
    st.data(),
)
def test_copies_give_the_same_conversation_in_any_order_and_by_any_way(sessions, data):
    with rig.vaults(2) as (one, other):
        add(one, *sessions)
        for session in data.draw(st.permutations(sessions)):
            if data.draw(st.booleans()):
                rig.import_all(other, [session])
            else:
                add(other, session)
        assert rig.exported(one) == rig.exported(other)
        steps = len(other.disk.steps)
        assert add(other, *sessions) == 0 and len(other.disk.steps) == steps


def converging(vault):
    """All that is exported, except where a branch forks once a purge may have taken its parent."""
    found = rig.exported(vault)
    for id, (line, *marks) in found.items():
        if tombstones.head_of(vault.snapshot, "c" + id).purged:
            session = json.loads(line)
            messages = session.pop("messages")
            branches = sorted(
                json.dumps(one | {"follows": None}, sort_keys=True) for one in messages if one.get("branch")
            )
            found[id] = session, [one for one in messages if not one.get("branch")], branches, marks
        found[id] += sources.restored(vault, id), sources.attached(vault, id)
    return found


def _adding(session, sender):
    return do.Operation(lambda vault: add(vault, session, sender=sender))


changes = st.one_of(
    st.builds(_adding, copies("ab"), st.sampled_from(Sender)),
    st.builds(_adding, copies_with_ids(), st.just(Sender.USER)),
    st.builds(do.stream, ids, st.sampled_from("xyz"), finalize=st.booleans()),
    st.builds(do.transcript, st.just("t"), st.integers(1, 4), watched=st.booleans()),
    *(st.builds(change, marked_ids) for change in (do.delete, do.undelete, do.purge)),
    st.builds(do.private, ids, st.booleans()),
    st.builds(do.star, ids, st.booleans()) | st.builds(do.tag, ids, st.sampled_from("pq"), st.booleans()),
    st.builds(
        lambda change, id, text: change(id, text),
        st.sampled_from([do.rename, do.note]),
        ids,
        st.sampled_from(["", "p", "q"]),
    ),
    st.builds(do.remove_message, ids, st.integers(0, 1), st.sampled_from(["delete", "undelete", "purge"])),
)
stores = st.integers(0, 2)


@rig.QUICK
@given(st.lists(st.tuples(stores, changes | stores), min_size=6, max_size=20), st.permutations(range(3)))
def test_stores_converge_whatever_happened_and_whichever_merges_first(history, order):
    with rig.vaults(3) as vaults:
        for which, event in history:
            if isinstance(event, do.Operation):
                event.do(vaults[which])
            elif event != which:
                merge(vaults[which], vaults[event])
        hub, *others = (vaults[which] for which in order)
        # Twice inwards, since a purge that arrives second can shorten the thread that had won.
        for into, other in [*((hub, other) for other in others * 2), *((other, hub) for other in others)]:
            merge(into, other)
        assert converging(others[0]) == converging(hub) == converging(others[1])
        steps = len(hub.disk.steps)
        merge(hub, others[0])
        assert len(hub.disk.steps) == steps


@rig.QUICK
@given(st.lists(st.tuples(st.integers(0, 1), changes), min_size=4, max_size=12))
def test_merging_either_way_gives_the_same(history):
    with rig.vaults(3) as (one, other, spare):
        for which, change in history:
            change.do((one, other)[which])
        spare.close()
        backup.back_up(one, spare.folder, UNATTENDED, disk=FaultyDisk(spare.folder))
        merge(one, other)
        merge(other, spare)
        assert converging(one) == converging(other)


def test_a_purge_holds_against_a_later_delete_and_a_cleaned_copy():
    with rig.vaults(2) as (laptop, desktop):
        do.add("a", "the password is swordfish").do(laptop)
        merge(desktop, laptop)
        for operation in (do.purge("a"), do.add("a", "the password is elsewhere", at=2)):
            operation.do(laptop)
        do.delete("a").do(desktop)
        merge(laptop, desktop)
        assert merge(desktop, laptop).purged == 1
        for vault in (laptop, desktop):
            assert do.holders(do.seen_in(vault), "elsewhere") == {"a"}
            assert not rig.places_holding(vault.folder, "swordfish")


def test_the_later_of_two_marks_wins_and_a_merged_purge_keeps_watchers_out():
    with rig.vaults(2) as (laptop, desktop):
        do.import_({id: ["text"] for id in "abcd"}).do(laptop)
        merge(desktop, laptop)
        history = [
            (laptop, do.delete("a")),
            (desktop, do.delete("a")),
            (desktop, do.undelete("a")),
            (desktop, do.private("b")),
            (laptop, do.delete("c")),
            (laptop, do.purge("d")),
        ]
        for vault, operation in history:
            operation.do(vault)
        merge(desktop, laptop)
        do.watched("d", "text", at=2, purged=True).do(desktop)
        marks = {id: found[1:] for id, found in rig.exported(desktop).items()}
        assert marks == {"a": (False, False), "b": (False, True), "c": (True, False)}


def test_a_merge_keeps_the_order_in_which_undated_conversations_arrived():
    with rig.vaults(2) as (laptop, desktop):
        for vault, id in ((laptop, "first"), (desktop, "second")):
            add(vault, rig.chat(id, "text"))
        merge(desktop, laptop)
        assert list(rig.exported(desktop)) == ["first", "second"]


def test_a_copy_whose_times_were_not_stored_still_wins_in_the_other_store():
    def dated(title, time):
        return Session("a", title, created_at=1, messages=[Message("user", "x", created_at=time)])

    with rig.vaults(2) as (laptop, desktop):
        add(laptop, dated("Undated", None), dated("Newest", 100))
        add(desktop, dated("Older", 50))
        merge(desktop, laptop)
        assert do.seen_in(desktop)["a"].title == "Newest"


_label = st.none() | st.text(max_size=3)
_metadata = st.sampled_from(["", '{"k":[1,"é"]}'])
_rich_messages = st.builds(
    Message,
    role=st.sampled_from(["user", "system", "model", "thought", "tool"]),
    content=st.text(max_size=5),
    tool_calls=st.none()
    | st.lists(st.builds(ToolCall, st.text(max_size=3), st.text(max_size=3), _label), max_size=2),
    tool_outputs=st.none()
    | st.lists(st.builds(ToolOutput, tool_call_id=_label, content=st.text(max_size=3)), max_size=2),
    metadata_json=_metadata,
    created_at=times,
    **dict.fromkeys(("id", "parent_id", "model", "speaker"), _label),
    **dict.fromkeys(("hidden", "echo"), st.booleans()),
)
_rich_copies = st.builds(
    Session,
    id=st.sampled_from(["a", " a", "é,\n"]),
    messages=st.lists(_rich_messages, max_size=3),
    metadata_json=_metadata,
    people=st.booleans(),
    private=st.booleans(),
    **dict.fromkeys(("title", "source", "model", "project", "parent"), _label),
    **dict.fromkeys(("created_at", "updated_at"), times),
)


@rig.QUICK
@given(st.lists(_rich_copies | copies() | copies_with_ids(), min_size=1, max_size=4))
@example(
    [
        Session(
            "a", messages=[Message("user", "x", branch=True, follows=n) for n in (None, None, None, 0, 1, 3)]
        )
    ]
)
def test_an_export_goes_back_in_whole_and_adds_nothing_to_its_own_store(sessions):
    with rig.vaults(2) as (one, other):
        # An undated session would take the date of a message that another copy brought.
        add(one, *(structs.replace(session, created_at=session.created_at or 9) for session in sessions))
        before = rig.exported(one)
        content = b"\n".join(line for line, *_ in before.values())
        for vault in (other, one):
            import_path.import_stream(vault, io.BytesIO(content), "export", Options())
            assert rig.exported(vault) == before


@rig.QUICK
@given(copies(), copies_with_ids(), st.booleans())
def test_a_new_tree_is_the_same_whether_or_not_its_messages_are_identified_at_once(first, second, extends):
    for number, message in enumerate(first.messages):
        message.id, message.hidden = f"m{number}", number % 2 == 0
    second.importer_version = 2

    def deltas():
        tree = Tree("ca")
        made = [(tree.extend if extends else tree.merge)(Copy.of(first)), tree.merge(Copy.of(second))]
        heads = [one and structs.replace(one.head, arrived=0, changed_at=0) for one in made]
        return heads, [one and one.entries for one in made], tree.thread_identities()

    assert Copy.of(first).has_plain_ids()
    lazily = deltas()
    with mock.patch.object(Copy, "has_plain_ids", lambda _: False):
        assert deltas() == lazily
