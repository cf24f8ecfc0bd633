"""PUT and DELETE, on a real service."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx
import pytest
from PIL import Image

import regionmatch as rm
from regionmatch.service.server import serve
from tests.app.service.conftest import TOKEN
from tests.support.making import saved
from tests.support.serving import serving
from tests.support.uploading import saved_images
from tests.support.world import picture


@pytest.fixture(scope="module")
def shop(library, tmp_path_factory):
    """It looks for versions only once an hour, so it can know of no others than its own."""
    folder = tmp_path_factory.mktemp("shop")
    store = shutil.copytree(library.store, folder / "store")
    flags = "--uploads", str(folder / "new"), "--refresh", "3600", "--decode-memory", "100", "--max-upload", "1"
    with serving(store, *flags, token=TOKEN) as client:
        client.headers["Authorization"], client.uploads = f"Bearer {TOKEN}", folder / "new"
        yield client


def nearest(client, image):
    return client.post("/api/search?k=1", content=image).json()["hits"][0]


@pytest.mark.parametrize("id", ["SKU-1", "../a/b?c#d %2F é"])
def test_a_search_sees_each_change_as_soon_as_it_is_answered(shop, id):
    path = f"/api/images/{quote(id, safe='')}"
    added = shop.put(path, content=picture(1)).json()
    assert (added["id"], added["existed"], nearest(shop, picture(1))["key"]) == (id, False, added["key"])

    form = {"files": {"image": picture(2)}, "data": {"attributes": json.dumps({"gender": "Men"})}}
    replaced, hit = shop.put(path, **form).json(), nearest(shop, picture(2))
    assert (replaced["existed"], hit["id"], hit["distance"], hit["attributes"]["gender"]) == (True, id, 0, "Men")
    assert shop.get("/api/thumbnail", params={"key": id, "edition": replaced["edition"]}).status_code == 200

    assert shop.delete(path).json()["version"] == added["version"] + 2
    assert (nearest(shop, picture(2))["distance"] > 0, shop.delete(path).status_code) == (True, 404)
    assert not [name for name in saved_images(shop.uploads) if name in added["key"] + replaced["key"]]


def test_many_clients_each_find_their_own_upload(shop):
    def add(seed):
        assert shop.put(f"/api/images/{seed}", content=picture(seed)).status_code == 200
        return nearest(shop, picture(seed))["id"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(add, range(100, 116))) == [str(seed) for seed in range(100, 116)]


def test_a_change_that_is_refused_leaves_the_upload_as_it_was(shop, library):
    before = shop.put("/api/images/kept", content=picture(3)).json()
    form = {"files": {"image": picture(4)}}
    refused = [
        (422, "kept", {"content": picture(4)[:90]}),
        (400, "kept", {}),
        (413, "kept", {"content": bytes(1_000_001)}),
        (413, "kept", {"content": saved(Image.new("1", (9000, 9000)))}),
        (413, "kept", {"content": saved(Image.new("P", (5500, 5500)), "GIF")}),  # It needs over 100 MB to decode.
        (400, "kept", form | {"data": {"attributes": "[1]"}}),
        (400, "kept", form | {"data": {"vector": "[1, 2]"}}),
        (400, "kept", form | {"data": {"colour": "red"}}),
        (400, "kept?gender=Men", form),
        (400, "caf%E9", form),
        (400, "kept%09", form),
        (400, "", form),
        (409, "sku-1", form),
        (409, quote(library.key, safe=""), form),
    ]
    assert [shop.put(f"/api/images/{id}", **sent).status_code for _, id, sent in refused] == [it[0] for it in refused]
    assert shop.delete("/api/images/sku-1").status_code == 409
    assert shop.get("/api/status").json()["version"] == before["version"]
    assert nearest(shop, picture(3))["key"] == before["key"]


def test_changes_need_the_token_itself_even_on_loopback(shop, library, tmp_path):
    with httpx.Client(base_url=shop.url, trust_env=False) as browser:
        assert browser.delete("/api/images/a").status_code == 401
        browser.post("/sign-in", data={"token": TOKEN})
        assert browser.get("/api/status").status_code == 200
        assert browser.put("/api/images/a", content=picture(1)).status_code == 401
    with pytest.raises(rm.UsageError, match="needs a token"):
        serve(library.store, uploads=tmp_path)


def test_a_service_without_uploads_only_reads(server):
    for method in "PUT", "DELETE":
        answer = server.request(method, "/api/images/a", content=picture(1))
        assert (answer.status_code, "only reads" in answer.json()["error"]) == (405, True)
