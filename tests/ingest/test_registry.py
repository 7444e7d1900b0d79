import subprocess
import sys

from cryo_daemon.ingest.registry import importer_named, importers
from tests.ingest.support import write

PLUG_IN = """
from cryo_daemon.ingest.importer import Documents
from cryo_protocol.sessions import Message, Session

class Parrot(Documents):
    name, description, source = "parrot", "What the parrot said", "aviary"
    def recognises(self, head):
        return head.has("squawk")
    def convert(self, document, source):
        return Session("polly", messages=[Message("model", document["squawk"])])

IMPORTER = Parrot()
"""


def after_reading(data, expression, folder):
    program = f"""
import io, sys
from cryo_daemon.ingest.findings import Options
from cryo_daemon.ingest.reading import read_stream
session = list(read_stream(io.BytesIO({data!r}), "-", Options()))[1].session
print({expression})
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True, check=True
    )
    return done.stdout.strip(), done.stderr


def test_names_are_unique_and_forgiving():
    names = [importer.name for importer in importers()]
    assert [importer_named(name.upper().replace("-", "_")) for name in names] == importers()


def test_a_plug_in_is_used_and_a_broken_one_does_no_harm(tmp_path):
    entries = "[cryo_vault.importers]\nbroken = missing:IMPORTER\nparrot = parrot:IMPORTER\n"
    write(
        tmp_path,
        {
            "parrot.py": PLUG_IN,
            "parrot-1.dist-info/METADATA": "Name: parrot\n",
            "parrot-1.dist-info/entry_points.txt": entries,
        },
    )
    printed, warned = after_reading(b'{"squawk": "hello"}', "session.importer, session.source", tmp_path)
    assert printed == "parrot aviary"
    assert "missing:IMPORTER" in warned


def test_a_native_session_loads_nothing_that_it_does_not_need(tmp_path):
    unwanted = {"importlib.metadata", "numpy", "zstandard", "cryo_daemon.ingest.formats.chatgpt"}
    assert after_reading(b'{"messages": []}', f"sys.modules.keys() & {unwanted}", tmp_path)[0] == "set()"
