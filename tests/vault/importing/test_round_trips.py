"""Every importer's original gives the same conversation, by `reread` and by `restore --to` and `add`."""

import json
import shutil
from pathlib import Path

import pytest

from cryo_daemon.ingest import registry
from cryo_daemon.ingest.findings import Options
from cryo_daemon.store.records import conversation_key
from cryo_daemon.vault.originals.api import Destination, restore_sessions
from cryo_daemon.vault.write.import_path import import_path
from tests.ingest.formats.test_agent_databases import CURSOR, GOOSE, ZED, database, thread, typed
from tests.ingest.support import lines, write
from tests.ingest.test_recognition import TIME, json_samples, text_samples
from tests.vault.importing import round_trip
from tests.vault.importing.transcripts import KEY

TESTS = Path(__file__).parents[2]
FIXTURES = [
    *(path for path in (TESTS / "ingest/quirks").glob("[0-9s]*")),
    *(path for path in (TESTS / "ingest/formats/recorded").iterdir() if path.is_dir()),
    *(TESTS / "vault/importing/released/sources").iterdir(),
    *(TESTS / "clients/recorded").glob("*/*"),
    TESTS / "ingest/formats/llm_logs.sql",
]
TEXT = f'Fire the kiln with {KEY} at "cone six", привет'
UUID = "0a1b2c3d-0000-4000-8000-00000000000a"
# Where a sample lies, if its importer reads facts from the path.
PATHS = {
    "ai-studio": "Google AI Studio/Kilns",
    "aider": "repo/.aider.chat.history.md",
    "antigravity": f"brain/{UUID}/.system_generated/logs/transcript.jsonl",
    "cline": "rooveterinaryinc.roo-cline/tasks/1750000000000/api_conversation_history.json",
    "codex": "sessions/2025/03/14/rollout-2025-03-14T21-05-00-x.jsonl",
    "copilot-cli": "c/events.jsonl",
    "cursor": f"srv-kiln/agent-transcripts/{UUID}/subagents/helper.txt",
    "gemini-cli": "tmp/kiln/chats/session-1.json",
    "nexus-markdown": "Kilns.md",
    "slack": "orchard/2025-03-04.json",
    "vscode-copilot": "abc/chatSessions/v.json",
    "whatsapp": "WhatsApp Chat - Potters/_chat.txt",
}
# The files that it consults, of which some speak of other conversations too.
NEIGHBOURS = {
    "cline": {
        "rooveterinaryinc.roo-cline/tasks/1750000000000/history_item.json": {"workspace": "/srv/kiln"},
        "rooveterinaryinc.roo-cline/tasks/1750000000000/1750000000000.json": {"cwd": "/srv/kiln"},
    },
    "codex": {
        "session_index.jsonl": lines(
            {"id": "x", "thread_name": "Kilns"}, {"id": "y", "thread_name": "Unrelated"}
        )
    },
    "copilot-cli": {"c/workspace.yaml": "name: Kilns\n".encode("utf-16")},
    "gemini-cli": {"projects.json": {"projects": {"/srv/kiln": "kiln", "/srv/Unrelated": "other"}}},
    "slack": {
        "users.json": [{"id": "U1", "name": "wren"}, {"id": "U2", "name": "Unrelated"}],
        "channels.json": [{"id": "C1", "name": "orchard"}, {"id": "C2", "name": "Unrelated"}],
    },
    "vscode-copilot": {"abc/workspace.json": {"folder": "file:///srv/kiln"}},
}
BUBBLE = json.dumps({"type": 1, "text": TEXT}).encode()
DATABASES = {
    "zed": ("threads.db", ZED, {"threads": [thread("z", typed(TEXT))]}),
    "cursor-ide": (
        "state.vscdb",
        CURSOR,
        {"cursorDiskKV": [("composerData:c", {"name": "Kilns", "notes": KEY}), ("bubbleId:c:1", BUBBLE)]},
    ),
    "goose": (
        "sessions.db",
        GOOSE,
        {
            "sessions": [("1", "Kilns", "/srv", TIME, TIME, None)],
            "messages": [(1, b"\xff\xfe", "1", "user", [{"type": "text", "text": TEXT}], 1741986300, None)],
        },
    ),
}
SAMPLES = [
    *((name, value) for name, values in json_samples(TEXT).items() if name != "native" for value in values),
    *text_samples(TEXT).items(),
    ("markdown-folder", f"---\ndate: 2025-03-14\n---\n{TEXT}\n"),
]


