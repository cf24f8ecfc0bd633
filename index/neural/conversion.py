"""Turning a model's files into an ONNX graph. This is done once on each machine, so queries never import `onnx`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from safetensors.numpy import load_file

from regionmatch.index.neural.resnet import resnet
from regionmatch.index.neural.transformer import transformer


def _weights(path: Path, kind: str) -> dict[str, np.ndarray]:
    """A classifier's weights have the network's kind in front of their names."""
    return {name.removeprefix(f"{kind}."): array.astype(np.float32) for name, array in load_file(path).items()}


def converted(config: Mapping[str, Any], files: Sequence[Path], side: int, quantised: bool, digest: str = "") -> bytes:
    """One ONNX file, weights and all. A model that is ONNX already stays as it is. `digest` is the files' SHA-256."""
    if files[0].suffix != ".onnx":
        weights = _weights(files[0], kind := config["model_type"])
        graph = (
            resnet(config, weights, side) if kind == "resnet" else transformer(config, weights, side, quantised, digest)
        )
        return graph.SerializeToString()
    model, beside = onnx.load(files[0], load_external_data=False), {path.name: path for path in files[1:]}
    for tensor in filter(onnx.external_data_helper.uses_external_data, model.graph.initializer):
        place = onnx.external_data_helper.ExternalDataInfo(tensor)
        if place.location not in beside:  # Only those are under the hash.
            raise ValueError(f"its weights must be in the ONNX file or in {files[0].name}.data")
        tensor.raw_data = np.fromfile(
            beside[place.location], "u1", place.length or -1, offset=place.offset or 0
        ).tobytes()
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
    return model.SerializeToString()
