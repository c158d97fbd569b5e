"""The data behind tests/models/version-1, and what is observed of each model there.

Run as a script under commit 8ddccab, this wrote the pickles, `command-*.safetensors` and
the JSON files. Those files never change.
"""

import csv
import json
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import scarecrow as sc
from scarecrow import estimators
from scarecrow.cli import main
from scarecrow.estimators import MLPClassifier, MLPRegressor, TableClassifier, TableRegressor

FOLDER = Path(__file__).parent / "models" / "version-1"

# From formulas, so that nothing depends on a random generator.
N = np.arange(120)
X = np.column_stack([(N * prime % 101) / 50 - 1 for prime in (7, 19, 43)])
NUMBERS = X[:, 0] * X[:, 1] + 2 * X[:, 2] + 5
CLASSES = X.argmax(axis=1)
TABLE = pd.DataFrame(
    {
        "order_id": N + 1,
        "size": np.where(N % 11 == 0, np.nan, 100 * X[:, 0]).round(2),
        "floor": np.where(N % 13 == 5, -200, N % 7),
        "day": pd.Timestamp("2021-01-03") + pd.to_timedelta(N * 37 % 900, "D"),
        "plan": np.array(["Basic", "Plus", "Pro", None], object)[N * 5 % 13 % 4],
        "zip": [f"{2100 + number % 12:05}" for number in N * 7],
        "member": N % 3 == 0,
    }
)
PRICE = (300 + TABLE["size"].fillna(0) + 40 * (TABLE["plan"] == "Pro") + N * 37 % 900 / 10).round(2)
GRADE = np.array(["low", "middle", "high"])[np.digitize(PRICE, [320, 380])]
# Known rows, and then a missing value, a new level and a far number in each column that has one.
NEW = pd.concat(
    [
        TABLE[:8],
        TABLE[8:10].assign(
            size=[np.nan, 900], day=pd.to_datetime([None, "2030-05-06"]), plan="New", zip="99999"
        ),
    ]
)
TRAINER = sc.AdamTrainer(6, 0.02, schedule=sc.CosineDecay(), early_stopping=9, seed=0)


def write_csv(table, path):
    """As a German spreadsheet would."""
    table.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y", index=False)
    return str(path)


def command_predictions(model):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "predictions.csv")
        new = write_csv(NEW, Path(folder, "new.csv"))
        assert main(["predict", str(model), new, "-o", str(output)]) == 0
        rows = list(csv.reader(output.read_text().splitlines(), delimiter=";"))[1:]
    # Numbers alone: a class is the most probable one.
    first = len(NEW.columns) + (len(rows[0]) > len(NEW.columns) + 1)
    return [[float(cell.replace(",", ".")) for cell in row[first:]] for row in rows]


def observe(name, model):
    """Return what a model predicts and remembers, and what more training makes of it."""
    if name == "network":
        before = model.predict(X[:5]), *model.evaluate(X, NUMBERS).values()
        history = TRAINER.train(model, X, NUMBERS, validation=0.2, resume=True)
        return [*before, history["val_loss"], model.predict(X[:5])]
    if name == "layers":
        return [sc.Sequential(model).predict(np.c_[X[:5], N[:5]])]
    if name == "ensemble":
        return [model.predict(X[:5]), model.spread(X[:5]), model.evaluate(X, CLASSES)["loss"]]
    if name == "cross-validation":
        return [model.mean["loss"], model.folds[1].test, model.ensemble.predict(X[:5])]
    if name == "search":
        return [model.settings["rate"], model.network.predict(X[:5])]
    if name == "job":
        (history,) = sc.train_many([model], X, NUMBERS)
        return [history["loss"], model.net.predict(X[:5])]
    predict = getattr(model, "predict_proba", model.predict)
    if name.startswith("mlp"):
        before = predict(X[:5])
        model.partial_fit(X, CLASSES if name == "mlp-classifier" else NUMBERS)
        return [before, predict(X[:5]), model.loss_curve_]
    found = [predict(NEW), model.transform(NEW), model.shares_, [*model.oof_scores_.values()]]
    if name.startswith("table"):
        found.append(getattr(model, "oof_probabilities_", model.oof_predictions_)[:5])
    if name.startswith("command") and name != "command-pickled":
        found.append(command_predictions(FOLDER / f"{name}.safetensors"))
    return found


