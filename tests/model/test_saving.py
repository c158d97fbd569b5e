"""Saving, loading, copying and resuming."""

import contextlib
import copy
import dataclasses
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import scarecrow as sc
from scarecrow.model import model_file
from scarecrow.training import run

MODELS = Path(__file__).parents[1] / "models"
# From formulas, so that the files in tests/models do not depend on a random generator.
X = np.sin(np.arange(600.0).reshape(120, 5) ** 2) * [1, 10, 100, 1, 1] + [0, 0, 0, 1e9, 0]
Y = np.column_stack([X[:, 0] * X[:, 1], X[:, 2]]) + 100
VALIDATION = X[:30], Y[:30]
TRAINER = sc.AdamWTrainer(
    8,
    0.02,
    batch_size=16,
    loss=sc.HuberLoss(0.5),
    metrics=["mae", "r2"],
    schedule=sc.CosineDecay(5),
    early_stopping=20,
    seed=1,
)


def network():
    block = [
        sc.LayerNormLayer(),
        sc.DenseLayer(18, 18, bias=False, rate_factor=0.5),
        sc.ELULayer(alpha=0.5),
    ]
    layers = [sc.DenseLayer(5, 18), sc.GELULayer(), sc.DropoutLayer(0.1), sc.ResidualLayer(block)]
    layers += [
        sc.DenseLayer(18, 7, frozen=True),
        sc.LeakyRectifiedLayer(slope=0.2),
        sc.DenseLayer(7, 2),
    ]
    return sc.Sequential(layers, seed=0, scale_inputs="standard", scale_targets="minmax")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "modèle 1.safetensors"


@pytest.fixture(params=["file", "pickle", "deepcopy", "copy"])
def round_trip(request, path):
    def through_a_file(net):
        net.save(path)
        return sc.load(path)

    return {
        "file": through_a_file,
        "pickle": lambda net: pickle.loads(pickle.dumps(net)),
        "deepcopy": copy.deepcopy,
        "copy": sc.Sequential.copy,
    }[request.param]


@pytest.mark.parametrize(
    "trainer",
    [
        sc.SGDTrainer(2, momentum=0.9),
        sc.AdamTrainer(2),
        sc.RMSpropTrainer(2, momentum=0.5),
        sc.AdagradTrainer(2),
    ],
    ids=lambda trainer: type(trainer).__name__,
)
def test_two_epochs_and_two_more_are_four(trainer, round_trip):
    trainer = dataclasses.replace(trainer, seed=0)
    whole, first = network(), round_trip(network())
    dataclasses.replace(trainer, epochs=4).train(whole, X, Y, validation=0.2)
    trainer.train(first, X, Y, validation=0.2)
    halfway, second = first.parameters, round_trip(first)
    assert (repr(second), second.evaluate(X, Y)) == (repr(first), first.evaluate(X, Y))
    trainer.train(second, X, Y, validation=0.2)
    assert_array_equal(second.predict(X), whole.predict(X))
    assert_array_equal(first.parameters, halfway)


@pytest.mark.parametrize("schedule", [sc.CosineDecay(5), sc.ReduceOnPlateau(0.5, 0, threshold=0.3)])
@pytest.mark.parametrize("seed", [1, None])
def test_resuming_from_a_checkpoint(schedule, seed, path):
    trainer = dataclasses.replace(TRAINER, schedule=schedule, seed=seed)
    net = network()
    history = trainer.train(net, X, Y, validation=0.2, callbacks=sc.Checkpoint(path, every=5))
    resumed = sc.load(path)
    epochs = []

    def count(net, history):
        epochs.append(history.epochs)

    for _ in range(2):  # the second time, there is nothing left to do
        again = trainer.train(resumed, X, Y, validation=0.2, resume=True, callbacks=count)
        assert epochs == [6, 7, 8]
        assert (again, again.best_epoch) == (history, history.best_epoch)
        assert_array_equal(resumed.parameters, net.parameters)


def test_resuming_from_the_middle_of_an_epoch_or_a_batch(round_trip, monkeypatch, random):
    x, y = random.normal(size=(2500, 150)), random.normal(size=2500)
    trainer = sc.AdamTrainer(2, batch_size=700, schedule=sc.OneCycle(), early_stopping=5, seed=0)
    whole, net = (sc.mlp([150, 500, 1], dropout=0.1, seed=0) for _ in "ab")
    expected = trainer.train(whole, x, y, validation=0.1)

    pauses = []

    def interrupt_at_every_third_pause(_):
        pauses.append(None)
        if len(pauses) % 3 == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(run, "SLICE_SECONDS", 0)
    monkeypatch.setattr(run.Run, "answer", interrupt_at_every_third_pause)
    history = None
    while history is None:
        try:
            history = trainer.train(net, x, y, validation=0.1, resume=True)
        except KeyboardInterrupt:
            net = round_trip(net)
    assert len(pauses) > 12
    assert history == expected
    assert_array_equal(net.parameters, whole.parameters)


