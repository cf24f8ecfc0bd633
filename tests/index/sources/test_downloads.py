"""Downloading from servers on loopback that are slow, busy, broken or hostile."""

import gzip
import itertools
import logging
import socket
import ssl
import subprocess
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from regionmatch.index.errors import ImageError, ReadError
from regionmatch.index.io import redirects, servers
from regionmatch.index.io.receipts import Receipt
from regionmatch.index.sources import downloads
from regionmatch.index.sources.downloads import revalidate
from regionmatch.index.sources.entries import Entries
from regionmatch.index.sources.reading import read_many
from regionmatch.index.sources.signed import read_url
from tests.support.web import redirect, site

OK = b"HTTP/1.1 200 OK\r\n"


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setattr(servers, "DELAYS", (0, 0))
    with site({"/a": b"picture"}) as server:
        yield server


def entries(*urls):
    return Entries.of((url, -1, 0, -1) for url in urls)


def fetched(*urls):
    return [it if isinstance(it, bytes) else str(it) for it in read_many(entries(*urls))]


def test_urls_and_files_come_in_the_order_asked(web, tmp_path):
    (tmp_path / "f").write_bytes(b"file")
    web.pages |= {f"/{n}": bytes([n]) * (n + 1) for n in range(40)}
    keys = [key for n in range(40) for key in (f"{web.url}/{n}", f"{tmp_path}/f")]
    assert fetched(*keys) == [data for n in range(40) for data in (bytes([n]) * (n + 1), b"file")]


def test_a_url_is_sent_as_written_apart_from_what_http_forbids(web):
    fetched(f"{web.url}/x/../caf%c3%a9 é[1].jpg?b=%2f+~&a#top")
    assert web.asked[0].target == "/x/../caf%c3%a9%20%C3%A9[1].jpg?b=%2f+~&a"


@pytest.mark.parametrize("url", ["http://", "http://127.0.0.1:x/a", "http://[::1/a", "http://127.0.0.1:99999/a"])
def test_a_malformed_url_fails_alone(web, url):
    bad, good = fetched(url, f"{web.url}/a")
    assert ("not a valid URL" in bad, good) == (True, b"picture")


def test_a_host_gets_its_limit_of_requests_and_no_more(web, monkeypatch):
    monkeypatch.setenv("REGIONMATCH_CONNECTIONS", "3")
    together = threading.Barrier(3, timeout=100)
    web.before = lambda _: together.wait() and None
    assert fetched(*[f"{web.url}/a"] * 12) == [b"picture"] * 12
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda _: read_url(f"{web.url}/a", "", (), 99), range(12))) == [b"picture"] * 12
    assert web.most_open == 3


def test_downloads_go_on_when_each_is_larger_than_the_room_for_all(web, monkeypatch):
    monkeypatch.setattr(downloads, "AHEAD_BYTES", 1)
    web.pages["/big"] = bytes(600_000)
    assert fetched(*[f"{web.url}/big"] * 20) == [bytes(600_000)] * 20


@pytest.mark.parametrize(
    "start", [b"", OK + b"X-Slow: ", OK + b"Content-Length: 9999999\r\n\r\n" + bytes(10**6)], ids=len
)
def test_an_answer_that_drips_or_never_comes_is_given_up(web, monkeypatch, start):
    monkeypatch.setenv("REGIONMATCH_URL_SECONDS", "0.2")
    done = threading.Event()
    drops = (b"a" * bool(start) for _ in iter(lambda: done.wait(0.02), True))
    web.pages["/drip"] = lambda handler: handler.stream(itertools.chain([start], drops))
    [reason] = fetched(f"{web.url}/drip")
    done.set()
    assert "too slow" in reason


