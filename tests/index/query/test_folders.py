"""Finding a folder by its name."""

import os
import unicodedata

import pytest

import regionmatch as rm
from regionmatch.index.query.folders import folders_matching
from tests.support.world import in_this_thread, picture, put

FOLDERS = (
    "2019/Beach",
    "2020/beach",
    "2020/beach/dunes",
    "2020/the beach",
    "2020/" + unicodedata.normalize("NFD", "Café"),
)


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    root = tmp_path_factory.mktemp("named")
    put(root / "photos", {f"{folder}/{seed}.png": seed for seed, folder in enumerate((*FOLDERS, "gone"))})
    with in_this_thread():
        rm.build(root / "photos", root / "store")
        (root / "photos/gone/5.png").unlink()
        rm.build(root / "photos", root / "store")
    with rm.open(root / "store") as opened:
        yield opened


@pytest.mark.parametrize(
    ("name", "found"),
    [("BEACH", "012"), (" dunes ", "2"), ("2019/beach/", "0"), ("CAFÉ", "4"), ("each", ""), ("gone", ""), (" ", "")],
)
def test_within_takes_a_folders_name_at_any_depth_and_in_any_case(collection, name, found):
    hits = collection.search(picture(0), within=name)
    assert sorted(os.path.basename(hit.key)[0] for hit in hits) == list(found)


def test_the_likeliest_folders_are_suggested_first_with_their_counts(collection):
    def suggested(text):
        found = folders_matching(collection.snapshot, text, 4)
        return [(folder.path.partition("/photos/")[2], folder.images) for folder in found]

    assert suggested("BEA") == [("2019/Beach", 1), ("2020/beach", 2), ("2020/the beach", 1), ("2020/beach/dunes", 1)]
    assert suggested("")[:2] == [("2019", 1), ("2020", 4)]
    assert suggested("gone") == []
