"""Seeded random networks whose sizes fall on and around the edges of vectors and tiles."""

import numpy as np

import scarecrow as sc
from reference import ACTIVATIONS

WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 23, 31, 32, 33, 47, 48, 49, 64, 65, 100, 129, 145]
ROWS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 25, 33, 47, 48, 49, 97, 127, 129, 300, 515, 1100]
HIDDEN = [kind for kind in ACTIVATIONS if kind is not sc.ExponentialLayer]


def pick(random, options):
    return options[random.integers(len(options))]


def random_layers(random, inputs, outputs, dropout, nesting=0):
    layers, width = [], inputs
    for _ in range(random.integers(5 - 2 * nesting)):
        kind = random.choice(["dense", "activation", "norm", "dropout", "residual", "softmax"],
                             p=[0.4, 0.15, 0.1, 0.15, 0.15, 0.05])  # fmt: skip
        if kind == "dense":
            neurons = pick(random, WIDTHS)
            layers.append(sc.DenseLayer(width, neurons, bias=random.random() < 0.8))
            width = neurons
        if kind == "activation" or (kind != "dropout" and layers and random.random() < 0.6):
            layers.append(pick(random, [sc.RectifiedLayer] * 4 + HIDDEN)())
        # Normalising a handful of values is too ill-conditioned to compare across precisions.
        if (
            kind == "norm"
            and width > 6
            and not any(type(done) is sc.SoftmaxLayer for done in layers)
        ):
            layers.append(sc.LayerNormLayer())
        if kind == "dropout" and dropout and nesting == 0:
            layers.append(sc.DropoutLayer(0.25))
        if kind == "residual" and nesting < 2:
            layers.append(sc.ResidualLayer(random_layers(random, width, width, False, nesting + 1)))
        if kind == "softmax" and nesting == 0:
            layers.append(sc.SoftmaxLayer())
    return [*layers, sc.DenseLayer(width, outputs)]


def random_network(random, last=None, dropout=False):
    """Return a network with no zero biases or unit gains for a fault to hide behind."""
    inputs, outputs = pick(random, WIDTHS), pick(random, WIDTHS[1:] if last else WIDTHS)
    layers = random_layers(random, inputs, outputs, dropout) + ([last()] if last else [])
    net = sc.Sequential(layers, seed=int(random.integers(2**32)))
    net.parameters = net.parameters + random.normal(0, 0.03, net.parameter_count)
    return net


def with_batch_norm(random, net):
    """Return a copy with batch norm, which has seen some data, here and there among the layers."""

    def mixed_in(layers):
        result = []
        for layer in layers:
            if not result or random.random() < 0.4:
                result.append(norms.append(sc.BatchNormLayer(epsilon=0.01)) or norms[-1])
            is_residual = isinstance(layer, sc.ResidualLayer)
            result.append(sc.ResidualLayer(mixed_in(layer.layers)) if is_residual else layer.copy())
        return result

    norms = []
    net = sc.Sequential(mixed_in(net.layers))
    for norm in norms:
        norm.weights, norm.running_variance = random.uniform(0.5, 1.5, (2, norm.input_count))
        norm.bias, norm.running_mean = random.normal(0, 0.3, (2, norm.input_count))
    return net


def random_table_network(random, dropout=False, rows=None):
    """Return a network with the layers for tables, in a random order, and inputs for it."""
    inputs, levels = pick(random, WIDTHS[:15]), pick(random, [1, 5, 17, 100, 2500])
    columns = int(random.integers(1, min(inputs, 4) + 1))
    layers = [sc.EmbeddingLayer(inputs, levels, columns=columns, width=pick(random, WIDTHS[:10]))]
    width = layers[0].output_count
    for kind in random.permutation(["periodic", "scale", "learned", "dense", "dropout", "tanh"]):
        if kind == "periodic":
            shape = {"waves": pick(random, WIDTHS[:11]), "width": pick(random, WIDTHS[:8])}
            layer = sc.PeriodicLayer(
                width, columns=int(random.integers(1, min(width, 9) + 1)), **shape
            )
        else:
            layer = {
                "scale": sc.ScaleLayer(),
                "learned": sc.LearnedActivationLayer(activation=pick(random, HIDDEN).name),
                "dense": sc.DenseLayer(width, pick(random, WIDTHS)),
                "dropout": sc.DropoutLayer(0.25) if dropout else sc.SiLULayer(),
                "tanh": sc.HyperbolicLayer(),
            }[kind]
        layers.append(layer)
        width = layer.output_count or width
    net = sc.Sequential([*layers, sc.DenseLayer(width, 3)], seed=int(random.integers(2**32)))
    net.parameters = net.parameters + random.normal(0, 0.05, net.parameter_count)
    x = random_inputs(random, net, rows)
    x[:, -columns:] = random.choice([*range(-1, levels + 1), 0.5, 1e30], (len(x), columns))
    return net, x


def random_inputs(random, net, rows=None):
    return random.standard_normal((rows or pick(random, ROWS), net.input_count), np.float32)
