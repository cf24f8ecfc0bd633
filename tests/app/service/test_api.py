"""The HTTP answers are those of the Python API."""

import base64
import io
import json
import os
import runpy
from contextlib import closing
from http.client import HTTPConnection
from importlib.util import find_spec
from types import SimpleNamespace
from urllib.parse import quote, urlencode

import numpy as np
import pytest
import schemathesis
from hypothesis import given, settings
from PIL import Image
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

import regionmatch as rm
from regionmatch.index.runtime.keywords import Option, declared
from tests.app.service.conftest import COLOURS, MARKUP, NOT_UTF8, picture


@pytest.fixture(scope="module")
def collection(library):
    return rm.open(library.store)


def listed(hits):
    return [hit.json() for hit in hits]


def png(pixels):
    Image.fromarray(np.asarray(pixels)).save(file := io.BytesIO(), "png")
    return file.getvalue()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 3},
        {"k": 500},
        {"weights": "uniform", "distance": "frechet", "exhaustive": True},
        {"threshold": "dynamic"},
        {"threshold": 1e9},
        {"threshold": 0},
        {"expand": True},
        {"box": "10,10,70,60"},
        {"within": "green"},
    ],
)
def test_searches_take_the_options_of_query(server, library, collection, options):
    uploaded = server.post("/api/search", params=options, content=library.image).json()
    assert uploaded.pop("edition")
    hits = listed(collection.search(library.image, **options))
    assert uploaded == {"query": None, "version": 1, "offset": 0, "hits": hits}
    stored = server.get("/api/similar", params={"key": library.key, **options}).json()
    assert stored["hits"] == listed(collection.similar(library.key, **options))


def test_an_offset_gives_the_next_page(server, library, collection):
    pages = [server.get("/api/similar", params={"key": library.key, "k": 15, "offset": at}) for at in (0, 15, 30, 45)]
    assert [hit for page in pages for hit in page.json()["hits"]] == listed(collection.similar(library.key, 100))


def test_within_may_be_a_set_of_keys_and_ids(server, library):
    hits = server.post("/api/search", params={"within": [library.key, "sku-1"]}, content=library.image).json()["hits"]
    assert [(hit["key"], hit.get("id")) for hit in hits] == [
        (library.key, None),
        (f"{library.root}/listed.png", "sku-1"),
    ]


def test_a_page_may_lie_at_any_depth(server):
    answer = server.get("/api/similar", params={"key": "sku-1", "offset": 10**12}).json()
    assert (answer["query"], answer["version"], answer["offset"], answer["hits"]) == ("sku-1", 1, 10**12, [])


def test_long_options_get_a_json_error_in_the_url_and_work_in_the_body(server, library, collection):
    within = [*(f"{library.photos}/absent/{number}.png" for number in range(1500)), *collection.keys()[:20]]
    url = f"/api/similar?{urlencode({'key': 'sku-1', 'within': within}, doseq=True, errors='surrogateescape')}"
    with closing(HTTPConnection("127.0.0.1", server.base_url.port)) as connection:  # httpx sends no such URL.
        connection.request("GET", url)
        answer = connection.getresponse()
        assert (answer.status, "as JSON" in json.load(answer)["error"]) == (400, True)

    def posted(url, **options):
        return server.post(url, content=json.dumps(options), headers={"Content-Type": "application/json"}).json()

    assert posted("/api/similar?k=15", key="sku-1", within=within)["hits"] == listed(
        collection.similar("sku-1", 15, within=within)
    )
    assert posted("/api/search", palette="red", within=within, threshold=1e9, exhaustive=True, box=None)[
        "hits"
    ] == listed(collection.search_palette("red", within=within, threshold=1e9))
    assert posted("/api/similar", key="sku-1", within=[])["hits"] == []
    options = {"within": within, "box": [0, 0, 50, 50], "k": 4}
    answer = server.post("/api/search", files={"image": library.image, "options": json.dumps(options)})
    assert answer.json()["hits"] == listed(collection.search(library.image, **options))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"key": ', "JSON object"),
        ("[" * 5000, "JSON object"),
        ('{"key": {}}', "takes text"),
        ('{"key": "sku-1", "out": "a.csv"}', "no parameter"),
        ('{"key": "sku-1", "k": 2}', "not both"),
    ],
    ids=range(5),
)
def test_bad_options_in_the_body_are_named(server, body, cause):
    answer = server.post("/api/similar?k=1", content=body, headers={"Content-Type": "application/json"})
    assert (answer.status_code, cause in answer.json()["error"]) == (400, True)


def test_a_form_carries_a_mask(server, library, collection):
    mask = np.tri(90, 120, dtype=np.uint8) * 255
    answer = server.post("/api/search", files={"image": library.image, "mask": png(mask)})
    assert answer.json()["hits"] == listed(collection.search(library.image, mask=mask))
    assert answer.json()["hits"] != listed(collection.search(library.image))


def test_a_palette_finds_its_colour(server):
    hits = server.get("/api/search", params={"palette": "#2e7038:0.8", "k": 12, "backdrop": True}).json()["hits"]
    assert ["/green/" in hit["key"] for hit in hits] == [True] * 12


