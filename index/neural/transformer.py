"""The graph of a vision transformer, DINOv2 or ViT, from its weights as `transformers` names them.

It gives the class token, and differs from the plain network in three ways:

- The table of positions is averaged down to the picture's grid. Sampling it loses much at a small size.
- A `Tuning` corrects the default model for its small picture, and adds the patches' mean.
- The tokens are kept in a rotated basis. That changes no result, but spreads the few huge channels over all the
  others, so that 8 bits hold them well (Ashkboos and others, 2024).
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto
from PIL import Image

from regionmatch.index.neural.graph import Graph, Value
from regionmatch.index.neural.tuning import Tuning


def _rotation(width: int) -> np.ndarray:
    """An orthogonal matrix that keeps the vector of ones, and so commutes with a layer's normalisation."""
    starts = np.random.RandomState(0).normal(size=(2, width, width))
    starts[:, :, 0] = 1
    first, second = np.linalg.qr(starts)[0]
    return (first @ second.T).astype(np.float32)


def _resized(table: np.ndarray, grid: int) -> np.ndarray:
    """A square grid's positions, (tokens, width), for a grid of another size."""
    planes = table.T.reshape(table.shape[1], round(len(table) ** 0.5), -1).copy()
    resized = [np.asarray(Image.fromarray(plane).resize((grid, grid), Image.Resampling.BICUBIC)) for plane in planes]
    return np.reshape(resized, (len(planes), -1)).T


