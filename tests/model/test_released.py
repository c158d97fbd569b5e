"""Models that the released version saved or pickled open whole, and seeded runs keep their bits."""

import json
import pickle
import pickletools

import pytest
from numpy.testing import assert_allclose

import released
import scarecrow as sc
import seeded_runs
from scarecrow import _core, estimators
from scarecrow._base import old_pickles, versions

EXPECTED = json.loads((released.FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_version_1_model_predicts_and_trains_as_it_did(name):
    found = released.observe(name, released.open_model(name))
    for ours, theirs in zip(found, EXPECTED[name], strict=True):
        # The last digits differ between instruction sets.
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


PICKLES = [name for name in EXPECTED if (released.FOLDER / f"{name}.pickle").exists()]


def strings_in(pickled):
    return {text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str)}


@pytest.mark.parametrize("name", PICKLES)
def test_a_new_pickle_is_whole_and_names_only_public_paths(name):
    pickled = pickle.dumps(released.open_model(name))
    paths = {text for text in strings_in(pickled) if text.startswith("scarecrow")}
    assert paths <= {"scarecrow", "scarecrow.estimators"}
    for ours, theirs in zip(
        released.observe(name, pickle.loads(pickled)), EXPECTED[name], strict=True
    ):
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", PICKLES)
def test_a_pickle_from_a_newer_release_is_refused(name, monkeypatch):
    model = released.open_model(name)
    with monkeypatch.context() as patch:
        patch.setattr(versions, "VERSION", 99)
        pickled = pickle.dumps(model)
    with pytest.raises(sc.ModelFileError, match=r"version 99.*Upgrade"):
        pickle.loads(pickled)


@pytest.mark.parametrize("name", ["network", "search", "mlp-regressor", "table-classifier"])
def test_an_old_pickle_opens_before_scarecrow_is_imported(name, run_python):
    program = f"print(type(pickle.load(open({str(released.FOLDER / name)!r} + '.pickle', 'rb'))))"
    assert run_python(program, imports="import pickle") == str(type(released.open_model(name)))


def test_every_public_class_is_found_by_its_version_1_path():
    paths = json.loads((released.FOLDER / "classes.json").read_text())
    for name, module in paths.items():
        expected = getattr(estimators if name in estimators.__all__ else sc, name)
        assert pickle.loads(f"c{module}\n{name}\n.".encode()) is expected


def test_the_migration_table_has_only_modules_that_version_1_pickles_name():
    named = set(json.loads((released.FOLDER / "classes.json").read_text()).values())
    for name in PICKLES:
        named |= strings_in((released.FOLDER / f"{name}.pickle").read_bytes())
    assert set(old_pickles.MODULES) - named == {"scarecrow.many"}  # the parent of several


@pytest.mark.skipif(not seeded_runs.RECORD.exists(), reason="none are recorded for this processor")
@pytest.mark.parametrize("name", seeded_runs.RUNS)
def test_a_seeded_run_has_the_recorded_bits(name, instruction_set):
    recorded = json.loads(seeded_runs.RECORD.read_text())[_core.instruction_set()]
    assert seeded_runs.digest(name, "cpu") == recorded[name]


def test_a_version_1_softplus_network_keeps_its_scaling_its_loss_and_its_schedule():
    """It was trained with a loss function, and then took three updates under this trainer."""
    net = sc.load(released.FOLDER / "softplus.safetensors")
    assert_allclose(net.predict([-2, 0, 2])[:, 0], [118.48484, 122.02419, 152.11954], rtol=1e-5)
    with pytest.raises(ValueError, match="loss function"):
        net.evaluate([0], [100])
    before = net.parameters
    sc.SGDTrainer(rate=1, schedule=sc.StepDecay(0.5)).update(net, [1] * 10)
    assert_allclose(before - net.parameters, 1 / 8, rtol=1e-4)
