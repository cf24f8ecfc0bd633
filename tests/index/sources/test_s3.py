import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from regionmatch.index.errors import ReadError, SourceError
from regionmatch.index.io.s3 import bucket
from regionmatch.index.sources import lookup, objects, reading
from regionmatch.index.sources.listing import list_source
from regionmatch.index.sources.reading import read_location, read_many
from tests.index.sources.test_archives import IMAGES, SHARD
from tests.support.making import names, tar, write
from tests.support.minio import ACCESS_KEY, SECRET_KEY

ODD = ["100%.jpg", "a%20b.jpg", "a b+c.jpg", "x#1?.jpg", "[é]/写真~*.JPG", "a&b=c.png", "back\\slash.jpg"]


def test_a_prefix_lists_as_the_same_folder_does(upload, tmp_path):
    files = {name: name.encode() for name in [*ODD, "note.txt", "._a.jpg", ".git/a.jpg", "raw/a.jpg", "s/a.jpg"]}
    files |= {"s/regionmatch.json": b"{}", "shards/0.tar": tar(SHARD), "empty.jpg": b"", "folder.jpg/a.jpg": b"a"}
    url = upload({f"my 100%/{name}": data for name, data in files.items()} | {"my 100%2/other.jpg": b""})
    upload({"my 100%/": b"", "my 100%/folder.jpg/": b""})
    remote, local = (list_source(top, exclude=["raw"]) for top in (f"{url}/my 100%/", write(tmp_path, files)))
    assert names(remote.location) == names(tmp_path)
    assert (remote.kind, remote.ignored) == ("prefix", local.ignored)
    assert remote.passed == [f"{remote.location}/.git", f"{remote.location}/s"]
    expected = list(read_many(local.entries))
    assert list(read_many(remote.entries)) == [read_location(key) for key in remote.entries.keys] == expected


def test_the_stamp_follows_the_content(upload):
    first, same, other = (list_source(upload({"a.jpg": data})).entries.stamps[0] for data in (b"1", b"1", b"2"))
    assert first == same != other


def test_an_empty_bucket_is_empty_and_a_missing_prefix_or_bucket_is_an_error(s3):
    assert names(s3) == []
    with pytest.raises(SourceError, match="does not exist"):
        list_source(f"{s3}/gone")
    with pytest.raises(SourceError, match="no such bucket"):
        list_source(f"{s3}-not/photos")
    with pytest.raises(ReadError, match="no such object"):
        read_location(f"{s3}/a.jpg")


def test_neighbours_in_an_archive_share_a_request(upload, monkeypatch):
    entries = list_source(upload({"0.tar": tar(SHARD)}) + "/0.tar").entries
    calls, fetch = [], objects.fetch
    monkeypatch.setattr(objects, "fetch", lambda *given: calls.append(given) or fetch(*given))
    assert list(read_many(entries)) == list(IMAGES.values())
    assert len(calls) == 1
    upload({"0.tar": tar({"new.jpg": b"n"} | SHARD)})
    assert {type(result) for result in read_many(entries)} == {ReadError}


def test_an_archive_is_listed_across_blocks_and_refused_when_cut(upload, monkeypatch):
    monkeypatch.setattr(objects, "BLOCK_BYTES", 3000)
    assert names(upload({"0.tar": tar(SHARD)}) + "/0.tar") == list(IMAGES)
    with pytest.raises(SourceError, match="cut off"):
        list_source(upload({"0.tar": tar(SHARD)[:4096]}))


def test_fetching_ahead_is_bounded_in_bytes(upload, monkeypatch):
    entries = list_source(upload({f"{n:02}.jpg": bytes([n]) * 100 for n in range(20)})).entries
    calls, fetch = [], objects.fetch
    monkeypatch.setattr(objects, "fetch", lambda *given: calls.append(given) or fetch(*given))
    monkeypatch.setattr(reading, "AHEAD_BYTES", 300)
    for n, data in enumerate(read_many(entries)):
        assert data == bytes([n]) * 100
        assert len(calls) <= n + 3


@pytest.mark.parametrize("list_from", [1, 1000])
def test_a_list_of_urls_agrees_with_the_prefix(upload, s3, monkeypatch, list_from):
    monkeypatch.setattr(lookup, "LIST_FROM", list_from)
    text = f"url\n{s3}/p/a.jpg\n../p/b.jpg\n{s3}/p/0.tar/000.jpg\n{s3}/p/gone.jpg\n"
    upload({"p/a.jpg": b"a", "p/b.jpg": b"bb", "p/0.tar": tar({"000.jpg": b"c"}), "lists/a.csv": text.encode()})
    entries = list_source(f"{s3}/lists/a.csv").entries
    np.testing.assert_equal(tuple(entries.take([0, 1, 2])), tuple(list_source(f"{s3}/p").entries))
    assert entries.sizes[3] == -1


