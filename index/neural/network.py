"""Running a model in ONNX Runtime."""

import hashlib
import logging
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from regionmatch.index.images import Picture
from regionmatch.index.neural.model import (
    SAFETENSORS,
    VARIABLE,
    Checkpoint,
    ModelError,
    digest,
    find,
    onnx_files,
    settings,
)
from regionmatch.index.neural.view import view
from regionmatch.index.runtime import cache_folder

_LIBRARIES = ("onnxruntime", "onnx", "huggingface_hub", "safetensors")
_KINDS = ("dinov2", "vit", "resnet")  # The networks that can be built from safetensors.
_GPUS: dict[str, dict[str, str]] = {
    "CUDAExecutionProvider": {"use_tf32": "0"},  # By default its products keep only 10 bits of a float32.
    "MIGraphXExecutionProvider": {},
    "ROCMExecutionProvider": {},
}
_CPU = "CPUExecutionProvider"
_OUTPUTS = ("image_embeds", "pooler_output")  # The best of an ONNX file's outputs, if it has one of them.
_GRAPHS = 4  # Raise this when the graphs change, so that those in the cache are not used.

_SIDES, _USUAL_SIDE = {"dinov2": 126}, 224
_IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]

_lock = threading.Lock()
_log = logging.getLogger("regionmatch")


def _runtime() -> Any:
    if not all(map(find_spec, _LIBRARIES)):
        raise ModelError(f"profile neural needs more libraries to run its model: pip install {' '.join(_LIBRARIES)}")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Otherwise it reports to its makers.
    import onnxruntime

    return onnxruntime


def _files(model: Checkpoint) -> tuple[dict[str, Any], list[Path]]:
    """The model's config, and the files of its weights."""
    config = settings(model, "config.json")
    known = config.get("model_type") in _KINDS and config.get("hidden_act") in ("gelu", "relu")
    if known and not config.get("use_swiglu_ffn") and (path := find(model, SAFETENSORS)):
        return config, [path]
    try:
        if files := onnx_files(model):
            return config, files
    except ModelError:
        if model.weights or not config:  # Otherwise the model was found, and a mirror refuses a file that it lacks.
            raise
    raise ModelError(
        f"{model.folder or model.name} is not a model that regionmatch can run; give a folder with model.onnx, or a "
        f"DINOv2, ViT or ResNet with config.json and {SAFETENSORS}"
    )


def _checked_files(model: Checkpoint) -> tuple[dict[str, Any], list[Path]]:
    config, files = _files(model)
    if digest(files) != model.weights:
        raise ModelError(
            f"{files[0]} holds other weights than the store was made with, and their vectors cannot be mixed; "
            f"set {VARIABLE} to a folder with those of SHA-256 {model.weights}, or index into a new store"
        )
    return config, files


def _options() -> Any:
    """One thread, since workers and searches run side by side on threads of their own."""
    options = _runtime().SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return options


def _convert(model: Checkpoint, quantised: bool, folder: Path) -> None:
    """Write the model's graph into a new folder. Of several processes that do so at once, the first one's stays."""
    from regionmatch.index.neural.conversion import converted

    graph = converted(*_checked_files(model), model.side, quantised, model.weights)
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    try:
        if quantised:  # The runtime saves the weights as it uses them, so every process can map the one file.
            options = _options()
            options.graph_optimization_level = _runtime().GraphOptimizationLevel.ORT_ENABLE_EXTENDED
            options.optimized_model_filepath = str(draft / "model.onnx")
            options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
            options.add_session_config_entry("session.save_external_prepacked_constant_initializers", "1")
            _runtime().InferenceSession(graph, options, [_CPU])
        else:
            (draft / "model.onnx").write_bytes(graph)
        draft.chmod(0o755)
        with suppress(OSError):
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _graph(model: Checkpoint, quantised: bool) -> Path:
    """The file of a model's graph, which is made if this machine's cache lacks it."""
    key = repr((model.weights, model.side, quantised, _runtime().__version__, _GRAPHS))
    folder = cache_folder("networks") / hashlib.sha256(key.encode()).hexdigest()[:32]
    try:
        if not folder.exists():
            _convert(model, quantised, folder)
        elif model.folder:  # What a folder holds may have changed, unlike a commit on the hub.
            _checked_files(model)
    except ModelError:
        raise
    except OSError as error:
        raise ModelError(f"cannot write {folder} ({error.strerror}); set REGIONMATCH_CACHE to another folder") from None
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise ModelError(f"cannot load model {model.name} ({_reason(error)}); copy it again, or give another") from None
    return folder / "model.onnx"


