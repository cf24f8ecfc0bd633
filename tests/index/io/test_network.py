"""Stores and sources on S3, over a network that is slow, stalls, or loses answers."""

import random
import threading
import time

import pytest

import regionmatch as rm
from regionmatch.index.sources.listing import list_source
from regionmatch.index.sources.reading import read_location
from regionmatch.index.store import runs
from regionmatch.index.store.store import Store
from tests.support.hosts import until
from tests.support.world import album, in_this_thread


@pytest.fixture
def photos(tmp_path):
    with in_this_thread():
        yield album(tmp_path / "photos", range(3))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("regionmatch.index.io.aws.SILENCE_SECONDS", 3)


def puts(proxy, part=""):
    return [path for method, path in proxy.seen if method == "PUT" and part in path]


def test_an_upload_that_moves_may_take_longer_than_the_limit_on_silence(impatient, proxy, s3):
    data = random.Random(0).randbytes(32_000_000)
    proxy.rule = lambda exchange: (exchange.take(bytes_a_second=7e6), exchange.forward())
    Store(s3).files.write({"large": data})
    assert Store(s3).files.read("large") == data


def test_a_stalled_write_of_the_manifest_is_tried_again(impatient, proxy, s3, photos):
    def rule(exchange):
        first = exchange.command == "PUT" and "manifests/" in exchange.path and len(puts(proxy, "manifests/")) == 1
        exchange.stall() if first else exchange.forward()

    proxy.rule = rule
    assert rm.build(photos, s3).version == rm.status(s3).version == 1
    assert len(puts(proxy, "manifests/")) > 1


@pytest.mark.parametrize("attempts", ["1", "2"], ids=["not tried again", "tried again"])
def test_a_run_whose_manifest_landed_succeeds_although_the_answer_was_lost(attempts, proxy, s3, photos, monkeypatch):
    def rule(exchange):
        answer = exchange.ask()
        lost = exchange.command == "PUT" and "manifests/" in exchange.path and answer[0] == 200
        exchange.reset() if lost else exchange.answer(*answer)

    proxy.rule = rule
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", attempts)
    assert rm.build(photos, s3).version == 1
    status = rm.status(s3)
    assert (status.version, status.last_run["state"], status.last_run["published"]) == (1, "done", 1)


def test_a_write_that_never_landed_fails_and_one_that_a_rival_beat_loses(proxy, s3, upload, monkeypatch):
    upload({"taken": b"theirs"})
    proxy.rule = lambda exchange: exchange.reset() if exchange.command == "PUT" else exchange.forward()
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    assert not Store(s3).files.create("taken", b"ours")
    with pytest.raises(rm.StoreError, match=r"cannot write .* the connection failed"):
        Store(s3).files.create("free", b"ours")


def test_a_conflict_with_a_rival_that_then_failed_is_tried_again(proxy, s3):
    def rule(exchange):
        exchange.refuse(409, "ConditionalRequestConflict") if len(proxy.seen) == 1 else exchange.forward()

    proxy.rule = rule
    assert Store(s3).files.create("a", b"ours")
    assert Store(s3).files.read("a") == b"ours"


def test_an_endpoint_that_ignores_conditional_writes_is_refused(proxy, s3, photos):
    proxy.rule = lambda exchange: exchange.answer(200) if exchange.command == "PUT" else exchange.forward()
    with pytest.raises(rm.StoreError, match="ignores conditional writes"):
        rm.build(photos, s3)


@pytest.mark.parametrize("before", [0, 1], ids=["the first read", "a repeated read"])
def test_a_download_that_is_cut_off_is_tried_again(before, proxy, upload):
    url = upload({"a.jpg": b"0123456789"}) + "/a.jpg"

    def rule(exchange):
        status, body, headers = exchange.ask()
        exchange.close_connection = len(proxy.seen) == before + 1
        exchange.answer(status, body[:4] if exchange.close_connection else body, headers)

    proxy.rule = rule
    assert [read_location(url) for _ in range(3)] == [b"0123456789"] * 3


@pytest.mark.parametrize("body", [b"", b"<html>Sign in to this network</html>", b"<ListBucketResult><Contents>"])
def test_an_answer_that_is_no_listing_is_not_taken_for_an_empty_bucket(body, proxy, s3):
    proxy.rule = lambda exchange: exchange.answer(200, body)
    with pytest.raises(rm.SourceError, match="other than a listing"):
        list_source(s3)


def test_a_listing_of_several_pages_is_whole(proxy, s3):
    def rule(exchange):
        page = len(proxy.seen)
        assert (f"continuation-token=t{page - 1}" in exchange.path) == (page > 1)
        item = f"<Contents><Key>a+%2B{page}.jpg</Key><ETag>&quot;1&quot;</ETag><Size>{page}</Size></Contents>"
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>t{page}</NextContinuationToken>" * (page < 3)
        exchange.answer(
            200, f"<ListBucketResult>{item}{more}<EncodingType>url</EncodingType></ListBucketResult>".encode()
        )

    proxy.rule = rule
    entries = list_source(s3).entries
    assert (entries.keys, list(entries.sizes)) == ([f"{s3}/a +{page}.jpg" for page in (1, 2, 3)], [1, 2, 3])


def test_a_key_that_the_service_would_not_delete_is_an_error(proxy, s3):
    def rule(exchange):
        assert "Content-MD5" in exchange.headers
        exchange.answer(200, b"<DeleteResult><Error><Key>a</Key><Code>AccessDenied</Code></Error></DeleteResult>")

    proxy.rule = rule
    with pytest.raises(rm.StoreError, match=r"cannot delete .* access denied"):
        Store(s3).files.delete(["a"])


def test_an_hours_run_writes_its_record_to_s3_about_240_times_and_never_seems_dead(s3):
    class Hour(threading.Event):
        def wait(self, seconds):
            pauses.append(seconds)
            return sum(pauses) > 3600

    pauses, run = [], runs.Run(Store(s3), "index")
    run._stop, run.save = Hour(), lambda: None
    run.begin()
    until(lambda: sum(pauses) > 3600)
    assert len(pauses) < 250
    assert 1 < min(pauses) <= max(pauses) <= runs.SILENT_SECONDS / 4


def test_a_service_that_takes_one_write_a_second_to_a_key_can_hold_a_store(proxy, s3, photos):
    def rule(exchange):
        if exchange.command == "PUT":
            if time.monotonic() - written.get(exchange.path, -9) < 1:
                return exchange.refuse(429, "TooManyRequests")
            written[exchange.path] = time.monotonic()
        exchange.forward()

    written, proxy.rule = {}, rule
    rm.build(photos, s3)
    assert rm.status(s3).last_run["state"] == "done"
