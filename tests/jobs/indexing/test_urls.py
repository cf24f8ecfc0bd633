"""Indexing lists of URLs, and zips."""

import logging
import threading
import zipfile
from unittest import mock

import pytest

import regionmatch as rm
from regionmatch.index.errors import ReadError, SourceError, UsageError
from regionmatch.index.io import servers
from regionmatch.index.store.columns import Column
from regionmatch.index.store.store import Store
from regionmatch.jobs.indexing import revalidating, writing
from tests.jobs.indexing.test_columns import added
from tests.support.making import photo, saved
from tests.support.serving import serving
from tests.support.web import site
from tests.support.world import album, counts, ids, picture, snapshot, tree


@pytest.fixture
def web():
    with site({f"/{n}.png": picture(n) for n in range(6)}) as server:
        yield server


@pytest.fixture
def index(inline, tmp_path, monkeypatch):
    """Index a list of some rows, in this thread."""
    monkeypatch.setattr(revalidating, "guarded", lambda job, work, count, seconds: list(work(0, count)))
    monkeypatch.setattr(servers, "DELAYS", (0, 0))

    def run(rows, **options):
        (tmp_path / "list.csv").write_text("url,id\n" + "".join(f"{row}\n" for row in rows))
        return rm.build(tmp_path / "list.csv", tmp_path / "store", progress=False, **options)

    return run


def urls(web, query=""):
    return [f"{web.url}/{n}.png{query}" for n in range(6)]


def signed(web, signature):
    """Have the server take only this signature, and give the rows of a list that has it."""
    web.before = lambda handler: None if handler.path.endswith(f"Signature=hidden{signature}") else 403
    return urls(web, f"?Expires={signature}&Signature=hidden{signature}")


@pytest.mark.parametrize("validators", [["etag"], ["date"], []], ids=str)
def test_a_url_is_downloaded_once_and_encoded_again_only_when_its_bytes_change(web, index, tmp_path, validators):
    web.validators = validators
    assert counts(index(urls(web))) == {"added": 6, "encoded": 6}
    assert len(web.asked) == 6
    web.forget()
    second = index(urls(web))
    assert (counts(second), second.version, len(web.bodies)) == ({"unchanged": 6}, 1, 0 if validators else 6)
    web.pages["/2.png"], web.times["/2.png"] = picture(77), 1_600_000_001
    assert counts(index(urls(web), dry_run=True)) == {"changed": 1, "unchanged": 5}
    assert counts(index(urls(web))) == {"changed": 1, "unchanged": 5, "encoded": 1}
    with rm.open(tmp_path / "store") as collection:
        [hit] = collection.search(picture(77), k=1)
    assert (hit.key, hit.distance) == (f"{web.url}/2.png", 0)


def test_a_new_etag_on_the_same_bytes_is_stored_without_decoding(web, index):
    index(urls(web))
    web.salt = "deployed again"
    for bodies in 6, 0:
        web.forget()
        assert (counts(index(urls(web))), len(web.bodies)) == ({"unchanged": 6}, bodies)


@pytest.mark.parametrize("page", [404, 500, b"<html>Sorry</html>"], ids=str)
def test_a_url_that_fails_keeps_its_entry_and_is_tried_on_the_next_run(web, index, tmp_path, page):
    web.pages["/0.png"] = page
    assert [it.key for it in index(urls(web)).failed] == urls(web)[:1]
    web.pages |= {"/0.png": picture(0), "/1.png": page}
    for expected in {"added": 1, "encoded": 1, "unchanged": 4}, {"unchanged": 5}:
        report = index(urls(web))
        assert (counts(report), [it.key for it in report.failed], report.images) == (expected, urls(web)[1:2], 6)
    web.pages["/1.png"] = picture(1)
    assert counts(index(urls(web))) == {"unchanged": 6}
    assert not rm.status(tmp_path / "store").failed


def test_a_server_that_is_down_fails_the_run_and_loses_nothing(web, index, tmp_path):
    index(urls(web))
    web.before = lambda _: 503
    with pytest.raises(SourceError, match="503"):
        index(urls(web))
    assert sorted(ids(tmp_path / "store")) == urls(web)


