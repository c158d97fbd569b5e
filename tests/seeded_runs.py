"""Seeded runs that reach every scheme, operation, loss and optimizer, and a digest of each.

Inputs and first weights come from integer arithmetic, so only the engine decides the bits. After a
deliberate change to the order of a sum, `python tests/seeded_runs.py` records them afresh.
"""

import hashlib
import json
import platform
from functools import partial
from pathlib import Path

import numpy as np

import scarecrow as sc
from scarecrow import _core

RECORD = Path(__file__).parent / "models" / f"bits-{platform.machine()}.json"


def numbers(*shape):
    """Return values from -1 to 1, in no order."""
    counts = np.arange(np.prod(shape), dtype=np.int64)
    return ((counts * counts * 7919 + counts * 104_729) % 2003 / 1001 - 1).reshape(shape)


def with_every_layer():
    block = [sc.LayerNormLayer(), sc.DenseLayer(19, 19, rate_factor=0.5), sc.MishLayer()]
    layers = [sc.EmbeddingLayer(6, 9, columns=1, width=3), sc.PeriodicLayer(8, columns=2, waves=5)]
    layers += [sc.ScaleLayer(), sc.DenseLayer(14, 19), sc.LearnedActivationLayer(activation="gelu")]
    layers += [sc.DropoutLayer(0.2), sc.ResidualLayer(block), sc.SoftmaxLayer()]
    return sc.Sequential([*layers, sc.DenseLayer(19, 3)], scale_targets="standard")


def squared_error(outputs, targets):
    error = outputs - targets
    return float(error[0, 0]) ** 2, error / 64


def mlp(*widths, **settings):
    return partial(sc.mlp, widths, **settings)


# Each has a network, a number of rows, a trainer's class, and its settings.
RUNS = {
    "one chunk": (mlp(4, 10, 3, output="softmax"), 90, sc.AdamTrainer, {"early_stopping": 1}),
    "by rows": (
        mlp(20, 100, 5, output="softmax", dropout=0.2, scale_inputs="standard"),
        530,
        sc.AdamWTrainer,
        {"batch_size": 200, "metrics": ["roc_auc", "accuracy"], "fade": lambda step: 0.5},
    ),
    "by weights": (
        mlp(54, 130, 70, 7, output="sigmoid", activation="tanh"),
        700,
        sc.SGDTrainer,
        {"batch_size": 600, "momentum": 0.9, "nesterov": True, "clip_norm": 0.1, "l1": 1e-3},
    ),
    "few rows": (mlp(150, 200, 2, activation="silu"), 9, sc.RMSpropTrainer, {"batch_size": 3}),
    "counts": (
        mlp(5, 17, 2, output="exponential", activation="selu"),
        100,
        sc.AdagradTrainer,
        {"l2": 0.01, "schedule": sc.ReduceOnPlateau(0.5, 0, threshold=0.5)},
    ),
    "every layer": (
        with_every_layer,
        150,
        sc.SGDTrainer,
        {"momentum": 0.5, "loss": "huber", "metrics": ["mae", "rmse", "r2"]},
    ),
    "loss function": (mlp(5, 9, 2), 70, sc.SGDTrainer, {"loss": squared_error}),
}


def digest(name, device):
    make, rows, trainer_class, settings = RUNS[name]
    net = make()
    net.parameters = numbers(net.parameter_count) / 4
    x, y = numbers(rows, net.input_count), abs(numbers(rows, net.output_count))
    x[:, -1] = np.arange(rows) % 9
    if isinstance(net.layers[-1], sc.SoftmaxLayer):
        y = y.argmax(axis=1)
    trainer = trainer_class(3, 0.01, seed=1, **settings)
    history = trainer.train(net, x, y, validation=(x[::3], y[::3]), device=device)
    results = [*history.values(), net.parameters, net.predict(x, device=device)]
    results.append([*net.evaluate(x, y).values()])
    if "schedule" not in settings and "fade" not in settings:
        results += [trainer.step(net, x, y), net.parameters]
    return hashlib.sha256(np.concatenate([*map(np.ravel, results)]).tobytes()).hexdigest()[:16]


if __name__ == "__main__":
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    for instruction_set in _core.instruction_sets():
        _core.choose_instruction_set(instruction_set)
        record[instruction_set] = {name: digest(name, "cpu") for name in RUNS}
    RECORD.write_text(json.dumps(record, indent=1) + "\n")
