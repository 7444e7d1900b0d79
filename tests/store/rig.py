"""Invented conversations, and ways to look at a store's files and to harm them."""

import contextlib
import io
import os
import random
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings
from msgspec import msgpack

from cryo_daemon.index.part_index import PartIndex
from cryo_daemon.ingest.findings import Options
from cryo_daemon.ingest.native import to_native
from cryo_daemon.store import files, frames, log
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.frames import FileFrame, Kind
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.segment import Segment
from cryo_daemon.vault.admin.merge import merge_store
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.query import listing, search
from cryo_daemon.vault.write import import_path
from cryo_daemon.vault.write.open_vault import open_vault
from cryo_protocol.archive import Query
from cryo_protocol.errors import Damaged
from cryo_protocol.sessions import Message, Session
from tests.store.faulty import FaultyDisk

# For a longer hunt, with fresh seeds: STORE_EXAMPLES=2000 pytest tests/store --timeout 0
THOROUGH = "STORE_EXAMPLES" in os.environ
EXAMPLES = int(os.environ.get("STORE_EXAMPLES", 20))
QUICK = settings(
    max_examples=EXAMPLES,
    derandomize=not THOROUGH,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def chat(id, *texts, **fields):
    turns = [Message("model" if turn % 2 else "user", text) for turn, text in enumerate(texts)]
    return Session(id, messages=turns, **fields)


def noise(seed, size):
    """Words that hardly compress."""
    return random.Random(seed).randbytes(size // 2).hex(" ", 4)[:size]


def opened(folder):
    """A vault that does not wait for the real disk's syncs."""
    return open_vault(folder, FaultyDisk(folder))


@contextlib.contextmanager
def vaults(count):
    with tempfile.TemporaryDirectory() as folder:
        yield [opened(Path(folder, str(number))) for number in range(count)]


def lines(sessions):
    return b"".join(to_native(session) + b"\n" for session in sessions)


def import_all(vault, sessions):
    """As a segment of their own. A single line would go to the log, so one comes twice."""
    content = lines(sessions) * (2 if len(sessions) == 1 else 1)
    report = import_path.import_stream(vault, io.BytesIO(content), "input", Options())
    assert not report.tally.problems
    return report.tally


def merge(into, other):
    done = merge_store(into, other.folder, UNATTENDED)
    assert not done.tally.problems
    return done


def exported(vault):
    """By id, each conversation with its marks. Deleted ones are included."""
    reader = vault.reader(audience=delete.WITH_DELETED)
    found = {}
    for id in listing.select_ids(reader):
        labels = reader.conversation(id).labels
        found[id] = (to_native(reader.session(id)), labels.deleted, labels.private)
    assert not reader.damage
    return found


def hits(vault, text):
    return {hit.session.id for hit in search.search_archive(vault.reader(), Query(text)).hits}


def frames_of(path, kind):
    scanned = frames.scan(Disk(path.parent).open(path.name))
    return [found for found in scanned if isinstance(found, FileFrame) and found.kind == kind]


def flip(path, offset):
    """In place, so that a process that has the file open sees it."""
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 0x10]))


def harm(path, kind, which=0):
    """Flip a bit in the middle of a frame's payload."""
    frame = frames_of(path, kind)[which]
    flip(path, frame.end - 1 - len(frame.payload) // 2)


def insides(folder):
    """By where it was found, all that the files hold: raw, and with whatever is compressed unpacked."""
    disk, found = Disk(folder), {}
    for path in (path for path in folder.rglob("*") if path.is_file()):
        name = path.name
        found[name] = path.read_bytes()
        if not files.parse(name):
            for frame in frames_of(path, Kind.DERIVED):
                with contextlib.suppress(Damaged):
                    found[f"{name} {frame.offset}"] = frames.decompress(frame.payload, name)
            continue
        for frame in frames_of(path, Kind.ATTACHMENT):
            found[f"{name} attachment {frame.offset}"] = frames.decompress(frame.payload, name)
        if name.endswith(files.LOG):
            found[f"{name} originals"] = msgpack.encode(log.replay(disk.open(name)).originals)
        segment = Segment(0, disk.open(name), ConversationNumbers())
        if trained := None if name.endswith(files.INDEX) else segment.trained_dictionary():
            found[f"{name} dictionary"] = trained.as_bytes()
        for frame in frames_of(path, Kind.BLOCK):
            found[f"{name} block {frame.offset}"] = segment.decompress(frame.offset, frame.payload)
        for frame in frames_of(path, Kind.TABLE):
            found[f"{name} table {frame.offset}"] = frames.decompress(frame.payload, name)
        if name.endswith(files.INDEX):
            with contextlib.suppress(Damaged):
                owner = Segment(0, disk.open(name.replace(files.INDEX, files.SEGMENT)), ConversationNumbers())
                found[f"{name} vocabulary"] = PartIndex(disk.open(name), owner.stamp).vocabulary.packed
    return found


def bytes_of(folder):
    return b"\n".join(insides(folder).values())


def places_holding(folder, word):
    return [place for place, content in insides(folder).items() if word.encode() in content]
