"""A network's calls, beside PyTorch's on the same layers, and JAX's where it has them built in."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import scarecrow as sc
from contenders import OURS, Work, our_network, repeated, train_jax
from harness import Case
from workloads import Workload

SMALL = Workload("small", (9, 24, 4), 24, 960)
LARGE = Workload("large", (150, 400, 200, 12), 192, 3840)
MEMBERS = 10
# Ours, with its settings, and PyTorch's.
OPTIMIZERS = {
    "Adam": (sc.AdamTrainer, {}, "Adam"),
    "AdamW": (sc.AdamWTrainer, {}, "AdamW"),
    "SGD": (sc.SGDTrainer, {}, "SGD"),
    "Nesterov": (sc.SGDTrainer, {"momentum": 0.9, "nesterov": True}, "SGD"),
    "RMSprop": (sc.RMSpropTrainer, {}, "RMSprop"),
    "Adagrad": (sc.AdagradTrainer, {}, "Adagrad"),
}


def blocks(workload: Workload, residual: bool) -> sc.Sequential:
    """Return a network with layer norm after each hidden layer, or a residual block there."""
    layers: list[Any] = []
    for inputs, width in pairwise(workload.widths[:-1]):
        inner = [sc.LayerNormLayer(), sc.DenseLayer(width, width), sc.RectifiedLayer()]
        after = [sc.ResidualLayer(inner)] if residual else inner[::2]
        layers += [sc.DenseLayer(inputs, width), *after]
    return sc.Sequential([*layers, sc.DenseLayer(*workload.widths[-2:]), sc.SoftmaxLayer()])


def log_cosh(outputs: Any, targets: Any) -> tuple[float, Any]:
    error = outputs - targets
    return np.log(np.cosh(error)).mean(), np.tanh(error) / error.size


class Options(NamedTuple):
    """How a case differs from Adam on a plain network and float32 arrays."""

    network: Callable[[Workload], sc.Sequential] = our_network
    optimizer: str = "Adam"
    form: str = "float32"  # or "float64" or "frame"
    python_loss: bool = False
    callback: bool = False

    def data(self, workload: Workload) -> tuple[Any, Any]:
        import pandas as pd

        x, y = workload.data()
        x = x if self.form == "float32" else x.astype(np.float64)
        return pd.DataFrame(x).add_prefix("x") if self.form == "frame" else x, y


class Library:
    """One library's version of each call. A method does the call once."""

    def __init__(self, options: Options, workload: Workload) -> None:
        self.options, self.workload = options, workload
        self.x, self.y = options.data(workload)
        self.batch = self.x[: workload.batch], self.y[: workload.batch]
        self.folder = TemporaryDirectory()
        self.path = Path(self.folder.name, "model")


class Ours(Library):
    def __init__(self, options: Options, workload: Workload) -> None:
        super().__init__(options, workload)
        self.net = options.network(workload)
        self.ensemble = sc.Ensemble(options.network(workload) for _ in range(MEMBERS))
        kind, settings, _ = OPTIMIZERS[options.optimizer]
        loss = log_cosh if options.python_loss else None
        self.trainer = kind(3, 1e-3, batch_size=workload.batch, loss=loss, **settings)
        self.step()
        self.save()

    def train(self) -> None:
        callback = (lambda net, history: history["loss"][-1] < 0) if self.options.callback else None
        self.trainer.train(self.net, self.x, self.y, callbacks=callback, progress=False)

    def predict(self) -> None:
        self.net.predict(self.x)

    def evaluate(self) -> None:
        self.net.evaluate(self.x, self.y)

    def step(self) -> None:
        self.trainer.step(self.net, *self.batch)

    def forward(self) -> None:
        self.net.forward(self.batch[0])

    def backward(self) -> None:
        trace = self.net.forward(self.batch[0])
        self.net.backward(trace, trace.output)

    def average(self) -> None:
        self.ensemble.predict(self.x)

    def save(self) -> None:
        self.net.save(self.path)

    def load(self) -> None:
        sc.load(self.path)


