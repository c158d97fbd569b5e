"""ONNX."""

import json
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper

from scarecrow import __version__
from scarecrow.export.onnx_columns import ML_DOMAIN, ColumnEncoder
from scarecrow.export.steps import (
    Affine,
    Average,
    Clip,
    LogSoftmax,
    Program,
    Skip,
    Standardise,
    Step,
    Unclip,
    inexpressible,
    lower,
    walk,
)
from scarecrow.layers.activations import ActivationLayer
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.embeddings import EmbeddingLayer, PeriodicLayer
from scarecrow.layers.quantized import MAX_INPUT, Quantization, QuantizedDenseLayer
from scarecrow.layers.unitwise import LayerNormLayer, LearnedActivationLayer

# The first with layer normalisation, and so the one that most runtimes can load.
_OPSETS, _IR_VERSION = {"": 17, ML_DOMAIN: 2}, 8
_OPERATORS = {
    "relu": "Relu",
    "tanh": "Tanh",
    "softmax": "Softmax",
    "selu": "Selu",
    "softplus": "Softplus",
    "exponential": "Exp",
}


def check_size(constant_bytes: int) -> None:
    """Refuse constants that leave a protobuf message too little room for the nodes."""
    if constant_bytes > onnx.checker.MAXIMUM_PROTOBUF - 2**24:
        raise ValueError("The model is past the 2 GB that an ONNX file can hold.")


def serialise(program: Program) -> bytes:
    """Return the model's file."""
    wide = any(isinstance(step, Standardise) and step.blurred for step in walk(program.steps))
    schema, value = program.schema, helper.make_tensor_value_info
    graph = Graph(wide, schema.fields if schema else ())
    if schema:
        if "" in schema.used:
            raise ValueError("An ONNX input needs a name, but one of the columns has none.")
        inputs = [
            value(name, TensorProto.STRING if kind == "category" else TensorProto.DOUBLE, ["rows"])
            for name, kind in schema.used.items()
        ]
        result = graph.run(program.steps, (encoder := ColumnEncoder(graph, schema)).matrix())
        if schema.exposure:
            exposure = graph.node("Cast", encoder.numbers(schema.exposure), to=TensorProto.FLOAT)
            result = graph.node("Mul", result, exposure)
    else:
        dtype = TensorProto.DOUBLE if wide else TensorProto.FLOAT
        inputs = [value("input", dtype, ["rows", program.inputs])]
        narrowed = graph.node("Cast", "input", to=TensorProto.FLOAT) if wide else "input"
        result = graph.run(program.steps, narrowed)
    output = graph.unused("output")
    graph.nodes.append(helper.make_node("Identity", [result], [output]))
    outputs = [value(output, TensorProto.FLOAT, ["rows", program.outputs])]
    domains = {"", *(each.domain for each in graph.nodes)}
    model = helper.make_model(
        helper.make_graph(graph.nodes, "scarecrow", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(each, _OPSETS[each]) for each in sorted(domains)],
        ir_version=_IR_VERSION,
        producer_name="scarecrow",
        producer_version=__version__,
    )
    helper.set_model_props(model, {key: json.dumps(names) for key, names in program.names.items()})
    return bytes(model.SerializeToString())