class _Transformer:
    def __init__(self, graph: Graph, config: Mapping[str, Any], weights: Mapping[str, np.ndarray], digest: str) -> None:
        self.op, self.config, self.weights = graph, config, weights
        self.width, self.heads = config["hidden_size"], config["num_attention_heads"]
        self.grid = graph.side // config["patch_size"]
        self.tuning = Tuning.fitted(digest, self.grid) or Tuning.none(config["num_hidden_layers"], self.heads)
        self.patches = self.tuning.patches(self.grid)
        self.rotation = _rotation(self.width)
        is_vit = config["model_type"] == "vit"
        self.norms = ("layernorm_before", "layernorm_after") if is_vit else ("norm1", "norm2")
        self.dense = ("intermediate.dense", "output.dense") if is_vit else ("mlp.fc1", "mlp.fc2")

    def _norm(self, tokens: Value) -> Value:
        return self.op("LayerNormalization", tokens, np.ones(self.width), epsilon=float(self.config["layer_norm_eps"]))

    def _reading(self, name: str, norm: str) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and bias of a layer that reads the tokens, with its normalisation's scale and shift folded in."""
        matrix = self.weights[f"{name}.weight"].T
        bias = self.weights[f"{norm}.bias"] @ matrix + self.weights.get(f"{name}.bias", 0)
        return self.rotation.T @ (self.weights[f"{norm}.weight"][:, None] * matrix), bias

    def _writing(self, name: str, scale: str, factor: float) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and bias of a layer that adds to the tokens, with any scale that follows it folded in."""
        turn = np.reshape(self.weights.get(f"{scale}.lambda1", 1), (-1, 1)) * factor * self.rotation
        return self.weights[f"{name}.weight"].T @ turn, self.weights[f"{name}.bias"] @ turn

    def _embedded(self) -> Value:
        """(pictures, 1 + patches, width): the class token, and then the patches."""
        op, patch, name = self.op, self.config["patch_size"], "embeddings.patch_embeddings.projection"
        cut = op("Reshape", "pixels", [0, 3, self.grid, patch, self.grid, patch])
        patches = op("Reshape", op("Transpose", cut, perm=(0, 2, 4, 1, 3, 5)), [0, self.grid**2, -1])
        table, (lit, mean, spread) = self.weights["embeddings.position_embeddings"][0], self.tuning.inputs
        matrix = lit * self.weights[f"{name}.weight"].reshape(self.width, -1).T @ self.rotation
        tokens = op("MatMul", op("Gather", patches, self.patches, axis=1), matrix)
        first, places = self.weights["embeddings.cls_token"][0] + table[:1], _resized(table[1:], self.grid)
        places = mean * places.mean(axis=0) + spread * (places - places.mean(axis=0))
        added = np.vstack([first, places[self.patches] + self.weights[f"{name}.bias"]]) @ self.rotation
        return op("Add", op("Pad", tokens, [0, 1, 0, 0, 0, 0]), added)

    def _attended(self, tokens: Value, number: int, last: bool) -> Value:
        """The tokens after attention. With `last`, only the class token is wanted."""
        op, depth, normal = self.op, self.width // self.heads, self._norm(tokens)
        layer, offsets = f"encoder.layer.{number}", self.tuning.offsets[number]
        sharpness = self.tuning.sharpness[number].repeat(depth) * depth**-0.5

        def by_head(x: Value, name: str, scale: ArrayLike = 1, order: tuple[int, ...] = (0, 2, 1, 3)) -> Value:
            matrix, bias = self._reading(f"{layer}.attention.attention.{name}", f"{layer}.{self.norms[0]}")
            x = op.linear(x, matrix * scale, bias * scale)
            return op("Transpose", op("Reshape", x, [0, 0, self.heads, depth]), perm=order)

        tokens, asking = (op("Slice", each, [0], [1], [1]) if last else each for each in (tokens, normal))
        scores = op("MatMul", by_head(asking, "query", sharpness), by_head(normal, "key", order=(0, 2, 3, 1)))
        if offsets.any():
            scores = op("Add", scores, np.pad(offsets[:, None, None], ((0, 0), (0, 0), (0, len(self.patches)))))
        seen = op("MatMul", op("Softmax", scores), by_head(normal, "value"))
        seen = op("Reshape", op("Transpose", seen, perm=(0, 2, 1, 3)), [0, 0, -1])
        writing = self._writing(
            f"{layer}.attention.output.dense", f"{layer}.layer_scale1", self.tuning.branches[number, 0]
        )
        return op("Add", tokens, op.linear(seen, *writing))

    def _fed_forward(self, tokens: Value, number: int, exact: bool) -> Value:
        op, (first, second), layer = self.op, self.dense, f"encoder.layer.{number}"
        hidden = op(
            "Gelu", op.linear(self._norm(tokens), *self._reading(f"{layer}.{first}", f"{layer}.{self.norms[1]}"))
        )
        matrix, bias = self._writing(f"{layer}.{second}", f"{layer}.layer_scale2", self.tuning.branches[number, 1])
        if exact or not op.quantised:
            return op("Add", tokens, op.linear(hidden, matrix, bias, exact))
        peaks = op("Max", op("ReduceMax", hidden, [2]), 1.0)  # They differ widely, so each token gets its own scale.
        return op("Add", tokens, op("Add", op("Mul", op.linear(op("Div", hidden, peaks), matrix), peaks), bias))

    def vectors(self) -> Value:
        tokens, layers, pooled = self._embedded(), self.config["num_hidden_layers"], self.tuning.pooled
        for number in range(layers):
            tokens = self._attended(tokens, number, last=number == layers - 1 and not pooled)
            tokens = self._fed_forward(tokens, number, exact=number == 0)  # 8 bits here would add half to the error.
        tokens, back = self._norm(tokens), self.rotation.T * self.weights["layernorm.weight"]
        if pooled:
            tokens = self.op("MatMul", [[1, *[pooled / len(self.patches)] * len(self.patches)]], tokens)
        return self.op("Gemm", self.op("Flatten", tokens), back, (1 + pooled) * self.weights["layernorm.bias"])


def transformer(
    config: Mapping[str, Any], weights: Mapping[str, np.ndarray], side: int, quantised: bool, digest: str
) -> ModelProto:
    """The network for pictures of about `side` pixels: the nearest whole number of patches.

    `digest` is the SHA-256 of the weights, by which their tuning is found.
    """
    graph = Graph(max(2, round(side / config["patch_size"])) * config["patch_size"], quantised)
    return graph.model(_Transformer(graph, config, weights, digest).vectors())
