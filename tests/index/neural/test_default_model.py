"""The real default model, from the hub, on a few real photos."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import regionmatch as rm
from regionmatch.index.neural.network import LoadedModel
from tests.support.painting import keys
from tests.support.world import in_this_thread

KINDS = ("butterfly", "chair", "elephant", "ketch")


@pytest.fixture(scope="module")
def files(data):
    return [str(path) for kind in KINDS for path in sorted((data / "caltech" / kind).iterdir())[:3]]


@pytest.fixture(scope="module")
def collection(files, tmp_path_factory):
    with in_this_thread(16):
        rm.build(files, store := tmp_path_factory.mktemp("neural") / "store", profile="neural")
    return rm.open(store)


def right(collection, files, **options):
    """The share of each photo's two nearest that are of its kind."""
    found = [(key, hit) for key in files for hit in keys(collection.similar(key, 2, **options))]
    return np.mean([key.split("/")[-2] == hit.split("/")[-2] for key, hit in found])


def test_it_finds_things_of_one_kind_where_colours_do_not(collection, files):
    assert right(collection, files) == 1
    assert right(collection, files, colour_weight=1) < 0.8


def test_a_box_around_a_subject_finds_its_kind(collection, files):
    for key in files[::3]:
        width, height = collection.profile.decode(Path(key).read_bytes()).size
        hits = collection.similar(key, 2, box=(0.1 * width, 0.1 * height, 0.9 * width, 0.9 * height), explain=True)
        assert hits[0].key.split("/")[-2] == key.split("/")[-2]
        why = hits.explanations[0]
        assert sum(pair.share for pair in why.pairs) + why.extras["vector"] == pytest.approx(hits[0].distance, abs=1e-5)


def test_the_store_pins_the_model_and_keeps_the_default_regions(collection, files):
    recorded = collection.profile.parameters
    assert recorded["weights"] == "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
    assert len(recorded["revision"]) == 40
    assert all(np.array_equal(collection.signature(key).regions, rm.segment(key).signature.regions) for key in files)


@pytest.fixture(scope="module")
def float32(collection):
    return LoadedModel(collection.profile._model, exact=True)


def test_the_tuned_graph_gives_what_pytorch_gives(float32):
    expected = [0.948, 0.384, 4.910, -4.395, -0.639, 3.780, 4.241, -1.578]  # From `benchmarks.neural_tuning.network`.
    noise = np.random.RandomState(1).normal(size=(1, 3, 126, 126)).astype(np.float32)
    assert float32._run(noise)[0, :8] == pytest.approx(expected, abs=0.002)


def test_8_bit_vectors_agree_with_those_of_the_graph_for_a_gpu(collection, files, float32):
    exact = float32.vectors([collection.profile.decode(Path(key).read_bytes()) for key in files])
    stored = np.array([collection.signature(key).extras["vector"] for key in files], float)
    assert min((exact * stored).sum(axis=1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(stored, axis=1)) > 0.99


def test_a_query_through_the_command_loads_only_the_runtime(collection, files):
    script = (
        "import sys; from regionmatch.cli import run; run(sys.argv[1:]);"
        "assert not {'torch', 'transformers', 'onnx', 'huggingface_hub', 'dask'} & sys.modules.keys()"
    )
    command = [sys.executable, "-c", script, "query", files[0], "--store", collection.store.location, "--json"]
    [first, *_] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["hits"]
    assert (first["key"], first["distance"]) == (files[0], 0)