def test_renewed_signatures_are_the_same_images_and_are_kept_nowhere(web, index, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    index([*signed(web, 1), web.url.replace("://", "://ann:hidden@") + "/gone.png"])
    web.forget()
    report = index(signed(web, 2))
    assert (counts(report), web.bodies) == ({"unchanged": 6}, [])
    assert sorted(ids(tmp_path / "store")) == urls(web)
    with pytest.raises(SourceError, match="renew it in the list") as caught:
        index(urls(web, "?Expires=1&Signature=hidden1"))
    assert b"hidden" not in b"".join(tree(tmp_path / "store").values()) + f"{caplog.text}{caught.value}".encode()


def test_an_ordinary_parameter_makes_another_image_and_a_token_never_hides_one(web, index, tmp_path):
    web.pages |= {"/get?id=1": picture(1), "/get?id=2": picture(2), "/get?token=a": picture(3), "/get": picture(4)}
    assert index([f"{web.url}/get?id={n},SKU-{n}" for n in (1, 2)]).added == 2
    assert ids(tmp_path / "store") == {f"{web.url}/get?id={n}": f"SKU-{n}" for n in (1, 2)}
    with pytest.raises(SourceError, match=r"line 3: .* another token"):
        index([f"{web.url}/get?token={it}" for it in "ab"])
    assert index([f"{web.url}/get?token={it}#{it}" for it in "ab"], max_removed=1).added == 2


def test_a_run_that_starts_again_downloads_nothing_twice(web, index):
    index(urls(web)[:2])
    web.forget()
    with mock.patch.object(Store, "publish", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        index(urls(web)[:4])
    assert counts(index(urls(web)[:4])) == {"added": 2, "unchanged": 2}
    assert len(web.bodies) == 2
    web.forget()
    outcomes, publish = iter([False]), Store.publish
    with mock.patch.object(Store, "publish", lambda *given: next(outcomes, True) and publish(*given)):
        assert counts(index(urls(web))) == {"added": 2, "unchanged": 4, "encoded": 2}
    assert len(web.asked) == 6


def test_a_stored_url_is_read_again_with_the_signature_that_its_list_has_now(web, index, tmp_path):
    web.pages["/0.png"] = saved(photo(96, 64, 0))
    index(signed(web, 1))
    key, listed = urls(web)[0], tmp_path / "list.csv"
    with rm.open(tmp_path / "store") as collection:
        listed.write_text("\n".join(["url", *(rows := signed(web, 22))]))
        assert collection.preview(rows[0]).startswith(b"\xff\xd8")
        assert len(collection.similar(key, box=(0, 0, 48, 32), within=f"{web.url}/")) == 5
        assert [hit.key for hit in collection.copies(web.pages["/0.png"])] == [key]
        web.pages["/0.png"] = picture(9)
        with pytest.raises(ReadError, match="has changed"):
            collection.preview(key)
        listed.write_text(f"url\n{rows[1]}\n")
        with pytest.raises(ReadError, match="no longer has it"):
            collection.preview(key)
        listed.unlink()
        with pytest.raises(ReadError, match=r"only in the list .*list.csv, which cannot be read"):
            collection.preview(key)
        with pytest.raises(UsageError, match="only as rows of a list"):
            collection.search(rows[1])


def test_a_new_column_is_filled_from_signed_urls(web, index, tmp_path):
    index(signed(web, 1))
    with added(area=Column("<u4", from_header=lambda header: header.width * header.height)):
        assert counts(index(signed(web, 2))) == {"unchanged": 6}
        held = snapshot(tmp_path / "store")
        assert held.column("area", held.rows).tolist() == [24 * 16] * 6
    assert rm.verify(tmp_path / "store", progress=False).ok


def test_workers_share_the_limit_of_a_host(web, tmp_path, monkeypatch):
    monkeypatch.setenv("REGIONMATCH_CONNECTIONS", "4")
    monkeypatch.setattr(writing, "FEWEST_IMAGES", 8)
    listed, together = tmp_path / "list.csv", threading.Barrier(4, timeout=200)
    listed.write_text("url\n" + "".join(f"{url}\n" for n in range(4) for url in urls(web, f"?v={n}&Signature=hidden")))
    web.before = lambda handler: (
        (len(web.asked) <= 4 and together.wait() and None) or 403 * ("hidden" not in handler.path)
    )
    assert rm.build(listed, tmp_path / "store", workers=2, progress=False).added == 24
    assert (web.most_open, len(snapshot(tmp_path / "store").shards) > 1) == (4, True)


def test_duplicates_and_the_service_read_only_stored_urls(web, index, tmp_path):
    web.pages |= dict.fromkeys(["/0.png", "/1.png"], saved(photo(96, 64, 0)))
    index(signed(web, 1))
    store = tmp_path / "store"
    assert urls(web)[:2] in rm.duplicates(store, progress=False).groups
    web.before, given = lambda _: None, f"{web.url}/given.png"
    with serving(store) as client:
        web.forget()
        assert client.get("/api/thumbnail", params={"key": urls(web)[3]}).status_code == 200
        for route in "thumbnail", "similar", "copies":
            assert client.get(f"/api/{route}", params={"key": given}).is_client_error
        assert client.post("/api/search", content=given).is_client_error
        assert client.post("/api/search", params={"mask": given}, content=picture(0)).is_client_error
    assert [it.target for it in web.asked] == ["/3.png?Expires=1&Signature=hidden1"]


def test_a_changed_zip_has_only_its_changed_members_encoded(inline, tmp_path):
    top, store = album(tmp_path / "top", [9]), tmp_path / "store"

    def index(members):
        with zipfile.ZipFile(top / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, seed in members.items():
                archive.writestr(name, picture(seed))
        return rm.build(top, store, progress=False)

    (top / "half.zip").write_bytes(b"PK\3\4")
    first = index({"a.png": 0, "b.png": 1, "c.png": 2, "d.png": 3})
    assert (first.added, [it.key for it in first.failed]) == (5, [f"{top}/half.zip"])
    with rm.open(store) as collection:
        second = index({"a.png": 0, "new.png": 4, "b.png": 1, "c.png": 5})
        assert collection.preview(f"{top}/a.zip/b.png").startswith(b"\xff\xd8")
    assert counts(second) == {"added": 1, "changed": 1, "removed": 1, "unchanged": 3, "encoded": 2}


def test_a_signed_list_that_is_also_the_attributes_leaves_no_secret(web, inline, tmp_path, monkeypatch):
    monkeypatch.setattr(revalidating, "guarded", lambda job, work, count, seconds: list(work(0, count)))
    table, store = tmp_path / "shop.csv", tmp_path / "store"
    for signature in 1, 22:
        rows = [f"{url},{url}&w=9,{n}\n" for n, url in enumerate(signed(web, signature))]
        table.write_text("".join(["image link,small,price\n", *rows]))
        assert rm.build(table, store, attributes=table, progress=False).version == 1
    with rm.open(store) as collection:
        [hit] = collection.search(picture(3), k=1)
    assert (hit.attributes["price"], hit.attributes["modified"].year) == (3, 2020)
    assert b"hidden" not in b"".join(tree(store).values())
