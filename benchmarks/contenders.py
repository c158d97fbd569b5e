"""Each library doing the same work through its public API.

A contender takes a workload and returns a function that does the work a given number of times: so
many epochs with their losses, or so many predictions of all the rows. Libraries are imported here
on use, because each runs in a process of its own.
"""

import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from workloads import Workload

Work = Callable[[int], object]


def repeated(predict: Callable[..., object], *arguments: object) -> Work:
    def work(count: int) -> None:
        for _ in range(count):
            predict(*arguments)

    return work


def our_network(workload: Workload, dropout: float = 0) -> Any:
    import scarecrow as sc

    output = "softmax" if workload.classifies else None
    net = sc.mlp(workload.widths, activation=workload.activation, output=output, dropout=dropout)
    net.parameters = np.concatenate(
        [part.ravel() for pair in workload.parameters() for part in pair]
    )
    return net


def train_ours(
    workload: Workload, dropout: float = 0, precision: str = "float32", **options: Any
) -> Work:
    import scarecrow as sc

    net, (x, y) = our_network(workload, dropout), workload.data()
    return lambda epochs: sc.AdamTrainer(
        epochs, batch_size=workload.batch, precision=precision
    ).train(net, x, y, progress=False, **options)


def predict_ours(workload: Workload, **options: Any) -> Work:
    predict = our_network(workload).predict
    return repeated(partial(predict, **options) if options else predict, workload.data()[0])


def scikit_learn_model(workload: Workload) -> Any:
    """Return a model that knows all the classes, even if the rows do not show them."""
    import sklearn
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    warnings.simplefilter("ignore")
    sklearn.set_config(assume_finite=True)
    model = (MLPClassifier if workload.classifies else MLPRegressor)(
        hidden_layer_sizes=workload.widths[1:-1],
        activation=workload.activation.replace("sigmoid", "logistic"),
        batch_size=workload.batch,
        alpha=0,
        n_iter_no_change=10**9,
    )
    x, y = (part[: workload.batch] for part in workload.data())
    classes = {"classes": np.arange(workload.widths[-1])} if workload.classifies else {}
    return model.partial_fit(x, y.ravel(), **classes)


def train_scikit_learn(workload: Workload) -> Work:
    model, (x, y) = scikit_learn_model(workload), workload.data()
    if workload.classifies and workload.rows < workload.widths[-1]:
        return repeated(model.partial_fit, x, y)  # fit would shrink the output layer
    return lambda epochs: model.set_params(max_iter=epochs, warm_start=True).fit(x, y.ravel())


def predict_scikit_learn(workload: Workload) -> Work:
    model = scikit_learn_model(workload)
    return repeated(
        model.predict_proba if workload.classifies else model.predict, workload.data()[0]
    )


def torch_model(workload: Workload, batch_norm: bool = False) -> Any:
    import torch
    from torch import nn

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    torch.set_flush_denormal(True)
    between = {"relu": lambda: nn.ReLU(inplace=True), "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}
    layers = []
    for weights, bias in workload.parameters():
        linear = nn.Linear(*weights.shape)
        linear.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)})
        layers += [
            linear,
            *[nn.BatchNorm1d(len(bias))] * batch_norm,
            between[workload.activation](),
        ]
    return nn.Sequential(*layers[: -1 - batch_norm])


def train_torch(
    workload: Workload, autocast: bool = False, compiled: bool = False, batch_norm: bool = False
) -> Work:
    import torch

    model = torch_model(workload, batch_norm)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    criterion = torch.nn.CrossEntropyLoss() if workload.classifies else torch.nn.MSELoss()
    x, y = map(torch.from_numpy, workload.data())
    loss_of = lambda inputs, targets: criterion(model(inputs), targets)  # noqa: E731
    loss_of = torch.autocast("cpu", torch.bfloat16)(loss_of) if autocast else loss_of
    loss_of = torch.compile(loss_of, dynamic=False) if compiled else loss_of

    def work(epochs: int) -> object:
        losses = []
        for _ in range(epochs):
            for batch in torch.randperm(workload.rows).split(workload.batch):
                optimizer.zero_grad()
                loss = loss_of(x.index_select(0, batch), y.index_select(0, batch))
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
        return losses

    return work


def predict_torch(workload: Workload) -> Work:
    import torch

    model = torch_model(workload).eval()
    if workload.classifies:
        model.append(torch.nn.Softmax(dim=1))
    work = repeated(lambda x: model(torch.from_numpy(x)).numpy(), workload.data()[0])
    return torch.inference_mode()(work)


