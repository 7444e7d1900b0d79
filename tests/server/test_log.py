import logging

import pytest

from cryo_daemon.server import log
from tests.server.rig import chat, preloading


@pytest.fixture
def logged(tmp_path, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    log.write_to(tmp_path)
    return tmp_path / log.NAME


def test_the_log_is_bounded(logged):
    for _ in range(3 * log.MAX_BYTES // 1000):
        log.logger.error("x" * 1000)
    sizes = [path.stat().st_size for path in logged.parent.iterdir()]
    assert len(sizes) <= 2 and log.MAX_BYTES <= sum(sizes) < 2 * log.MAX_BYTES + 2000


def test_a_librarys_message_is_left_out(logged):
    logging.getLogger("mcp.server").error("bad request: %s", "quokka")
    assert "mcp.server" in logged.read_text() and "quokka" not in logged.read_text()


def test_a_bug_fails_one_request_and_is_logged_without_the_users_text(cryo):
    break_search = """
import sys
if "--on-demand" in sys.orig_argv:
    from cryo_daemon.vault.query import api
    def search(reader, query):
        raise KeyError(query.text)
    api.search_archive = search
"""
    cryo.env |= preloading(cryo, break_search)
    cryo.add(chat("a", "wombat"))
    failed = cryo.run("search", "quokka")
    assert (
        failed.returncode == 1 and "bug in Cryo Vault" in failed.stderr and "Traceback" not in failed.stderr
    )
    assert "Traceback" in cryo.run("search", "quokka", env={"CRYO_TRACEBACK": "1"}).stderr
    assert "wombat" in cryo.ok("show", "a")
    written = (cryo.db / log.NAME).read_text()
    assert "KeyError" in written and "in search" in written
    assert "quokka" not in written and "wombat" not in written