def session(model: Checkpoint, quantised: bool) -> Any:
    """The runtime's session for a model, on the processor."""
    graph = _graph(model, quantised)
    try:
        return _runtime().InferenceSession(graph, _options(), [_CPU], enable_fallback=False)
    except Exception as error:
        raise ModelError(f"cannot load {graph.parent} ({_reason(error)}); delete it, and it is made again") from None


def _gpu_session(model: Checkpoint) -> Any:
    """A session on a GPU, or None. If the runtime is made for one and cannot use it, a warning says so."""
    runtime = _runtime()
    if for_cuda := bool(getattr(runtime, "cuda_version", "")):
        with redirect_stdout(sys.stderr):  # It prints, and standard output may be for JSON.
            runtime.preload_dlls()  # The system's loader does not find the CUDA libraries that pip installs.
    gpus = [gpu for gpu in _GPUS.items() if gpu[0] in runtime.get_available_providers()]
    reason = "it found no GPU, or not the GPU's libraries"
    if gpus:
        graph = _graph(model, False)
        try:  # The runtime's own fallback prints too, and would run the slower graph on the processor.
            running = runtime.InferenceSession(graph, _options(), [*gpus, _CPU], enable_fallback=False)
            if running.get_providers()[0] != _CPU:
                return running
        except Exception as error:
            reason = _reason(error)
    if gpus or for_cuda:
        _log.warning("The model runs on the processor, since ONNX Runtime cannot use a GPU (%s)", reason)
    return None


def _reason(error: Exception) -> str:
    return f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]


class LoadedModel:
    """A model that is ready to run. Threads may share it.

    With `exact`, as on a GPU, it makes no 8-bit products and takes pictures in batches.
    """

    def __init__(self, model: Checkpoint, exact: bool = False) -> None:
        on_gpu = _gpu_session(model)
        self._session, exact = on_gpu or session(model, not exact), exact or bool(on_gpu)
        self._name, self._input = model.name, self._session.get_inputs()[0]
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = next((name for name in _OUTPUTS if name in outputs), outputs[0])
        pictures, *_, side = self._input.shape or [None, None]
        self._batched = exact and not isinstance(pictures, int)
        self.side: int = side if isinstance(side, int) else model.side
        self._mean, self._deviation = np.array(model.scaling.split(","), np.float32).reshape(2, 3, 1, 1)

    def _run(self, pixels: np.ndarray) -> np.ndarray:
        try:
            [out] = self._session.run([self._output], {self._input.name: pixels})
        except Exception as error:
            wanted = "it must take float32 pixels, (pictures, 3, height, width)"
            if self._session.get_providers()[0] != _CPU:
                wanted += ", and the GPU needs memory for each worker; use fewer, or set CUDA_VISIBLE_DEVICES=-1"
            raise ModelError(f"cannot run model {self._name} ({_reason(error)}); {wanted}") from None
        return out[:, 0] if out.ndim == 3 else out.mean(axis=(2, 3)) if out.ndim == 4 else out.reshape(len(pixels), -1)

    def vectors(self, pictures: Sequence[Picture]) -> np.ndarray:
        """(pictures, width). Of a sequence of tokens it gives the first, and of a map of features the mean."""
        pixels = (np.stack([view(picture, self.side) for picture in pictures]) - self._mean) / self._deviation
        return np.concatenate([self._run(batch) for batch in ([pixels] if self._batched else pixels[:, None])])


@cache
def _network(model: Checkpoint, folder: Path | None) -> LoadedModel:
    return LoadedModel(model)


def network_of(model: Checkpoint) -> LoadedModel:
    """The one network that this process keeps for a model."""
    with _lock:
        return _network(model, model.folder)


def pinned(model: Checkpoint) -> Checkpoint:
    """The model with all that a store records of it. It is downloaded if need be."""
    _runtime()
    config, files = _files(model)
    kind, processor = config.get("model_type", ""), settings(model, "preprocessor_config.json")
    mean, deviation = ([0.5] * 3,) * 2 if kind == "vit" else _IMAGENET
    if not model.folder:  # The hub's cache keeps a file in snapshots/COMMIT/.
        model = model._replace(revision=files[0].parts[-files[0].parts[::-1].index("snapshots")])
    return model._replace(
        weights=digest(files),
        scaling=",".join(map(str, [*processor.get("image_mean", mean), *processor.get("image_std", deviation)])),
        side=model.side or _SIDES.get(kind, _USUAL_SIDE),
    )
