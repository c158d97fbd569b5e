"""What a schema infers from a training table, and what it makes of later ones."""

import datetime as dt
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scarecrow.estimators import ColumnWarning
from scarecrow.estimators.table.reading import read_new_rows, read_training_data
from scarecrow.tabular.cells import Cells
from scarecrow.tabular.dates import read_date
from scarecrow.tabular.numbers import read_number
from scarecrow.tabular.spellings import Spellings

ROWS = 120
RANDOM = np.random.default_rng(0)
AMOUNTS = RANDOM.uniform(500, 9000, ROWS).round(2)
DAYS = pd.Timestamp("2021-01-01") + pd.to_timedelta(RANDOM.integers(900, size=ROWS), "D")
NOISE, Y = RANDOM.normal(size=(2, ROWS))


def learn(table, y=Y, **column_types):
    columns, _, _ = read_training_data(table, y, column_types, "model")
    return columns, columns.schema.fitted(columns)


def reread(trained, given):
    """Return the values of a column at prediction."""
    return read_new_rows({"a": given}, learn({"a": trained})[1], "model")["a"]


def left_out(table, y=Y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ColumnWarning)
        fields = learn(table, y)[1].fields
    return {name: each.reason for name, each in fields.items() if each.reason}


@pytest.mark.parametrize(
    "write",
    [
        "{:,}".format,
        "${:,.2f}".format,
        "{} kg".format,
        "{}km/h".format,
        "{} m²".format,
        lambda value: f"{value:,.2f} €".translate(str.maketrans(".,", ",.")),
        lambda value: f"{value:,}".replace(",", "\u202f"),
    ],
)
def test_written_numbers(write):
    texts = [*map(write, AMOUNTS)]
    assert_array_equal(learn(pd.DataFrame({"a": texts}))[0]["a"], AMOUNTS)
    assert_array_equal(reread(texts, AMOUNTS), AMOUNTS)
    assert_array_equal(reread(texts, texts[:1]), AMOUNTS[:1])


def test_another_unit_is_not_read_as_the_same():
    with pytest.raises(ValueError, match=r"'a' should hold numbers.*'12 lb'"):
        reread([f"{each} kg" for each in AMOUNTS], ["12 lb"])
    mixed = [f"{n % 4} {['kg', 'lb'][n % 2]}" for n in range(ROWS)]
    assert learn({"a": mixed})[1].kinds == {"a": "category"}


def test_a_percent_sign_may_be_lost_or_added():
    shares = RANDOM.integers(20, 90, ROWS)
    signed = [f"{each}%" for each in shares]
    for given in (["40%"], [40], [0.4]):
        assert_allclose(reread(signed, given), 0.4)
    assert_allclose(reread(shares, ["40%"]), 40)


@pytest.mark.parametrize(
    "pattern", ["%m/%d/%Y", "%d/%m/%Y", "%d.%m.%y", "%b %d, %Y", "%d-%b-%y", "%Y%m%d", "%Y/%m/%d"]
)
def test_written_dates(pattern):
    texts = DAYS.strftime(pattern).tolist()
    assert_array_equal(learn({"a": texts})[0]["a"], DAYS)
    assert_array_equal(reread(texts, DAYS.to_numpy()), DAYS)
    # Alone, this one could be the 4th of March.
    assert reread(texts, [dt.date(2022, 4, 3).strftime(pattern)]) == np.datetime64("2022-04-03")


def test_an_ambiguous_column_is_refused():
    firsts = [f"01/{1 + n % 12:02}/{2010 + n // 12}" for n in range(ROWS)]
    with pytest.raises(ValueError, match=r"'a' has '01/02/2010' on row 1.*pandas.to_datetime"):
        learn({"a": firsts})


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (AMOUNTS, ["low", "high"]),
        (AMOUNTS, DAYS.to_numpy()),
        (DAYS.to_numpy(), [44_300, 44_301]),  # a spreadsheet's serial numbers
        (DAYS.to_numpy(), [1_617_000_000_000]),
        (DAYS.to_numpy(), ["soon"]),
        (pd.Series(DAYS), pd.Series(DAYS).dt.tz_localize("Asia/Tokyo")),
        (["red", "green", "blue"] * 40, [0, 1, 2]),
    ],
)
def test_a_column_that_cannot_be_read_is_named(trained, given):
    with pytest.raises(ValueError, match="Column 'a'"):
        reread(trained, given)


def test_a_word_that_training_had_is_still_missing_on_its_own():
    with pytest.warns(ColumnWarning, match="unknown"):
        _, schema = learn({"a": ["unknown", *AMOUNTS[1:]]})
    assert np.isnan(read_new_rows({"a": "unknown"}, schema, "model")["a"]).all()


@pytest.mark.parametrize(
    ("trained", "given", "message"),
    [
        (["red", "green", "blue"] * 40, ["rot", "blau"], "'a' has a level .* never met"),
        (AMOUNTS, [None, None], "'a' was never missing"),
        (AMOUNTS, 100 * AMOUNTS, "'a' is far outside its training range"),
    ],
)
def test_what_may_be_legitimate_is_read_with_a_warning(trained, given, message):
    with pytest.warns(ColumnWarning, match=message):
        assert len(reread(trained, given)) == len(given)


