"""The graph of a ResNet, from its weights as `transformers` names them. It gives the mean of the last feature map."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto

from regionmatch.index.neural.graph import Graph, Value


def resnet(config: Mapping[str, Any], weights: Mapping[str, np.ndarray], side: int) -> ModelProto:
    """The network for pictures of `side` pixels. Its convolutions are never quantised."""
    op = Graph(side, False)

    def convolved(x: Value, name: str, stride: int) -> Value:
        filters = weights[f"{name}.convolution.weight"]
        statistics = (weights[f"{name}.normalization.{it}"] for it in ("weight", "bias", "running_mean", "running_var"))
        x = op("Conv", x, filters, strides=[stride] * 2, pads=[filters.shape[2] // 2] * 4)
        return op("BatchNormalization", x, *statistics)

    steps = 3 if config["layer_type"] == "bottleneck" else 2
    striding = 1 if steps == 3 and not config.get("downsample_in_bottleneck") else 0
    x = op("Relu", convolved("pixels", "embedder.embedder", 2))
    x = op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(config["depths"]):
        for number in range(depth):
            block, branch = f"encoder.stages.{stage}.layers.{number}", x
            stride = 2 if number == 0 and (stage or config.get("downsample_in_first_stage")) else 1
            for step in range(steps):
                branch = op("Relu", branch) if step else branch
                branch = convolved(branch, f"{block}.layer.{step}", stride if step == striding else 1)
            if f"{block}.shortcut.convolution.weight" in weights:
                x = convolved(x, f"{block}.shortcut", stride)
            x = op("Relu", op("Add", x, branch))
    return op.model(op("Flatten", op("GlobalAveragePool", x)))
