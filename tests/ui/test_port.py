"""The page without a browser: who gets an answer from its port, and what a request can do."""

import os
import socket
import subprocess
import sys

import pytest

from cryo_daemon.ui import app
from tests.ui.rig import Port, chat


@pytest.fixture
def port(cryo):
    cryo.add([chat("quokka", "a secret wombat", "password=Zx81kQpl09vvT3"), chat("quokka-2", "other")])
    assert not (cryo.db / "page-key").exists() and not cryo.status().services.get("page")
    return Port(cryo)


def test_only_the_holder_of_the_key_reads_or_changes_anything(cryo, port):
    paths = [f"{path.replace('{id:path}', 'quokka')}?q=secret&id=quokka&at=1" for path in app._VIEWS]
    for path in paths:
        assert "wombat" not in port.ask("GET", path).text
        assert port.ask("GET", path, Authorization=f"Bearer {port.ticket}").status == 401
    assert {port.ask("POST", path, "id=quokka").status for path in [*app._POSTS, "/do/import"]} == {401}
    assert "PageAccess" not in port.ask("GET", "/static/..%2Faccess.py").text

    port.sign_in()
    assert port.ask("POST", "/do/sign-in", port.ticket).status == 403
    answer = port.ask("GET", "/c/quokka")
    assert "wombat" in answer.text and not answer.getheader("Set-Cookie")
    assert "unsafe" not in answer.getheader("Content-Security-Policy")
    assert port.ask("GET", "/c/quokka", Host=f"localhost.invalid:{port.number}").status == 421
    for origin in ("null", f"http://127.0.0.1:{port.number + 1}"):
        assert port.ask("POST", "/do/delete", "id=quokka", Origin=origin).status == 403
    assert {port.ask("GET", f"{path}?id=quokka").status for path in app._POSTS} == {405}

    # No ids must not mean all, nor the start of an id another conversation.
    assert [port.do("purge", id=ids).status for ids in ([], [""], ["quokka-"])] == [400, 404, 404]
    assert port.ask("POST", "/do/note", "x" * (app.MAX_FORM_BYTES + 1)).status == 413
    assert port.ask("POST", "/do/import", **{"Content-Length": str(app.MAX_UPLOAD_BYTES + 1)}).status == 413
    for path in ("/?at=-1", "/?after=someday", "/?role=cook", "/activity?year=1", "/c/quokka?at=" + "9" * 30):
        assert port.ask("GET", path).status == 400
    assert "No conversation has the id nope." in port.ask("GET", "/c/nope").text
    assert port.data("/")["results"]["total"] == 2
    assert [port.data("/", q="secret j", whole=whole)["results"]["total"] for whole in ("", "1")] == [1, 0]

    shared = port.do("export", id="quokka", share=1, first=2, **{"as": "md"}).text
    assert "password" in shared and "Zx81kQpl09vvT3" not in shared and "wombat" not in shared
    assert port.do("export", id="quokka", first=2, **{"as": "md"}).status == 400
    log = (cryo.db / "daemon.log").read_text()
    assert "ERROR" not in log and "secret" not in log


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="It needs to become another user.")
def test_another_user_who_sees_the_link_cannot_use_it(port):
    request = "POST /do/sign-in HTTP/1.0\r\nHost: 127.0.0.1\r\n"
    request += f"Content-Length: {len(port.ticket)}\r\n\r\n{port.ticket}"
    script = f'exec 3<>/dev/tcp/127.0.0.1/{port.number}; printf %s "$0" >&3; cat <&3'
    answer = subprocess.run(["/bin/bash", "-c", script, request], user=65534, capture_output=True, cwd="/")
    assert b"403" in answer.stdout and b"the user who ran" in answer.stdout
    assert port.sign_in().data("/")["results"]["total"] == 2


def test_the_key_outlives_the_daemon_but_not_its_port_or_a_stop(cryo, port):
    def restart():
        cryo.stop()
        cryo.ok("daemon", "start")

    port.sign_in()
    restart()
    assert cryo.until(lambda: cryo.status().services.get("page")) == {"url": f"{port.origin}/"}
    assert "No conversation has the id nope." in port.ask("GET", "/c/nope").text
    assert port.data("/")["results"]["total"] == 2

    cryo.stop()
    with socket.create_server(("127.0.0.1", port.number)):
        restart()
        assert "is taken" in cryo.until(lambda: cryo.status().services.get("page"))["problem"]
        moved = Port(cryo).sign_in()
    assert moved.number != port.number and moved.key != port.key
    assert (cryo.db / "page-key").stat().st_mode & 0o077 == 0

    assert cryo.ok("ui", "--stop") == "Closed the page.\n"
    with pytest.raises(ConnectionError):
        moved.ask("GET", "/")
    assert Port(cryo).sign_in().key != moved.key


def test_the_command_hands_the_link_to_the_browser(cryo):
    browser = cryo.home / "browser"
    browser.write_text(
        f'#!/bin/sh\necho "$1" > "{cryo.home}/opening"; mv "{cryo.home}/opening" "{cryo.home}/opened"\n'
    )
    browser.chmod(0o700)
    link = cryo.ok("ui", env={"BROWSER": str(browser)})
    cryo.until((cryo.home / "opened").exists)
    assert (cryo.home / "opened").read_text() == link


def test_the_status_shows_watches_and_sync(cryo, port):
    (watched := cryo.home / "chats").mkdir()
    cryo.ok("watch", "add", watched)
    cryo.ok("sync", "init", cryo.home / "remote", "--name", "kiln-shed")
    cryo.ok("sync")
    shown = port.sign_in().ask("GET", "/status").text
    assert str(watched) in shown and "kiln-shed (this machine)" in shown and "Last synced" in shown


def test_a_search_with_no_hits_names_the_cause(port):
    port.sign_in()
    assert 'href="/c/quokka-2?at=1"' in port.ask("GET", "/?q=quokka-2%231&whole=1").text
    assert "No conversation has the source" in port.ask("GET", "/?q=wombat+source:nope&whole=1").text
    assert "No conversation passes" in port.ask("GET", "/?q=wombat+tag:nope&whole=1").text
    assert "Try fewer words" in port.ask("GET", "/?q=zzzqqq&whole=1").text
