"""A run never outlives its tab, or the choices that it was started with."""

import pytest

from scarecrow.app import worker
from scarecrow.app.choices import Choices
from scarecrow.app.examples import EXAMPLES
from scarecrow.app.user_session import UserSession

# Many minutes of work.
ENDLESS = Choices(model="own", epochs="10000", layers="3", neurons="512", batch_size="1")


@pytest.fixture
def path(tmp_path):
    EXAMPLES["XOR"].table().to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


@pytest.fixture
def session(tmp_path):
    yield (session := UserSession(tmp_path))
    session.close()


def test_a_run_that_nobody_watches_stops(session, path, monkeypatch):
    monkeypatch.setattr(worker, "_ABANDONED_SECONDS", -1)
    started = session.state(path, ENDLESS, "train").worker
    assert started.has_ended(120)
    assert started.display.status.startswith("Stopped")


def test_a_change_that_overtakes_the_lock_ends_the_run(session, path):
    started = session.state(path, ENDLESS, "train").worker
    state = session.state(path, Choices(ENDLESS, target="a"), None)
    assert started.has_ended(0)
    assert (state.data.target, state.worker, state.training) == ("a", None, False)
