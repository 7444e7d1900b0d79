"""What the fuzzer runs. Each target takes any bytes, and may raise nothing.

The first byte picks a frame of a sound file, and a way to put the other bytes in. Most ways make
checksums and compression valid again, or the fuzzer would get no further than those.
"""

import base64
import contextlib
import functools
from pathlib import Path

import msgspec
import trio
import trio.testing

from cryo_daemon.index import builder
from cryo_daemon.ingest.native import to_native
from cryo_daemon.server.connection import Connection, Hangup
from cryo_daemon.store import files, frames, manifest, recovery, repeats
from cryo_daemon.store.copy import Copy
from cryo_daemon.store.disk import Disk, MemoryFile
from cryo_daemon.store.frames import Kind
from cryo_daemon.store.manifest import Manifest
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.originals.lookup import Pending
from cryo_daemon.store.originals.records import ATTACHMENTS, WHOLE, Blob, Chunk, Form, Row, SourceFile
from cryo_daemon.store.originals.remainder import Encoder
from cryo_daemon.store.originals.writer import Rewrite, rewrite_originals, write_originals
from cryo_daemon.store.records import Entry
from cryo_daemon.store.segment import Segment
from cryo_daemon.store.segment_writer import write_segment
from cryo_daemon.store.transaction import Transaction, TreeCache
from cryo_daemon.store.tree import Tree
from cryo_daemon.text.redaction import Redactor
from cryo_daemon.vault.admin import merged_originals, redact
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.originals.attachments import attachment_data, attachments_of
from cryo_daemon.vault.originals.stored_files import files_of
from cryo_daemon.vault.query import listing, search
from cryo_daemon.vault.rewrite.originals import keep
from cryo_protocol import frames as wire_frames
from cryo_protocol import lite, requests
from cryo_protocol.archive import Query
from cryo_protocol.errors import Damaged, NotFound, StoreFailure
from cryo_protocol.sessions import Message, Session, ToolCall

SEGMENT, INDEX, LOG = "00000001.seg", "00000001.idx", "00000002.wal"
ORIGINALS = "00000003.org"
_PACKED = (Kind.BLOCK, Kind.TABLE, Kind.ATTACHMENT)


class MemoryDisk(Disk):
    def __init__(self, contents):
        super().__init__(Path("/nonexistent"))
        self.contents = contents

    def names(self):
        return sorted(self.contents)

    def open(self, name):
        if name not in self.contents:
            raise FileNotFoundError(name)
        return MemoryFile(name, self.contents[name])

    def create(self, name):
        self.contents[name], self._writing = b"", name
        return self

    def write(self, data):
        self.contents[self._writing] += data

    def rename(self, old, new):
        self.contents[new] = self.contents.pop(old)

    def remove(self, name):
        del self.contents[name]

    def sync(self):
        pass

    close = sync_folder = sync


@functools.cache
def sound_store():
    tree, other = Tree("ca"), Tree("cb")
    said = [Message("user", "word one", created_at=5), Message("model", "two", [ToolCall("f", "{}")])]
    packed = [
        tree.merge(Copy.of(Session("a", "Title", "source", messages=said))),
        tree.merge(Copy.of(Session("a", messages=[said[0], Message("model", "word 2")], updated_at=9))),
        other.merge(Copy.of(Session("b", messages=[Message("user", "three", id="m")]))),
    ]
    logged = [tree.stream([Message("user", "word four")]), other.amend(private=1)]
    for delta in packed + logged:  # The same bytes in every run, so that finds can be replayed.
        delta.head.arrived = delta.head.changed_at = 7
    disk = MemoryDisk({})
    write_segment(disk, SEGMENT, packed)
    segment = Segment(1, disk.open(SEGMENT), ConversationNumbers())
    disk.contents[INDEX] = b"".join(builder.build(segment, segment.stamp))
    records = [frames.frame(Kind.RECORD, msgspec.msgpack.encode(([delta], True))) for delta in logged]
    disk.contents[LOG] = b"".join([frames.version_frame(), frames.frame(Kind.ORIGIN, bytes(8)), *records])
    manifest.write(disk, Manifest(4, (1,), (2,), originals=(3,)))
    write_originals(disk, ORIGINALS, Pending(_sound_originals(packed[0].entries)))
    return disk.contents


