"""Writing an ONNX graph, one operator at a time."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

Value = str
"""The name of a tensor in the graph."""

_LARGEST_WEIGHT = 88
"""Without VNNI, x86 adds pairs of 8-bit products in 16 bits. Larger weights lose more to overflow than they gain."""


class Graph:
    """A graph from `pixels`, float32 (pictures, 3, side, side), to one vector for each picture.

    With `quantised`, `linear` makes 8-bit products. Each scales its whole input as one, so such a graph must be given
    one picture at a time, or a vector would depend on the other pictures.
    """

    def __init__(self, side: int, quantised: bool) -> None:
        self.side, self.quantised = side, quantised
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def _named(self, given: Any) -> Value:
        if isinstance(given, Value):
            return given
        array = np.asarray(given)
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array.astype("f4") if array.dtype.kind == "f" else array, name))
        return name

    def several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[Value]:
        """Add an operator that has `count` outputs. An input that is not a `Value` becomes a constant."""
        outputs = [f"{operator}{len(self._nodes)}.{place}" for place in range(count)]
        self._nodes.append(helper.make_node(operator, list(map(self._named, inputs)), outputs, **attributes))
        return outputs

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Value:
        return self.several(1, operator, *inputs, **attributes)[0]

    def linear(self, x: Value, matrix: np.ndarray, bias: np.ndarray | None = None, exact: bool = False) -> Value:
        """x @ matrix + bias. An `exact` one is never quantised."""
        if exact or not self.quantised:
            product = self("MatMul", x, matrix)
            return product if bias is None else self("Add", product, bias)
        scales = np.abs(matrix).max(axis=0).clip(1e-20) / _LARGEST_WEIGHT
        weights, rest = np.rint(matrix / scales).astype(np.int8), () if bias is None else ("", bias)
        return self("DynamicQuantizeMatMul", x, weights, scales, *rest, domain="com.microsoft")

    def model(self, vectors: Value) -> ModelProto:
        pixels = helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["pictures", 3, self.side, self.side])
        output = helper.make_tensor_value_info(vectors, TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "network", [pixels], [output], self._constants)
        operators = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=operators, ir_version=9)