def contents(folder):
    return [path.read_text(encoding="utf-8") for path in folder.rglob("*") if path.is_file()]


def test_a_growing_database_stores_its_earlier_rows_once(tmp_path):
    session = ("1", "Kilns", "/srv", TIME, TIME, None)
    path = database(tmp_path / "sessions.db", GOOSE, sessions=[session])
    with round_trip.opened(tmp_path / "store") as vault:
        for n in range(1, 21):
            message = (n, None, "1", "user", [{"type": "text", "text": f"Turn {n}"}], 1741986300 + n, None)
            database(path, f"update sessions set updated_at = {1741986300 + n}", messages=[message])
            import_path(vault, path, path.name, Options())
        [id] = round_trip.ids(vault)
        stored = vault.snapshot.originals.of_conversation(conversation_key(id))
        # The header, and for each change its message and the session's row.
        assert sum(each.summary.end - each.summary.first for each in stored) == 1 + 2 * 20
        list(restore_sessions(vault.reader(), [id], Destination({}, tmp_path / "restored")))
    [dump] = contents(tmp_path / "restored")
    assert [json.loads(line).get("table") for line in dump.splitlines()] == [
        None,
        *["messages"] * 20,
        "sessions",
    ]


def test_every_importer_is_tried():
    tried = {name for name, _ in SAMPLES} | {*DATABASES, "llm", "native"}
    assert tried == {importer.name for importer in registry.importers()}


@pytest.mark.parametrize("path", sorted(FIXTURES), ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_fixture(path, tmp_path):
    source = tmp_path / "source"
    if (script := path / "opencode.sql" if path.is_dir() else path).suffix == ".sql" and script.exists():
        database(source / ("opencode.db" if path.is_dir() else "logs.db"), script.read_text(encoding="utf-8"))
    else:
        source = (shutil.copytree if path.is_dir() else shutil.copy)(path, tmp_path / path.name)
    sessions = round_trip.check(source, tmp_path)[0]
    assert sessions


@pytest.mark.parametrize(("name", "value"), SAMPLES, ids=[name for name, _ in SAMPLES])
def test_a_sample_with_a_secret(name, value, tmp_path):
    importer = registry.importer_named(name)
    text = (
        lines(*value) if isinstance(value, tuple) else value if isinstance(value, str) else json.dumps(value)
    )
    suffix = importer.suffixes[-1] if isinstance(value, str) else importer.suffixes[0]
    write(tmp_path / "source", {PATHS.get(name, f"chat{suffix}"): text, **NEIGHBOURS.get(name, {})})
    options = Options(importer=name if importer.kind == "notes" else None)
    sessions, restored = round_trip.check(tmp_path / "source", tmp_path, options)
    assert {session["importer"] for session in sessions.values()} == {name}

    files = contents(restored)
    assert "Unrelated" not in "".join(files)
    if importer.kind == "agent":
        assert KEY not in "".join(files)
        text = text.replace(KEY, "[redacted:github-token]")
    if isinstance(value, str):
        assert text in files
    else:
        # Each conversation of a list or a wrapper is restored by itself.
        given = [
            json.dumps(json.loads(line)) for file in files if file[0] in "[{" for line in file.splitlines()
        ]
        own = [each for each in given if "привет" in json.dumps(json.loads(each), ensure_ascii=False)]
        assert len(own) >= len(sessions)
        assert [each for each in own if each not in text] == []


@pytest.mark.parametrize("name", DATABASES)
def test_a_database_with_a_secret(name, tmp_path):
    file, schema, tables = DATABASES[name]
    sessions, restored = round_trip.check(database(tmp_path / "source" / file, schema, **tables), tmp_path)
    assert [session["importer"] for session in sessions.values()] == [name]
    [dump] = contents(restored)
    assert KEY not in dump and "[redacted:github-token]" in dump
    assert len(dump.splitlines()) == 1 + sum(map(len, tables.values()))