def test_resuming_something_else_is_refused():
    net, trainer = network(), sc.AdamTrainer(5)
    trainer.train(net, X, Y, callbacks=lambda net, history: True)
    with pytest.raises(ValueError, match=r"rate was 0\.001, but this one's is 0\.5"):
        sc.AdamTrainer(5, 0.5).train(net, X, Y, resume=True)
    with pytest.raises(ValueError, match="training data was 120 rows"):
        trainer.train(net, X, np.where(np.arange(120)[:, None] == 77, 0, Y), resume=True)
    assert sc.AdamTrainer(7, loss="mse").train(net, X, Y, resume=True).epochs == 7
    TRAINER.train(net, X, Y)
    with pytest.raises(ValueError, match="epochs was 8, but this one's is 9"):
        dataclasses.replace(TRAINER, epochs=9).train(net, X, Y, resume=True)


def test_a_version_1_file_opens_whole(instruction_set):
    """The file is a checkpoint of `network()` under TRAINER, after five of its eight epochs."""
    expected = np.loadtxt(MODELS / "version-1/checkpoint-predictions.csv", delimiter=",")
    net = sc.load(MODELS / "version-1/checkpoint.safetensors")
    assert repr(net) == repr(network())
    assert_allclose(net.predict(X[:10]), expected[:10], rtol=1e-5)
    history = TRAINER.train(net, X, Y, validation=VALIDATION, resume=True)
    assert history.epochs == 8
    assert_allclose(net.predict(X[:10]), expected[10:], rtol=1e-4)


def test_other_tools_can_read_the_weights(path):
    net = network()
    net.save(path)
    tensors = safetensors.numpy.load_file(path)
    assert_array_equal(tensors["layers.3.1.weights"], net.layers[3].layers[1].weights)


