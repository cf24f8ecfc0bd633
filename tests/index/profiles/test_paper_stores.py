"""The papers' profiles through the command, the store and the Python API."""

import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import regionmatch as rm
from regionmatch.cli import run
from tests.support.photos import write_classes

SETTINGS = {"partition": "scale=100", "mixture": "k_max=5", "slic": "segments=9", "moments": "size=32"}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("photos"), classes=3, members=4)


@pytest.fixture(scope="module", params=SETTINGS)
def store(request, photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("stores") / request.param
    options = ["--profile", request.param, "--set", SETTINGS[request.param], "--workers", "1"]
    assert run(["index", str(photos), "--store", str(path), *options]) == 0
    return path


def parameters(store):
    return dict([SETTINGS[store.name].split("=")])


def names(profile):
    return [name.replace("minkowski", "minkowski:3") for name in profile.distances]


def test_a_store_holds_the_signatures_of_its_parameters(store):
    with rm.open(store) as collection:
        key = collection.keys()[5]
        assert collection.signature(key) == rm.segment(key, profile=store.name, set=parameters(store)).signature
        assert collection.profile != rm.segment(key, profile=store.name).signature.profile


def test_a_store_refuses_another_profile(store, photos):
    with pytest.raises(rm.StoreError, match=f"has profile {store.name}"):
        rm.build(photos, store, profile="default")


@pytest.mark.parametrize("weights", ["area", "uniform"])
def test_an_image_finds_itself_first_under_every_distance(store, weights, capsys):
    with rm.open(store) as collection:
        key, distances = collection.keys()[0], names(collection.profile)
    for distance in distances:
        assert not run(["query", key, "--store", str(store), "--distance", distance, "--weights", weights, "--json"])
        first, second, *_ = json.loads(capsys.readouterr().out)["hits"]
        assert (first["key"], first["distance"]) == (key, pytest.approx(3**0.5) if "jensen" in distance else 0)
        if distance != "wmv":
            options = {"profile": store.name, "set": parameters(store), "distance": distance, "weights": weights}
            assert second["distance"] == rm.distance(key, second["key"], **options)


def test_wmv_divides_by_the_spread_over_the_collection(photos, tmp_path):
    rm.build(photos, tmp_path / "store", profile="moments", workers=1)
    with rm.open(tmp_path / "store") as collection:
        keys = collection.keys()
        values = np.vstack([collection.signature(key).values for key in keys])
        expected = np.sort((abs(values - values[0]) / values.std(axis=0)).sum(axis=1))
        hits = collection.search(keys[0], distance="wmv", threshold="dynamic")
    assert [hit.distance for hit in hits] == pytest.approx(expected[expected <= expected[-1] / 2], rel=1e-5)


def test_a_researchers_distance_ranks_as_the_built_in_one(store):
    def own(query, other):
        part = slice(6 if store.name == "moments" else 3)
        return cdist(query.values[:, part], other.values[:, part])

    with rm.open(store) as collection:
        key, distances = collection.keys()[0], names(collection.profile)
        ours, theirs = (collection.search(key, k=12, distance=distance) for distance in ("euclidean", own))
    assert [hit.distance for hit in theirs] == pytest.approx([hit.distance for hit in ours], rel=1e-5)
    scores = rm.evaluate(store, labels="folder", distance=[*distances, own], workers=1).distances
    assert len(scores) == len(distances) + 1
    assert scores["own"].map == pytest.approx(scores["euclidean"].map)
    assert scores["own"].map > 0.8
