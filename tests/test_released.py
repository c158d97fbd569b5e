"""Models that the released version saved or pickled open whole, and seeded runs keep their bits."""

import json

import pytest
from numpy.testing import assert_allclose

import released
import seeded_runs
from scarecrow import _core

EXPECTED = json.loads((released.FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_version_1_model_predicts_and_trains_as_it_did(name):
    found = released.observe(name, released.open_model(name))
    for ours, theirs in zip(found, EXPECTED[name], strict=True):
        # The last digits differ between instruction sets.
        assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.skipif(not seeded_runs.RECORD.exists(), reason="none are recorded for this processor")
@pytest.mark.parametrize("name", seeded_runs.RUNS)
def test_a_seeded_run_has_the_recorded_bits(name, instruction_set):
    recorded = json.loads(seeded_runs.RECORD.read_text())[_core.instruction_set()]
    assert seeded_runs.digest(name, "cpu") == recorded[name]
