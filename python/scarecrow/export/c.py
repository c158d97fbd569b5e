"""One C header."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scarecrow import __version__
from scarecrow.export.c_columns import row_code
from scarecrow.export.c_functions import (
    ACTIVATIONS,
    FUNCTIONS,
    HEADER,
    commented,
    float_literal,
    initialiser,
)
from scarecrow.export.steps import (
    Affine,
    Average,
    Clip,
    LogSoftmax,
    Program,
    Skip,
    Step,
    Unclip,
    inexpressible,
    lower,
)
from scarecrow.layers.activations import ActivationLayer, ExponentialLayer, SoftmaxLayer
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.embeddings import EmbeddingLayer, PeriodicLayer
from scarecrow.layers.quantized import QuantizedDenseLayer
from scarecrow.layers.unitwise import LayerNormLayer, LearnedActivationLayer


def header(program: Program, name: str) -> str:
    """Return the text of the header."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w{0,39}", name, re.ASCII):
        raise ValueError(f"name must be a letter and up to 39 letters, digits or _, not {name!r}.")
    code = _Code()
    result = code.run(program.steps, _Row("in", program.inputs))
    code.loop(result, f"out[i] = {result.name}[i];")
    arrays = [f"float {array}[{size}];" for array, size in code.arrays.items()]
    if code.quantized_inputs:
        arrays.append(f"unsigned char whole[{code.quantized_inputs}];")
    return HEADER.format(
        version=__version__,
        macro=name.upper(),
        inputs=program.inputs,
        outputs=program.outputs,
        weight_bytes=code.weight_bytes,
        stack_bytes=4 * sum(code.arrays.values()) + code.quantized_inputs,
        names="".join(
            f"\n * The {key}: {commented(names)}" for key, names in program.names.items()
        ),
        definitions="\n".join([*code.constants, *code.functions.values()]),
        row=row_code(program.schema, program.outputs, name.upper()) if program.schema else "",
        body=textwrap.indent("\n".join([*arrays, *code.lines]), "  "),
    ).replace("$", name)


class _Row(NamedTuple):
    name: str
    width: int


class _Code:
    """The parts of a header. Arrays on the stack are used again once they are free."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.constants: list[str] = []
        self.functions: dict[str, str] = {}
        self.arrays: dict[str, int] = {}
        self.weight_bytes = self.quantized_inputs = 0
        self._needed = ["in"]  # by steps that are still to come

    def run(self, steps: Sequence[Step], x: _Row) -> _Row:
        for step in steps:
            x = self._step(step, x)
        return x

    def loop(self, row: _Row, statement: str) -> None:
        self.lines.append(f"for (long i = 0; i < {row.width}; ++i) {statement}")

    def _step(self, step: Step, x: _Row) -> _Row:
        constant = self._constant
        match step:
            case DenseLayer():
                weights = constant(step.weights.T)
                bias = "0" if step.bias is None else constant(step.bias)
                y = self._array(step.output_count, x)
                return self._call("dense", x, y, step.output_count, weights, bias)
            case QuantizedDenseLayer():
                return self._quantized(step, x)
            case SoftmaxLayer():
                return self.run([LogSoftmax(), ExponentialLayer()], x)
            case ActivationLayer():
                return self._each(x, _expression(step))
            case LayerNormLayer():
                assert step.bias is not None
                settings = float_literal(step._epsilon), constant(step.weights), constant(step.bias)
                return self._call("layer_norm", x, self._in_place(x), *settings)
            case LearnedActivationLayer():
                return self._each(
                    x, f"x + {constant(step.weights)}[i] * (({_expression(step._function())}) - x)"
                )
            case PeriodicLayer() | EmbeddingLayer():
                function = "periodic" if isinstance(step, PeriodicLayer) else "embedding"
                shape = step._columns, step.weights.shape[-2], step._width
                return self._call(
                    function, x, self._array(step.output_count, x), *shape, constant(step.weights)
                )
            case Affine():
                scaled = "x" if (step.scale == 1).all() else f"x * {constant(step.scale)}[i]"
                shift = f" + {constant(step.shift)}[i]" if step.shift.any() else ""
                return self._each(x, scaled + shift)
            case Clip():
                return self._each(
                    x, f"fminf(fmaxf(x, {constant(step.lowest)}[i]), {constant(step.highest)}[i])"
                )
            case Unclip():
                limit = float_literal(step.limit)
                return self._each(x, f"{limit} * x / sqrtf(({limit} - x) * ({limit} + x))")
            case LogSoftmax():
                return self._call("log_softmax", x, self._in_place(x))
            case Skip():
                self._needed.append(x.name)
                total = self._each(self.run(step.steps, x), f"x + {x.name}[i]")
                self._needed.pop()
                return total
            case Average():
                return self._average(step, x)
        return self.run(lower(step, "C"), x)

    def _quantized(self, layer: QuantizedDenseLayer, x: _Row) -> _Row:
        weights, *vectors, zero_points = layer.quantization
        self.quantized_inputs = max(self.quantized_inputs, x.width)
        arrays = [self._constant(np.asarray(each)) for each in (weights.T, *vectors)]
        arrays.append(self._constant(zero_points) if zero_points.any() else "0")
        y = self._array(layer.output_count, x)
        return self._call("quantized", x, y, layer.output_count, "whole", *arrays)

    def _average(self, step: Average, x: _Row) -> _Row:
        self._needed.append(x.name)
        total = self._each(self.run(step.branches[0], x), f"{float_literal(step.shares[0])} * x")
        self._needed.append(total.name)
        for branch, share in zip(step.branches[1:], step.shares[1:], strict=True):
            self.loop(
                total, f"{total.name}[i] += {float_literal(share)} * {self.run(branch, x).name}[i];"
            )
        del self._needed[-2:]
        return total

    def _array(self, width: int, busy: _Row) -> _Row:
        free = (name for name in self.arrays if name not in (*self._needed, busy.name))
        name = next(free, f"row{len(self.arrays)}")
        self.arrays[name] = max(width, self.arrays.get(name, 0))
        return _Row(name, width)

    def _in_place(self, x: _Row) -> _Row:
        return self._array(x.width, x) if x.name in self._needed else x

    def _each(self, x: _Row, expression: str) -> _Row:
        y = self._in_place(x)
        self.loop(y, f"{{ const float x = {x.name}[i]; {y.name}[i] = {expression}; }}")
        return y

    def _call(self, function: str, x: _Row, y: _Row, *arguments: object) -> _Row:
        self.functions[function] = FUNCTIONS[function]
        self.lines.append(
            f"$_{function}({x.name}, {y.name}, {', '.join(map(str, (x.width, *arguments)))});"
        )
        return y

    def _constant(self, values: NDArray[Any]) -> str:
        kind, write, count = (
            ("signed char", str, 18) if values.dtype == np.int8 else ("float", float_literal, 6)
        )
        name, numbers = f"$_weights{len(self.constants)}", [*map(write, values.ravel())]
        self.constants.append(
            f"static const {kind} {name}[{values.size}] = {initialiser(numbers, count)};"
        )
        self.weight_bytes += values.nbytes
        return name


def _expression(layer: ActivationLayer) -> str:
    if layer.name not in ACTIVATIONS:
        raise inexpressible(layer, "C")
    return ACTIVATIONS[layer.name].format(a=float_literal(layer._parameter))
