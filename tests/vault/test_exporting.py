"""A JSON export is written as it is read."""

import tracemalloc

import pytest

from cryo_daemon.ingest.native import to_native
from cryo_daemon.store.segment import BLOCKS
from cryo_daemon.vault.query import export
from cryo_daemon.vault.write import add
from cryo_protocol.sessions import Message
from tests.store import rig


@pytest.mark.parametrize("length", [0, 1, 16, 17, 100])
def test_the_line_is_that_of_the_whole_session(length, tmp_path):
    vault, written = rig.opened(tmp_path), []
    chat = rig.chat("a", *map(str, range(length)), title='"messages":[', project="kiln")
    for follows in (None, length // 2, length, length // 2):
        chat.messages.append(Message("model", "again", branch=True, follows=follows))
    add.add_sessions(vault, [chat, rig.chat("empty")])
    export.export_sessions(vault.reader(), ["a", "empty"], written.append)
    assert b"".join(written) == b"".join(
        to_native(vault.reader().session(id)) + b"\n" for id in ("a", "empty")
    )


@pytest.mark.parametrize("format", ["jsonl", "original"])
def test_a_long_conversation_is_never_held_whole(format, tmp_path):
    vault, size = rig.opened(tmp_path), 6_000_000
    add.add_sessions(vault, [rig.chat("a", *(rig.noise(n, size // 2000) for n in range(2000)))])
    sizes = []

    def write(data):
        sizes.append(len(data))
        BLOCKS.clear()  # It has a limit of its own.

    tracemalloc.start()
    try:
        export.export_sessions(vault.reader(), ["a"], write, format)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(sizes) > size > 2 * peak