class Torch(Library):
    def __init__(self, options: Options, workload: Workload) -> None:
        import torch

        super().__init__(options, workload)
        torch.set_num_threads(len(os.sched_getaffinity(0)))
        torch.set_flush_denormal(True)
        self.torch, self.model = torch, sc.export.to_torch(options.network(workload))
        self.members = [sc.export.to_torch(options.network(workload)) for _ in range(MEMBERS)]
        self.logits = self.model[:-1] if workload.classifies else self.model
        _, settings, name = OPTIMIZERS[options.optimizer]
        settings = settings | ({"foreach": True} if name == "RMSprop" else {"fused": True})
        self.make_optimizer = partial(getattr(torch.optim, name), lr=1e-3, **settings)
        self.optimizer = self.make_optimizer(self.model.parameters())
        self.criterion = torch.nn.functional.cross_entropy
        if options.python_loss:
            self.criterion = lambda outputs, targets: (outputs - targets).cosh().log().mean()
        self.batch = self.tensor(self.batch[0]), torch.from_numpy(self.batch[1])
        self.step()
        self.save()

    def tensor(self, x: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):  # that a frame's array is read-only
            return self.torch.from_numpy(np.asarray(x)).float()

    def train(self) -> None:
        x, y = self.tensor(self.x).contiguous(), self.torch.from_numpy(self.y)
        for _ in range(3):
            for rows in self.torch.randperm(len(y)).split(self.workload.batch):
                self.step((x.index_select(0, rows), y.index_select(0, rows)))

    def predict(self) -> None:
        with self.torch.inference_mode():
            self.model(self.tensor(self.x)).numpy()

    def evaluate(self) -> None:
        with self.torch.inference_mode():
            logits, y = self.logits(self.tensor(self.x)), self.torch.from_numpy(self.y)
            self.criterion(logits, y).item(), (logits.argmax(1) == y).float().mean().item()

    def step(self, batch: Any = None) -> None:
        x, y = batch or self.batch
        self.optimizer.zero_grad()
        loss = self.criterion(self.logits(x), y)
        loss.backward()
        self.optimizer.step()
        loss.item()

    def forward(self) -> None:
        self.model(self.batch[0])

    def backward(self) -> None:
        self.model.zero_grad()
        outputs = self.model(self.batch[0].detach().requires_grad_())
        outputs.backward(outputs)

    def average(self) -> None:
        with self.torch.inference_mode():
            x = self.tensor(self.x)
            self.torch.stack([member(x) for member in self.members]).mean(0).numpy()

    def save(self) -> None:
        """As `save` does, this keeps the optimizer's state and survives a crash."""
        draft = self.path.with_suffix(".draft")
        with draft.open("wb") as file:
            self.torch.save((self.model, self.optimizer.state_dict()), file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)

    def load(self) -> None:
        model, state = self.torch.load(self.path, weights_only=False)
        self.make_optimizer(model.parameters()).load_state_dict(state)


def contender(library: type[Library], call: str, options: Options, workload: Workload) -> Work:
    return repeated(getattr(library(options, workload), call))


def three_jax_epochs(workload: Workload) -> Work:
    epochs = train_jax(workload)
    return lambda count: epochs(3 * count)


def case(title: str, call: str, workload: Workload, **options: Any) -> Case:
    contenders: dict[str, Any] = {
        name: partial(contender, library, call, Options(**options))
        for name, library in ((OURS, Ours), ("PyTorch", Torch))
    }
    if call == "train" and not options:
        contenders["JAX"] = three_jax_epochs
    return Case(f"{title}, {workload.name}", contenders, workload)


def cross_validation(ours: bool, workload: Workload) -> Work:
    from sklearn.model_selection import cross_validate
    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore")
    x, y = workload.data()
    if ours:
        trainer = sc.AdamTrainer(3, batch_size=workload.batch)
        return repeated(
            partial(sc.cross_validate, our_network(workload), trainer, x, y, progress=False)
        )
    model = MLPClassifier(workload.widths[1:-1], batch_size=workload.batch, max_iter=3, alpha=0)
    return repeated(cross_validate, model, x, y)


