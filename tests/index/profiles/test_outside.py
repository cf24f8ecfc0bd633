"""A profile that another package registers works through every interface, with no change to ours."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import regionmatch as rm
from regionmatch.cli import run
from regionmatch.index.profiles import registry
from tests.support.making import photo, saved
from tests.support.world import in_this_thread, put

OUTSIDE = str(Path(__file__).parents[2] / "support/outside")


@pytest.fixture(scope="module", autouse=True)
def _installed():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(OUTSIDE)
        yield


def stripes(seed):
    random = np.random.default_rng(seed)
    angle, (y, x) = random.uniform(0, np.pi), np.indices((32, 32))
    wave = np.sin((x * np.cos(angle) + y * np.sin(angle)) * random.uniform(0.3, 1))[..., None] / 2 + 0.5
    dark, light = random.integers(0, 256, (2, 3))
    return np.uint8(dark + wave * (light - dark))


@pytest.fixture(scope="module")
def store(_installed, tmp_path_factory):
    """Built in two runs and compacted, so that the vectors have been copied too. It has a prefilter."""
    root = tmp_path_factory.mktemp("outside")
    for half in range(2):
        (root / f"photos/{half}").mkdir(parents=True)
        for seed in range(half, 600, 2):
            Image.fromarray(stripes(seed)).save(root / f"photos/{half}/{seed}.png")
        assert (
            run(["index", f"{root}/photos", "--store", f"{root}/store", "--profile", "edges", "--set", "edge_weight=2"])
            == 0
        )
    rm.compact(root / "store", progress=False)
    return root / "store"


def test_the_distance_is_that_of_the_regions_plus_that_of_the_vectors(store):
    query = stripes(1000)
    with rm.open(store) as collection:
        hits = collection.search(query, exhaustive=True, explain=True)
        vector = rm.segment(query, profile=collection.profile).signature.extras["edges"].astype(float)
        for hit, why in zip(hits, hits.explanations, strict=True):
            apart = 2 * np.linalg.norm(collection.signature(hit).extras["edges"] - vector)
            assert hit.distance == pytest.approx(rm.distance(query, hit.key) + apart, abs=1e-5)
            assert why.extras == pytest.approx({"edges": apart}, abs=1e-5)
            assert sum(pair.share for pair in why.pairs) + why.extras["edges"] == pytest.approx(hit.distance, abs=1e-5)
        assert collection.search(hits[0].key)[0] == (hits[0].key, 0, None)


def test_the_prefilter_finds_the_nearest_by_the_profiles_own_distance(store):
    report = rm.evaluate(store, "folder", prefilter=True, queries=100, progress=False)
    assert report.prefilter_recall >= 0.99
    assert report.candidate_share < 0.6  # It is 0.85 if the vector keeps the small part that it starts with.


def test_every_other_kind_of_query_works(store, capsys):
    key = str(store.parent / "photos/0/0.png")
    with rm.open(store) as collection:
        assert collection.search(key, box=(0, 0, 32, 32))[0].key == key
        assert len(collection.search_palette("gold")) == len(collection.similar(key, expand=True)) == 10
        assert pickle.loads(pickle.dumps(collection.signature(key))) == rm.segment(key, profile=collection.profile)[1]
    capsys.readouterr()
    assert run(["query", key, "--store", str(store), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["hits"][0].items() >= {"key": key, "distance": 0}.items()


def test_without_the_package_the_store_is_refused_and_left_whole(store, monkeypatch):
    version = rm.status(store).version
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: [])
    for use in (rm.open, lambda store: rm.build(store.parent / "photos", store)):
        with pytest.raises(rm.StoreError, match=r"needs profile edges.*install the package"):
            use(store)
    assert rm.status(store).version == version


@pytest.mark.parametrize("described", [{}, {"edges": np.zeros((1, 4))}, {"edges": np.zeros(8)}])
def test_extras_that_are_not_as_declared_are_refused(described):
    class Careless(rm.DefaultProfile):
        extras = rm.DefaultProfile.extras | {"edges": rm.Extra("<f2", 8)}

        def describe(self, pictures):
            return super().describe(pictures) | described

    with pytest.raises(rm.UsageError, match=r"declares extras.*'edges': \(1, 8\)"):
        rm.segment(stripes(0), profile=Careless())


class NegativeProfile(rm.DefaultProfile):
    name = "negative"

    def encode(self, pictures, *rule):
        if any(picture.size == (9, 9) for picture in pictures):
            raise rm.ImageError("it is too small")
        return super().encode([it._replace(pixels=~it.pixels) for it in pictures], *rule)


def test_a_profile_that_overrides_encode_indexes_as_it_queries(tmp_path, monkeypatch):
    monkeypatch.setitem(registry.PROFILES, "negative", f"{__name__}:NegativeProfile")
    photos = put(tmp_path / "photos", {"0.png": 0, "1.png": saved(photo(9, 9)), "2.png": 2})
    with in_this_thread():
        report = rm.build(photos, tmp_path / "store", profile="negative")
    assert [(Path(key).name, why) for key, why in report.failed] == [("1.png", "it is too small")]
    with rm.open(tmp_path / "store") as collection:
        for path in photos / "0.png", photos / "2.png":
            assert collection.search(path, k=1) == [rm.Hit(str(path), 0.0)]
            assert collection.signature(path).regions.tolist() != rm.segment(path).signature.regions.tolist()
            assert not collection.explain(path, path).picture().info["notes"]