@pytest.mark.parametrize("kind", ["upload", "box", "key", "palette"])
def test_an_explanation_adds_up_to_the_hits_distance(server, library, kind):
    asked = {"box": {"box": "0,0,60,60"}, "key": {"key": library.key}, "palette": {"palette": "gold"}}.get(kind, {})
    method, body = ("GET", None) if kind in ("key", "palette") else ("POST", library.image)
    route = "/api/similar" if kind == "key" else "/api/search"
    hit = server.request(method, route, params=asked, content=body).json()["hits"][3]
    why = server.request(
        method, "/api/explain", params=asked | {"hit": hit["key"], "picture": True}, content=body
    ).json()
    assert sum(pair["share"] for pair in why["pairs"]) == pytest.approx(hit["distance"], rel=1e-4)
    assert Image.open(io.BytesIO(base64.b64decode(why["picture"].partition(",")[2]))).format == "PNG"
    assert why["notes"] == []


@pytest.mark.parametrize("name", [MARKUP, NOT_UTF8])
def test_any_file_name_survives_json_and_urls(server, library, name):
    path = library.photos / "blue" / name
    key = server.post("/api/search?k=1", content=path.read_bytes()).json()["hits"][0]["key"]
    assert key == str(path)
    spelled = quote(os.fsencode(key))
    assert server.get(f"/api/similar?key={spelled}").json()["query"] == key
    [image] = server.get(f"/api/images?within={spelled}").json()["images"]
    assert (image["key"], image["id"]) == (key, None)
    assert server.get(f"/api/thumbnail?key={spelled}").headers["content-type"] == "image/jpeg"
    assert server.get(f"/api/thumbnail?key={spelled}x").status_code == 404


def test_a_preview_is_upright_and_gives_the_originals_size(server):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(COLOURS["red"], 0).save(file := io.BytesIO(), "jpeg", exif=exif)
    answer = server.post("/api/thumbnail?side=40", content=file.getvalue())
    assert (answer.headers["x-image-size"], Image.open(io.BytesIO(answer.content)).size) == ("90x120", (30, 40))


@pytest.mark.parametrize("order", [{}, {"seed": 0}])
def test_browsing_shows_each_image_once(server, collection, order):
    pages = [server.get("/api/images", params={"limit": 25, "offset": at, **order}).json() for at in (0, 25)]
    assert sorted(image["key"] for page in pages for image in page["images"]) == collection.keys()


def test_status_answers_like_the_command(server, library):
    assert server.get("/api/status").json() == rm.status(library.store).json() | {"problem": None}


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("GET /api/similar", 400, "key: field required"),
        ("GET /api/similar?key=nothing", 404, "no image with the key or id 'nothing'"),
        ("GET /api/similar?key=%00", 404, "no image"),
        ("GET /api/similar?key=sku-1&k=0", 400, "k: "),
        ("GET /api/similar?key=sku-1&k=%ff", 400, "k: "),
        ("GET /api/similar?key=sku-1&k=10001", 400, "10000"),
        ("GET /api/similar?key=sku-1&k=1&k=2", 400, "only once"),
        ("GET /api/similar?key=sku-1&offset=-1", 400, "offset: "),
        ("GET /api/similar?key=sku-1&%ff=1", 400, "no parameter"),
        ("GET /api/similar?key=sku-1&distance=kl", 400, "has no distance"),
        ("GET /api/similar?key=sku-1&box=1,2", 400, "four numbers"),
        ("GET /api/search?palette=nocolour", 400, "not a colour"),
        ("GET /api/explain?hit=sku-1", 400, "either key or palette"),
        ("POST /api/search", 400, "send an image"),
        ("POST /api/search text", 422, "not a JPEG"),
        ("POST /api/similar?key=sku-1 text", 400, "takes no image"),
        ("GET /docs", 404, "Not Found"),
        ("PUT /api/status", 405, "Not Allowed"),
    ],
)
def test_a_mistake_gets_json_that_names_it(server, line, status, cause):
    method, url, *body = line.split()
    answer = server.request(method, url, content="".join(body))
    assert answer.status_code == status
    assert cause in answer.json()["error"]


def test_schemathesis_finds_no_fault(server, library):
    """Each case goes as it was made, and then with a real image and keys, which take it past the first checks."""
    wanted = [not_a_server_error, checks.status_code_conformance, checks.response_schema_conformance]
    real = {"key": library.key, "hit": "sku-1", "palette": "red"}

    def check(case):
        case.call_and_validate(checks=wanted)
        if case.query:
            case.query = case.query | {name: real[name] for name in real if name in case.query}
            if case.method == "POST" and case.path != "/api/similar":
                case.body, case.media_type = library.image, "application/octet-stream"
            case.call_and_validate(checks=wanted)

    operations = [
        found.ok() for found in schemathesis.openapi.from_url(f"{server.url}/openapi.json").get_all_operations()
    ]
    assert {"/api/search", "/api/similar", "/healthz"} <= {operation.path for operation in operations}
    for operation in operations:
        settings(max_examples=10)(given(operation.as_strategy())(lambda case: check(case)))()


@pytest.mark.parametrize(
    ("kind", "zero", "schema"), [(int, 0, "integer"), (float, 0.0, "number"), (bool, False, "boolean")]
)
def test_a_new_option_reaches_http_and_openapi_even_as_zero(monkeypatch, kind, zero, schema):
    monkeypatch.setitem(declared(rm.SearchOptions), "novelty", Option("A new option.", kind))
    parameters = SimpleNamespace(**runpy.run_path(find_spec("regionmatch.service.parameters").origin))
    for model, needed in ((parameters.SearchParameters, b""), (parameters.SimilarParameters, b"key=a&")):
        asked = parameters.parse(model, SimpleNamespace(scope={"query_string": needed + b"novelty=0"}))
        assert asked.options() == {"novelty": zero}
        [entry] = [entry for entry in parameters.described(model) if entry["name"] == "novelty"]
        assert (entry["schema"]["type"], entry["description"]) == (schema, "A new option.")
