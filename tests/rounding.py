"""A float64 reference that rounds a wide layer's operands to bfloat16, as the engines do."""

from functools import partial
from unittest.mock import patch

import numpy as np
import torch

import reference
import scarecrow as sc
from reference import flat

BFLOAT16 = {"precision": "bfloat16"}


def rounded(values):
    return torch.tensor(values).float().bfloat16().double().numpy()


class RoundingDense(reference.Dense):
    """Rounds the operands of whole panels of `lanes` neurons, if the layer is wide enough."""

    def __init__(self, layer, lanes):
        super().__init__(layer)
        inputs, neurons = layer.weights.shape
        wide = min(inputs, neurons) >= 32 and inputs * neurons >= 2048
        self.cut = wide * (neurons - neurons % lanes)

    def parts(self, values):
        return rounded(values[:, : self.cut]), values[:, self.cut :]

    def forward(self, x):
        self.x, (panels, rest) = x, self.parts(self.parameters[0])
        return np.hstack([rounded(x) @ panels, x @ rest]) + sum(self.parameters[1:])

    def backward(self, delta):
        (panels, rest), deltas = self.parts(self.parameters[0]), self.parts(delta)
        weights = np.hstack([rounded(self.x).T @ deltas[0], self.x.T @ deltas[1]])
        self.gradients = [weights, delta.sum(axis=0)][: len(self.parameters)]
        return deltas[0] @ panels.T + deltas[1] @ rest.T


def assert_rounds_alike(ours, rounding, exact, share):
    """A value at the edge of two roundings may go either way, so compare with the whole effect."""
    assert np.linalg.norm(ours - rounding) < share * np.linalg.norm(exact - rounding)


def check_outputs_and_steps(net, x, y, lanes, device="cpu", **settings):
    """Compare a prediction and an epoch in bfloat16 with the rounding and the exact reference."""
    exact = reference.Network(net)
    with patch.dict(reference.KINDS, {sc.DenseLayer: partial(RoundingDense, lanes=lanes)}):
        twins = reference.Network(net), exact
    outputs = net.predict(x, device=device, **BFLOAT16)
    assert_rounds_alike(outputs, *(twin.forward(x) for twin in twins), 0.2)

    trainer = sc.SGDTrainer(1, 0.002, shuffle=False, **settings, **BFLOAT16)
    trainer.train(net, x, y, device=device)
    for twin in twins:
        reference.train(twin, x, y, "mse", reference.sgd(0.002), trainer.batch_size, 1)
    assert_rounds_alike(net.parameters, *(flat(twin.parameters) for twin in twins), 0.5)
