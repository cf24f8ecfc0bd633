"""The AWS settings mean what they mean to the AWS tools."""

import datetime
import ipaddress
import re
import ssl
from unittest import mock
from urllib.parse import quote

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import ReadOnlyCredentials
from hypothesis import given, strategies

import regionmatch as rm
from regionmatch.index.io.repeat import signed_headers
from regionmatch.index.io.s3 import bucket
from regionmatch.index.sources.listing import list_source
from regionmatch.index.sources.reading import read_location
from regionmatch.index.store.store import Store
from tests.support.proxy import proxying


class NotSent(BaseException):
    pass


@pytest.mark.parametrize(
    ("region", "config", "url"),
    [
        ("eu-west-1", "", "https://photos.s3.eu-west-1.amazonaws.com/a"),
        ("cn-north-1", "", "https://photos.s3.cn-north-1.amazonaws.com.cn/a"),
        ("", "region = cn-northwest-1", "https://photos.s3.cn-northwest-1.amazonaws.com.cn/a"),
        ("us-gov-west-1", "use_fips_endpoint = true", "https://photos.s3-fips.us-gov-west-1.amazonaws.com/a"),
        ("eu-west-1", "s3 =\n  addressing_style = path", "https://s3.eu-west-1.amazonaws.com/photos/a"),
        ("auto", "endpoint_url = https://s3.invalid", "https://s3.invalid/photos/a"),
        (
            "auto",
            "endpoint_url = https://s3.invalid\ns3 =\n  addressing_style = virtual",
            "https://photos.s3.invalid/a",
        ),
    ],
)
def test_the_region_and_the_profile_decide_the_url(region, config, url, tmp_path, monkeypatch):
    def stop(session, request):
        raise NotSent(request.url)

    monkeypatch.setattr("botocore.httpsession.URLLib3Session.send", stop)
    (tmp_path / "config").write_text(f"[default]\n{config}\n")
    for name, value in {"CONFIG_FILE": str(tmp_path / "config"), "REGION": region, "ENDPOINT_URL": ""}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    for request in lambda: bucket("photos").get("a"), lambda: bucket("photos").put("a", b""):
        with pytest.raises(NotSent, match=f"^{re.escape(url)}$"):
            request()


def test_buckets_in_other_regions_are_found_and_then_asked_directly(proxy):
    def rule(exchange):
        region = exchange.path.split("/")[1]  # Each bucket is named after its own.
        if f"/{region}/s3/" in exchange.headers["Authorization"]:
            return exchange.answer(200, region.encode(), {"ETag": "1"})
        exchange.refuse(301, "PermanentRedirect", {"x-amz-bucket-region": region})

    proxy.rule, regions = rule, ["eu-west-1", "ap-south-1"] * 3
    assert [read_location(f"s3://{region}/a.jpg").decode() for region in regions] == regions
    assert len(proxy.seen) == len(regions) + 2


@pytest.mark.parametrize("token", ["", "made-up-token"])
def test_a_session_token_is_sent_unless_it_is_empty(token, proxy, monkeypatch):
    sent = []
    proxy.rule = lambda exchange: (sent.append(exchange.headers["x-amz-security-token"]), exchange.answer(200, b"a"))
    monkeypatch.setenv("AWS_SESSION_TOKEN", token)
    assert [read_location("s3://photos/a.jpg") for _ in range(2)] == [b"a", b"a"]
    assert sent == [token or None] * 2


def test_a_public_bucket_is_read_without_a_signature(proxy, monkeypatch):
    proxy.rule = lambda exchange: exchange.answer(200, exchange.headers.get("Authorization", "none").encode())
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    assert [read_location("s3://photos/a.jpg") for _ in range(2)] == [b"none", b"none"]


def test_a_key_that_starts_with_a_slash_is_not_the_key_without_it(proxy):
    headers = {"ETag": "1", "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}
    proxy.rule = lambda exchange: exchange.answer(200, exchange.path.encode(), headers)
    for key in "/a.jpg", "a.jpg", "/a.jpg":
        assert read_location(f"s3://photos/{key}").decode() == f"/photos/{key}"
    assert Store("s3://photos//store").files.read("a") == b"/photos//store/a"


def test_only_the_first_of_many_reads_goes_through_botocore(upload):
    keys = ["first", "a b+c", "100%", "é/写真~*", "x#1?", "a&b=c", "'\"<>"]
    client = bucket(upload({key: key.encode() for key in keys})[5:])
    with mock.patch.object(client.boto, "get_object", wraps=client.boto.get_object) as slow:
        assert [client.get(key).data.decode() for key in keys] == keys
        assert client.get("a b+c", 2, start=1)[:2] == (b" b", 5)
    assert slow.call_count == 1
    assert client.get("first", limit=4)[:2] == (None, 5)


@given(key=strategies.text(min_size=1), token=strategies.sampled_from([None, "a/b+c=="]))
def test_a_repeated_read_is_signed_as_botocore_signs_it(key, token):
    credentials, path = ReadOnlyCredentials("access", "secret", token), f"/photos/{quote(key)}"
    ours = signed_headers("s3.invalid:9000", path, "eu-west-1", credentials)
    sent = {name: value for name, value in ours.items() if name not in ("host", "authorization")}
    request = AWSRequest("GET", f"https://s3.invalid:9000{path}", sent)
    request.context["timestamp"], signer = ours["x-amz-date"], S3SigV4Auth(credentials, "s3", "eu-west-1")
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert ours["authorization"].endswith(f"Signature={expected}")
    assert sent.get("x-amz-security-token") == token


def certified(path):
    """A server's TLS settings, with a certificate for loopback that is its own authority, saved at `path`."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day, pem = datetime.datetime.now(datetime.UTC), datetime.timedelta(1), serialization.Encoding.PEM
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(hosts, False)
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


def test_a_private_authority_is_trusted_only_when_it_is_named(upload, minio, tmp_path, monkeypatch):
    url = upload({"a.jpg": b"a"})
    with proxying(minio, certified(tmp_path / "ca.pem")) as server:
        for name, value in {"ENDPOINT_URL": server.url, "CA_BUNDLE": "", "MAX_ATTEMPTS": "1"}.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        with pytest.raises(rm.SourceError, match="AWS_CA_BUNDLE"):
            list_source(url)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        client = bucket(url[5:])
        client.put("b.jpg", b"b")
        assert client.get("a.jpg").data == b"a"
        with mock.patch.object(client.boto, "get_object", side_effect=AssertionError):
            assert client.get("b.jpg").data == b"b"


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("AWS_ENDPOINT_URL", "http://me:hidden@127.0.0.1:9", "endpoint is not a URL"),
        ("AWS_SESSION_TOKEN", "hidden\n", "AWS_SESSION_TOKEN"),
        ("AWS_PROFILE", "absent", "profile .absent. could not be found"),
        ("AWS_MAX_ATTEMPTS", "many", "AWS_MAX_ATTEMPTS"),
        ("AWS_CONFIG_FILE", "{spoilt}", "cannot be parsed"),
    ],
)
def test_a_wrong_setting_gets_one_line_that_shows_no_secret(name, value, cause, s3, tmp_path, monkeypatch):
    (tmp_path / "spoilt").write_text("aws_secret_access_key = hidden")
    monkeypatch.setenv(name, value.format(spoilt=tmp_path / "spoilt"))
    with pytest.raises(rm.Error, match=cause) as raised:
        rm.status(s3)
    assert not re.search("hidden|\n", str(raised.value))
