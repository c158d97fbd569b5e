"""The stretches of a CSV file that Arrow parses are read as Python's parser would read them."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from scarecrow.estimators import TableRegressor
from scarecrow.files import delimited
from scarecrow.files.options import Options
from scarecrow.tabular.arrow_cells import ArrowCells
from scarecrow.workflow.applying import predict_file
from scarecrow.workflow.sheet import read_sheet

HEADER = "Name,size,day,price"
ODD_LINES = [
    "",
    ",,,",
    " , ;,,",
    "A remark,,,",
    "A remark",
    " NAME ,Size,day,price",
    "Name,3,2021-02-03,4",
    "short,1",
    "long,1,2021-02-03,4,5",
    "trailing,1,2021-02-03,4,,",
    '"two\nlines",1,2021-02-03,4',
    '"Family" pan,1,2021-02-03,4',
    '12" pizza,1,2021-02-03,4',
    '"a ""b"", c","1,250.5","2021-02-03",""',
    "\ufeffmark,NA,,4",
    "=1+1, 7 ,23.02.2021,$4",
    "+49 30,-1.5,2021-02-03,-4",
    "@home,-1-1,2021-02-03,4",
    "東京,unknown,2021-02-30,-4e0",
]
FEET = ["", "Total,9,,99\n", "Total,9,,99\n" + ",,,\n" * 90, "last,1,2021-02-03,4"]


def outcome(path, model):
    """Return all that can be seen of a file, in training and in prediction."""
    sheet, written = read_sheet(path, Options()), io.BytesIO()
    try:
        notes = predict_file(model, path, Options(), written)
    except ValueError as error:
        notes, written = str(error), io.BytesIO()
    cells = {name: each.values.tolist() for name, each in sheet.frame.columns.items()}
    values = {name: repr(each.tolist()) for name, each in sheet.values.items()}
    seen = cells, values, sheet.frame.lines.tolist(), [*sheet.notes], notes, written.getvalue()
    return seen, isinstance(sheet.frame.columns["size"], ArrowCells)


@pytest.fixture(scope="module")
def model():
    return TableRegressor(effort="low", cv=2).fit({"size": np.linspace(0, 90, 20)}, np.arange(20))


@pytest.mark.parametrize("seed", range(2 * len(ODD_LINES)))
def test_a_file_with_odd_lines_anywhere(seed, model, tmp_path, monkeypatch):
    random, path = np.random.default_rng(seed), tmp_path / "table.csv"
    quote, ending = '"' * (seed % 3 == 0), ["\n", "\r\n"][seed % 2]
    lines = [
        f"{quote}shop {n % 7}{quote},{random.uniform(0, 90):.2f},2021-03-{1 + n % 28:02},{n % 50}"
        for n in range(1500)
    ]
    for odd in (ODD_LINES[seed // 2], *random.choice(ODD_LINES, 2)):
        lines.insert(random.integers(500, len(lines)), odd)
    path.write_text("\n".join([HEADER, *lines, FEET[seed % 4]]), "utf-8", newline=ending)
    expected, used_arrow = outcome(path, model)
    assert not used_arrow
    monkeypatch.setattr(delimited, "_CHUNK", 1500)
    monkeypatch.setattr(delimited, "_MIN_BLOCK_ROWS", 10)
    assert outcome(path, model) == (expected, True)


def test_a_large_file_has_the_values_that_pandas_reads(tmp_path, random):
    table = pd.DataFrame(random.normal(size=(40_000, 3)) * [1, 1e-9, 1e22], columns=[*"abc"])
    table["when"] = pd.to_datetime(random.integers(2e9, size=len(table)), unit="s")
    table.to_csv(tmp_path / "large.csv", index=False, sep=";", decimal=",")
    sheet = read_sheet(tmp_path / "large.csv", Options())
    assert isinstance(sheet.frame.columns["a"], ArrowCells)
    for name in table:
        assert_array_equal(sheet.values[name], table[name].to_numpy())
