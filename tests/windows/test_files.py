import gc
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cryo_daemon.store import files
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.lock import LOCK_NAME, StoreLock
from cryo_protocol import win32
from tests.windows.support import allowed

SEGMENT = files.numbered(1, files.SEGMENT)


@pytest.fixture
def disk(tmp_path):
    (tmp_path / "Ünï 倉庫").mkdir()
    return Disk(tmp_path / "Ünï 倉庫")


def test_bytes_come_back_unchanged_at_any_offset_in_any_thread(disk):
    content = b"\r\n\n\x1a" + random.Random(1).randbytes(100_000)
    files.replace(disk, SEGMENT, [content])
    file = disk.open(SEGMENT)
    offsets = [*range(0, 101_000, 499), len(content), 1 << 33]
    with ThreadPoolExecutor(4) as pool:
        read = list(pool.map(lambda offset: file.read(offset, 1000), offsets))
    assert read == [content[offset : offset + 1000] for offset in offsets]
    assert file.read(5, 0) == b""


def test_a_log_is_cut_and_appended_to_while_it_is_read(disk):
    files.replace(disk, SEGMENT, [b"kept, torn"])
    reader, writer = disk.open(SEGMENT), disk.append(SEGMENT)
    writer.truncate(6)
    writer.write(b"new\n")
    writer.sync()
    assert reader.read(0, 99) == b"kept, new\n"


def test_a_removed_file_serves_its_reader_frees_its_name_and_goes_with_that_reader(disk):
    files.replace(disk, SEGMENT, [b"old"])
    reader = disk.open(SEGMENT)
    disk.remove(SEGMENT)
    assert disk.names() == []
    with pytest.raises(FileNotFoundError):
        disk.open(SEGMENT)
    files.replace(disk, SEGMENT, [b"new"])
    assert (reader.read(0, 9), disk.open(SEGMENT).read(0, 9)) == (b"old", b"new")
    del reader
    gc.collect()
    assert os.listdir(disk.folder) == [SEGMENT]


def test_a_numbered_file_is_replaced_under_its_reader(disk):
    files.replace(disk, SEGMENT, [b"old"])
    reader = disk.open(SEGMENT)
    files.replace(disk, SEGMENT, [b"new"])
    assert (reader.read(0, 9), disk.open(SEGMENT).read(0, 9)) == (b"old", b"new")


def test_the_manifest_waits_for_a_scanner_and_is_kept_if_that_stays(disk):
    files.replace(disk, files.MANIFEST, [b"old"])
    with open(disk.folder / files.MANIFEST, "rb") as scanner:
        with pytest.raises(PermissionError):
            files.replace(disk, files.MANIFEST, [b"refused"])
        assert disk.names() == [files.MANIFEST] and disk.open(files.MANIFEST).read(0, 9) == b"old"
        threading.Timer(0.2, scanner.close).start()
        files.replace(disk, files.MANIFEST, [b"new"])
    assert disk.open(files.MANIFEST).read(0, 9) == b"new"


def test_what_a_crash_left_half_removed_goes_at_the_next_sync(disk):
    (disk.folder / "0123456789abcdef.removed").write_bytes(b"secret")
    (disk.folder / "mine.removed").write_bytes(b"the user's")
    disk.sync_folder()
    assert os.listdir(disk.folder) == ["mine.removed"]


def test_the_lock_has_one_holder_and_dies_with_it(disk):
    program = (
        "import os, pathlib, sys; from cryo_daemon.store.lock import StoreLock\n"
        "print(bool(StoreLock.acquire(pathlib.Path(sys.argv[1]))), flush=True); input(); os._exit(9)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program, disk.folder], **pipes) as holder:
        assert holder.stdout.readline() == "True\n"
        assert StoreLock.acquire(disk.folder) is None
        assert disk.open(LOCK_NAME).read(0, 64) == b""
        holder.communicate("\n")
    lock = StoreLock.acquire(disk.folder)
    assert lock.is_current()
    disk.remove(LOCK_NAME)
    assert not lock.is_current()
    lock.release()


def test_a_new_store_and_its_files_are_the_users_alone(disk):
    assert allowed(disk.folder) - {win32.USER, "SY"}
    StoreLock.acquire(disk.folder).release()
    files.replace(disk, SEGMENT, [b""])
    for path in (disk.folder, disk.folder / LOCK_NAME, disk.folder / SEGMENT):
        # Wine keeps Unix modes, not ACLs, and always reports the system's own account as well.
        assert allowed(path) - {"SY"} == {win32.USER}
