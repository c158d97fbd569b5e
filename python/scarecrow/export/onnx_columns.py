"""A table model's encoders as ONNX nodes, in float64 as the model's own are."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import TensorProto

from scarecrow.export.columns import spellings
from scarecrow.tabular.encoders import SOFT_LIMIT, Category, Date, Number
from scarecrow.tabular.numbers import missing_codes
from scarecrow.tabular.schema import Schema
from scarecrow.tabular.target_encoding import CODE_BITS, key_offsets

if TYPE_CHECKING:
    from scarecrow.export.onnx_graph import Graph

ML_DOMAIN = "ai.onnx.ml"


class ColumnEncoder:
    """Adds the nodes that lead from an input for each column to the networks' matrix."""

    def __init__(self, graph: Graph, schema: Schema) -> None:
        self._graph, self._schema = graph, schema
        self._parts: dict[int, str] = {}  # of the matrix, by their first position

    def matrix(self) -> str:
        """Return the name of the matrix [rows, inputs]."""
        node, schema, codes = self._graph.node, self._schema, {}
        for name, encoder in schema.encoders.items():
            positions = schema.own_positions[name]
            if isinstance(encoder, Category):
                codes[name] = self._category(name, encoder)
            elif isinstance(encoder, Date):
                own, phases = encoder.split(positions)
                self._number(encoder.moment, seconds := node("Unsqueeze", name, [1]), own)
                if phases:
                    self._parts[phases[0]] = self._phases(encoder.periods, seconds)
            elif isinstance(encoder, Number):
                self._number(encoder, self.numbers(name), positions)
        if encoding := schema.target_encoding:
            first, second = (
                node(
                    "Concat",
                    *(node("Unsqueeze", codes[pair[side]], [1]) for pair in encoding.pairs),
                    axis=1,
                )
                for side in range(2)
            )
            both = node("Add", node("Mul", first, [2**CODE_BITS]), second)
            keys = node("Add", both, key_offsets(len(encoding.pairs)).tolist())
            rows = self._lookup(
                keys, [*range(len(encoding.keys))], keys_int64s=encoding.keys.tolist()
            )
            self._parts[schema.learned_positions.start] = node(
                "Flatten", node("Gather", encoding.values, rows)
            )
        if not self._parts:
            raise ValueError("No column of this model varies, so there is nothing to export.")
        return node("Concat", *(self._parts[each] for each in sorted(self._parts)), axis=1)

    def numbers(self, name: str) -> str:
        """Return a column of numbers as [rows, 1], with NaN for any code that means missing."""
        values = self._graph.node("Unsqueeze", name, [1])
        for code in missing_codes(self._schema.hints.missing):
            values = self._double("Where", self._double("Equal", values, code), math.nan, values)
        return values

    def _double(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        graph = self._graph
        names = (
            each if isinstance(each, str) else graph.constant(each, np.float64) for each in inputs
        )
        return graph.node(operator, *names, **attributes)

    def _float32(self, values: str) -> str:
        return self._graph.node("Cast", values, to=TensorProto.FLOAT)

    def _lookup(self, keys: str, values: list[int], **known: Any) -> str:
        """An unknown key gives -1, which `Gather` takes for a table's last row."""
        return self._graph.node(
            "LabelEncoder", keys, domain=ML_DOMAIN, values_int64s=values, default_int64=-1, **known
        )

    def _category(self, name: str, encoder: Category) -> str:
        known = spellings(self._schema, encoder)
        positions, table = self._schema.level_inputs[name]
        codes = self._lookup(name, [*known.values()], keys_strings=[*known])
        if table.shape[1]:
            self._parts[positions.start] = self._graph.node("Gather", table, codes)
        return codes

    def _number(self, encoder: Number, given: str, positions: list[int]) -> None:
        node, (rank, missing, scaled) = self._double, encoder.places(positions)
        is_present = node("Equal", given, given)
        values = node("Where", is_present, given, encoder.centre)
        if missing >= 0:
            self._parts[missing] = self._float32(node("Not", is_present))
        if scaled >= 0:
            plain = node(
                "Clip", node("Div", node("Sub", values, encoder.centre), encoder.spread), -1e6, 1e6
            )
            length = node("Sqrt", node("Add", node("Mul", plain, plain), SOFT_LIMIT**2))
            self._parts[scaled] = self._float32(node("Div", node("Mul", plain, SOFT_LIMIT), length))
        if rank >= 0:
            # Linear interpolation, as a sum of how far the value is through each segment.
            halves, ranks = encoder.knots / 2, encoder.standard_ranks
            shares = node(
                "Div", node("Sub", node("Mul", values, 0.5), halves[:-1]), np.diff(halves)
            )
            rise = node("MatMul", node("Clip", shares, 0, 1), np.diff(ranks)[:, None])
            self._parts[rank] = self._float32(node("Add", rise, ranks[0]))

    def _phases(self, periods: list[int], seconds: str) -> str:
        node, each = self._graph.node, np.repeat(periods, 2)
        turns = self._float32(self._double("Div", self._double("Mod", seconds, each, fmod=1), each))
        # A sine is a cosine a quarter of a turn later.
        angles = node("Mul", node("Sub", turns, np.tile([0, 0.25], len(periods))), math.tau)
        waves = node("Mul", node("Cos", angles), math.sqrt(2))
        return node("Where", node("Equal", turns, turns), waves, 0)