def sparse_data(levels: int, workload: Workload) -> tuple[Any, Any]:
    """Return levels to embed, if there are any, or else the workload's sparse rows."""
    x, y = workload.data()
    return np.random.default_rng(0).integers(levels, size=x.shape) if levels else x, y


def our_sparse_epoch(levels: int, workload: Workload) -> Work:
    inputs, width, *others = workload.widths
    first: Any = sc.DenseLayer(inputs, width, sparse=True)
    if levels:
        first = sc.EmbeddingLayer(inputs, levels, width=width // inputs, sparse=True)
    rest = [layer.copy() for layer in sc.mlp([width, *others]).layers]
    net, data = sc.Sequential([first, sc.RectifiedLayer(), *rest]), sparse_data(levels, workload)
    trainer = sc.AdamTrainer(1, batch_size=workload.batch)
    return repeated(partial(trainer.train, net, *data, progress=False))


def torch_sparse_epoch(levels: int, workload: Workload) -> Work:
    import torch
    from torch import nn

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    (inputs, width, *others), (x, y) = workload.widths, sparse_data(levels, workload)
    first: Any = nn.EmbeddingBag(inputs, width, mode="sum", sparse=True)
    if levels:
        first = nn.Embedding(levels, width // inputs, sparse=True)
    rest = sc.export.to_torch(sc.mlp([width, *others]))
    optimizers = [
        torch.optim.SparseAdam(first.parameters()),
        torch.optim.Adam(rest.parameters(), fused=True),
    ]

    def epoch() -> None:
        for rows in np.random.default_rng().permutation(len(y)).reshape(-1, workload.batch):
            batch = x[rows]
            parts = [batch] if levels else [batch.indices, batch.indptr[:-1], batch.data]
            outputs = rest(first(*map(torch.from_numpy, parts)).flatten(1).relu())
            nn.functional.mse_loss(outputs, torch.from_numpy(y[rows])).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()

    return repeated(epoch)


def sparse_case(title: str, levels: int, workload: Workload) -> Case:
    contenders = {
        OURS: partial(our_sparse_epoch, levels),
        "PyTorch": partial(torch_sparse_epoch, levels),
    }
    return Case(f"{workload.steps} steps with `sparse=True`, {title}", contenders, workload)


def cases_of(size: Workload) -> list[Case]:
    numbers = size._replace(widths=(*size.widths[:-1], 1))
    folds = {name: partial(cross_validation, name == OURS) for name in (OURS, "scikit-learn")}
    return [
        case("`evaluate`", "evaluate", size),
        case("`step`", "step", size),
        case("`forward`", "forward", size),
        case("`forward` and `backward`", "backward", size),
        case("`step` with a Python loss", "step", numbers, python_loss=True),
        case("`train` with a Python loss", "train", numbers, python_loss=True),
        case("`train` with a callback", "train", size, callback=True),
        case(f"`Ensemble.predict` of {MEMBERS}", "average", size),
        Case(f"`cross_validate`, {size.name}", folds, size, 2),
        case("`save`", "save", size),
        case("`load`", "load", size),
        *(
            case(f"`{call}` from {title}", call, size, form=form)
            for call in ("predict", "train")
            for title, form in (("float64", "float64"), ("a frame", "frame"))
        ),
        case("`train` with layer norm", "train", size, network=partial(blocks, residual=False)),
        case("`train` with residuals", "train", size, network=partial(blocks, residual=True)),
        *(case(f"`train` with {name}", "train", size, optimizer=name) for name in OPTIMIZERS),
        *(
            case(f"`train` with {name}", "train", size._replace(activation=name))
            for name in ACTIVATIONS.split()
        ),
    ]


ACTIVATIONS = "relu leaky_relu elu selu gelu silu mish softplus tanh sigmoid"
EMBEDDED = Workload("", (2, 32, 64, 1), 256, 51_200)
CASES = [
    sparse_case("1,000 levels", 1000, EMBEDDED),
    sparse_case("a million levels", 10**6, EMBEDDED),
    sparse_case("2^20 hashed columns", 0, Workload("", (2**20, 32, 1), 128, 6400, density=6e-5)),
    *cases_of(SMALL),
    *cases_of(LARGE),
]
