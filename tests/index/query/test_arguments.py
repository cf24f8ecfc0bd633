"""Arguments as a NumPy script passes them: its own integers, and what other calls gave back."""

import numpy as np
import pytest

import regionmatch as rm
from tests.support.world import album, in_this_thread


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("arguments")
    album(root / "photos", range(6))
    with in_this_thread():
        rm.build(root / "photos", root / "store", profile="partition", set="smallest=9", workers=np.int64(1))
    return root


@pytest.mark.parametrize("kind", [np.int8, np.uint8, np.int64, np.uint64])
def test_numpys_integers_count_as_pythons_do(root, kind):
    with rm.open(root / "store", threads=kind(2), refresh=kind(5)) as collection:
        every = collection.similar(root / "photos/0.png", k=np.iinfo(kind).max)
        assert collection.similar(root / "photos/0.png", k=kind(np.iinfo(kind).max)) == every
        assert collection.similar(root / "photos/0.png", k=kind(2)) == every[:2]
    with in_this_thread():
        assert rm.evaluate(root / "store", queries=kind(3), seed=kind(1)).queries == 3


def test_a_hit_stands_for_its_key(root):
    with rm.open(root / "store") as collection:
        hit = collection.search(root / "photos/0.png")[1]
        assert hit in collection
        assert collection.signature(hit) == collection.signature(hit.key)
        assert collection.similar(hit).json() == collection.similar(hit.key).json()


def test_a_stores_profile_brings_its_parameters(root, tmp_path):
    first, second = root / "photos/0.png", root / "photos/1.png"
    with rm.open(root / "store") as collection:
        profile, signature = collection.profile, collection.signature(first)
        expected = {hit.key: hit.distance for hit in collection.search(first)}[str(second)]
    assert rm.segment(first, profile=profile).signature == signature
    assert rm.segment(first, profile="partition", set=["smallest=9"]).signature == signature
    assert rm.distance(first, second, profile=profile) == expected
    assert rm.distance(signature, second, profile="partition") == expected
    with in_this_thread():
        rm.build(first, tmp_path / "store", profile=profile)
    assert rm.open(tmp_path / "store").profile == profile


def test_a_small_store_says_that_it_has_no_prefilter(root):
    with pytest.raises(rm.UsageError, match="too small to have a prefilter; leave out `prefilter`"):
        rm.open(root / "store").search(root / "photos/0.png", prefilter=True)


def test_profiles_that_differ_are_told_apart_in_words(root):
    photo = root / "photos/0.png"
    with pytest.raises(rm.UsageError, match=r"partition with smallest=100 cannot .* of partition with smallest=9;"):
        rm.open(root / "store").search(rm.segment(photo, profile="partition").signature)
    with pytest.raises(rm.StoreError, match="partition with smallest=9, not partition with smallest=5,"):
        rm.build(photo, root / "store", set={"smallest": 5})


@pytest.mark.parametrize("option", ["labels", "gallery"])
def test_a_table_that_cannot_be_read_is_named_once(root, option):
    with pytest.raises(rm.UsageError, match=f"`{option}` takes") as caught:
        rm.evaluate(root / "store", **{option: root / "absent.csv"})
    assert str(caught.value).count("absent.csv") == 1