@pytest.mark.parametrize(
    ("levels", "given"),
    [
        (["01", "02", "x"], [1, 2]),
        (["1", "2", "5+"], np.array([1, 2], np.float32)),
        (["0.1", "0.7", "other"], np.array([0.1, 0.7], np.float32)),
        (["TRUE", "FALSE"], [True, False]),
        ([True, False], [1, 0]),
        (["yes", "no"], [True, False]),
        (["Flat", "Farm"], [b"flat", b"FARM "]),
    ],
)
def test_a_level_matches_in_any_dtype(levels, given):
    trained = levels * (ROWS // len(levels))
    assert reread(trained, given).tolist() == reread(trained, levels[:2]).tolist()


def test_infinities_stay_at_the_ends():
    columns, schema = learn({"a": ["inf", "-inf", "", *map(str, AMOUNTS[3:])]})
    ranks = schema.encode(columns)[:, 0]
    assert_array_equal(columns["a"][:3], [np.inf, -np.inf, np.nan])
    assert ranks[1] < ranks[2:].min() < ranks[2:].max() < ranks[0]


def test_integers_of_any_size():
    wide = pl.DataFrame({"a": pl.Series([10**30, None, 5], dtype=pl.Int128)})
    with pytest.warns(ColumnWarning, match="far outside"):
        assert_array_equal(reread(AMOUNTS, wide["a"]), [1e30, np.nan, 5])
    assert_array_equal(reread(AMOUNTS, [10**400, -(10**400)]), [np.inf, -np.inf])
    codes = [str(10**18 + n % 3) for n in range(ROWS)]
    assert learn({"a": codes})[0]["a"].tolist() == codes


def test_records_and_record_batches_go_by_name():
    table = pd.DataFrame({"a": AMOUNTS, "b": NOISE})
    columns, schema = learn(table)
    swapped = table[["b", "a"]]
    for given in (pa.RecordBatch.from_pandas(swapped), swapped.to_dict("records")):
        assert_array_equal(
            schema.encode(read_new_rows(given, schema, "model")), schema.encode(columns)
        )


COUNTS = np.arange(ROWS)


@pytest.mark.parametrize(
    "cells",
    [
        COUNTS,
        COUNTS[::-1] + 5001,
        1.0 + COUNTS,
        [f"{each}" for each in COUNTS],
        np.sort(RANDOM.choice(200, ROWS, replace=False)),  # after filtering
        np.r_[:70, :50],  # after stacking
    ],
)
def test_row_numbers_are_left_out_under_any_name(cells):
    assert left_out({"Lfd": cells, "b": NOISE}) == {"Lfd": "row numbers"}


def test_row_numbers_are_found_after_a_shuffle():
    table = pd.DataFrame({"Lfd": COUNTS, "b": NOISE}).sample(frac=1, random_state=0)
    assert left_out(table) == {"Lfd": "row numbers"}
    stored = pa.Table.from_pandas(table[["b"]].rename_axis("Lfd"))
    assert left_out(stored) == {"Lfd": "row numbers"}


@pytest.mark.parametrize(
    "table",
    [
        {"mg": RANDOM.permutation(ROWS) + 1, "b": NOISE},
        {"a": 1900 + COUNTS, "b": NOISE},
        {"Day": COUNTS, "b": NOISE},
        {"a": 50 * COUNTS, "b": NOISE},
        {"a": COUNTS},
        {"a": COUNTS, "b": np.ones(ROWS)},
    ],
)
def test_inputs_that_happen_to_count_stay(table):
    assert next(iter(table)) not in left_out(table)


def test_a_copy_of_the_target_is_left_out():
    labels = np.where(Y > 0, "yes", "no")
    for copy, y in [(Y, Y), (Y.astype(np.float32), Y), (labels, labels), (Y > 0, labels)]:
        assert left_out({"a": copy, "b": NOISE}, y) == {"a": "a copy of the target"}
    assert not left_out({"a": Y + 0.01 * NOISE, "b": NOISE})
    assert learn({"a": Y, "b": NOISE}, a="number")[1].kinds["a"] == "number"


def test_plain_numbers_and_dates_are_read_as_the_others_are(random):
    pieces = [
        "",
        "-",
        "+",
        " ",
        "0",
        "1",
        "25",
        "250",
        "1234567890123456",
        ".",
        ",",
        "e",
        "e-3",
        "e999",
    ]
    numbers = ["".join(random.choice(pieces, random.integers(1, 6))) for _ in range(20_000)]
    dates = ["2024-02-29", "2024-02-29 23:59", "1000-01-01T00:00:59", "2024-02-29T01:02+03:00", ""]
    for kind, texts, read in (("number", numbers, read_number), ("date", dates, read_date)):
        column = Spellings(Cells(np.array(texts, object)), kind)
        assert 0 < len(column.unusual) < 0.8 * len(texts)
        expected = np.transpose([read(text.strip()) for text in texts])
        assert_array_equal([*column._values.values()], expected)