@pytest.mark.parametrize(
    "pieces",
    [
        lambda: [OK + b"Content-Length: 5000000000\r\n\r\n"],
        lambda: itertools.chain([OK + b"\r\n"], itertools.repeat(bytes(2**16))),
        lambda: itertools.chain(
            [OK + b"Transfer-Encoding: chunked\r\n\r\n"], itertools.repeat(b"1000\r\n" + bytes(4096) + b"\r\n")
        ),
        lambda: itertools.chain(
            [OK + b"Content-Encoding: gzip\r\n\r\n"], itertools.repeat(gzip.compress(bytes(2**22)))
        ),
    ],
    ids=["declared", "endless", "chunked", "compressed"],
)
def test_the_size_limit_ends_a_body_as_it_streams(web, monkeypatch, pieces):
    monkeypatch.setattr(downloads, "MAX_BYTES", 2**20)
    web.pages["/huge"] = lambda handler: handler.stream(pieces())
    [error] = read_many(entries(f"{web.url}/huge"))
    assert isinstance(error, ImageError)
    assert "larger than the limit" in str(error)


def test_a_compressed_body_is_unpacked_and_a_cut_one_is_refused(web):
    web.pages["/packed"] = lambda handler: handler.answer(200, gzip.compress(b"x" * 999), {"Content-Encoding": "gzip"})
    web.pages["/cut"] = lambda handler: handler.stream([OK + b"Content-Length: 99\r\n\r\nhalf"])
    packed, cut = fetched(f"{web.url}/packed", f"{web.url}/cut")
    assert (packed, "cut off" in cut) == (b"x" * 999, True)


@pytest.mark.parametrize(("status", "tries"), [(404, 1), (403, 1), (206, 1), (304, 1), (500, 3), (503, 3)])
def test_only_a_fault_that_may_pass_is_tried_again(web, status, tries):
    web.pages["/bad"] = status
    assert f"answered {status}" in fetched(f"{web.url}/bad")[0]
    assert len(web.asked) == tries


@pytest.mark.parametrize("dated", [False, True])
def test_no_request_comes_before_the_time_of_retry_after(web, monkeypatch, dated):
    monkeypatch.setenv("REGIONMATCH_CONNECTIONS", "1")

    def busy(handler):
        wait = b"Date: Mon, 01 Jan 2001 00:00:00 GMT\r\nRetry-After: Mon, 01 Jan 2001 00:00:01 GMT"
        handler.stream([b"HTTP/1.1 429 Busy\r\n" + (wait if dated else b"Retry-After: 1") + b"\r\n\r\n"])

    web.before = lambda _: busy if len(web.asked) == 1 else None
    assert fetched(f"{web.url}/a", f"{web.url}/a") == [b"picture"] * 2
    assert web.asked[1].time - web.asked[0].time >= 1


def test_a_wait_of_hours_fails_that_url_at_once(web):
    web.pages["/later"] = lambda handler: handler.answer(503, b"", {"Retry-After": 7200})
    later, good = fetched(f"{web.url}/later", f"{web.url}/a")
    assert ("try again later" in later, good, len(web.asked)) == (True, b"picture", 2)


def test_a_server_that_is_down_is_asked_less_and_less_and_used_again_when_it_answers(web, monkeypatch):
    monkeypatch.setenv("REGIONMATCH_CONNECTIONS", "1")
    web.pages["/down"] = 502
    results = fetched(*[f"{web.url}/down"] * 60, *[f"{web.url}/a"] * 10)
    assert all("502" in reason for reason in results[:60])
    assert results[-5:] == [b"picture"] * 5
    assert sum(it.target == "/down" for it in web.asked) == 3 * (servers.OUTAGE + 2)


def test_a_closed_port_is_named_as_the_cause_and_stops_no_other_port(web):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        *reasons, good = fetched(*[f"http://127.0.0.1:{closed.getsockname()[1]}/a"] * 40, f"{web.url}/a")
    assert (set(reasons), good) == ({"cannot connect to the server: connection refused"}, b"picture")


def test_a_login_follows_a_redirect_only_on_its_own_server(web):
    with site({"/b": b"other"}) as other:
        web.pages |= {"/1": redirect("2"), "/2": redirect(f"{other.url}/b")}
        assert read_url(web.url.replace("://", "://ann:p%40ss@") + "/1?token=t", "", (), 99) == b"other"
    assert [it.headers["Authorization"] for it in web.asked] == ["Basic YW5uOnBAc3M="] * 2
    assert (other.asked[0].target, "Authorization" in other.asked[0].headers) == ("/b", False)


