"""No secret is stored, logged or served."""

import json
import logging
from urllib.parse import parse_qsl, urlencode

import pytest
from hypothesis import given, strategies as st

import regionmatch as rm
from regionmatch.cli import run
from regionmatch.index.redaction import redact
from regionmatch.index.store.checksums import seal, unseal
from tests.support.serving import serving
from tests.support.world import album

SECRET = "wJalr/K7MDENG+bPx"
SIGNED = "X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=AKIA%2Fwalr&X-Amz-Date=1&X-Amz-Signature=wJalr"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"s3://AKIA:{SECRET}@bucket/a@2x.png is gone", "s3://bucket/a@2x.png is gone"),
        ("s3://AKIA:12/ab@bucket/x", "s3://bucket/x"),
        ("https://ann:p@ss@example.org/a.jpg", "https://example.org/a.jpg"),
        ("at tls://token@host:8786: no answer", "at tls://host:8786: no answer"),
        (f"s3://b/a.jpg?versionId=7&{SIGNED}: no such object", "s3://b/a.jpg?versionId=7: no such object"),
        (f"'https://h/a.jpg?{SIGNED}&w=200'", "'https://h/a.jpg?w=200'"),
        ("https://h/a?sv=2020&se=2027-01-01T00:00:00Z&sp=r&sig=abc%3D&size=2", "https://h/a?size=2"),
        ("https://h/a?Expires=1&Signature=x~y&Key-Pair-Id=K", "https://h/a"),
        ("https://h/a?access_token=x&API_KEY=y&se=2", "https://h/a?se=2"),
        (f"/home/ann/s3:/AKIA:{SECRET}@bucket/x", "/home/ann/s3:/bucket/x"),
        ("https://ann:1234@h/a?to=bob@work", "https://h/a?to=bob@work"),
        ("https://ann:p@ss#1@h/a", "https://h/a"),
        ("https://proxy/i?url=https://h/a?Signature=x", "https://proxy/i?url=https://h/a"),
        ("https://proxy/i?url=a%3Fsig%3Dx%252B%26v%3D2&w=9", "https://proxy/i?url=a%3Fv%3D2&w=9"),
        ("https://h/a?v=1#access_token=x", "https://h/a?v=1"),
        ("it failed (https://h/a?v=1&password=x?y.z). Try again", "it failed (https://h/a?v=1). Try again"),
    ],
)
def test_logins_and_signatures_go_and_the_rest_stays(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "http://h:8000/a@2x.png",
        "s3://b/what?.jpg",
        "s3://b/ann@work/a:b@c",
        "http://[::1]:80/a@b?expires=3&key=k",
        "ok? no",
        "https://h?at=10:30pm&to=ann@work",
        "https://h/a?pageToken=3&next_token=4#t=5",
    ],
)
def test_text_without_a_secret_is_unchanged(text):
    assert redact(text) == text


@pytest.mark.timeout(120)  # Each takes under a second, and would take far longer if its time grew with the square.
@pytest.mark.parametrize("piece", ["s3://a:", "://a:b", "?a=", "?a", "&a=1&sig=1", "token_", "%3Fa", ".", "a@"])
def test_long_text_is_redacted_in_one_pass(piece):
    assert redact(f"https://h/a?{piece * 100_000} s3://k:s@b?sig=x").endswith(" s3://b")


@given(
    st.dictionaries(st.sampled_from(["w", "id", "v", "fit"]), st.text(min_size=1)),
    st.text(min_size=1),
    st.integers(0, 4),
)
def test_other_parameters_survive_whatever_they_hold(public, secret, place):
    fields = list(public.items())
    url = "https://h/a?" + urlencode([*fields[:place], ("X-Amz-Security-Token", secret), *fields[place:]])
    assert parse_qsl(redact(url).partition("?")[2]) == fields


def everything(store):
    """All the bytes of a store, and all that the service says of it."""
    with serving(store) as client:
        served = [client.get(f"/api/{route}").content for route in ("monitor", "status", "failures", "evaluations")]
    return b"".join([*served, *(path.read_bytes() for path in store.rglob("*") if path.is_file())])


def test_no_secret_is_stored_logged_or_served(tmp_path, s3, capsys, caplog):
    photos, store = album(tmp_path / "photos", range(4)), tmp_path / "store"
    caplog.set_level(logging.INFO, "regionmatch")
    names = [path.name for path in photos.iterdir()]
    (tmp_path / "list.csv").write_text(f"url\nphotos/{names[0]}\n{s3}/a.jpg?v=2&{SIGNED}\ncdn.example/b.jpg?{SIGNED}\n")
    (tmp_path / "web.csv").write_text(f"url\nftp://ann:{SECRET}@cdn.example/a.jpg?{SIGNED}\n")
    (tmp_path / "labels.csv").write_text("".join(f"{name},x\n" for name in [*names, f"{s3}/c.jpg?{SIGNED}"]))
    assert run(["index", str(photos), str(tmp_path / "list.csv"), "--store", str(store)]) == 0
    assert run(["index", s3.replace("://", f"://AKIA:{SECRET}@") + "/x", "--store", str(store)]) == 2
    assert run(["index", f"{s3}/x?{SIGNED}", "--store", str(store)]) == 1
    assert run(["index", str(tmp_path / "web.csv"), "--store", str(store)]) == 1
    assert run(["evaluate", "--labels", f"{s3}/labels.csv?{SIGNED}", "--store", str(store)]) == 2
    assert run(["evaluate", "--labels", str(tmp_path / "labels.csv"), "--store", str(store), "--json"]) == 0
    said = "".join(capsys.readouterr()) + caplog.text
    assert "AWS_SECRET_ACCESS_KEY" in said
    assert {it["key"] for it in rm.status(store).failed} == {f"{s3}/a.jpg?v=2", f"{tmp_path}/cdn.example/b.jpg"}
    assert b"wJalr" not in said.encode() + everything(store)


def test_secrets_that_an_older_release_stored_are_not_served(tmp_path):
    photos, store = album(tmp_path / "photos", range(2)), tmp_path / "store"
    (tmp_path / "list.csv").write_text(f"url\n{min(photos.iterdir())}\nphotos/bad.jpg\n")
    rm.build(tmp_path / "list.csv", store, progress=False)
    for path in [*store.glob("manifests/*"), *store.glob("runs/*")]:
        fields = unseal("", path.read_bytes()) | ({"error": f"s3://AKIA:{SECRET}@b/x"} if "runs" in path.parts else {})
        path.unlink()
        path.write_bytes(seal(json.loads(json.dumps(fields).replace("bad.jpg", f"bad.jpg?{SIGNED}"))))
    status = rm.status(store)
    assert (status.last_run["error"], status.failed[0]["key"]) == ("s3://b/x", f"{photos}/bad.jpg")
