"""`/api/copies`."""

import shutil
from types import SimpleNamespace

import pytest

import regionmatch as rm
from tests.support.editing import edited, jpeg, sample
from tests.support.serving import serving
from tests.support.world import in_this_thread, put

CROP = jpeg(sample("astronaut.png").crop((80, 0, 240, 160)))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    root, photo = tmp_path_factory.mktemp("archive").resolve(), sample("astronaut.png")
    files = {
        "a/photo.jpg": jpeg(photo),
        "b/mirror.jpg": edited(photo, "mirror"),
        "b/other.jpg": jpeg(sample("rocket.jpg")),
    }
    with in_this_thread():
        rm.build(put(root / "photos", files), root / "store")
    with serving(root / "store") as server:
        yield SimpleNamespace(photos=root / "photos", store=root / "store", server=server)


def test_an_upload_gets_what_python_gives(archive):
    answer = archive.server.post("/api/copies", content=CROP).json()
    assert answer["hits"] == rm.open(archive.store).copies(CROP).json()["hits"]
    assert [hit["changes"] for hit in answer["hits"]] == [["cropped"], ["cropped", "mirrored"]]
    assert (answer["query"], answer["unchecked"]) == (None, 0)
    within = archive.server.post("/api/copies", params={"within": str(archive.photos / "b")}, content=CROP).json()
    assert within["hits"] == answer["hits"][1:]


def test_a_stored_image_is_not_its_own_copy(archive):
    answer = archive.server.get("/api/copies", params={"key": str(archive.photos / "a/photo.jpg"), "k": 1}).json()
    assert [(hit["key"], hit["changes"]) for hit in answer["hits"]] == [
        (str(archive.photos / "b/mirror.jpg"), ["mirrored"])
    ]


@pytest.mark.parametrize(
    ("query", "body", "cause"),
    [("k=101", CROP, "100"), ("expand=1", CROP, "no parameter"), ("", b"text", "not a JPEG")],
    ids=["k", "option", "body"],
)
def test_a_bad_request_is_refused_with_its_cause(archive, query, body, cause):
    answer = archive.server.post(f"/api/copies?{query}", content=body)
    assert answer.is_client_error
    assert cause in answer.json()["error"]


def test_with_the_sources_gone_the_answer_is_an_error_and_not_a_no(archive):
    away = shutil.move(archive.photos, archive.photos.with_name("away"))
    try:
        answer = archive.server.post("/api/copies", content=CROP)
    finally:
        shutil.move(away, archive.photos)
    assert answer.is_error
    assert "none of the 3 stored images" in answer.json()["error"]
