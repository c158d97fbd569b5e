"""Exported models, run by ONNX Runtime, a C compiler, TensorFlow.js and PyTorch."""

import json
import os
import re
import shutil
import subprocess
import threading
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import scarecrow as sc
from architectures import random_inputs, random_network, random_table_network, with_batch_norm
from scarecrow.cli import main
from scarecrow.estimators import MLPClassifier, MLPRegressor, TableClassifier, TableRegressor
from scarecrow.estimators.table import recipes
from scarecrow.layers.activations import ACTIVATIONS

NODE_MODULES = Path(__file__).parents[2] / "build" / "node" / "node_modules"
X = np.random.default_rng(0).normal(size=(120, 3)).astype(np.float32)
FAR = X * [1, 1e-6, 30] + [0, 1e-5, 1e6]
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "level": [f"l{n % 12}" for n in range(120)]})


def scaled(seed=0):
    net = sc.mlp([3, 8, 2], scale_inputs="standard", scale_targets="minmax", dropout=0.2, seed=seed)
    sc.AdamTrainer(3, seed=0).train(net, FAR, X[:, :2] * 1e4 + 5)
    return net


def activations(*left_out):
    kinds = [kind() for name, kind in ACTIVATIONS.items() if name not in left_out]
    kinds += [sc.ELULayer(alpha=0.3), sc.LeakyRectifiedLayer(slope=-0.5)]
    blocks = [sc.ResidualLayer([sc.DenseLayer(3, 3), kind, sc.DenseLayer(3, 3)]) for kind in kinds]
    return sc.Sequential(
        [layer for block in blocks for layer in (block, sc.HyperbolicLayer())], seed=0
    )


def unitwise():
    layers = [sc.ScaleLayer(3), sc.LearnedActivationLayer(activation="elu"), sc.DenseLayer(3, 9)]
    net = sc.Sequential([*layers, sc.LayerNormLayer(epsilon=0.1)], seed=0)
    net.parameters = np.random.default_rng(0).normal(size=net.parameter_count)
    return net


def rare_events():
    net = sc.mlp([3, 8, 2], output="sigmoid", seed=0)
    net.layers[2].bias = [-12, -12]
    return net


def table_model(kind, y, table=TABLE):
    small = [recipes.Recipe(f"{counts}", 8, 2, 1, counts=counts) for counts in (False, True)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(recipes.EFFORTS, "low", recipes.Effort(tuple(small)))
        return kind(effort="low", cv=2, random_state=0).fit(table, y)


def with_a_trend():
    days = TABLE.assign(day=pd.date_range("2020", periods=120))
    y = np.c_[150 - np.arange(120), -np.arange(120), np.zeros(120)] + X
    model = table_model(TableRegressor, y, days)
    assert [bool(slope) for slope in model.trend_.slopes] == [True, True, False]
    return model, TABLE.assign(day=pd.date_range("2019-10", periods=120, freq="6D"))


def quantized():
    x = np.random.default_rng(0).normal(3, 2, (20, 50)).astype(np.float32)
    skip = sc.ResidualLayer([sc.DenseLayer(130, 130), sc.HyperbolicLayer()])
    layers = [sc.DenseLayer(50, 130), sc.RectifiedLayer(), skip, sc.DenseLayer(130, 2)]
    return sc.quantize(sc.Sequential(layers, seed=0), x[:10]), x


def perceptron(kind, y, **settings):
    return kind(hidden_layer_sizes=5, tol=1, random_state=0, **settings).fit(X, y)


def random_case(seed):
    net = random_network(random := np.random.default_rng(seed), dropout=True)
    return net, random_inputs(random, net, 20)


def normalised(seed):
    net, x = random_case(seed)
    return with_batch_norm(np.random.default_rng(seed), net), x


PLAIN = {
    **{f"batch norm {seed}": partial(normalised, seed) for seed in range(2)},
    "scaled": lambda: (scaled(), FAR),
    "activations": lambda: (activations("exponential"), 3 * X),
    "unitwise": lambda: (unitwise(), X),
    "rare events": lambda: (rare_events(), X),
    "one class": lambda: (perceptron(MLPClassifier, np.zeros(len(X), int)), X),
    "two classes": lambda: (perceptron(MLPClassifier, X[:, 0] > 0), X),
    "three classes": lambda: (
        perceptron(MLPClassifier, X.argmax(axis=1), activation="logistic"),
        X,
    ),
    **{f"random {seed}": partial(random_case, seed) for seed in range(6)},
}
ENSEMBLES = {"ensemble": lambda: (sc.Ensemble(map(scaled, range(3))), FAR)}
BEYOND_TFJS = {
    "counts": lambda: (perceptron(MLPRegressor, abs(X), loss="poisson"), X),
    **{
        f"embeddings {seed}": partial(random_table_network, np.random.default_rng(seed), True, 30)
        for seed in range(3)
    },
}
TABLES = {
    "table with a trend": with_a_trend,
    "table of classes": lambda: (table_model(TableClassifier, X.argmax(axis=1)), TABLE),
    "table of numbers": lambda: (table_model(TableRegressor, np.exp(X[:, :2]).clip(0, 2)), TABLE),
}
CASES = PLAIN | ENSEMBLES | BEYOND_TFJS | TABLES | {"int8": quantized}


@cache
def case(name):
    """Return a model, rows for its export, and what it predicts for them."""
    model, x = CASES[name]()
    given = x if name in TABLES else np.asarray(x, np.float32)
    expected = getattr(model, "predict_proba", model.predict)(given)
    return model, model.transform(x) if name in TABLES else given, expected


def assert_agrees(found, expected):
    assert np.shape(found) == expected.shape
    assert_allclose(found, expected, rtol=0, atol=1e-5 * abs(expected).max())


def run_onnx(path, x):
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path).run(["output"], {"input": x})[0]


