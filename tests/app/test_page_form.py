"""The page's form answers as `scarecrow predict` does."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

GERMAN = {"sep": ";", "decimal": ","}
ROW = {"sex": "female", "weight": "70,5", "discount": "10%"}


@pytest.fixture(scope="module")
def trained(visit, server):
    random = np.random.default_rng(0)
    male, weight, discount = random.integers([0, 500, 1], [2, 1100, 30], (300, 3)).T
    table = pd.DataFrame({"sex": np.where(male, "male", "female"), "weight": weight / 10})
    table["discount"] = [f"{each}%" for each in discount]
    table["price"] = (50 * male + weight / 10 - discount + random.normal(size=300)).round(2)
    with visit(server.address) as tab:
        tab.upload(table, **GERMAN)
        tab.design(Epochs=60, Rate=0.01)
        tab.train()
        tab.model = tab.download()
        yield tab


@pytest.fixture
def form(trained):
    for name, text in ROW.items():
        trained.control(name).fill(text)
    trained.keyboard.press("Enter")
    return trained


def assert_as_the_command(form):
    expected = form.command(form.model, **GERMAN)["prediction"]
    assert form.prediction() == pytest.approx(expected, abs=0.051)


def test_male_is_not_female(form):
    female = form.prediction()
    form.predict({"sex": "male"})
    expect(form.control("sex")).to_have_value("male")
    assert form.prediction() - female == pytest.approx(50, abs=5)


def test_numbers_are_written_as_in_the_file(form):
    form.predict({"weight": "95,5", "discount": "5%"})
    assert form.prediction() == pytest.approx(95.5 - 5, abs=5)
    assert_as_the_command(form)


def test_the_interval_and_the_explanation_are_the_commands(form):
    expected = form.command(form.model, "--interval=0.9", "--explain", **GERMAN)
    ends = re.fullmatch(r"90% interval: (\S+) to (\S+)", form.text(".uncertainty")).groups()
    assert [*map(float, ends)] == pytest.approx([*expected[["lower", "upper"]]], abs=0.051)
    assert 2 < expected["upper"] - expected["lower"] < 10  # the noise alone needs 3.3
    assert float(form.text(".base")) == pytest.approx(expected["base"], abs=0.051)
    effects = dict(row.split() for row in form.locator(".effects tr").all_inner_texts())
    assert {name: float(each) for name, each in effects.items()} == pytest.approx(
        {name: expected[f"effect_{name}"] for name in ROW}, abs=0.051
    )


def test_an_old_answer_is_never_shown(form):
    before = form.prediction()
    with form.slow_server() as wait_for_request:
        form.control("weight").fill("80")
        expect(form.answer).to_be_hidden()
        wait_for_request()
        form.control("weight").fill("100")
    assert form.prediction() - before == pytest.approx(29.5, abs=5)
    expect(form.control("weight")).to_have_value("100")


def test_odd_cells_get_the_commands_answer_and_remark(form, capsys):
    for cells, remark in [
        ({"sex": "robot"}, "Column 'sex' has a level that the model has never met"),
        ({"sex": "male", "weight": "NA"}, "Column 'weight' was never missing in training"),
    ]:
        assert remark in form.predict(cells)
        assert_as_the_command(form)
        assert remark in capsys.readouterr().err
    assert "Taken as missing: 'weight'" in form.text("#answer")
    assert form.predict({"weight": "heavy"}).startswith("Column 'weight' should hold numbers")
    assert form.predict(dict.fromkeys(ROW, "")) == "Fill in at least one field."


def test_every_column_of_a_wide_table_counts_and_retraining_keeps_it(tab, random):
    table = pd.DataFrame(random.uniform(0, 9, (1000, 70)).round(2)).add_prefix("x")
    tab.upload(table.assign(y=10 * table["x69"]))
    tab.design(Epochs=10, Rate=0.005)
    tab.train()
    tab.predict({"x69": "1"})
    low = tab.prediction()
    tab.predict({"x69": "8"})
    assert tab.prediction() > low + 35
    assert "62 other columns" in tab.text("#answer")
    tab.choose("Read x0 as", "Leave out")
    tab.train()
    expect(tab.control("x69")).to_have_value("8")
    assert tab.prediction() == pytest.approx(tab.command(tab.download())["prediction"], abs=0.51)


def test_an_exact_model_shows_enough_digits(tab):
    x = np.linspace(0, 1, 200).round(4)[np.arange(200) * 37 % 200]
    tab.upload(pd.DataFrame({"x": x, "latitude": 47.369 + 0.01 * x}))
    tab.design(Epochs=40, Rate=0.01)
    tab.train()
    for text, expected in (("0.1", 47.37), ("0.55", 47.3745)):
        tab.predict({"x": text})
        assert tab.prediction() == pytest.approx(expected, abs=4e-4)
    assert len({*tab.locator("#predictions td:first-child").all_inner_texts()}) > 50