def open_model(name):
    if (path := FOLDER / f"{name}.pickle").exists():
        return pickle.loads(path.read_bytes())
    return sc.load(FOLDER / f"{name}.safetensors")


def make_models():
    from scarecrow.estimators.table import recipes

    # Narrow networks, for small files.
    small = [recipes.Recipe(f"{counts}", 4, 1, 3, 2, counts=counts) for counts in (False, True)]
    recipes.EFFORTS["low"] = recipes.Effort(tuple(small))
    for name, target in (("command-regressor", PRICE), ("command-classifier", GRADE)):
        with tempfile.TemporaryDirectory() as folder:
            table = write_csv(TABLE.assign(target=target), Path(folder, "table.csv"))
            options = ["--target", "target", "--missing", "-200", "--effort", "low"]
            assert main(["train", table, *options, "-o", f"{FOLDER / name}.safetensors"]) == 0
        yield name, None
    yield "command-pickled", sc.load(FOLDER / "command-classifier.safetensors")

    net = sc.mlp([3, 6, 1], dropout=0.1, scale_inputs="standard", scale_targets="minmax", seed=0)
    copies = []
    TRAINER.train(net, X, NUMBERS, validation=0.2, callbacks=lambda *_: copies.append(net.copy()))
    yield "network", copies[2]  # in mid-run
    layers = [sc.EmbeddingLayer(4, 5, columns=1, width=2), sc.PeriodicLayer(5, columns=2, waves=2)]
    layers += [sc.ScaleLayer(), sc.DenseLayer(11, 4), sc.LearnedActivationLayer(activation="elu")]
    block = [sc.LayerNormLayer(), sc.DenseLayer(4, 4, frozen=True), sc.ELULayer(alpha=0.5)]
    layers += [sc.DropoutLayer(0.2), sc.ResidualLayer(block), sc.LeakyRectifiedLayer(slope=0.3)]
    sc.AdamTrainer(2, seed=0).train(layers, np.c_[X, N % 5], np.c_[X, NUMBERS])
    yield "layers", layers

    def build(rate=0.05):
        return sc.mlp([3, 4, 3], output="softmax", seed=0), sc.AdamTrainer(3, rate, seed=0)

    result = sc.cross_validate(*build(), X, CLASSES, cv=2)
    yield "cross-validation", result
    yield "ensemble", result.ensemble
    yield "search", sc.search(build, {"rate": [0.001, 0.05]}, X, CLASSES, cv=2)
    plateau = sc.ReduceOnPlateau(0.5, 0)
    trainer = sc.RMSpropTrainer(3, loss=sc.QuantileLoss(0.7), schedule=plateau, seed=0)
    job = sc.Job(sc.mlp([3, 4, 1], seed=0), trainer, slice(0, 100))
    sc.train_many([job], X, NUMBERS)
    yield "job", job

    classifier = MLPClassifier(5, batch_size=32, random_state=0)
    yield "mlp-classifier", classifier.partial_fit(X, CLASSES, classes=[0, 1, 2])
    regressor = MLPRegressor(sc.HuberLoss(2), 5, solver="sgd", max_iter=4, random_state=0)
    yield "mlp-regressor", regressor.fit(X, NUMBERS)
    settings = {"effort": "low", "cv": 2, "random_state": 0}
    yield "table-classifier", TableClassifier(**settings).fit(TABLE, GRADE)
    yield "table-regressor", TableRegressor(**settings).fit(TABLE, PRICE)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    expected = {}
    for name, model in make_models():
        if model is not None:
            (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model))
        expected[name] = [np.asarray(each).tolist() for each in observe(name, open_model(name))]
    public = {name: getattr(each, name) for each in (sc, estimators) for name in each.__all__}
    paths = {name: each.__module__ for name, each in public.items() if isinstance(each, type)}
    (FOLDER / "classes.json").write_text(json.dumps(paths) + "\n")
    (FOLDER / "expected.json").write_text(json.dumps(expected) + "\n")
