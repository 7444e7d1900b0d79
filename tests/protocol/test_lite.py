import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from cryo_protocol import frames, lite
from cryo_protocol.version import is_newer

seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)
integers = st.integers(-(2**63), 2**64 - 1)
values = st.recursive(st.none() | st.booleans() | integers | st.text() | st.binary(), st.lists, max_leaves=20)
origins = st.builds(frames.Origin, columns=integers, utc_offset=integers)
shim_frames = st.one_of(
    st.builds(frames.Hello, protocol=integers),
    st.builds(frames.Welcome, protocol=integers),
    st.builds(frames.Run, origin=origins),
    st.builds(frames.OpenMcp, origin=origins),
    st.builds(frames.Exit, code=integers),
    st.builds(frames.Read, handle=integers, size=integers),
    st.builds(frames.Close, handle=integers),
    *(st.builds(kind, serial=integers) for kind in (frames.McpLine, frames.McpTaken, frames.McpReply)),
    *map(st.builds, (frames.Failure, frames.Output, frames.Input)),
)


def assert_same_as_msgspec(value):
    assert lite.encode(value) == msgpack.encode(value)
    assert repr(lite.decode(msgpack.encode(value))) == repr(value)


@seeded
@given(values)
def test_values_are_coded_as_msgspec_codes_them(value):
    assert_same_as_msgspec(value)


def test_every_boundary_between_two_forms():
    for bits in range(65):
        for number in (2**bits - 1, 2**bits, -(2**bits), -(2**bits) - 1):
            if -(2**63) <= number < 2**64:
                assert_same_as_msgspec(number)
    for length in (0, 15, 16, 31, 32, 255, 256, 65535, 65536):
        for item in ("x", b"x", [None]):
            assert_same_as_msgspec(item * length)


@seeded
@given(shim_frames)
def test_a_frame_is_the_list_of_its_tag_and_fields(frame):
    as_list = lite.decode(msgpack.encode(frame))
    assert as_list[0] == frame.__struct_config__.tag
    assert msgpack.decode(lite.encode(as_list), type=type(frame)) == frame


def test_the_frames_that_all_versions_share_keep_their_bytes():
    assert msgpack.encode(frames.Hello(1, "0.3.0")) == b"\x93\x00\x01\xa50.3.0"
    assert msgpack.encode(frames.Welcome(1, "0.3.0")) == b"\x93\x01\x01\xa50.3.0"
    assert msgpack.encode(frames.Failure("a", "b")) == b"\x93\x02\xa1a\xa1b"
    assert msgpack.encode(frames.Status()) == b"\x91\x03"
    assert msgpack.encode(frames.Stop()) == b"\x91\x04"
    assert msgpack.encode(frames.Reply(msgspec.Raw(b"\xc0"))) == b"\x92\x15\xc0"


def test_a_later_version_may_add_fields():
    assert msgpack.decode(lite.encode([lite.HELLO, 2, "9", "more"]), type=frames.Hello) == frames.Hello(
        2, "9"
    )


@pytest.mark.parametrize(
    ("version", "than", "expected"),
    [
        ("0.10.0", "0.9.9", True),
        ("0.3.0", "0.3.0", False),
        ("0.4.0rc1", "0.3.9", True),
        ("junk", "0.1", False),
    ],
)
def test_versions_compare_by_number(version, than, expected):
    assert is_newer(version, than) is expected
