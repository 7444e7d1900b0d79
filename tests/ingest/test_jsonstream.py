import io
import json
import random
import tracemalloc

import pytest

from cryo_daemon.ingest import jsonstream, limits
from cryo_daemon.ingest.jsonstream import JsonStream
from cryo_protocol.errors import BadInput


def elements(data, within=()):
    values = JsonStream(io.BytesIO(data)).elements(within)
    return [str(value) if isinstance(value, BadInput) else value for value in values]


def random_value(rng, depth=0):
    if depth < 3 and rng.random() < 0.6:
        inner = [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
        return rng.choice([inner, {f"k{i}": value for i, value in enumerate(inner)}])
    return rng.choice([None, True, -12.5e-30, 1234567, 'é😀\\"]}\n' * rng.randrange(9), 1.5])


@pytest.mark.parametrize("chunk", [1, 2, 5, 64])
def test_any_cutting_gives_the_same_elements(monkeypatch, chunk):
    monkeypatch.setattr(jsonstream, "_CHUNK", chunk)
    rng = random.Random(chunk)
    for _ in range(60):
        values = [random_value(rng) for _ in range(rng.randrange(6))]
        style = {"ensure_ascii": rng.random() < 0.5, "indent": rng.choice([None, 1])}
        assert elements(json.dumps(values, **style).encode()) == values
        wrapped = {"before": random_value(rng), "chats": {"list": values}, "after": 1}
        assert elements(json.dumps(wrapped, **style).encode(), ("chats", "list")) == values


@pytest.mark.parametrize("chunk", [3, 1 << 20])
@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (b'{"a": nope, "b": "]"}', "not valid JSON"),
        (b'{"a": "caf\xe9"}', "UTF-8"),
        # From Python 3.14, only the size of the stack limits the depth.
        pytest.param(b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "too deep", id="deep"),
        (b'{"a":' + b"9" * 5000 + b"}", "digits"),
    ],
)
def test_a_broken_element_spares_the_next(monkeypatch, chunk, broken, cause):
    monkeypatch.setattr(jsonstream, "_CHUNK", chunk)
    for data in (b'[{"n":1}, %s, {"n":2}]' % broken, b'{"n":1}\n%s\n{"n":2}\n' % broken):
        first, fault, last = elements(data)
        assert (first, last) == ({"n": 1}, {"n": 2})
        assert cause in fault


ODD_MEMBERS = [
    *(
        "1",
        "-0",
        "-0.0",
        "1e-400",
        "1e400",
        "NaN",
        "0.30000000000000004",
        "1E2",
        "9" * 30,
        "-" + "9" * 19,
        "nope",
    ),
    *(
        '"é😀"',
        r'"\ud83d\ude00"',
        r'"\ud83d"',
        r'"\u0000"',
        '"\udce9"',
        r'"}, {\"id\": "',
        '{"a": 1, "a": 2}',
    ),
    *('[{"id": 1}, {"id": 2}]', '[{"id":1},{"id":2}]'),
]


@pytest.mark.parametrize("gap", ["", " "])
def test_elements_that_are_parsed_in_runs_are_the_same_as_one_by_one(monkeypatch, gap):
    def read(data, run_length):
        monkeypatch.setattr(jsonstream, "_RUN_LENGTH", run_length)
        stream = JsonStream(io.BytesIO(data))
        return [
            (str(value) if isinstance(value, BadInput) else stream.compact or repr(value), stream.place())
            for value in stream.elements()
        ]

    alone, decode, rng = [], jsonstream.decode_at, random.Random(7)
    monkeypatch.setattr(jsonstream, "decode_at", lambda *given: alone.append(1) or decode(*given))
    monkeypatch.setattr(jsonstream, "_CHUNK", 400)
    spared = 0
    for odd in ODD_MEMBERS * 5:
        members = [odd if rng.random() < 0.2 else str(n) for n in range(40)]
        array = "[" + f",{gap}".join(f'{{"id":{gap}{member}}}' for member in members) + "]"
        data = (array + rng.choice(["", "\n", " "]) + array).encode(errors="surrogateescape")
        alone.clear()
        expected, calls = read(data, 0), len(alone)
        assert read(data, 100) == expected and len(expected) == 80
        spared += 2 * calls - len(alone)
    assert spared > 1000


def test_places_count_lines_across_chunks(monkeypatch):
    monkeypatch.setattr(jsonstream, "_CHUNK", 4)
    stream = JsonStream(io.BytesIO(b'[\n{"a":\n1},\n\n{}\n]'))
    assert [stream.place() for _ in stream.elements()] == ["line 2, element 1", "line 5, element 2"]


@pytest.mark.parametrize("data", [b'[{"a":1},{"a":"x', b'[{"a":1},', b'[{"a":1}'])
def test_a_cut_array_gives_what_it_has_and_then_fails(data):
    values = JsonStream(io.BytesIO(data)).elements()
    assert next(values) == {"a": 1}
    with pytest.raises(BadInput, match=r"cut short|incomplete"):
        next(values)


def test_a_huge_element_is_parsed_only_a_few_times(monkeypatch):
    parsed = []
    decode = jsonstream.decode_at
    monkeypatch.setattr(jsonstream, "_CHUNK", 100)
    monkeypatch.setattr(
        jsonstream, "decode_at", lambda text, at: parsed.append(len(text)) or decode(text, at)
    )
    assert elements(b'["%s"]' % (b"x" * 1_000_000)) == ["x" * 1_000_000]
    assert sum(parsed) < 4_000_000


def test_an_element_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "ELEMENT", 2 * limits.MB)
    with pytest.raises(BadInput, match="over the limit"):
        elements(b'["%s"]' % (b"x" * 5 * limits.MB))


def test_memory_does_not_grow_with_the_array():
    stream = io.BytesIO(json.dumps([{"text": "x" * 10_000}] * 3000).encode())
    tracemalloc.start()
    try:
        assert sum(1 for _ in JsonStream(stream).elements()) == 3000
        assert tracemalloc.get_traced_memory()[1] < 8 * limits.MB
    finally:
        tracemalloc.stop()