class Graph:
    """Nodes, whose methods take and return the names of values.

    Args:
        wide: Whether the input is float64.
        taken: The names of the user's columns.
    """

    def __init__(self, wide: bool, taken: Collection[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._wide, self._bytes, self._taken = wide, 0, taken

    def unused(self, name: str) -> str:
        return self.unused(name + "_") if name in self._taken else name

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = self.unused(f"constant{len(self.constants)}")
        array = np.asarray(values, dtype)
        self._bytes += array.nbytes
        check_size(self._bytes)
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. An input that is no name is a constant: int64 if a list, or else float32."""
        names = [
            each
            if isinstance(each, str)
            else self.constant(each, np.int64 if isinstance(each, list) else np.float32)
            for each in inputs
        ]
        name = self.unused(f"{operator.lower()}{len(self.nodes)}")
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def run(self, steps: Sequence[Step], x: str) -> str:
        for step in steps:
            x = self._step(step, x)
        return x

    def _step(self, step: Step, x: str) -> str:
        node = self.node
        match step:
            case DenseLayer():
                return node("Gemm", x, step.weights, *([] if step.bias is None else [step.bias]))
            case QuantizedDenseLayer():
                return self._quantized(step.quantization, x)
            case ActivationLayer():
                return self._activation(step, x)
            case LayerNormLayer():
                return node("LayerNormalization", x, step.weights, step.bias, epsilon=step._epsilon)
            case LearnedActivationLayer():
                change = node("Sub", self._activation(step._function(), x), x)
                return node("Add", x, node("Mul", change, step.weights))
            case PeriodicLayer():
                return self._periodic(step, x)
            case EmbeddingLayer():
                return self._embedding(step, x)
            case Standardise() if self._wide:
                centre, spread = (self.constant(each, np.float64) for each in step.scaling)
                return node(
                    "Cast", node("Div", node("Sub", "input", centre), spread), to=TensorProto.FLOAT
                )
            case Affine():
                scaled = x if (step.scale == 1).all() else node("Mul", x, step.scale)
                return node("Add", scaled, step.shift) if step.shift.any() else scaled
            case Clip():
                return node("Min", node("Max", x, step.lowest), step.highest)
            case Unclip():
                rest = node("Mul", node("Sub", step.limit, x), node("Add", step.limit, x))
                return node("Div", node("Mul", x, step.limit), node("Sqrt", rest))
            case LogSoftmax():
                return node("LogSoftmax", x)
            case Skip():
                return node("Add", x, self.run(step.steps, x))
            case Average():
                shared = zip(step.branches, step.shares, strict=True)
                return node(
                    "Sum", *(node("Mul", self.run(each, x), share) for each, share in shared)
                )
        return self.run(lower(step, "ONNX"), x)

    def _activation(self, layer: ActivationLayer, x: str) -> str:
        node = self.node
        match layer.name:
            case "leaky_relu" | "elu":
                return node(
                    "Elu" if layer.name == "elu" else "LeakyRelu", x, alpha=layer._parameter
                )
            case "sigmoid":  # ONNX Runtime's own rounds small probabilities to zero
                return node("Reciprocal", node("Add", node("Exp", node("Neg", x)), 1))
            case "silu":
                return node("Mul", x, node("Sigmoid", x))
            case "mish":
                return node("Mul", x, node("Tanh", node("Softplus", x)))
            case "gelu":
                twice = node("Add", node("Erf", node("Div", x, math.sqrt(2))), 1)
                return node("Mul", node("Mul", x, twice), 0.5)
            case name if name in _OPERATORS:
                return node(_OPERATORS[name], x)
        raise inexpressible(layer, "ONNX")

    def _quantized(self, arrays: Quantization, x: str) -> str:
        node = self.node
        shifted = node("Add", node("Mul", x, arrays.factors), arrays.zero_points)
        whole = node("QuantizeLinear", node("Clip", shifted, 0, MAX_INPUT), 1)
        sums = node("MatMulInteger", whole, self.constant(arrays.weights, np.int8))
        scaled = node("Mul", node("Cast", sums, to=TensorProto.FLOAT), arrays.scales)
        return node("Add", scaled, arrays.bias)

    def _periodic(self, layer: PeriodicLayer, x: str) -> str:
        node, weights = self.node, layer.weights
        columns = node(
            "Unsqueeze", node("Transpose", node("Slice", x, [0], [len(weights)], [1])), [2]
        )
        turns = node("Add", node("Mul", columns, weights[:, None, :, 0]), weights[:, None, :, 1])
        waves = node("Cos", node("Mul", node("Sub", turns, node("Round", turns)), math.tau))
        mixed = node("MatMul", waves, weights[..., 2:])  # [columns, rows, width]
        return node("Concat", node("Flatten", node("Transpose", mixed, perm=[1, 0, 2])), x, axis=1)

    def _embedding(self, layer: EmbeddingLayer, x: str) -> str:
        node, levels, first = self.node, len(layer.weights), layer.input_count - layer._columns
        given = node("Slice", x, [first], [layer.input_count], [1])
        nearest = node("Clip", node("Floor", given), 0, levels - 1)
        # Anything that is no level looks up an extra row of zeros.
        rows = node(
            "Cast",
            node("Where", node("Equal", given, nearest), given, levels),
            to=TensorProto.INT64,
        )
        found = node("Flatten", node("Gather", np.pad(layer.weights, ((0, 1), (0, 0))), rows))
        return (
            node("Concat", node("Slice", x, [0], [first], [1]), found, axis=1) if first else found
        )