def test_a_folder_that_moved_to_s3_keeps_its_keys(upload):
    roots = (("/old", upload({"p/a.jpg": b"a", "p/0.tar": tar({"b.jpg": b"b"})}) + "/p"),)
    entries = list_source("/old", roots=roots).entries
    assert (entries.keys, list(read_many(entries, roots))) == (["/old/0.tar/b.jpg", "/old/a.jpg"], [b"b", b"a"])


@pytest.mark.parametrize("config", ["endpoint_url = {0}", "services = own\n[services own]\ns3 =\n  endpoint_url = {0}"])
def test_a_profile_gives_the_credentials_and_the_endpoint(upload, minio, tmp_path, monkeypatch, config):
    url = upload({"a.jpg": b"a"})
    keys = f"aws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}"
    (tmp_path / "config").write_text(f"[profile mine]\n{keys}\n{config.format(minio)}\n")
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL":
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "mine")
    assert bucket(url[5:]).boto.meta.endpoint_url == minio  # before any request is sent
    assert names(url) == ["a.jpg"]


def test_the_endpoint_for_s3_comes_before_the_general_one(upload, minio, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", minio + "/")
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio + "/wrong")
    assert names(upload({"a.jpg": b"a"})) == ["a.jpg"]


def test_empty_variables_count_as_unset(upload, monkeypatch):
    url = upload({"a.jpg": b"a"})
    for name in "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_SESSION_TOKEN", "AWS_PROFILE":
        monkeypatch.setenv(name, "")
    assert names(url) == ["a.jpg"]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("AWS_SECRET_ACCESS_KEY", "wrong-secret", "secret key is wrong"),
        ("AWS_ACCESS_KEY_ID", "wrong-access", "access key is not known"),
        ("AWS_ENDPOINT_URL", "127.0.0.1:{port}", "endpoint is not a URL"),
    ],
)
def test_wrong_settings_get_one_line_without_secrets(s3, minio, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value.format(port=minio.rpartition(":")[2]))
    with pytest.raises(SourceError, match=message) as raised:
        list_source(f"{s3}/photos")
    assert not any(part in str(raised.value) for part in ("\n", "wrong-", SECRET_KEY))


def test_an_endpoint_that_is_down_fails_a_list_and_soon_stops_being_asked(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    write(tmp_path, {"list.csv": b"url\ns3://endpoint-down/a.jpg\n"})
    with pytest.raises(SourceError, match="refuses connections"):
        list_source(tmp_path / "list.csv")
    calls, fetch = [], objects.fetch
    monkeypatch.setattr(objects, "fetch", lambda *given: calls.append(given) or fetch(*given))
    entries = reading.Entries.of((f"s3://endpoint-down/{n}.jpg", 1, 0, -1) for n in range(500))
    assert ["refuses connections" in str(error) for error in read_many(entries)] == [True] * 500
    assert len(calls) < 100


def test_listing_a_bucket_loads_no_decoder_or_compiler(upload):
    script = """if True:
        import sys
        from regionmatch.index.sources.listing import list_source
        assert list_source(sys.argv[1]).entries.keys
        assert not {"numba", "PIL"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script, upload({"a.jpg": b"a"})], check=True)


class OddBucket(BaseHTTPRequestHandler):
    """AWS allows these keys, and MinIO does not. Each object holds its own key."""

    keys = ("/lead.jpg", "p/./b.jpg", "p//a.jpg", "p/c.jpg")

    def do_GET(self):
        body = self.path.removeprefix("/odd/")
        if "list-type" in self.path:
            keys = [key for key in self.keys if "prefix=p" not in self.path or key.startswith("p/")]
            details = '<ETag>"1"</ETag><Size>9</Size><LastModified>2020-01-01T00:00:00Z</LastModified>'
            items = "".join(f"<Contents><Key>{key}</Key>{details}</Contents>" for key in keys)
            body = f"<ListBucketResult>{items}</ListBucketResult>"
        self.send_response(200)
        for header in ("Content-Length", len(body)), ("ETag", '"1"'), ("Last-Modified", self.date_time_string()):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def test_keys_with_empty_and_dotted_segments_are_listed_and_read(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), OddBucket) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setitem(os.environ, "AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        try:
            assert names("s3://odd") == list(OddBucket.keys)
            assert list(read_many(list_source("s3://odd").entries)) == [key.encode() for key in OddBucket.keys]
        finally:
            server.shutdown()
