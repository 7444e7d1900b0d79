"""Answers that S3 documents and a healthy SeaweedFS never gives, from a stand-in on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cryo_daemon.vault.sync.object_store import ObjectStore, options_from
from cryo_protocol.errors import BadInput, StoreFailure

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "made-up-id", "AWS_SECRET_ACCESS_KEY": "made-up-secret"}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.server.requests.append(
            (self.command, self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
        )
        status, body = self.server.answers.pop(0)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"tag"')
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_PUT = do_POST = do_DELETE = answer


@pytest.fixture
def server(monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url, endpoint = "s3://vault/cryo", f"http://127.0.0.1:{server.server_port}"
        server.requests, server.remote = [], ObjectStore(url, options_from(url, endpoint, CREDENTIALS))
        yield server
        server.shutdown()


def error(status, code):
    return status, f"<Error><Code>{code}</Code></Error>"


def page(*names, token=None):
    listed = "".join(
        f"<Contents><Key>cryo/{name}</Key><Size>7</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
        for name in names
    )
    more = f"<NextContinuationToken>{token}</NextContinuationToken>" if token else ""
    return 200, f"<ListBucketResult>{listed}{more}</ListBucketResult>"


def test_a_listing_goes_on_past_short_pages_and_a_busy_server(server):
    server.answers = [page("a", token="one"), page(token="two"), error(503, "SlowDown"), page("m/b")]
    assert server.remote.sizes() == {"a": 7, "m/b": 7}
    assert "continuation-token=two" in server.requests[-1][1]


def test_a_listing_whose_xml_is_cut_is_not_taken_for_a_short_one(server):
    server.answers = [(200, page("a", "b")[1][:-60])]
    with pytest.raises(StoreFailure, match="Cannot list"):
        server.remote.sizes()


def test_an_upload_is_tried_again_with_the_same_bytes_and_a_deletion_is_a_plain_one(server):
    server.answers = [error(500, "InternalError"), (200, ""), (204, "")]
    server.remote.put("m/pack", b"sealed")
    server.remote.delete("m/pack")
    path = "/vault/cryo/m/pack"
    assert server.requests == [("PUT", path, b"sealed")] * 2 + [("DELETE", path, b"")]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (error(403, "AccessDenied"), "refused the credentials"),
        (error(400, "ExpiredToken"), "refused the credentials"),
        (error(403, "RequestTimeTooSkewed"), "clock is wrong"),
        (error(301, "PermanentRedirect"), "another region"),
        (error(400, "AuthorizationHeaderMalformed"), "another region"),
        (error(403, "InvalidObjectState"), "archive storage"),
        (error(404, "NoSuchBucket"), "no such bucket"),
    ],
)
def test_a_refusal_names_its_cause(server, answer, said):
    server.answers = [answer]
    with pytest.raises(StoreFailure, match=said):
        server.remote.get("m/pack", 10)


def test_a_server_that_hangs_up_is_named_plainly(server, monkeypatch):
    monkeypatch.setattr(Handler, "do_GET", lambda handler: None)
    with pytest.raises(StoreFailure, match="it cannot be reached"):
        server.remote.get("m/pack", 10)


@pytest.mark.parametrize(
    ("url", "endpoint"), [("s3://id:wom/bat@vault", None), ("s3://vault", "http://id:wombat@127.0.0.1")]
)
def test_credentials_in_an_address_are_refused_and_not_shown(url, endpoint):
    with pytest.raises(BadInput, match="Leave the credentials out") as raised:
        options_from(url, endpoint, CREDENTIALS)
    assert "wom" not in str(raised.value)
