"""The layers that turn a column of a table into several learned values.

One takes the first columns and the other the last, and both pass the rest on. So a table is
arranged as numbers, other inputs and then categories, and goes through one after the other.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from scarecrow import _core
from scarecrow._base import checks
from scarecrow._base.arrays import Floats
from scarecrow.layers.blueprint import Blueprint
from scarecrow.layers.parameter_layer import ParameterLayer, Shapes

# Past this, float32 cannot tell neighbouring levels apart.
_MAX_LEVELS = 2**24


class ColumnLayer(ParameterLayer, abstract=True):
    """Gives `width` values for each of `columns` of its inputs, or by default for all."""

    __slots__ = ("_columns", "_inputs", "_width")

    def _set_shape(self, inputs: int, columns: int | None, width: int, max_width: int) -> None:
        self._inputs = checks.integer("inputs", inputs, 1, checks.MAX_WIDTH)
        self._columns = checks.integer("columns", inputs if columns is None else columns, 1, inputs)
        self._width = checks.integer("width", width, 1, max_width)
        checks.integer("The number of outputs", self.output_count, 1, checks.MAX_WIDTH)
        checks.integer("The number of weights", self.weight_count, 1, checks.MAX_PARAMETERS)

    @property
    def input_count(self) -> int:
        return self._inputs

    def _settings(self) -> dict[str, Any]:
        return {"columns": self._columns, "width": self._width} | super()._settings()

    def _append(self, blueprint: Blueprint, operation: str, count: int, **more: bool) -> None:
        shape = self._columns, count, self._width
        blueprint.append(
            operation, self, self.parameter_count, width=self.output_count, ints=shape, **more
        )


class PeriodicLayer(ColumnLayer):
    """Learned sums of cosines of each number, which let a network make sharp turns along it.

    A column x gives the `width` values `cos(2 pi (frequencies * x + phases)) @ mixing`. These come
    first, column by column, and after them all the inputs as they are. `weights` is
    [columns, waves, 2 + width]: each wave's frequency, its phase, and its row of the mixing.

    Args:
        inputs: How many values the layer takes. They should have a spread of about 1.
        columns: How many of them, from the first, are embedded. By default, all.
        waves: How many cosines a column has.
        width: How many values it gives.
        spread: The standard deviation of the first frequencies.
    """

    __slots__ = ("_spread", "_waves")

    def __init__(
        self,
        inputs: int,
        *,
        columns: int | None = None,
        waves: int = 16,
        width: int = 3,
        spread: float = 0.1,
        frozen: bool = False,
        rate_factor: float = 1.0,
        decay_factor: float = 1.0,
    ) -> None:
        self._waves = checks.integer("waves", waves, 1)
        self._spread = checks.real("spread", spread, at_least=0)
        self._set_shape(inputs, columns, width, _core.MAX_PERIODIC_WIDTH)
        super().__init__(frozen, rate_factor, decay_factor)

    @property
    def output_count(self) -> int:
        return self._columns * self._width + self._inputs

    def _shapes(self) -> Shapes:
        return {"weights": (self._columns, self._waves, 2 + self._width)}

    def draw_weights(self, random: np.random.Generator) -> Floats:
        weights = random.uniform(-1, 1, self._shapes()["weights"])
        weights /= np.sqrt(self._waves)
        weights[..., 0] = random.normal(0, self._spread, weights.shape[:2])
        weights[..., 1] = random.uniform(-0.5, 0.5, weights.shape[:2])
        return weights.astype(np.float32)

    def _settings(self) -> dict[str, Any]:
        own = {"inputs": self._inputs, "waves": self._waves, "spread": self._spread}
        return own | super()._settings()

    def _describe(self, blueprint: Blueprint) -> None:
        self._append(blueprint, "periodic", self._waves)


class EmbeddingLayer(ColumnLayer):
    """Replaces the number of a level by that row of `weights`, which is [levels, width].

    The columns share the table, so number their levels one after another. A value that is not a
    whole number from 0 to `levels - 1`, such as -1 for an unknown level, gives zeros. The
    weights start from N(0, 1).

    Args:
        inputs: How many values the layer takes.
        levels: How many rows the table has.
        columns: How many of the inputs, at the end, are levels. By default, all.
        width: How many values each gives.
        sparse: Whether a step updates only the rows of its batch, as PyTorch's `SparseAdam` does.
            Its cost then hardly grows with `levels`.
    """

    __slots__ = ("_levels", "_sparse")

    def __init__(
        self,
        inputs: int,
        levels: int,
        *,
        columns: int | None = None,
        width: int = 8,
        sparse: bool = False,
        frozen: bool = False,
        rate_factor: float = 1.0,
        decay_factor: float = 1.0,
    ) -> None:
        self._levels = checks.integer("levels", levels, 1, _MAX_LEVELS)
        self._sparse = checks.flag("sparse", sparse)
        self._set_shape(inputs, columns, width, checks.MAX_WIDTH)
        super().__init__(frozen, rate_factor, decay_factor)

    @property
    def output_count(self) -> int:
        return self._inputs + self._columns * (self._width - 1)

    def _shapes(self) -> Shapes:
        return {"weights": (self._levels, self._width)}

    def draw_weights(self, random: np.random.Generator) -> Floats:
        return random.standard_normal(self._shapes()["weights"], np.float32)

    def _settings(self) -> dict[str, Any]:
        own = {"inputs": self._inputs, "levels": self._levels, "sparse": self._sparse}
        return own | super()._settings()

    def _describe(self, blueprint: Blueprint) -> None:
        self._append(blueprint, "embedding", self._levels, sparse_updates=self._sparse)
