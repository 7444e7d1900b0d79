"""Small invented files of every awkward kind. The probes in expected.json are model-labelled."""

import copy
import json
import random
from pathlib import Path

import msgspec
import pytest

from cryo_daemon.ingest import registry
from cryo_daemon.ingest.findings import Failed, Opened
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Session
from tests.ingest.support import lines, only, piped, read, sessions, shown, write

QUIRKS = Path(__file__).parent / "quirks"
EXPECTED = json.loads((QUIRKS / "expected.json").read_text("utf-8"))
UNPACKED = [name for name in EXPECTED if not name.endswith(".zip")]


@pytest.mark.parametrize("name", EXPECTED)
def test_what_shows(name):
    want, findings = EXPECTED[name], read(QUIRKS / name)
    assert {opened.importer for opened in only(Opened, findings)} == {want["format"]}
    assert not only(Failed, findings)
    assert want["conversations"] in (None, len(sessions(findings)))
    text = "\n".join(content for session in sessions(findings) for _, content in shown(session))
    assert [probe for probe in want["probes"] if probe not in text] == []
    assert [piece for piece in want.get("absent", []) if piece in text] == []
    assert [piece for piece in want.get("once", []) if text.count(piece) != 1] == []
    assert sorted(want.get("order", []), key=text.index) == want.get("order", [])


@pytest.mark.parametrize("name", UNPACKED)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_the_same(tmp_path, name, encoding):
    text = "\n" + (QUIRKS / name).read_text("utf-8")
    text = text.replace("\n", "\r\n\r\n" if name.endswith(".jsonl") else "\r\n")
    assert sessions(read(write(tmp_path, {name: text.encode(encoding)}))) == sessions(read(QUIRKS / name))


def spoiled(value, rng):
    if rng.random() < 0.04:
        return rng.choice([None, 7, -1.5, True, "", "\ud83d", [], [None], {}, {"text": 1}, [[{}]]])
    if isinstance(value, dict):
        return {key: spoiled(inner, rng) for key, inner in value.items() if rng.random() > 0.02}
    return [spoiled(inner, rng) for inner in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", [name for name in UNPACKED if ".json" in name])
def test_fields_of_the_wrong_type_never_reach_the_model(name):
    text, rng = (QUIRKS / name).read_text("utf-8"), random.Random(name)
    values = (
        [json.loads(line) for line in text.split("\n")[:-1]] if name.endswith("l") else [json.loads(text)]
    )
    checked = 0
    for _ in range(40):
        try:
            findings = piped(
                lines(*(spoiled(value, rng) for value in values)), importer=EXPECTED[name]["format"]
            )
        except BadInput:
            continue
        assert not [failed for failed in only(Failed, findings) if "unexpected" in failed.cause]
        for session in sessions(findings):
            assert msgspec.msgpack.decode(msgspec.msgpack.encode(session), type=Session) == session
            checked += 1
    assert checked > 20


def test_importers_keep_their_promise_to_leave_documents_as_they_were(monkeypatch):
    checked = set()
    for importer in (one for one in registry.importers() if not getattr(one, "changes_documents", True)):

        def convert(document, source, name=importer.name, real=importer.convert):
            before, session = copy.deepcopy(document), real(document, source)
            checked.add((name, document == before))
            return session

        monkeypatch.setattr(importer, "convert", convert)
    for path in Path(__file__).with_name("quirks").glob("0[!59]-*"):
        read(path)
    assert checked == {("chatgpt", True), ("claude-ai", True)}
