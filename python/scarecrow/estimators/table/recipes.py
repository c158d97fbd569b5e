"""The networks that are tried on a table, and how each is trained.

They descend from RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024). They differ from each other
on purpose: which suits a table is not known beforehand, and diverse networks average well.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from scarecrow.layers.activations import ExponentialLayer
from scarecrow.layers.base import Layer
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.dropout import DropoutLayer
from scarecrow.layers.embeddings import EmbeddingLayer, PeriodicLayer
from scarecrow.layers.unitwise import LearnedActivationLayer, ScaleLayer
from scarecrow.model.losses import Loss
from scarecrow.model.network import Sequential
from scarecrow.tabular.schema import Layout
from scarecrow.training.optimizers import AdamWTrainer
from scarecrow.training.schedules import Cycles, LateDecay

_USUAL_ROWS = 10_000
_FEW_ROWS, _MANY_ROWS = 8000, 100_000
# With more columns of numbers, periodic features triple a first layer that is already huge, and
# a few rows are memorised without the extra epochs.
_MANY_NUMBERS = 5000


class Recipe(NamedTuple):
    """A network's shape and training.

    Attributes:
        epochs: For 10,000 rows. Fewer rows get more, and more get fewer. With 15, each cycle of
            the schedule ends with an epoch, where the best weights can be kept.
        frequencies: The lowest and the highest initial frequencies of the periodic features.
        counts: Whether it predicts a logarithm under the Poisson loss, which suits targets whose
            causes multiply. It is left out where targets can be negative.
    """

    name: str
    width: int = 128
    depth: int = 2
    epochs: int = 15
    waves: int = 12
    frequencies: tuple[float, float] = (0.1, 2.5)
    dropout: float = 0.0
    input_dropout: float = 0.1
    decay: float = 0.01
    beta2: float = 0.95
    counts: bool = False

    def epochs_for(self, rows: int, layout: Layout) -> int:
        """Return the length of training for a table."""
        max_factor = 10 if layout.periodic <= _MANY_NUMBERS else 1
        return max(2, round(self.epochs * min(math.sqrt(_USUAL_ROWS / rows), max_factor)))

    def network(self, layout: Layout, outputs: int, seed: int) -> Sequential:
        """Return an untrained network. For classes it gives logits."""
        random = np.random.default_rng(seed)
        layers = self._embeddings(layout, random)
        inputs = layers[-1].output_count if layers else layout.inputs
        assert inputs
        layers.append(ScaleLayer(inputs, rate_factor=6))
        layers += [DropoutLayer(self.input_dropout)] if self.input_dropout else []
        for _ in range(self.depth):
            layers.append(_dense(inputs, self.width))
            layers.append(
                LearnedActivationLayer(activation="gelu", rate_factor=0.1, decay_factor=0)
            )
            layers += [DropoutLayer(self.dropout)] if self.dropout else []
            inputs = self.width
        last = _dense(inputs, outputs)
        last.weights = np.zeros((inputs, outputs))
        return Sequential([*layers, last, *[ExponentialLayer()] * self.counts], seed=seed)

    def trainer(self, rows: int, epochs: int, loss: str | Loss, seed: int) -> AdamWTrainer:
        """Return the trainer for a table of so many rows."""
        # A high rate regularises a small table, but keeps a large one from learning its detail.
        damping: float = min(_USUAL_ROWS / rows, 1) ** 0.3
        return AdamWTrainer(
            epochs,
            damping * (0.1 if loss == "cross_entropy" else 0.16),
            batch_size=next((size for max_rows, size in _BATCH_SIZES if rows <= max_rows), 512),
            betas=(0.9, self.beta2),
            weight_decay=self.decay,
            schedule=Cycles(min(4, int(math.log2(epochs + 1)))),
            fade=LateDecay(),
            loss="poisson" if self.counts else loss,
            metrics=(),
            seed=seed,
            precision="bfloat16",
        )

    def _embeddings(self, layout: Layout, random: np.random.Generator) -> list[Layer]:
        layers: list[Layer] = []
        inputs = layout.inputs
        if 0 < layout.periodic <= _MANY_NUMBERS:
            periodic = PeriodicLayer(
                inputs, columns=layout.periodic, waves=self.waves, rate_factor=0.2, decay_factor=0
            )
            weights = periodic.draw_weights(random)
            frequencies = np.geomspace(*self.frequencies, self.waves) * random.lognormal(
                0, 0.3, weights.shape[:2]
            )
            weights[..., 0] = frequencies
            # High frequencies start with small weights, so that the first fit is smooth.
            weights[..., 2:] /= np.sqrt(np.maximum(frequencies, 1))[..., None]
            periodic.weights = weights
            layers.append(periodic)
            inputs = periodic.output_count
        if layout.embedded:
            levels = EmbeddingLayer(inputs, layout.levels, columns=layout.embedded)
            levels.weights = 0.3 * levels.draw_weights(random)
            layers.append(levels)
        return layers


_BATCH_SIZES = ((1024, 32), (4096, 64), (32_768, 128), (262_144, 256))


def _dense(inputs: int, neurons: int) -> DenseLayer:
    """Return a layer that trains as in the neural tangent parametrisation, which RealMLP uses."""
    root = math.sqrt(inputs)
    return DenseLayer(
        inputs, neurons, initialiser="lecun_normal", rate_factor=1 / root, decay_factor=root
    )


class Effort(NamedTuple):
    """What is trained.

    Attributes:
        recipes: All of these, in the order in which a time limit would drop the last.
        refits: A (width factor, epoch factor) for each further fit. Each takes the recipe with the
            largest weight so far, discounted by how often it has been refitted.
        small_width: The widest recipe for a table of few rows. There, 96 scores about as well
            as 128, in two thirds of the time.
        large: Any recipes that take their place on a table of many rows, which needs capacity more
            than regularisation.
        prunes: Whether to drop the networks that gain little, for quicker predictions.
    """

    recipes: tuple[Recipe, ...]
    refits: tuple[tuple[int, int], ...] = ()
    small_width: int = 96
    large: tuple[Recipe, ...] = ()
    prunes: bool = True

    def recipes_for(self, rows: int) -> list[Recipe]:
        """Return the recipes, as large as a table of so many rows deserves."""
        if rows >= _MANY_ROWS and self.large:
            return list(self.large)
        if rows >= _FEW_ROWS:
            return list(self.recipes)
        return [each._replace(width=min(each.width, self.small_width)) for each in self.recipes]


_PLAIN = Recipe("plain")
_SHARP = Recipe("sharp", waves=16, frequencies=(0.2, 5), input_dropout=0)
_SMOOTH = Recipe("smooth", waves=8, frequencies=(0.1, 0.8), input_dropout=0.02, beta2=0.99)
_CAUTIOUS = Recipe("cautious", epochs=30, dropout=0.25, input_dropout=0.05)
_SHALLOW = Recipe(
    "shallow", 64, 1, waves=8, frequencies=(0.05, 0.5), dropout=0.1, input_dropout=0.02, decay=0.03
)
_COUNTS = _SHARP._replace(name="counts", counts=True)
_ALL = _PLAIN, _SHARP, _COUNTS, _SMOOTH, _CAUTIOUS
_LARGE = _SMOOTH, *(each._replace(depth=3, epochs=45) for each in (_SHARP, _COUNTS))

EFFORTS = {
    "low": Effort((_SMOOTH._replace(width=64), _SHALLOW, _SHARP._replace(width=64))),
    "medium": Effort(_ALL, large=_LARGE),
    "high": Effort(
        _ALL, ((1, 3), (2, 2), (1, 3), (2, 2), (1, 3)), small_width=128, large=_LARGE, prunes=False
    ),
}
