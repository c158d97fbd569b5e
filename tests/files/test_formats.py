"""Files other than plain CSV, and the messages for those that cannot be read."""

import io
import json
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from scarecrow.files.options import Options
from scarecrow.workflow.dataset import make_dataset
from scarecrow.workflow.roles import Roles
from scarecrow.workflow.sheet import read_sheet

SIZES, KINDS = [1.5 + n for n in range(20)], ["old farm", "flat"] * 10
ROWS = [*zip(SIZES, KINDS, strict=True)]


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.data"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sheet(tmp_path / name, Options())

    return read


def lines(pattern):
    return "".join(pattern.format(*row, n=n) + "\n" for n, row in enumerate(ROWS, 1))


def workbook(rows, change=lambda book: None):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    change(book)
    book.save(file)
    return file.getvalue()


def edited(content, edit):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(old.read(name)))
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "size   kind\n" + lines('{:6}   \t"{}"'),
        '"size" "kind"\n' + lines('"{n}" {} "{}"'),  # R's write.table
        "size\tkind\n" + lines("{n}\t{}\t{}"),
        ";;; measured in May\n\nsize,kind\n" + lines("{},{}"),
        "% a remark\n@RELATION homes\n@attribute size real\n@attribute 'kind' {'old farm',flat}\n"
        "@data\n" + lines("\t{},'{}',") + "% the end\n",
    ],
    ids=["spaces", "R", "row names", "remark", "ARFF"],
)
def test_other_forms_of_text(read, text):
    values = read(text).values
    assert (values["size"].tolist(), values["kind"].tolist()) == (SIZES, KINDS)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (lines("{n} 1:{} 7:1"), "a.txt", "libsvm"),
        ("@attribute a real\n@attribute b real\n@data\n{0 1}\n", "a.arff", "sparse ARFF"),
        ("Report\n" * 51 + "size,kind\n" + lines("{},{}"), "a.csv", "above the header is 50"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a.csv", "is not text"),
        (json.dumps({"data": [{"a": "b" * 999}] * 20_000}), "a.json", "list of objects"),
        (workbook([["a", "b"], [1, "=A2*2"]]), "a.xlsx", "formula in B2 .* no saved value"),
        (
            edited(
                workbook([["a", "b"], [1, 2]]),
                lambda xml: xml.replace(
                    b"schemas.openxmlformats.org/spreadsheetml/2006",
                    b"purl.oclc.org/ooxml/spreadsheetml",
                ).replace(
                    b'r="http://schemas.openxmlformats.org/officeDocument/2006',
                    b'r="http://purl.oclc.org/ooxml/officeDocument',
                ),
            ),
            "a.xlsx",
            "Strict Open XML",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_refused_is_named(read, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(content, name)


def test_a_workbook_is_read_as_its_owner_sees_it(read):
    def hide_a_sheet(book):
        book.create_sheet("lookup").append(["x"])
        book["lookup"].sheet_state = "hidden"

    content = workbook([["size", "kind"], [1, "a_x000D_b"], [2, "c"]], hide_a_sheet)
    # openpyxl warns of this extension, and warnings are errors here.
    extension = b'<extLst><ext uri="{CCE6A557-97BC-4b89-ADB6-D9C93CAAB3DF}"/></extLst></worksheet>'
    content = edited(content, lambda xml: xml.replace(b"</worksheet>", extension))
    assert read(content, "a.xlsx").values["kind"].tolist() == ["a\rb", "c"]


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "W", "D", "h"])
def test_periods_in_parquet_are_dates(read, frequency):
    periods = pd.Series([*pd.period_range("2024-01", periods=19, freq=frequency), None])
    content = pd.DataFrame({"when": periods, "size": SIZES}).to_parquet()
    assert_array_equal(read(content, "a.parquet").values["when"], periods.dt.start_time)


def test_parquet_keeps_its_types_and_its_index_is_no_input(read, random):
    table = pd.DataFrame(
        {
            "exact": random.normal(size=20).astype(np.float32),
            "price": [Decimal("1.250") + n for n in range(20)],
            "zip": pd.Categorical([10115, 80331] * 10),
            "y": SIZES,
        },
        index=pd.Index(random.permutation(20), name="Lfd"),
    )
    data = make_dataset(read(table.to_parquet(), "a.parquet"), Roles("y"))
    assert data.ignored == {"Lfd": "row numbers"}
    assert_array_equal(data.inputs["exact"], table["exact"])
    assert data.inputs["price"][0] == 1.25
    assert data.kinds["zip"] == "category"


@pytest.mark.parametrize("labels", [["01", "02"], ["1.10", "1.1"], [f"{10**18}", f"{10**18 + 1}"]])
def test_class_labels_stay_as_they_are_written(read, labels):
    sheet = read("size,y\n" + "".join(f"{n / 2},{labels[n % 2]}\n" for n in range(20)))
    assert make_dataset(sheet, Roles("y", "classification")).y.tolist() == labels * 10