@pytest.mark.parametrize("name", CASES)
def test_onnx(name, tmp_path):
    model, x, expected = case(name)
    sc.export.to_onnx(model, tmp_path / "model.onnx")
    assert_agrees(run_onnx(tmp_path / "model.onnx", x), expected)
    assert run_onnx(tmp_path / "model.onnx", x[:1]).shape == expected[:1].shape


PROGRAM = """
#include <stdio.h>
#include "net.h"
#include "net.h"
int main(void) {
  float in[NET_INPUTS], out[NET_OUTPUTS];
  while (fread(in, sizeof in, 1, stdin)) {
    net_predict(in, out);
    fwrite(out, sizeof out, 1, stdout);
  }
  return 0;
}
"""
STRICT = [
    "-Wall",
    "-Wextra",
    "-Wpedantic",
    "-Wdouble-promotion",
    "-Wconversion",
    "-Wshadow",
    "-Werror",
]


@pytest.mark.parametrize(
    "compiler",
    [["cc", "-std=c99", "-fsanitize=address"], ["c++", "-xc++", "-O2"]],
    ids=["c", "c++"],
)
@pytest.mark.parametrize("name", CASES)
def test_c(name, compiler, tmp_path):
    model, x, expected = case(name)
    sc.export.to_c(model, tmp_path / "net.h", "net")
    (tmp_path / "main.c").write_text(PROGRAM)
    subprocess.run([*compiler, *STRICT, "main.c", "-lm"], cwd=tmp_path, check=True)
    out = subprocess.check_output(
        tmp_path / "a.out", input=x.tobytes(), env={"ASAN_OPTIONS": "detect_leaks=0"}
    )
    assert_agrees(np.frombuffer(out, np.float32).reshape(len(x), -1), expected)


def test_int8_is_exported_as_integers(tmp_path):
    small = case("int8")[0]
    sc.export.to_c(small, tmp_path / "model.h")
    size = re.search(r"MODEL_WEIGHT_BYTES (\d+)", (tmp_path / "model.h").read_text())[1]
    assert int(size) < 0.3 * 4 * sum(layer.parameter_count for layer in small.layers)
    sc.export.to_onnx(small, tmp_path / "model.onnx")
    nodes = [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node]
    assert (nodes.count("MatMulInteger"), nodes.count("Gemm")) == (2, 1)


def test_a_header_needs_only_what_it_states(tmp_path):
    names = ["*/ #error ??/", "$"]
    model = table_model(TableClassifier, np.where(X[:, 0] > 0, *names))
    sc.export.to_c(model, tmp_path / "model.h")
    text = (tmp_path / "model.h").read_text()
    assert json.loads(re.search("The classes: (.*)", text)[1]) == sorted(names)
    assert "double" not in text
    (tmp_path / "model.c").write_text('#define MODEL_LINKAGE\n#include "model.h"\n')
    subprocess.run(
        ["cc", "-std=c99", *STRICT, "-c", "-fstack-usage", "-fno-stack-protector", "model.c"],
        cwd=tmp_path,
        check=True,
    )
    symbols = [
        line.split()
        for line in subprocess.check_output(
            ["nm", "-S", tmp_path / "model.o"], text=True
        ).splitlines()
    ]
    assert {each[-2] for each in symbols} == {"r", "t", "T", "U"}  # nothing that can be written
    assert all(re.fullmatch("[a-z1]+f", each[-1]) for each in symbols if each[-2] == "U")
    weights, stack = (int(re.search(rf"{key}_BYTES (\d+)", text)[1]) for key in ("WEIGHT", "STACK"))
    assert weights == sum(int(each[1], 16) for each in symbols if each[-2] == "r")
    used = int(re.search(r"model_predict\s+(\d+)", (tmp_path / "model.su").read_text())[1])
    assert stack <= used < stack + 1024


@pytest.mark.skipif(not (shutil.which("node") and NODE_MODULES.exists()), reason="needs npm")
def test_tensorflow_js(tmp_path):
    names = [*PLAIN, *ENSEMBLES]
    for number, name in enumerate(names):
        sc.export.to_tfjs(case(name)[0], tmp_path / str(number))
        (tmp_path / str(number) / "rows.json").write_text(json.dumps(case(name)[1].tolist()))
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        addresses = [
            f"http://127.0.0.1:{server.server_port}/{n}/model.json" for n in range(len(names))
        ]
        script = Path(__file__).with_name("predict_with_tfjs.js")
        out = subprocess.check_output(
            ["node", script, *addresses],
            env={"PATH": os.environ["PATH"], "NODE_PATH": str(NODE_MODULES)},
        )
        server.shutdown()
    for name, found in zip(names, json.loads(out.splitlines()[-1]), strict=True):
        assert_agrees(found, case(name)[2])
    topology = json.loads((tmp_path / str(names.index("scaled")) / "model.json").read_text())[
        "modelTopology"
    ]
    assert topology["config"]["layers"][0]["config"]["batch_input_shape"] == [None, 3]