def jax_logits(workload: Workload, parameters: Any, x: Any, operands: str = "float32") -> Any:
    import jax

    # With float32 results the backward products are in float32, which only on a CPU is faster.
    results = "float32" if jax.default_backend() == "cpu" else operands

    def dense(x: Any, weights: Any, bias: Any) -> Any:
        factors = x.astype(operands), weights.astype(operands)
        return jax.numpy.matmul(*factors, preferred_element_type=results) + bias

    for weights, bias, *norm in parameters[:-1]:
        x = dense(x, weights, bias)
        if norm:  # without running statistics, which would only add to its time
            x = jax.nn.standardize(x, 0) * norm[0] + norm[1]
        x = getattr(jax.nn, workload.activation)(x)
    return dense(x, *parameters[-1])


def jax_fit(workload: Workload, operands: str = "float32", unroll: int = 1) -> Callable[..., Any]:
    """Return a whole fit as one scan, from parameters, x, y and rows [steps, batch]."""
    import jax
    import jax.numpy as jnp

    def loss(parameters: Any, x: Any, y: Any) -> Any:
        outputs = jax_logits(workload, parameters, x, operands)
        if not workload.classifies:
            return jnp.mean((outputs - y) ** 2)
        chosen = jax.nn.one_hot(y, workload.widths[-1])
        return -jnp.sum(jax.nn.log_softmax(outputs) * chosen) / len(y)

    def fit(parameters: Any, x: Any, y: Any, batches: Any) -> Any:
        def step(state: Any, rows: Any) -> Any:
            parameters, exp_avg, exp_avg_sq, count = state
            value, gradient = jax.value_and_grad(loss)(parameters, x[rows], y[rows])
            exp_avg = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, exp_avg, gradient)
            exp_avg_sq = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, exp_avg_sq, gradient)
            rate, correction = 1e-3 / (1 - 0.9**count), 1 / (1 - 0.999**count)
            parameters = jax.tree.map(
                lambda p, m, v: p - rate * m / (jnp.sqrt(v * correction) + 1e-8),
                parameters,
                exp_avg,
                exp_avg_sq,
            )
            return (parameters, exp_avg, exp_avg_sq, count + 1), value

        zeros = jax.tree.map(jnp.zeros_like, parameters)
        state = (parameters, zeros, zeros, jnp.float32(1))
        state, losses = jax.lax.scan(step, state, batches, unroll=unroll)
        return state[0], losses

    return fit


def shuffled_batches(workload: Workload, epochs: int) -> np.ndarray:
    """Return rows [steps, batch]. NumPy shuffles far faster on a CPU than JAX does."""
    rows = np.tile(np.arange(workload.rows, dtype=np.int32), (epochs, 1))
    return np.random.default_rng().permuted(rows, axis=1).reshape(-1, workload.batch)


def train_jax(workload: Workload, operands: str = "float32", batch_norm: bool = False) -> Work:
    import jax

    fit = jax.jit(jax_fit(workload, operands))
    *hidden, last = workload.parameters()
    hidden = [(weights, bias, *[bias + 1, bias] * batch_norm) for weights, bias in hidden]
    arguments = jax.device_put(([*hidden, last], *workload.data()))
    return lambda epochs: jax.block_until_ready(fit(*arguments, shuffled_batches(workload, epochs)))


def predict_jax(workload: Workload, operands: str = "float32") -> Work:
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    parameters = jax.device_put(workload.parameters())
    last = jax.nn.softmax if workload.classifies else lambda outputs: outputs
    predict = jax.jit(lambda parameters, x: last(jax_logits(workload, parameters, x, operands)))
    return repeated(lambda x: np.asarray(predict(parameters, x)), workload.data()[0])


def onnx_model(workload: Workload) -> Any:
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants, source = [], [], "x"
    layers = workload.parameters()
    for number, arrays in enumerate(layers):
        names = [f"weights{number}", f"bias{number}"]
        constants += map(numpy_helper.from_array, arrays, names)
        nodes.append(helper.make_node("Gemm", [source, *names], [f"sum{number}"]))
        last = "Softmax" if workload.classifies else "Identity"
        kind = last if number == len(layers) - 1 else workload.activation.capitalize()
        nodes.append(helper.make_node(kind, [f"sum{number}"], [source := f"output{number}"]))
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", width])]
        for name, width in (("x", workload.widths[0]), (source, workload.widths[-1]))
    ]
    graph = helper.make_graph(nodes, "network", *ends, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def predict_onnx_runtime(workload: Workload, make: Callable[[Workload], Any] = onnx_model) -> Work:
    import onnxruntime

    model = make(workload)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return repeated(session.run, None, {"x": workload.data()[0]})


OURS = "scarecrow"
TRAINERS = {
    OURS: train_ours,
    "scikit-learn": train_scikit_learn,
    "PyTorch": train_torch,
    "JAX": train_jax,
}
PREDICTORS = {
    OURS: predict_ours,
    "scikit-learn": predict_scikit_learn,
    "PyTorch": predict_torch,
    "JAX": predict_jax,
    "ONNX Runtime": predict_onnx_runtime,
}