@pytest.mark.parametrize(("location", "words"), [("/go", "more than 10"), ("file://{file}", "another scheme")])
def test_a_redirect_in_circles_or_to_a_file_fails(web, tmp_path, location, words):
    (tmp_path / "f").write_bytes(b"file")
    web.pages["/go"] = redirect(location.format(file=tmp_path / "f"))
    assert words in fetched(f"{web.url}/go")[0]


def test_a_redirect_is_judged_by_the_address_behind_a_name_even_on_an_open_connection(web, monkeypatch):
    monkeypatch.setenv("REGIONMATCH_CONNECTIONS", "1")
    monkeypatch.setattr(redirects, "is_public", lambda address: address == "127.0.0.2")
    with site({"/b": b"public", "/in": redirect(f"http://localhost:{web.server_port}/a")}, address="127.0.0.2") as far:
        far.pages["/back"] = redirect(f"{web.url}/a")
        web.pages |= {"/out": redirect(f"{far.url}/b"), "/round": redirect(f"{far.url}/back")}
        out, *refused = fetched(f"{web.url}/out", f"{web.url}/round", f"{far.url}/in")
    assert out == b"public"
    assert ["to a private one" in reason for reason in refused] == [True, True]
    assert [it.target for it in web.asked] == ["/out", "/round"]


def test_tls_needs_a_trusted_certificate_for_the_name_and_is_never_left(web, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost"
    files = ["-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with site({"/a": b"safe", "/down": redirect(f"{web.url}/a")}, tls=context) as secure:
        named = secure.url.replace("127.0.0.1", "localhost")
        web.pages["/up"] = redirect(f"{named}/a")
        assert "not trusted" in fetched(f"{named}/a")[0]
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        good, up, other_name, down = fetched(f"{named}/a", f"{web.url}/up", f"{secure.url}/a", f"{named}/down")
    assert (good, up) == (b"safe", b"safe")
    assert "mismatch" in other_name
    assert "another scheme" in down


def again(web, path, change):
    """Download a path, make a change, and say whether revalidating sees one."""
    [first] = read_many(listed := entries(web.url + path))
    change()
    [second] = revalidate(listed.downloaded({listed.keys[0]: first.facts}))
    return second.stamp != first.facts.stamp


def test_a_receipt_is_not_offered_to_another_target_of_a_redirect(web):
    web.validators = ["date"]
    web.pages |= {"/b": b"another", "/latest": redirect("/a")}
    assert not again(web, "/latest", web.forget)
    assert web.bodies == []
    assert again(web, "/latest", lambda: web.pages.update({"/latest": redirect("/b")}))


def test_a_date_is_not_trusted_in_the_second_of_writing_nor_when_it_goes_back(web):
    web.validators, web.times["/a"] = ["date"], time.time() + 1000
    assert again(web, "/a", lambda: web.pages.update({"/a": b"changed"}))

    def restored(handler):
        old = {"Last-Modified": handler.date_time_string(5)}
        handler.answer(304, b"", old) if handler.headers["If-Modified-Since"] else handler.answer(200, b"old", old)

    web.times.clear()
    assert Receipt.parse(next(read_many(entries(f"{web.url}/a"))).receipt).modified == 1_600_000_000
    assert again(web, "/a", lambda: web.pages.update({"/a": restored}))


def test_no_log_or_traceback_holds_a_secret(web, caplog):
    caplog.set_level(logging.DEBUG)
    web.pages["/odd"] = lambda handler: handler.stream([OK + b"no header\r\nContent-Length: 1\r\n\r\nx"])
    web.pages["/echo"] = lambda handler: handler.stream([handler.path.encode() + b"\r\n"])
    odd, echo = (f"{web.url}/{path}?Signature=" + "hidden" for path in ("odd", "echo"))
    assert read_url(odd, "", (), 99) == b"x"
    with pytest.raises(ReadError) as caught:
        read_url(echo, "", (), 99)
    assert "hidden" not in caplog.text + "".join(traceback.format_exception(caught.value))
