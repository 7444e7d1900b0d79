import io
import json

import pytest

from cryo_daemon.ingest.events import parse_event, read_events
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Session, StreamFinalize, StreamMessage, StreamStart
from tests.ingest.support import Pipe, lines

START = {"type": "session_start", "session_id": "s", "title": "T", "created_at": 5, "mood": "calm"}
SAID = {"type": "message", "session_id": "s", "message": {"role": "assistant", "content": "é\u2028😀"}}
END = {"type": "finalize", "session_id": "s"}
EVENTS = [
    StreamStart(Session("s", "T", created_at=5, metadata_json='{"mood":"calm"}')),
    StreamMessage("s", Message("model", "é\u2028😀")),
    StreamFinalize("s"),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("step", [1, 7, 4096])
def test_events_however_they_are_saved_and_cut(encoding, step):
    text = "\r\n\r\n".join(json.dumps(event, ensure_ascii=False) for event in (START, SAID, END))
    batches = read_events(io.BufferedReader(Pipe(text.encode(encoding), step)), "stdin")
    assert [event for batch in batches for event in batch] == EVENTS


def test_a_complete_line_is_given_before_more_is_read():
    first = lines(START).encode()
    pipe = Pipe(first + lines(END).encode(), len(first) + 3)
    assert next(read_events(io.BufferedReader(pipe), "stdin")) == EVENTS[:1]
    assert pipe.consumed == len(first) + 3


def test_a_bad_line_comes_after_the_events_before_it():
    batches = read_events(io.BytesIO((lines(START) + "\n{nope\n" + lines(END)).encode()), "stdin")
    assert next(batches) == EVENTS[:1]
    with pytest.raises(
        BadInput, match=r"^Failed to parse input: stdin, line 3: it is not valid JSON.*each line"
    ):
        next(batches)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("[]", "object"),
        ('{"type":"x"}', "type"),
        ('{"type":"finalize"}', "session_id"),
        (b'"\xe9"', "UTF-8"),
        ('{"type":"message","session_id":"s"}', "message"),
        pytest.param("[" * 200_000, "too deep", id="deep"),
    ],
)
def test_bad_events_name_their_cause(line, cause):
    with pytest.raises(BadInput, match=cause):
        parse_event(line)