def test_a_full_disk_leaves_the_old_file_whole(path, run_python):
    network().save(path)
    before = path.read_bytes()
    printed = run_python(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        try:
            sc.mlp([100, 100]).save({str(path)!r})
        except OSError as error:
            print(error.filename == {str(path)!r})
    """)
    assert printed == "True"
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_a_crash_leaves_the_old_file_whole(path, run_python):
    network().save(path)
    before = path.read_bytes()
    run_python(
        f"import os; os.fsync = lambda _: os._exit(0); sc.mlp([9, 9]).save({str(path)!r}); 1 / 0"
    )
    assert path.read_bytes() == before


def test_saving_keeps_links_and_permissions(path):
    network().save(path)
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    sc.mlp([2, 1]).save(link)
    assert (link.is_symlink(), os.stat(path).st_mode & 0o777, sc.load(path).input_count) == (
        True,
        0o600,
        2,
    )


def test_every_cut_and_every_altered_byte_is_refused(path):
    net = sc.mlp([2, 3], seed=0)
    sc.AdamTrainer(1).train(net, [[1, 2]], [[1, 2, 3]])
    net.save(path)
    whole = path.read_bytes()
    for position in range(len(whole)):
        altered = bytearray(whole)
        altered[position] ^= 1
        for data in (whole[:position], altered):
            path.write_bytes(data)
            with pytest.raises(sc.ModelFileError):
                sc.load(path)


def test_files_that_are_not_models(path):
    with pytest.raises(FileNotFoundError):
        sc.load(path)
    path.write_bytes(pickle.dumps(network()))
    with pytest.raises(sc.ModelFileError, match="not a model"):
        sc.load(path)
    safetensors.numpy.save_file({"weights": np.ones(3)}, path)
    with pytest.raises(sc.ModelFileError, match="not a scarecrow model"):
        sc.load(path)
    safetensors.numpy.save_file({"a": np.ones(1)}, path, {"format": "scarecrow", "version": "99"})
    with pytest.raises(sc.ModelFileError, match=r"version 99.*Upgrade"):
        sc.load(path)


@pytest.mark.parametrize(
    ("alter", "message"),
    [
        (lambda model, _: model["layers"][1].update(type="os.system"), "'os.system' is unknown"),
        (lambda model, _: model["layers"][1].update(type="ActivationLayer"), "is unknown"),
        (lambda model, _: model["layers"][1].update(type="UnitwiseLayer"), "is unknown"),
        (lambda _, tensors: tensors.update({"optimizer.third": np.zeros(5)}), "third"),
        (lambda model, _: model["layers"][0].update(inputs=10**12), "past the limit"),
        (lambda model, _: model["layers"][0].update(inputs=10**6), r"shape \(1000000, 18\)"),
        (lambda model, _: model["progress"].update(row=-5), "row must be at least 0"),
        (lambda model, _: model["optimizer"].update(rule="lion"), "lion"),
        (lambda model, _: model.pop("layers"), "lacks 'layers'"),
        (lambda _, tensors: tensors.pop("layers.0.bias"), "lacks 'layers.0.bias'"),
        (lambda _, tensors: tensors.update({"layers.0.bias": np.full(18, np.nan)}), "NaN"),
        (lambda _, tensors: tensors.update({"scaling.inputs.spread": np.zeros(5)}), "scaling"),
        (lambda _, tensors: tensors.update({"optimizer.first_moment": np.zeros(5)}), "shape"),
    ],
)
def test_wrong_contents_under_a_right_checksum(alter, message, path):
    contents = model_file.read(MODELS / "version-1/checkpoint.safetensors")
    alter(*contents)
    model_file.write(path, contents)
    with pytest.raises(sc.ModelFileError, match=message):
        sc.load(path)


def test_a_subclass_is_saved_as_the_layer_that_it_extends(path):
    class ScaleLayer(sc.DenseLayer):  # its name must not take the library's place
        __slots__ = ()

    sc.Sequential([ScaleLayer(2, 3), sc.ScaleLayer()]).save(path)
    assert [type(layer) for layer in sc.load(path).layers] == [sc.DenseLayer, sc.ScaleLayer]


def test_a_loss_function_is_not_replaced_by_another_loss(path):
    def absolute(outputs, targets):
        return abs(outputs - targets).mean(), np.sign(outputs - targets) / outputs.size

    net = network()
    sc.AdamTrainer(1, loss=absolute).train(net, X, Y)
    net.forget_training()
    net.save(path)
    for opened in (sc.load(path), pickle.loads(pickle.dumps(sc.load(path)))):
        for model in (opened, opened.copy(), sc.Ensemble([opened])):
            with pytest.raises(ValueError, match="Pass it again as loss="):
                model.evaluate(X, Y)
        assert opened.evaluate(X, Y, loss=absolute) == net.evaluate(X, Y)
        assert opened.evaluate(X, Y, metrics="r2") == {"r2": net.evaluate(X, Y, metrics="r2")["r2"]}


def test_a_loop_of_steps_goes_on_in_its_schedule(round_trip):
    def trainer(rate=0.01):
        return sc.SGDTrainer(rate=rate, schedule=sc.CosineDecay(steps=6), seed=0)

    def after(net, *trainers):
        for each in trainers:
            each.step(net, X, Y)
        return net

    whole, first, second = network(), trainer(), trainer(0.02)
    whole.fit_scaling(X, Y)
    half = round_trip(after(whole, first, second, first))
    after(whole, second, first)
    assert_array_equal(after(half, trainer(0.02), trainer()).parameters, whole.parameters)


def places_in(description, place=()):
    if isinstance(description, dict | list):
        keys = description if isinstance(description, dict) else range(len(description))
        for key in keys:
            yield description, key, (*place, key)
            yield from places_in(description[key], (*place, key))


def test_a_value_of_the_wrong_kind_anywhere_in_the_description(path, monkeypatch):
    extras = [sc.PeriodicLayer(5, columns=1), sc.ScaleLayer(), sc.LearnedActivationLayer()]
    width = extras[0].output_count
    layers = [*extras, sc.DenseLayer(width, 5), *(layer.copy() for layer in network().layers)]
    net = sc.Sequential(layers, seed=0, scale_inputs="standard", scale_targets="minmax")
    TRAINER.train(net, X, Y, validation=0.2)
    sc.AdamTrainer(schedule=sc.StepDecay(0.5)).step(net, X, Y)
    net.input_names = "abcde"
    net.save(path)
    saved, accepted = model_file.read(path), set()
    monkeypatch.setattr(model_file, "read", lambda _: saved)
    for holder, key, place in list(places_in(saved.description)):
        right = holder[key]
        for wrong in (None, np.nan, np.inf, 10**400, -(10**400), "", "1", [[]], {"": 0}, [], {}):
            if (
                right is not None
                and type(wrong) is type(right)
                and type(right) in (str, list, dict)
            ):
                continue
            holder[key] = wrong
            with contextlib.suppress(sc.ModelFileError):
                opened = sc.load(path)
                assert np.isfinite(opened.predict(X[:2])).all()
                if wrong is not None:
                    accepted.add((*place, repr(wrong)[:9]))
        holder[key] = right
    assert not accepted


def test_input_names_of_the_wrong_count_are_refused():
    net = sc.mlp([3, 1])
    with pytest.raises(ValueError, match="3 inputs, but got 2 names"):
        net.input_names = ["a", "b"]
    assert net.input_names is None