def _sound_originals(entries):
    blob, encoder = Blob.of(b"\x89PNG\r\n\x1a\n" + bytes(40)), Encoder(entries, 100)
    embedded = '{"said":"word one","padding":"..............."}'
    values = [{"said": "word one", "data": base64.b64encode(blob.data).decode()}, {"a": embedded}, b"{torn"]
    rows = [encoder.row(value, checksum) for checksum, value in enumerate(values)]
    transcript, text, listing = (
        SourceFile(form, "aider", 1, "a") for form in (Form.ROWS, Form.TEXT, Form.ATTACHMENT)
    )
    return [
        Chunk("ca", 7, transcript, rows[:1]),
        Chunk("cb", 7, transcript, rows[2:], first=1),
        Chunk("ca", 7, transcript, rows[1:2], first=2, previous=2),
        Chunk("ca", WHOLE, text, [encoder.row("word one", 5)]),
        Chunk("ca", ATTACHMENTS, listing, [Row(6, b'{"name":"a","size":48}', [1], [blob.hash])]),
        blob,
    ]


@functools.cache
def _parts(name):
    return [
        (found.kind, frames.decompress(found.payload, name) if found.kind in _PACKED else found.payload)
        for found in frames.scan(MemoryFile(name, sound_store()[name]))
    ]


def seeds(name):
    yield b"\xff" + sound_store()[name]
    yield from (bytes([place]) + content for place, (_, content) in enumerate(_parts(name)))


def _mutated(name, data):
    """With a first byte of 255 the rest is the whole file. From 128, the file loses its last frame too."""
    if not data or data[0] == 255:
        return data[1:]
    parts, file, table = list(_parts(name)), b"", 0
    place = data[0] % 128 % len(parts)
    parts[place] = (parts[place][0], data[1:])
    for number, (kind, content) in enumerate(parts[:-1] if data[0] >= 128 else parts):
        table = len(file) if kind == Kind.TABLE else table
        if kind == Kind.TRAILER and number != place:
            file += frames.trailer(table)
        else:
            file += frames.frame(kind, frames.compress(content, 3) if kind in _PACKED else content)
    return file


def read_everything(contents):
    disk = MemoryDisk(contents)
    try:
        vault = Vault(disk, recovery.load(disk))
    except StoreFailure as refusal:
        assert "format version" in str(refusal)
        return
    reader = vault.reader()
    for id in listing.select_ids(reader):
        to_native(reader.session(id))
        again = Copy.of(Session(id, messages=[Message("user", "again")]))
        Transaction(vault.snapshot, TreeCache()).tree("c" + id).merge(again)
    listing.newest_sessions(reader, 5)
    listing.archive_stats(reader)
    if not reader.damage:  # Most inputs are damage, and indexing is what takes the time.
        search.search_archive(reader, Query("word", snippets=True))


def read_originals(contents):
    """As restore, attachments, stats, redact, merge, backup, repair and a purge read them."""
    disk, sound = MemoryDisk(contents), recovery.load(MemoryDisk(sound_store()))
    try:
        vault = Vault(disk, recovery.load(disk))
        reader, snapshot = vault.reader(), vault.snapshot
        listing.archive_stats(reader)
    except StoreFailure as refusal:
        assert "format version" in str(refusal)
        return
    for id in "ab":
        with contextlib.suppress(Damaged):
            for file in files_of(reader, "c" + id):
                assert len([*file.content()]) == len([*file.checksums()])
        for one in attachments_of(reader, id):
            attachment_data(reader, one)
        redact._examine_original(reader, "c" + id, _REDACTOR, redact.FoundSecrets())
    list(merged_originals.offered_originals(sound, snapshot, "there"))
    merged_originals.keys_with_more(sound, snapshot)
    for how in (Rewrite(salvage=True), Rewrite(keys=(), revise=keep), Rewrite()):
        with contextlib.suppress(Damaged):
            rewrite_originals(disk, "rewritten", snapshot.originals_files, how, lambda *_: None)


