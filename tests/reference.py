"""Networks in float64 NumPy, from the textbook formulas. Shares no code with the library."""

import math

import numpy as np

import scarecrow as sc


def sigmoid(x):
    return 0.5 * (1 + np.tanh(x / 2))


def softplus(x):
    return np.logaddexp(0, x)


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=1, keepdims=True)


def normal_cdf(x):
    return 0.5 * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2))


def elu(alpha, scale=1.0):
    return (
        lambda x: scale * np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0))),
        lambda x: scale * np.where(x > 0, 1, alpha * np.exp(np.minimum(x, 0))),
    )


# Each activation, with its default settings, and its derivative.
ACTIVATIONS = {
    sc.RectifiedLayer: (lambda x: np.maximum(x, 0), lambda x: 1.0 * (x > 0)),
    sc.HyperbolicLayer: (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    sc.SigmoidLayer: (lambda x: np.exp(-softplus(-x)), lambda x: sigmoid(x) * sigmoid(-x)),
    sc.LeakyRectifiedLayer: (lambda x: np.maximum(x, x / 100), lambda x: np.where(x > 0, 1, 0.01)),
    sc.ELULayer: elu(1.0),
    sc.SELULayer: elu(1.6732632423543772, 1.0507009873554805),
    sc.GELULayer: (
        lambda x: x * normal_cdf(x),
        lambda x: normal_cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    ),
    sc.SiLULayer: (lambda x: x * sigmoid(x), lambda x: sigmoid(x) * (1 + x * sigmoid(-x))),
    sc.MishLayer: (
        lambda x: x * np.tanh(softplus(x)),
        lambda x: np.tanh(softplus(x)) + x * sigmoid(x) * (1 - np.tanh(softplus(x)) ** 2),
    ),
    sc.SoftplusLayer: (softplus, sigmoid),
    sc.ExponentialLayer: (np.exp, np.exp),
}


class Activation:
    parameters = gradients = ()

    def __init__(self, layer):
        self.function, self.derivative = ACTIVATIONS[type(layer)]

    def forward(self, x):
        self.x = x
        return self.function(x)

    def backward(self, delta):
        return delta * self.derivative(self.x)


class Dropout:
    parameters = gradients = ()
    factors = 1.0  # a test sets the mask

    def __init__(self, layer):
        pass

    def forward(self, x):
        return x * self.factors

    backward = forward


class Softmax:
    parameters = gradients = ()

    def __init__(self, layer):
        pass

    def forward(self, x):
        self.y = np.exp(log_softmax(x))
        return self.y

    def backward(self, delta):
        return self.y * (delta - (delta * self.y).sum(axis=1, keepdims=True))


class Dense:
    def __init__(self, layer):
        self.parameters = [p.astype(float) for p in (layer.weights, layer.bias) if p is not None]

    def forward(self, x):
        self.x = x
        return x @ self.parameters[0] + sum(self.parameters[1:])

    def backward(self, delta):
        self.gradients = [self.x.T @ delta, delta.sum(axis=0)][: len(self.parameters)]
        return delta @ self.parameters[0].T


class LayerNorm(Dense):
    def forward(self, x):
        self.deviation = np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
        self.z = (x - x.mean(axis=1, keepdims=True)) / self.deviation
        return self.z * self.parameters[0] + self.parameters[1]

    def backward(self, delta):
        self.gradients = [(delta * self.z).sum(axis=0), delta.sum(axis=0)]
        inner = delta * self.parameters[0]
        along = (inner * self.z).mean(axis=1, keepdims=True)
        return (inner - inner.mean(axis=1, keepdims=True) - self.z * along) / self.deviation


class BatchNorm(Dense):
    training = False  # a test sets it

    def __init__(self, layer):
        super().__init__(layer)
        self.running = layer.running_mean.astype(float), layer.running_variance.astype(float)

    def forward(self, x):
        self.of_batch = self.training and len(x) > 1
        mean, variance = (x.mean(axis=0), x.var(axis=0)) if self.of_batch else self.running
        self.deviation = np.sqrt(variance + 0.01)
        self.z = (x - mean) / self.deviation
        return self.z * self.parameters[0] + self.parameters[1]

    def backward(self, delta):
        self.gradients = [(delta * self.z).sum(axis=0), delta.sum(axis=0)]
        if self.of_batch:
            delta = delta - delta.mean(axis=0) - self.z * (delta * self.z).mean(axis=0)
        return delta * self.parameters[0] / self.deviation


class Scale(Dense):
    def forward(self, x):
        self.x = x
        return x * self.parameters[0]

    def backward(self, delta):
        self.gradients = [(delta * self.x).sum(axis=0)]
        return delta * self.parameters[0]


class LearnedActivation(Activation):
    def __init__(self, layer):
        kind = next(kind for kind in ACTIVATIONS if kind.name == layer._settings()["activation"])
        super().__init__(kind())
        self.parameters = [layer.weights.astype(float)]

    def forward(self, x):
        return x + self.parameters[0] * (super().forward(x) - x)

    def backward(self, delta):
        self.gradients = [(delta * (self.function(self.x) - self.x)).sum(axis=0)]
        return delta + self.parameters[0] * (super().backward(delta) - delta)


class Periodic(Dense):
    def forward(self, x):
        (weights,) = self.parameters
        self.x = x[:, : len(weights)]
        self.angles = 2 * np.pi * (self.x[..., None] * weights[..., 0] + weights[..., 1])
        mixed = np.einsum("rcw,cwo->rco", np.cos(self.angles), weights[..., 2:])
        return np.hstack([mixed.reshape(len(x), -1), x])

    def backward(self, delta):
        (weights,) = self.parameters
        mixed, passed = np.split(delta, [len(weights) * (weights.shape[2] - 2)], axis=1)
        mixed = mixed.reshape(*self.x.shape, -1)
        phases = (
            np.einsum("rco,cwo->rcw", mixed, weights[..., 2:]) * -2 * np.pi * np.sin(self.angles)
        )
        mixing = np.einsum("rcw,rco->cwo", np.cos(self.angles), mixed)
        self.gradients = [
            np.dstack([np.einsum("rcw,rc->cw", phases, self.x), phases.sum(axis=0), mixing])
        ]
        through = np.einsum("rcw,cw->rc", phases, weights[..., 0])
        return passed + np.pad(through, [(0, 0), (0, passed.shape[1] - len(weights))])


class Embedding(Dense):
    def __init__(self, layer):
        super().__init__(layer)
        self.passed = layer.input_count - layer._settings()["columns"]

    def forward(self, x):
        self.hot = 1.0 * (x[:, self.passed :, None] == np.arange(len(self.parameters[0])))
        return np.hstack([x[:, : self.passed], (self.hot @ self.parameters[0]).reshape(len(x), -1)])

    def backward(self, delta):
        embedded = delta[:, self.passed :].reshape(*self.hot.shape[:2], -1)
        self.gradients = [np.einsum("rcl,rco->lo", self.hot, embedded)]
        return np.hstack([delta[:, : self.passed], np.zeros(self.hot.shape[:2])])


class Network:
    """A copy of a network, or of the layers in a ResidualLayer."""

    def __init__(self, owner):
        self.layers = [KINDS.get(type(layer), Activation)(layer) for layer in owner.layers]

    @property
    def parameters(self):
        return [array for layer in self.layers for array in layer.parameters]

    @property
    def gradients(self):
        return [array for layer in self.layers for array in layer.gradients]

    def forward(self, x):
        self.outputs = [x := layer.forward(np.asarray(x, float)) for layer in self.layers]
        return x

    def backward(self, delta):
        self.deltas = []
        for layer in reversed(self.layers):
            self.deltas.insert(0, delta)
            delta = layer.backward(delta)
        return delta


class Residual(Network):
    def forward(self, x):
        return x + super().forward(x)

    def backward(self, delta):
        return delta + super().backward(delta)


KINDS = {
    sc.DenseLayer: Dense,
    sc.LayerNormLayer: LayerNorm,
    sc.BatchNormLayer: BatchNorm,
    sc.ScaleLayer: Scale,
    sc.LearnedActivationLayer: LearnedActivation,
    sc.PeriodicLayer: Periodic,
    sc.EmbeddingLayer: Embedding,
    sc.SoftmaxLayer: Softmax,
    sc.DropoutLayer: Dropout,
    sc.ResidualLayer: Residual,
}


def flat(arrays):
    return np.concatenate([array.ravel() for array in arrays])


def loss_and_gradient(name, outputs, targets):
    """The plain formulas, on probabilities where the loss takes them."""
    error, rows = outputs - targets, len(outputs)
    if name == "sum_squared":
        return (error**2).sum(), 2 * error
    if name == "mse":
        return (error**2).mean(), 2 * error / error.size
    if name == "cross_entropy":
        return -(targets * np.log(outputs)).sum() / rows, -targets / outputs / rows
    assert name == "binary_cross_entropy"
    values = -targets * np.log(outputs) - (1 - targets) * np.log(1 - outputs)
    return values.mean(), error / (outputs * (1 - outputs)) / error.size


def sgd(rate, momentum=0.0):
    def change(gradient, state):
        state["velocity"] = momentum * state.get("velocity", 0) + gradient
        return -rate * state["velocity"]

    return change


def adam(rate, epsilon):
    def change(gradient, state):
        step = state["step"] = state.get("step", 0) + 1
        mean = state["mean"] = 0.9 * state.get("mean", 0) + 0.1 * gradient
        square = state["square"] = 0.999 * state.get("square", 0) + 0.001 * gradient**2
        return -rate * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + epsilon)

    return change


def train(network, x, targets, loss, rule, batch_size, epochs):
    """Train without shuffling, and return each epoch's loss."""
    states = [{} for _ in network.parameters]
    history = []
    for _ in range(epochs):
        history.append(0)
        for first in range(0, len(x), batch_size):
            batch = slice(first, first + batch_size)
            value, gradient = loss_and_gradient(loss, network.forward(x[batch]), targets[batch])
            history[-1] += value if loss == "sum_squared" else value * len(x[batch]) / len(x)
            network.backward(gradient)
            for array, slope, state in zip(
                network.parameters, network.gradients, states, strict=True
            ):
                array += rule(slope, state)
    return history


def assert_close(actual, expected, tolerance=2e-5):
    """Within a share of the largest expected value, since sums cancel."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=tolerance * np.abs(expected).max() + 1e-9
    )
