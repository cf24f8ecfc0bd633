"""Clients that are silent, stalled or slow do not keep others out."""

import json
import socket
import threading
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import pytest
import uvicorn
from starlette.requests import Request
from starlette.responses import Response

from regionmatch.service import connections, uploads
from regionmatch.service.server import _listen
from tests.support.hosts import until
from tests.support.serving import connect, serving, upload_head

GET = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
ANSWER = bytes(2**20)


def answer_on(connection):
    answer = HTTPResponse(connection)
    answer.begin()
    return answer.status, answer.read()


def rest_of(connection):
    """All that comes until the server closes the connection."""
    received = b""
    with suppress(ConnectionResetError):
        while more := connection.recv(2**16):
            received += more
    return received


@pytest.fixture
def bare():
    """The service's connections, round an application that reads the body and answers with a megabyte."""

    async def app(scope, receive, send):
        with suppress(Exception):
            await Request(scope, receive).body()
            await Response(ANSWER)(scope, receive, send)

    protocol = connections.budgeted_protocol()
    listener = _listen(socket.AF_INET, ("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, http=protocol, ws="none", lifespan="off", log_config=None))
    (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
    until(lambda: server.started, 30)
    yield listener.getsockname()[1], protocol.budget
    server.should_exit = server.force_exit = True
    thread.join()


def test_searches_are_answered_beside_more_silent_connections_than_descriptors(library):
    with serving(library.store, launcher=["prlimit", "--nofile=256"]) as server, ExitStack() as stack:
        for _ in range(300):
            stack.enter_context(connect(server.base_url.port))
        with connect(server.base_url.port, upload_head(len(library.image)) + library.image) as connection:
            assert answer_on(connection)[0] == 200


def test_a_head_that_no_body_follows_is_not_held_back(server, library):
    with connect(server.base_url.port, upload_head(len(library.image))[:-2] + b"Expect: 100-continue\r\n\r\n") as it:
        assert it.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        it.sendall(library.image)
        assert answer_on(it)[0] == 200
    tag = server.head("/static/base.css").headers["etag"]
    assert server.get("/static/base.css", headers={"If-None-Match": tag}).status_code == 304


def test_searches_are_answered_beside_stalled_uploads(server, library):
    with ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(connect(server.base_url.port, upload_head(10**6) + b"\xff\xd8"))
        for _ in range(uploads.HELD_UPLOADS):  # These fill the memory for uploads.
            stack.enter_context(connect(server.base_url.port, upload_head(10**6) + bytes(999_899)))
        for _ in range(3):
            assert server.post("/api/search", content=library.image).status_code == 200
    until(lambda: "regionmatch_queries_in_progress 0.0" in server.get("/metrics").text, 30)


def test_clients_that_stall_are_timed_out(bare, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 1.0)
    port, budget = bare
    with ExitStack() as stack:
        silent, head, body, _ = (
            stack.enter_context(connect(port, sent)) for sent in (b"", GET[:-4], upload_head(10**6) + bytes(10**5), GET)
        )
        assert rest_of(silent) == b""
        for connection in (head, body):
            status, text = answer_on(connection)
            assert (status, "stalled" in json.loads(text)["error"]) == (408, True)
        until(lambda: not budget.open, 30)
        assert budget.held == 0


def test_a_trickle_does_not_keep_a_connection(bare, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 1.0)
    with connect(bare[0], upload_head(10**6)) as connection:
        connection.settimeout(0.05)

        def trickle():
            connection.send(b"a")
            with suppress(TimeoutError):
                return connection.recv(100)

        assert until(trickle, 30).startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize("sent", [GET, GET[:-2] + b"Cookie: " + b"a" * 10**5], ids=["unread answers", "long heads"])
def test_connections_share_a_limit_on_memory(bare, monkeypatch, sent):
    monkeypatch.setattr(connections, "MOST_HELD_BYTES", 2**21)
    port, budget = bare
    with ExitStack() as stack:
        first = stack.enter_context(connect(port, sent))
        until(lambda: budget.held > 10**5, 30)
        for _ in range(60):
            stack.enter_context(connect(port, sent))
        until(lambda: len(budget.open) < 25, 10)
        assert len(rest_of(first)) < len(ANSWER)
        assert answer_on(stack.enter_context(connect(port, GET))) == (200, ANSWER)


def test_of_pipelined_requests_the_first_is_answered_and_none_is_kept(bare):
    with connect(bare[0], GET * 1000) as connection:
        received = rest_of(connection)
    assert (received.count(b"HTTP/1.1 200"), b"connection: close" in received, received.endswith(ANSWER)) == (1, 1, 1)


def test_a_connection_serves_many_requests_and_any_number_of_chunks(bare):
    chunked = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + b"1\r\na\r\n" * 40_000 + b"0\r\n\r\n"
    with connect(bare[0]) as connection:
        for sent in (chunked, *[GET[:-2] + b"Cookie: " + b"a" * 10**5 + b"\r\n\r\n"] * 3):
            connection.sendall(sent)
            assert answer_on(connection) == (200, ANSWER)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (GET[:-2] + b"Cookie: " + b"a" * 2**20, "headers are past"),
        (GET[:-2] + b"a: b\r\n" * 200 + b"\r\n", "over 100 headers"),
        (b"GET /?" + b"a" * 2**20 + GET[5:], "URL is past"),
        (b"\x16\x03\x01", "not valid HTTP"),
    ],
    ids=["long header", "many headers", "long URL", "not HTTP"],
)
def test_a_bad_head_gets_json(server, sent, cause):
    with connect(server.base_url.port, sent) as connection:
        status, text = answer_on(connection)
    assert (status, cause in json.loads(text)["error"]) == (400, True)