@pytest.mark.parametrize("name", PLAIN | BEYOND_TFJS)
def test_to_pytorch_and_back(name):
    model, x, expected = case(name)
    before = torch.get_rng_state()
    module = sc.export.to_torch(model)
    assert torch.equal(before, torch.get_rng_state())
    assert_agrees(module(torch.tensor(x)).detach(), expected)
    assert_agrees(sc.from_torch(module).predict(x), expected)


def test_a_list_of_layers(tmp_path):
    layers = [sc.DenseLayer.random(3, 2, seed=0), sc.SigmoidLayer()]
    sc.export.to_onnx(layers, tmp_path / "model.onnx")
    assert_agrees(run_onnx(tmp_path / "model.onnx", X), layers[1].output(layers[0].output(X)))


@pytest.mark.parametrize("method", ["standard", "minmax"])
@pytest.mark.parametrize(
    "column",
    [1.7e9 + np.arange(100), 1.7e9 + np.arange(0, 7200, 72), 20240101 + np.arange(2), [1.7e9 + 50]],
)
def test_a_column_that_float32_would_blur(column, method, tmp_path):
    stamps = np.array(column, np.float64)[:, None]
    net = sc.mlp([1, 4, 1], activation="sigmoid", scale_inputs=method, seed=0)
    net.fit_scaling(stamps)
    sc.export.to_onnx(net, tmp_path / "model.onnx")
    assert_agrees(run_onnx(tmp_path / "model.onnx", stamps), net.predict(stamps))
    assert_agrees(sc.export.to_torch(net)(torch.tensor(stamps)).detach(), net.predict(stamps))
    for export in (sc.export.to_c, sc.export.to_tfjs):
        with pytest.raises(ValueError, match="blurs input 0"):
            export(net, tmp_path / "other")


@pytest.mark.parametrize("constant", [0, 1234.56, 9876543.21])
def test_a_constant_column_that_float32_rounds(constant, tmp_path):
    x = np.column_stack([X[:, 0], np.full(len(X), constant, np.float64)])
    net = sc.mlp([2, 16, 1], scale_inputs="standard", seed=0)
    net.fit_scaling(x)
    sc.export.to_onnx(net, tmp_path / "model.onnx")
    assert_agrees(run_onnx(tmp_path / "model.onnx", x.astype(np.float32)), net.predict(x))


def test_what_cannot_be_exported_is_named_and_nothing_is_written(tmp_path):
    for name, message in [
        ("counts", "ExponentialLayer"),
        ("embeddings 0", "EmbeddingLayer"),
        ("table of classes", "PeriodicLayer"),
    ]:
        with pytest.raises(ValueError, match=f"TensorFlow.js cannot express {message}"):
            sc.export.to_tfjs(case(name)[0], tmp_path / "model")
    with pytest.raises(ValueError, match="cannot express an ensemble"):
        sc.export.to_torch(case("ensemble")[0])
    with pytest.raises(ValueError, match="name must be"):
        sc.export.to_c(scaled(), tmp_path / "model", "my model")
    for unfitted in (TableRegressor(), MLPRegressor()):
        with pytest.raises(ValueError, match="fitted"):
            sc.export.to_onnx(unfitted, tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model, x, expected = case("scaled")
    model.save("model")
    for arguments in ("m.onnx", "m.h --name=brain", "web --format=tfjs", "web --format=tfjs"):
        assert main(["export", "model", "-o", *arguments.split()]) == 0
    assert_agrees(run_onnx("m.onnx", x), expected)
    assert "void brain_predict(const float *in, float *out)" in Path("m.h").read_text()
    assert sorted(os.listdir("web")) == ["model.json", "weights.bin"]
    assert (
        main(["export", "model", "-o", "m.bin"])
        == main(["export", "model", "-omodel", "--format=c"])
        == 1
    )
    assert "--format" in capsys.readouterr().err
    assert_array_equal(sc.load("model").parameters, model.parameters)


def test_a_model_too_large_for_onnx_is_refused(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="2 GB"):  # before any weight is drawn
        sc.export.to_onnx([sc.DenseLayer(24_000, 24_000)], tmp_path / "model")
    net = sc.mlp([30, 30])
    monkeypatch.setattr("onnx.checker.MAXIMUM_PROTOBUF", 2**24 + 4 * net.parameter_count)
    sc.export.to_onnx(net, tmp_path / "model")
    net.scaling = {"targets": (np.ones(30), np.ones(30))}
    with pytest.raises(ValueError, match="2 GB"):
        sc.export.to_onnx(net, tmp_path / "model")
