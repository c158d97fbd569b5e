"""Every layer, loss, optimizer and schedule follows PyTorch's, in float64, over 50 steps."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn, optim
from torch.nn import functional
from torch.optim import lr_scheduler, swa_utils

import scarecrow as sc

ROWS, BATCH, EPOCHS, OUTPUTS = 100, 20, 10, 3
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS, 7))
REAL = X[:, :OUTPUTS] * 2 + RANDOM.normal(size=(ROWS, OUTPUTS))
CLASSES = REAL.argmax(axis=1)
LABELS = 1.0 * (REAL > 0)
COUNTS = 1.0 * RANDOM.poisson(np.exp(X[:, :OUTPUTS]))
WEIGHTS = RANDOM.exponential(size=ROWS)
OUR_SGD, THEIR_SGD = partial(sc.SGDTrainer, rate=0.05), partial(optim.SGD, lr=0.05)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Formula(nn.Module):
    """A layer from a function of its inputs and its weights, whose gradient PyTorch works out."""

    def __init__(self, function):
        super().__init__()
        self.function, self.transposed = function, nn.Parameter()

    def forward(self, x):
        return self.function(x, self.transposed.permute(*reversed(range(self.transposed.ndim))))


def periodic(x, weights):
    angles = 2 * torch.pi * (x[:, : len(weights), None] * weights[..., 0] + weights[..., 1])
    return torch.hstack([(angles.cos()[..., None] * weights[..., 2:]).sum(2).flatten(1), x])


def learners(layers):
    for layer in layers:
        if isinstance(layer, sc.ResidualLayer):
            yield from learners(layer.layers)
        elif layer.parameter_count:
            yield layer


def tensors(layer):
    return [array.T for array in (layer.weights, layer.bias) if array is not None]


def follow_on(
    device,
    trainer=OUR_SGD,
    optimizer=THEIR_SGD,
    *,
    ours=(),
    theirs=(),
    last=(),
    y=REAL,
    loss=functional.mse_loss,
    weights=None,
    scheduler=None,
    before_step=None,
    **options,
):
    """Train both. `ours` and `theirs` go between two dense layers; PyTorch gets no `last`."""
    layers = [sc.DenseLayer(7, 18), *(ours or [sc.HyperbolicLayer()]), sc.DenseLayer(18, OUTPUTS)]
    net = sc.Sequential([*layers, *last], seed=0)
    model = nn.Sequential(
        nn.Linear(7, 18), *(theirs or [nn.Tanh()]), nn.Linear(18, OUTPUTS)
    ).double()
    pairs = [(layer, array) for layer in learners(net.layers) for array in tensors(layer)]
    groups = []
    for (layer, array), parameter in zip(pairs, model.parameters(), strict=True):
        parameter.data = torch.tensor(array, dtype=torch.float64)
        parameter.requires_grad = not layer.frozen
        groups.append({"params": [parameter], "factor": layer.rate_factor})
    optimizer = optimizer(groups)
    for group in optimizer.param_groups:
        group["lr"] *= group["factor"]
    scheduler = scheduler and scheduler(optimizer)
    per_epoch = isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)

    losses = np.zeros(EPOCHS)
    for epoch in range(EPOCHS):
        for first in range(0, ROWS, BATCH):
            batch = slice(first, first + BATCH)
            optimizer.zero_grad()
            arguments = model(torch.tensor(X[batch])), torch.tensor(y[batch])
            if weights is None:
                value = loss(*arguments)
            else:
                each = loss(*arguments, reduction="none").reshape(BATCH, -1)
                value = (each * torch.tensor(weights[batch, None] / weights.mean())).mean()
            value.backward()
            if before_step:
                before_step(model)
            optimizer.step()
            if scheduler and not per_epoch:
                scheduler.step()
            losses[epoch] += value.item() * BATCH / ROWS
        if per_epoch:
            scheduler.step(losses[epoch])

    history = trainer(EPOCHS, batch_size=BATCH, shuffle=False).train(
        net, X, y, device=device, **options
    )
    np.testing.assert_allclose(history["loss"], losses, rtol=2e-5, atol=1e-6)
    trained = [array for layer in learners(net.layers) for array in tensors(layer)]
    for array, parameter in zip(trained, model.parameters(), strict=True):
        np.testing.assert_allclose(array, parameter.detach(), rtol=0, atol=2e-5)
    return optimizer


@pytest.fixture
def follow(device):
    return partial(follow_on, device)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (sc.RectifiedLayer(), nn.ReLU()),
        (sc.HyperbolicLayer(), nn.Tanh()),
        (sc.SigmoidLayer(), nn.Sigmoid()),
        (sc.SoftmaxLayer(), nn.Softmax(dim=1)),
        (sc.LeakyRectifiedLayer(), nn.LeakyReLU()),
        (sc.LeakyRectifiedLayer(slope=0.3), nn.LeakyReLU(0.3)),
        (sc.ELULayer(), nn.ELU()),
        (sc.ELULayer(alpha=0.4), nn.ELU(0.4)),
        (sc.SELULayer(), nn.SELU()),
        (sc.GELULayer(), nn.GELU()),
        (sc.SiLULayer(), nn.SiLU()),
        (sc.MishLayer(), nn.Mish()),
        (sc.SoftplusLayer(), nn.Softplus()),
        (sc.LayerNormLayer(), nn.LayerNorm(18)),
        (sc.LayerNormLayer(epsilon=0.1), nn.LayerNorm(18, eps=0.1)),
        (sc.ScaleLayer(rate_factor=6), Formula(torch.mul)),
        (
            sc.LearnedActivationLayer(activation="mish"),
            Formula(lambda x, share: torch.lerp(x, functional.mish(x), share)),
        ),
        (
            sc.ResidualLayer([sc.PeriodicLayer(18, columns=5, waves=4), sc.DenseLayer(33, 18)]),
            Residual(Formula(periodic), nn.Linear(33, 18)),
        ),
        (sc.DenseLayer(18, 18, bias=False), nn.Linear(18, 18, bias=False)),
        (sc.DenseLayer(18, 18, frozen=True), nn.Linear(18, 18)),
        (sc.DenseLayer(18, 18, rate_factor=0.1), nn.Linear(18, 18)),
        (
            sc.ResidualLayer([sc.LayerNormLayer(), sc.DenseLayer(18, 18), sc.GELULayer()]),
            Residual(nn.LayerNorm(18), nn.Linear(18, 18), nn.GELU()),
        ),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_layers(ours, theirs, follow):
    follow(ours=[ours.copy()], theirs=[theirs])


@pytest.mark.parametrize("frozen", [False, True])
def test_batch_norm(frozen, instruction_set):
    ours, theirs = sc.BatchNormLayer(momentum=0.2, frozen=frozen), nn.BatchNorm1d(18, momentum=0.2)
    follow_on("cpu", ours=[ours, sc.RectifiedLayer()], theirs=[theirs.train(not frozen), nn.ReLU()])
    np.testing.assert_allclose(ours.running_mean, theirs.running_mean, atol=1e-5)
    np.testing.assert_allclose(ours.running_variance, theirs.running_var, atol=1e-5)


def test_an_average_of_the_weights(follow):
    class Averaging(optim.SGD):
        steps = 0

        def step(self):
            super().step()
            live = nn.ParameterList(group["params"][0] for group in self.param_groups)
            if self.steps == 0:
                self.average = swa_utils.AveragedModel(
                    live, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.9)
                )
            self.average.update_parameters(live)
            self.steps += 1
            if self.steps == EPOCHS * ROWS // BATCH:
                live.load_state_dict(self.average.module.state_dict())

    follow(partial(OUR_SGD, ema=0.9), partial(Averaging, lr=0.05))


def pinball(outputs, targets):
    quantiles = torch.tensor([0.1, 0.5, 0.9], dtype=torch.float64)
    return torch.maximum(
        quantiles * (targets - outputs), (quantiles - 1) * (targets - outputs)
    ).mean()


def poisson_of_softplus(outputs, targets):
    return functional.poisson_nll_loss(functional.softplus(outputs), targets, log_input=False)


def tweedie(outputs, targets):
    return (
        (torch.exp(0.7 * outputs) - 1) / 0.7 + targets * torch.expm1(-0.3 * outputs) / 0.3
    ).mean()


def gamma(outputs, targets):
    return (outputs + targets * torch.expm1(-outputs)).mean()


def focal(outputs, targets):
    log_p = -functional.cross_entropy(outputs, targets, reduction="none")
    return -((1 - log_p.exp()) ** 1.5 * log_p).mean()


def binary_focal(outputs, targets):
    log_p = -functional.binary_cross_entropy_with_logits(outputs, targets, reduction="none")
    return -((1 - log_p.exp()) ** 2 * log_p).mean()


def gaussian_and_absolute(outputs, targets):
    first = functional.gaussian_nll_loss(outputs[:, 0], targets[:, 0], outputs[:, 1].exp())
    return first + functional.l1_loss(outputs[:, 2], targets[:, 1])


def counts_and_classes(outputs, targets):
    second = functional.cross_entropy(outputs[:, 1:], targets[:, 1].long(), label_smoothing=0.1)
    return 0.5 * functional.poisson_nll_loss(outputs[:, 0], targets[:, 0]) + 2 * second


def label_and_numbers(outputs, targets):
    first = functional.binary_cross_entropy_with_logits(outputs[:, 0], targets[:, 0])
    return first + 0.5 * functional.mse_loss(outputs[:, 1:], targets[:, 1:])


def smoothed_labels(outputs, targets):
    return functional.binary_cross_entropy_with_logits(outputs, 0.8 * targets + 0.1)


def cubed_error(outputs, targets):
    error = outputs - targets
    return (abs(error) ** 3).mean() / 10, 0.3 * error * abs(error) / error.size


SOFTMAX, SIGMOID = [sc.SoftmaxLayer()], [sc.SigmoidLayer()]


@pytest.mark.parametrize(
    ("ours", "theirs", "last", "y"),
    [
        ("mae", functional.l1_loss, [], REAL),
        ("huber", functional.huber_loss, [], REAL),
        (sc.HuberLoss(0.3), partial(functional.huber_loss, delta=0.3), [], REAL),
        (sc.QuantileLoss([0.1, 0.5, 0.9]), pinball, [], REAL),
        ("poisson", functional.poisson_nll_loss, [], COUNTS),
        (None, functional.poisson_nll_loss, [sc.ExponentialLayer()], COUNTS),
        ("poisson", poisson_of_softplus, [sc.SoftplusLayer()], COUNTS),
        (sc.TweedieLoss(1.3), tweedie, [sc.ExponentialLayer()], COUNTS),
        (sc.TweedieLoss(2), gamma, [], COUNTS + 0.5),
        (None, functional.cross_entropy, SOFTMAX, CLASSES),
        ("cross_entropy", functional.cross_entropy, [], CLASSES),
        (None, functional.cross_entropy, SOFTMAX, RANDOM.dirichlet([1, 1, 1], ROWS)),
        (
            sc.CrossEntropyLoss(0.1),
            partial(functional.cross_entropy, label_smoothing=0.1),
            SOFTMAX,
            CLASSES,
        ),
        (None, functional.binary_cross_entropy_with_logits, SIGMOID, LABELS),
        ("binary_cross_entropy", functional.binary_cross_entropy_with_logits, [], LABELS),
        (sc.BinaryCrossEntropyLoss(0.2), smoothed_labels, SIGMOID, LABELS),
        (sc.FocalLoss(1.5), focal, SOFTMAX, CLASSES),
        (sc.FocalLoss(0), functional.cross_entropy, [], CLASSES),
        ("focal", binary_focal, SIGMOID, LABELS),
        (sc.CombinedLoss([("gaussian", 2), ("mae", 1)]), gaussian_and_absolute, [], REAL[:, :2]),
        (
            sc.CombinedLoss([("poisson", 1), (sc.CrossEntropyLoss(0.1), 2)], [0.5, 2]),
            counts_and_classes,
            [],
            np.c_[COUNTS[:, 0], LABELS[:, 1]],
        ),
        (
            sc.CombinedLoss([("binary_cross_entropy", 1), ("mse", 2)], [1, 0.5]),
            label_and_numbers,
            [],
            np.c_[LABELS[:, 0], REAL[:, 1:]],
        ),
        (cubed_error, lambda outputs, targets: (abs(outputs - targets) ** 3).mean() / 10, [], REAL),
    ],
)
def test_losses(ours, theirs, last, y, follow):
    follow(partial(sc.SGDTrainer, rate=0.05, loss=ours), loss=theirs, last=last, y=y)


def test_sample_weights(follow):
    follow(weights=WEIGHTS, sample_weight=WEIGHTS)


@pytest.mark.parametrize(
    ("class_weight", "by_class"),
    [
        ({1: 5.0}, np.array([1, 5, 1])),
        ([2, 0, 1], np.array([2, 0, 1])),
        ("balanced", 1 / np.bincount(CLASSES)),
    ],
)
def test_class_weights_multiply_sample_weights(class_weight, by_class, follow):
    follow(
        last=SOFTMAX,
        y=CLASSES,
        loss=functional.cross_entropy,
        weights=WEIGHTS * by_class[CLASSES],
        sample_weight=WEIGHTS,
        class_weight=class_weight,
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (sc.SGDTrainer, optim.SGD),
        (
            partial(sc.SGDTrainer, rate=0.02, momentum=0.9),
            partial(optim.SGD, lr=0.02, momentum=0.9),
        ),
        (
            partial(sc.SGDTrainer, rate=0.02, momentum=0.9, nesterov=True, l2=0.1),
            partial(optim.SGD, lr=0.02, momentum=0.9, nesterov=True, weight_decay=0.1),
        ),
        (sc.AdamTrainer, optim.Adam),
        (
            partial(sc.AdamTrainer, rate=0.02, betas=(0.8, 0.95), epsilon=1e-3, l2=0.05),
            partial(optim.Adam, lr=0.02, betas=(0.8, 0.95), eps=1e-3, weight_decay=0.05),
        ),
        (sc.AdamWTrainer, optim.AdamW),
        (
            partial(sc.AdamWTrainer, rate=0.02, weight_decay=0.3),
            partial(optim.AdamW, lr=0.02, weight_decay=0.3),
        ),
        (sc.RMSpropTrainer, optim.RMSprop),
        (
            partial(sc.RMSpropTrainer, rate=0.003, alpha=0.9, momentum=0.5),
            partial(optim.RMSprop, lr=0.003, alpha=0.9, momentum=0.5),
        ),
        (sc.AdagradTrainer, optim.Adagrad),
    ],
)
def test_optimizers(ours, theirs, follow):
    follow(ours, theirs)


def test_l1_penalty(follow):
    def penalise(model):
        (0.01 * sum(parameter.abs().sum() for parameter in model.parameters())).backward()

    follow(partial(sc.SGDTrainer, rate=0.05, l1=0.01), before_step=penalise)


@pytest.mark.parametrize("norm", [0.5, 2.0])
def test_clipping_comes_before_the_penalty(norm, follow):
    follow(
        partial(sc.SGDTrainer, rate=0.05, clip_norm=norm, l2=0.1),
        partial(optim.SGD, lr=0.05, weight_decay=0.1),
        ours=[sc.DenseLayer(18, 18, frozen=True)],
        theirs=[nn.Linear(18, 18)],
        before_step=lambda model: nn.utils.clip_grad_norm_(model.parameters(), norm),
    )


def warm_cosine(optimizer):
    rise = lr_scheduler.LinearLR(optimizer, 1 / 10, total_iters=9)
    return lr_scheduler.SequentialLR(
        optimizer, [rise, lr_scheduler.CosineAnnealingLR(optimizer, 40)], [10]
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (sc.StepDecay(0.5, every=7), partial(lr_scheduler.StepLR, step_size=7, gamma=0.5)),
        (
            sc.StepDecay(0.5, 2, unit="epochs"),
            partial(lr_scheduler.StepLR, step_size=10, gamma=0.5),
        ),
        (sc.ExponentialDecay(0.95), partial(lr_scheduler.ExponentialLR, gamma=0.95)),
        (
            sc.CosineDecay(final=0.1),
            partial(lr_scheduler.CosineAnnealingLR, T_max=50, eta_min=0.005),
        ),
        (sc.CosineDecay(warmup=10), warm_cosine),
        (sc.CosineDecay(warmup=0.2), warm_cosine),
        (
            sc.OneCycle(),
            partial(lr_scheduler.OneCycleLR, max_lr=0.05, total_steps=50, cycle_momentum=False),
        ),
        (
            sc.Cycles(),
            partial(
                lr_scheduler.LambdaLR,
                lr_lambda=lambda step: np.sin(np.pi * np.log2(1 + 15 * (step + 0.5) / 50)) ** 2,
            ),
        ),
        (
            lambda step: 1 / (1 + step),
            partial(lr_scheduler.LambdaLR, lr_lambda=lambda step: 1 / (1 + step)),
        ),
    ],
)
def test_schedules_with_decoupled_decay(ours, theirs, follow):
    follow(
        partial(sc.AdamWTrainer, rate=0.05, schedule=ours),
        partial(optim.AdamW, lr=0.05),
        scheduler=theirs,
    )


def test_fading_decay_and_a_layer_that_has_more_of_it(follow):
    def decay(model):
        share = (1 + np.cos(np.pi * max(next(steps) - 10, 0) / 40)) / 2
        for number, parameter in enumerate(model.parameters()):
            parameter.grad += share * (0.3 if number in (2, 3) else 0.1) * parameter.detach()

    steps = iter(range(50))
    follow(
        partial(sc.SGDTrainer, rate=0.05, l2=0.1, fade=sc.LateDecay(0.2)),
        ours=[sc.DenseLayer(18, 18, decay_factor=3)],
        theirs=[nn.Linear(18, 18)],
        before_step=decay,
    )


def test_reduce_on_plateau(follow):
    schedule = sc.ReduceOnPlateau(0.5, patience=1, threshold=0.3, lowest=0.3)
    optimizer = follow(
        partial(sc.SGDTrainer, rate=0.05, schedule=schedule),
        scheduler=partial(
            lr_scheduler.ReduceLROnPlateau, factor=0.5, patience=1, threshold=0.3, min_lr=0.015
        ),
    )
    assert optimizer.param_groups[0]["lr"] == 0.015
