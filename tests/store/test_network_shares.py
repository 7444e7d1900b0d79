"""A real store on a file system that answers as a network share does on macOS."""

import errno
import os
import stat

import pytest

from cryo_daemon.store import files
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.lock import StoreLock

fcntl = pytest.importorskip("fcntl")


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.fixture
def plain_syncs(monkeypatch):
    """Gives this system an F_FULLFSYNC, and lists what gets a plain fsync instead."""
    synced, fsync = [], os.fsync

    def record(descriptor):
        synced.append("folder" if stat.S_ISDIR(os.fstat(descriptor).st_mode) else "file")
        fsync(descriptor)

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(os, "fsync", record)
    return synced


def test_a_full_sync_is_used_where_it_works(tmp_path, monkeypatch, plain_syncs):
    commands = []
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: commands.append(command))
    files.replace(Disk(tmp_path), "name", [b"text"])
    assert (commands, plain_syncs) == ([51, 51], [])


@pytest.mark.parametrize("code", [errno.ENOTSUP, errno.EINVAL, errno.ENOTTY])
def test_without_a_full_sync_a_plain_one_is_made(tmp_path, monkeypatch, plain_syncs, code):
    monkeypatch.setattr(fcntl, "fcntl", failing(code))
    files.replace(Disk(tmp_path), "name", [b"text"])
    assert (tmp_path / "name").read_bytes() == b"text" and plain_syncs == ["file", "folder"]


@pytest.mark.parametrize("code", [errno.EIO, errno.ENOSPC, errno.EDQUOT, errno.ETIMEDOUT])
def test_a_real_failure_is_never_covered_by_a_plain_sync(tmp_path, monkeypatch, plain_syncs, code):
    monkeypatch.setattr(fcntl, "fcntl", failing(code))
    for action in (lambda: files.replace(Disk(tmp_path), "name", [b"text"]), Disk(tmp_path).sync_folder):
        with pytest.raises(OSError, match=os.strerror(code)):
            action()
    assert plain_syncs == [] and os.listdir(tmp_path) == []


def test_a_folder_may_lack_syncs_and_modes_but_a_file_must_sync(tmp_path, monkeypatch, plain_syncs):
    for module, name in ((fcntl, "fcntl"), (os, "fsync"), (type(tmp_path), "chmod")):
        monkeypatch.setattr(module, name, failing(errno.ENOTSUP))
    StoreLock.acquire(tmp_path).release()
    Disk(tmp_path).sync_folder()
    with pytest.raises(OSError, match=os.strerror(errno.ENOTSUP)):
        files.replace(Disk(tmp_path), "name", [b"text"])