_REDACTOR = Redactor(["padding"])


def originals_file(data):
    read_originals(sound_store() | {ORIGINALS: _mutated(ORIGINALS, data)})


def logged_originals(data):
    """The data is what a log record holds of originals, before compression."""
    record = msgspec.msgpack.encode(([], True, frames.compress(data[1:], 1), True))
    read_originals(sound_store() | {LOG: sound_store()[LOG] + frames.frame(Kind.RECORD, record)})


def logged_seeds():
    *chunks, blob = _sound_originals([Entry(0, "word one")])
    return [b"\0" + msgspec.msgpack.encode((chunks, [blob]))]


def store_file(name, data):
    contents = sound_store() | {name: _mutated(name, data)}
    if name != INDEX:
        del contents[INDEX]
    with contextlib.suppress(NotFound):  # A table can list a conversation under a key that is none.
        read_everything(contents)


@functools.cache
def _segment_with_bases():
    """The bytes before its last block, and that block, which repeats the one before."""
    said = [Message("user", f"word {number} " * 300) for number in range(20)]
    deltas = [Tree("c" + id).merge(Copy.of(Session(id, messages=said))) for id in "ab"]
    for delta in deltas:
        delta.head.arrived = delta.head.changed_at = 7
    disk = MemoryDisk({})
    write_segment(disk, SEGMENT, deltas)
    last = [found for found in frames.scan(disk.open(SEGMENT)) if found.kind == Kind.BLOCK][-1]
    assert repeats.split_payload(last.offset, last.payload)[0]
    return disk.contents[SEGMENT][: last.offset], last.payload


def block_with_bases(data):
    """The data is the last block's payload as it is stored, so the names of its bases can change."""
    segment = _segment_with_bases()[0] + frames.frame(Kind.BLOCK, data)
    read_everything({SEGMENT: segment})


_DECODERS = [
    msgspec.msgpack.Decoder(shape)
    for shape in (
        wire_frames.Hello,
        wire_frames.Opening | wire_frames.Input | wire_frames.McpLine,
        requests.AddSessions | requests.AddEvents | requests.Search | requests.ReadSession,
    )
]


def wire(data):
    """The daemon's framing, then each of its decoders; the shims' codec must agree on what it can read."""
    payloads = []

    async def receive():
        ours, theirs = trio.testing.memory_stream_pair()
        await theirs.send_all(data)
        await theirs.aclose()
        connection = Connection(ours)
        with contextlib.suppress(Hangup):
            while True:
                payloads.append(bytes(await connection.receive()))

    trio.run(receive)
    assert data.startswith(b"".join(map(lite.framed, payloads)))
    for payload in payloads:
        for decoder in _DECODERS:
            with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                frame = decoder.decode(payload)
                if isinstance(frame, wire_frames.Hello | wire_frames.Run | wire_frames.Input):
                    encoded = msgspec.msgpack.encode(frame)
                    assert lite.encode(lite.decode(encoded)) == encoded


def wire_seeds():
    origin = wire_frames.Origin(b"/", b"db", False, True, False, 80, -3600, [(b"TZ", b"UTC")])
    call = requests.AddSessions([Session("a", messages=[Message("user", "hi")])])
    for frame in (wire_frames.Run([b"stats"], origin), wire_frames.Input(b"x", None), call):
        yield b"".join(lite.framed(msgspec.msgpack.encode(one)) for one in (wire_frames.Hello(1, "1"), frame))


_FILES = {"log": LOG, "segment": SEGMENT, "index": INDEX, "manifest": files.MANIFEST}
# By name: the function, and what gives its first inputs.
TARGETS = {
    target: (functools.partial(store_file, name), functools.partial(seeds, name))
    for target, name in _FILES.items()
} | {"wire": (wire, wire_seeds), "bases": (block_with_bases, lambda: [_segment_with_bases()[1]])}
TARGETS |= {
    "originals": (originals_file, functools.partial(seeds, ORIGINALS)),
    "rows": (logged_originals, logged_seeds),
}
