import bz2
import gzip
import json
import lzma

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cryo_daemon.ingest.findings import Failed, Opened, Options, Unrecognised
from cryo_daemon.ingest.native import to_native
from cryo_daemon.ingest.reading import read_path
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import LATEST_TIME, ROLES, Message, Session, ToolCall, ToolOutput
from tests.ingest.support import lines, native, one, only, piped, sessions, shown, texts


def test_only_a_lone_object_is_single():
    a, b = native("a", "one"), native("b", "two")
    for given_input, single, count in ((a, True, 1), ([a], False, 1), (lines(a, b), False, 2)):
        findings = piped(given_input)
        assert only(Opened, findings) == [findings[0]] == [Opened("input", "native", single)]
        assert len(sessions(findings)) == count


def test_other_keys_become_metadata_and_fill_the_fields_that_they_mean():
    extra = {"type": "x", "session_id": "y", "metadata": {"a": 1}, "updated_at": 9, "project": "kiln"}
    said = {"hidden": True, "timestamp": "2024-01-01T00:00:00Z", "model": "m"}
    session = one(piped({"title": "", **extra, "messages": [{"role": "user", "content": "hi", **said}]}))
    assert (session.id, session.title, session.updated_at, session.project) == ("", "", 9, "kiln")
    assert (json.loads(session.metadata_json), session.importer, session.source) == (extra, None, None)
    (message,) = session.messages
    assert (message.hidden, message.created_at, message.model) == (True, 1704067200, "m")
    assert json.loads(message.metadata_json) == said


def test_messages_as_other_programs_write_them():
    call = {"id": "c", "type": "function", "function": {"name": "ls", "arguments": {"all": True}}}
    parts = [
        {"type": "text", "text": "a"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}},
    ]
    messages = [
        {"role": "Human", "content": parts},
        {"role": "developer", "content": "half \ud83d"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    session = one(piped({"messages": messages}))
    assert shown(session) == [("user", "a\n\n[image]"), ("system", "half \ufffd"), ("model", "")]
    assert session.messages[2].tool_calls == [ToolCall("ls", '{"all":true}', "c")]


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        (1700000000.9, 1700000000),
        (1700000000000, 1700000000),
        ("2023-11-14T23:13:20+01:00", 1700000000),
        ("1700000000", 1700000000),
        (0, 0),
        ("soon", None),
        (-1, None),
        (1e300, None),
        (10**30, None),
        (True, None),
    ],
)
def test_times(written, seconds):
    assert one(piped({"created_at": written, "messages": []})).created_at == seconds


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("{}", "needs"),
        ('[{"role": "user", "content": "x"}]', "bare messages"),
        ("", "empty"),
        ("hello", "no known format.*markdown-folder"),
        ("CRYODAT1", "cryo merge"),
        ("```json\n{}\n```", "code fence"),
        ("{oops", "line 1, column 2"),
        ("[1, 2]", "no known format"),
        ('{"type": "finalize", "session_id": "s"}', "--stream"),
        ("[" * 100_000, "nested too deep"),
    ],
)
def test_what_is_no_session_is_refused_with_its_cause(written, cause):
    with pytest.raises(Unrecognised, match=f"^Failed to parse input: input: .*{cause}"):
        piped(written)


def test_a_lone_bad_session_fails_the_whole_input():
    with pytest.raises(BadInput, match=r'^Failed to parse input: input: .*message 1: its "role"'):
        piped({"messages": [{"role": "narrator", "content": "x"}]})


def test_a_bad_element_fails_alone():
    findings = piped([7, native("a", "x"), {"id": "b", "messages": [{"role": "user"}]}, native("c", "y")])
    assert [session.id for session in sessions(findings)] == ["a", "c"]
    assert only(Failed, findings) == [
        Failed("input, line 1, element 1", "it is not a JSON object"),
        Failed("input, line 1, element 3 (id b)", 'message 1: it has no "content"'),
    ]


def test_a_piped_session_needs_no_messages():
    assert one(piped({"id": "e", "title": "Empty"})) == Session("e", "Empty")


def test_messages_far_into_a_piped_object_are_found():
    assert texts(one(piped({"notes": "n" * 400_000} | native("a", "late")))) == ["late"]


def test_the_exported_line_has_the_keys_of_0_2_first():
    session = Session("a", messages=[Message("user", "é", hidden=True, number=4)], project="p")
    assert to_native(session).decode() == (
        '{"id":"a","title":null,"source":null,"model":null,"created_at":null,"metadata_json":"","messages":'
        '[{"role":"user","content":"é","tool_calls":null,"tool_outputs":null,"id":null,"parent_id":null,'
        '"metadata_json":"","hidden":true}],"project":"p"}'
    )


words = st.text(max_size=6)
maybe = st.none() | words
times = st.none() | st.integers(0, LATEST_TIME)
stored_metadata = st.sampled_from(["", '{ "title": 1 }'])
calls = st.none() | st.lists(st.builds(ToolCall, words, words, maybe), max_size=2)
outputs = st.none() | st.lists(st.builds(ToolOutput, tool_call_id=maybe, content=words), max_size=2)
messages = st.builds(
    Message,
    st.sampled_from(ROLES),
    words,
    calls,
    outputs,
    maybe,
    maybe,
    stored_metadata,
    times,
    maybe,
    maybe,
    st.booleans(),
    key=st.sampled_from([None, "0a1b"]),
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.builds(
        Session,
        words,
        maybe,
        maybe,
        maybe,
        times,
        stored_metadata,
        st.lists(messages, max_size=3),
        times,
        maybe,
        maybe,
        maybe,
        st.booleans(),
    )
)
def test_an_exported_session_comes_back_equal(session):
    if session.messages:
        session.messages.append(Message("model", "retry", branch=True, follows=0))
    assert one(piped(to_native(session))) == session


def test_a_branch_must_follow_an_earlier_message():
    line = to_native(Session("a", messages=[Message("user", "x", branch=True, follows=0)]))
    with pytest.raises(BadInput, match="follows"):
        piped(line)


@pytest.mark.parametrize(("packer", "name"), [(gzip, "gzip"), (lzma, "xz"), (bz2, "bzip2")])
def test_another_packing_is_named(packer, name, tmp_path):
    (path := tmp_path / "export").write_bytes(packer.compress(b'{"messages": []}'))
    with pytest.raises(Unrecognised, match=f"packed with {name}: unpack it first"):
        list(read_path(path, "export", Options()))
