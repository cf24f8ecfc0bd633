"""Ranking and recall on the labelled sets, which share one store so that each image is encoded once."""

import numpy as np
import pytest

import regionmatch as rm
from regionmatch.index.prefilter.index import Prefilter

SETS = {"coil": (r"regex:(obj\d+)_", 0.935), "wang": ("folder", 0.62), "caltech": ("folder", 0.10)}


@pytest.fixture(scope="module")
def store(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    rows = [f"{path},{name}" for name in SETS for path in (data / name).rglob("*") if path.is_file()]
    (folder / "sets.csv").write_text("\n".join(["path,set", *rows]))
    rm.build([data / name for name in SETS], folder / "store", attributes=folder / "sets.csv", progress=False)
    return folder / "store"


@pytest.mark.parametrize("name", SETS)
def test_the_default_ranks_real_sets_well(store, name):
    labels, least = SETS[name]
    assert rm.evaluate(store, labels, where={"set": name}, progress=False).map >= least


def test_the_forced_prefilter_finds_the_nearest_in_the_real_sets_among_a_tenth(store):
    with rm.open(store) as collection:
        assert rm.status(store).prefilter["candidates"] <= len(collection) / 10
        assert rm.status(store).prefilter["probes"] < collection.snapshot.once(Prefilter).lists
        keys = collection.keys()[::5]
        exact = [collection.similar(key, exhaustive=True)[-1].distance for key in keys]
        found = [[hit.distance for hit in collection.similar(key, prefilter=True)] for key in keys]
    assert np.mean(np.array(found) <= np.array(exact)[:, None]) >= 0.99
