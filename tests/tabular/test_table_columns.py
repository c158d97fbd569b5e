"""How the table models read a table."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from scarecrow.estimators import ColumnWarning
from scarecrow.estimators.table.reading import read_new_rows, read_training_data
from scarecrow.tabular.frames import read_frame

ROWS = 60
START = dt.datetime(2020, 1, 1)
MIXED = {
    "size": [None if row % 9 == 0 else 1.5 * row for row in range(ROWS)],
    "count": [None if row % 7 == 0 else row % 5 for row in range(ROWS)],
    "colour": [["red", "blue", None, "None"][row % 4] for row in range(ROWS)],
    "town": [f"town {row % 12}" for row in range(ROWS)],
    "flag": [row % 3 == 0 for row in range(ROWS)],
    "maybe": [[True, False, None][row % 3] for row in range(ROWS)],
    "moment": [None if row == 5 else START + dt.timedelta(hours=331 * row) for row in range(ROWS)],
    "day": [START.date() + dt.timedelta(row) for row in range(ROWS)],
    "wait": [dt.timedelta(minutes=row) for row in range(ROWS)],
    "price": [Decimal(row) / 4 for row in range(ROWS)],
    "empty": [None] * ROWS,
}
KINDS = dict.fromkeys(MIXED, "number") | {
    "colour": "category",
    "town": "category",
    "flag": "category",
    "maybe": "category",
    "empty": "ignored",
    "moment": "date",
    "day": "date",
}


def fit(table, **column_types):
    rows = len(read_frame(table).lines)
    columns, _, _ = read_training_data(table, np.arange(rows) + 0.123, column_types, "model")
    return columns.schema.fitted(columns)


def encode(schema, table):
    return schema.encode(read_new_rows(table, schema, "model"))


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns, dtype=object, index=np.arange(ROWS)[::-1]),
        lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
        lambda columns: pd.DataFrame(columns).astype({"town": "category", "colour": "category"}),
        lambda columns: pl.DataFrame(columns).cast({"town": pl.Categorical}),
        lambda columns: pa.table(columns | {"town": pa.array(columns["town"]).dictionary_encode()}),
        lambda columns: pd.DataFrame(columns).assign(
            moment=lambda frame: frame.moment.dt.tz_localize("UTC")
        ),
        lambda columns: pd.DataFrame(
            {
                name: [
                    cell if name == "wait" else "" if cell is None else f" {cell} "
                    for cell in cells
                ]
                for name, cells in columns.items()
            }
        ),
        lambda columns: list(zip(*columns.values(), strict=True)),
    ],
)
@pytest.mark.filterwarnings("ignore:Only one of X")
def test_every_form_of_a_table_gives_the_same_matrix(make):
    usual, table = pd.DataFrame(MIXED), make(MIXED)
    expected = encode(fit(usual), usual)
    assert list(fit(table).kinds.values()) == list(KINDS.values())
    assert_array_equal(encode(fit(table), table), expected)
    assert_array_equal(encode(fit(usual), table), expected)
    assert abs(expected[:, :-1]).max() <= 3


def test_a_row_alone_is_read_as_in_the_whole_frame():
    schema = fit(pd.DataFrame(MIXED), count="category")
    whole = encode(schema, pd.DataFrame(MIXED))
    for row in range(10):
        alone = {name: cells[row : row + 1] for name, cells in MIXED.items()}
        for table in (
            pd.DataFrame(alone),
            pd.DataFrame(alone).astype("category"),
            pl.DataFrame(alone),
        ):
            assert_array_equal(encode(schema, table)[0], whole[row])


@pytest.mark.parametrize(
    "levels",
    [[1, 2], [1.0, 2.0], ["1", "2"], ["1.0", " 2"], np.array([1, 2.0], object), np.float32([1, 2])],
)
def test_levels_are_the_same_in_any_type(levels):
    schema = fit(pd.DataFrame({"level": pd.Categorical([1, 2, 3, 1])}))
    assert encode(schema, pd.DataFrame({"level": levels})).tolist() == [[1, 0, 0], [0, 1, 0]]


def test_long_codes_beside_missing_values_stay_apart():
    table = pl.DataFrame({"code": [2**60, 2**60 + 1, None]})
    assert len(np.unique(encode(fit(table, code="category"), table), axis=0)) == 3


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("PassengerId", range(50), "an identifier"),
        ("customer_id", range(1000, 1500, 10), "an identifier"),
        ("Unnamed: 0", range(50), "an identifier"),
        ("ticket", [f"A{row}" for row in range(50)], "an identifier"),
        ("note", [f"the {row}th thing I said" for row in range(50)], "text"),
        ("name", ["Ann", "Bo", "Cy", "Di", "Ed"], "an identifier"),
        ("year", range(1950, 2000), "number"),
        ("humid", range(50), "number"),
        ("index", np.linspace(0, 1, 50), "number"),
        ("store_id", [7, 8, 9] * 17, "number"),
        ("zip", ["02134", "10001"] * 25, "category"),
        ("charge", [" ", "NA", "?", *map(str, range(9))], "number"),
        ("charge", ["oops", "1", "2", "3"], "number"),
        ("doors", ["2", "3", "4", "5more"] * 9, "category"),
        ("when", ["2020-01-31", "2020-02-01T10:00:00"], "date"),
    ],
)
@pytest.mark.filterwarnings("ignore::scarecrow.estimators.ColumnWarning")
def test_guesses(name, cells, kind):
    schema = fit(pd.DataFrame({name: cells}))
    assert (schema.fields[name].reason or schema.kinds[name]) == kind


def test_what_is_left_out_is_said_and_can_be_overridden():
    table = pd.DataFrame({"id": range(30), "size": range(0, 60, 2)})
    with pytest.warns(ColumnWarning, match=r"Left out 'id' \(an identifier\)"):
        schema = fit(table)
    with pytest.warns(
        ColumnWarning, match="in 1 row, what is no number in column 'size': row 29 .'big'"
    ):
        encode(schema, {"size": [*range(29), "big"]})
    assert fit(table, id="number", size="ignored").kinds == {"id": "number", "size": "ignored"}
    assert read_training_data(np.eye(2), [2, 3], {1: "category"}, "")[0].schema.kinds == {
        "x0": "number",
        "x1": "category",
    }


def test_a_moment_is_the_same_in_any_zone():
    tokyo = pd.DataFrame({"at": pd.date_range("2024", periods=50, freq="5h", tz="Asia/Tokyo")})
    lima = tokyo.assign(at=tokyo["at"].dt.tz_convert("America/Lima"))
    assert_array_equal(encode(fit(tokyo), lima), encode(fit(tokyo), tokyo))


def test_rare_and_new_levels_share_a_place():
    table = pl.DataFrame(
        {"shop": [f"s{row % 20}" for row in range(200)] + [f"rare{n}" for n in range(20)]}
    )
    schema = fit(table)
    assert schema.layout.levels == 21
    assert encode(
        schema, pl.DataFrame({"shop": ["rare0", "new", None, "s0"]})
    ).ravel().tolist() == [20, 20, 20, 0]


def test_a_hundred_thousand_levels_make_a_small_table():
    table = (
        pl.DataFrame({"shop": np.arange(400_000) % 100_000})
        .cast(pl.String)
        .select("s" + pl.col("shop"))
    )
    assert fit(table).layout == (1, 0, 1, 10_001)


def test_wild_numbers_are_bounded_and_keep_their_order():
    table = np.array([[-np.inf, -1.7e308, -1e30, -5, 0, 1e-300, 1, 2, 3, 1e9, 1.7e308, np.inf]]).T
    matrix = encode(fit(table), table)
    assert abs(matrix).max() <= 3
    assert (np.diff(matrix, axis=0) >= 0).all()


@pytest.mark.parametrize(
    ("table", "column_types", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "more than one column named 'a'"),
        (pl.LazyFrame({"a": [1]}), {}, "collect"),
        (pd.DataFrame({"a": []}), {}, "at least one row"),
        (pd.DataFrame({"a": [1, 2]}), {"b": "number"}, "column_types names 'b'"),
        (pd.DataFrame({"a": [1, 2]}), {"a": "prose"}, "must be one of 'number'"),
        (
            pd.DataFrame({"a": ["x", "y"]}),
            {"a": "number"},
            "'a' should hold numbers.*'x', on row 0",
        ),
        (np.zeros((2, 100_001)), {}, "past the limit of 100,000"),
    ],
)
def test_bad_tables(table, column_types, message):
    with pytest.raises(ValueError, match=message):
        fit(table, **column_types)
