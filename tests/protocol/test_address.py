import os
import socket

import pytest

from cryo_protocol import unix
from cryo_protocol.address import choose_store, locate_store


def test_the_flag_beats_the_variable_which_beats_the_default(home, monkeypatch):
    assert choose_store() == str(home / ".cryo")
    monkeypatch.setenv("CRYO_DB_PATH", "")
    assert choose_store() == str(home / ".cryo")
    monkeypatch.setenv("CRYO_DB_PATH", "~/elsewhere")
    assert choose_store() == str(home / "elsewhere")
    assert choose_store("given") == "given"


def test_all_spellings_of_a_store_share_an_address_whatever_the_environment(home, monkeypatch):
    (home / "link").symlink_to(home / "db")
    before = unix.address(locate_store(str(home / "db")))
    (home / "db").mkdir()
    monkeypatch.chdir(home)
    for name in ("TMPDIR", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(home))
    assert {unix.address(locate_store(each)) for each in ("db", "./db/", "link", "db/../db")} == {before}


def test_addresses_are_short_and_distinct():
    stores = [f"/{'deep/' * depth}{n}\udcff" for depth in (0, 1, 500) for n in range(1000)]
    addresses = {unix.address(store) for store in stores}
    assert len(addresses) == len(stores)
    assert max(map(len, addresses)) < 104


def test_only_a_private_real_folder_may_hold_sockets(tmp_path):
    private, shared, link = tmp_path / "private", tmp_path / "shared", tmp_path / "link"
    private.mkdir(0o700)
    shared.mkdir()
    shared.chmod(0o755)
    link.symlink_to(private)
    unix.check_folder(str(private))
    for folder in (shared, link):
        with pytest.raises(PermissionError, match="not a private folder"):
            unix.check_folder(str(folder))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_a_folder_of_another_users_is_refused(tmp_path):
    tmp_path.chmod(0o700)
    os.chown(tmp_path, 12345, -1)
    with pytest.raises(PermissionError):
        unix.check_folder(str(tmp_path))


def test_the_kernel_names_the_peer():
    one, other = socket.socketpair()
    with one, other:
        assert unix.peer(one) == (os.geteuid(), os.getpid())
