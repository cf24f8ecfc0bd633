"""Finding, converting and running models."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import regionmatch as rm
from regionmatch.index.images import decode
from regionmatch.index.neural import Checkpoint, ModelError, network, pinned
from regionmatch.index.neural.conversion import converted
from regionmatch.index.profiles.registry import get_profile
from tests.support.making import photo
from tests.support.networks import CONFIGS, noise, save_model
from tests.support.world import album, in_this_thread

# What transformers 5.27 gives for `noise()`: a transformer's class token, and a ResNet's pooled features.
EXPECTED = json.loads(Path(__file__).with_name("transformers.json").read_text())


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "cache_folder", lambda name: tmp_path / "cache" / name)
    network._network.cache_clear()


def vector(folder, **more):
    return rm.segment(photo(), profile="neural", set={"model": folder, "size": 32} | more).signature.extras["vector"]


def cosine(first, second):
    first, second = np.asarray(first, float), np.asarray(second, float)
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def as_onnx(source, folder, **options):
    folder.mkdir()
    graph = converted(CONFIGS["dinov2"], [source / "model.safetensors"], 32, False)
    onnx.save(onnx.load_from_string(graph), folder / "model.onnx", **options)
    return folder


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_graph_gives_what_transformers_gives(kind, tmp_path):
    prefix = CONFIGS[kind]["model_type"] + "." if kind != "dinov2" else ""  # As a classifier names its weights.
    model = pinned(Checkpoint(str(save_model(tmp_path / "model", kind, prefix=prefix)), side=32))
    exact, rounded = (network.session(model, it).run(None, {"pixels": noise()})[0][0] for it in (False, True))
    assert exact == pytest.approx(EXPECTED[kind], abs=1e-4)
    assert cosine(rounded, EXPECTED[kind]) > 0.999


@pytest.mark.parametrize("exact", [False, True])
def test_a_vector_does_not_depend_on_its_batch(exact, tmp_path):
    running = network.LoadedModel(pinned(Checkpoint(str(save_model(tmp_path / "model")), side=32)), exact)
    pictures = [decode(image, 64) for image in (photo(), np.full((9, 9, 3), 255, np.uint8), photo(seed=1))]
    alone = np.concatenate([running.vectors([picture]) for picture in pictures])
    assert running.vectors(pictures) == pytest.approx(alone, abs=1e-5 if exact else 0)


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("providers", [[], ["CUDAExecutionProvider"]])
def test_a_runtime_for_a_gpu_that_finds_none_says_so_and_runs(providers, tmp_path, monkeypatch, caplog, capsys):
    expected, runtime = vector(folder := save_model(tmp_path / "model")), network._runtime()
    assert not caplog.text
    monkeypatch.setattr(runtime, "cuda_version", "12.8")
    monkeypatch.setattr(runtime, "preload_dlls", lambda: print("Failed to load libcudart.so.12"))
    monkeypatch.setattr(runtime, "get_available_providers", lambda: [*providers, "CPUExecutionProvider"])
    network._network.cache_clear()
    assert np.array_equal(vector(folder), expected)
    assert "cannot use a GPU" in caplog.text
    assert tuple(capsys.readouterr()) == ("", "Failed to load libcudart.so.12\n")


@pytest.mark.parametrize("options", [{}, {"save_as_external_data": True, "location": "model.onnx.data"}])
def test_an_onnx_file_is_run_at_its_own_size(options, tmp_path):
    folder = as_onnx(save_model(tmp_path / "model"), tmp_path / "onnx", **options)
    assert cosine(vector(folder, size=0), vector(tmp_path / "model")) > 0.99


def test_weights_that_the_hash_would_not_cover_are_refused(tmp_path):
    folder = as_onnx(save_model(tmp_path / "model"), tmp_path / "onnx", save_as_external_data=True, location="other")
    with pytest.raises(ModelError, match=r"weights must be in the ONNX file or in model\.onnx\.data"):
        vector(folder)


def test_a_models_own_code_and_pickles_are_never_loaded(tmp_path):
    config = CONFIGS["dinov2"] | {"model_type": "own", "auto_map": {"AutoModel": "own.Model"}}
    (save_model(tmp_path / "model") / "config.json").write_text(json.dumps(config))
    (tmp_path / "model/own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (save_model(tmp_path / "pickled") / "model.safetensors").rename(tmp_path / "pickled/pytorch_model.bin")
    for name in ("model", "pickled"):
        with pytest.raises(ModelError, match=r"not a model that regionmatch can run; give a folder with model\.onnx"):
            vector(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_a_damaged_model_gets_one_line(file, tmp_path):
    (save_model(tmp_path / "model") / file).write_bytes(b"{ cut off")
    with pytest.raises(ModelError, match=r"^cannot (read|load)[^\n]*copy[^\n]*$"):
        vector(tmp_path / "model")


def test_a_missing_library_or_model_gets_its_remedy(tmp_path, monkeypatch):
    with pytest.raises(ModelError, match=r"there is no model folder .*absent; put the model there"):
        vector(tmp_path / "absent")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match=r"^cannot get model nobody/nothing [^\n]*`model=FOLDER`[^\n]*$"):
        vector("nobody/nothing")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ModelError, match="pip install onnxruntime onnx huggingface_hub safetensors"):
        vector(save_model(tmp_path / "model"))


@pytest.mark.parametrize(("size", "weight"), [(126, 0.5), (224, 0.3)])
def test_a_larger_picture_gives_the_vector_more_weight(size, weight):
    assert get_profile("neural", {"size": size}).colour_weight == weight


@pytest.fixture
def store(tmp_path):
    with in_this_thread():
        settings = {"model": save_model(tmp_path / "model"), "size": 32}
        rm.build(album(tmp_path / "photos", range(3)), tmp_path / "store", profile="neural", set=settings)
    network._network.cache_clear()
    return tmp_path / "store"


def test_other_weights_are_refused_and_never_mixed_in(store, tmp_path):
    before = rm.status(store)
    assert (
        before.parameters["weights"] == hashlib.sha256((tmp_path / "model/model.safetensors").read_bytes()).hexdigest()
    )
    save_model(tmp_path / "model", seed=1)
    with pytest.raises(ModelError, match="holds other weights"), in_this_thread():
        rm.build(album(tmp_path / "photos", [3]), store)
    with pytest.raises(ModelError, match="holds other weights"):
        rm.open(store).search(photo())
    with pytest.raises(rm.StoreError, match=r"has profile neural with model=.*can have only one"), in_this_thread():
        rm.build(tmp_path / "photos", store, set={"model": save_model(tmp_path / "other", seed=2)})
    assert rm.status(store).version == before.version


def test_the_same_command_goes_on_with_the_store(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with in_this_thread():
        assert rm.build(album("photos", [3]), store, profile="neural", set=["model=model", "size=32"]).added == 1


def test_a_model_that_has_moved_is_found_by_the_variable(store, tmp_path, monkeypatch):
    shutil.move(tmp_path / "model", tmp_path / "moved")
    shutil.rmtree(tmp_path / "cache")
    collection, key = rm.open(store), str(tmp_path / "photos/1.png")
    with pytest.raises(ModelError, match="set REGIONMATCH_MODEL"):
        collection.search(key)
    assert len(collection.similar(key)) == 2
    assert collection.search(key, colour_weight=1)[0].distance == 0
    monkeypatch.setenv("REGIONMATCH_MODEL", str(tmp_path / "moved"))
    assert collection.search(key)[0][:2] == (key, 0)
