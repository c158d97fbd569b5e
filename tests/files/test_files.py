"""A file as people really save it gives the clean file's table, or a message that says why not."""

import csv
import gzip
import io
import json
from datetime import date, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from scarecrow.files.options import Options
from scarecrow.tabular.dates import read_date
from scarecrow.tabular.numbers import number_readings
from scarecrow.workflow.dataset import make_dataset
from scarecrow.workflow.roles import Roles
from scarecrow.workflow.sheet import read_sheet

NAMES = ["sold", "price", "área", "kind"]
ROWS = [
    [
        date(2024, 3, 1) + timedelta(3 * n),
        980 + 270 * n,
        2.125 * (n - 3),
        ["flat", "farm; old"][n % 2],
    ]
    for n in range(30)
]
CLEAN = {
    "sold": np.array([row[0] for row in ROWS], "datetime64[ms]"),
    "price": np.array([row[1] for row in ROWS], float),
    "área": np.array([row[2] for row in ROWS]),
    "kind": np.array([row[3] for row in ROWS], object),
}
SWAP_MARKS = str.maketrans(".,", ",.")


def written(separator=",", day=str, price=str, area=str, kind=str, names=NAMES, **options):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n", **options)
    writer.writerows([names] if names else [])
    writer.writerows([day(a), price(b), area(c), kind(d)] for a, b, c, d in ROWS)
    return text.getvalue()


def spelled(pattern):
    return written(day=lambda day: day.strftime(pattern))


def with_line(number, line):
    lines = written().splitlines(keepends=True)
    return "".join([*lines[: number - 1], line + "\n", *lines[number - 1 :]])


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", known=(), **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_sheet(tmp_path / name, Options(**options), known)

    return read


def assert_clean(sheet, names=NAMES):
    assert list(sheet.values) == names
    for found, expected in zip(sheet.values.values(), CLEAN.values(), strict=True):
        assert_array_equal(found, expected, strict=True)


FORMS = {
    "clean": written(),
    "tabs": written("\t"),
    "pipes": written("|"),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "crlf": written().replace("\n", "\r\n"),
    "cr": written().replace("\n", "\r"),
    "mixed line ends": written().replace("\n", "\r\n", 9),
    "no last line end": written().rstrip(),
    "byte order mark": "\ufeff" + written(quoting=csv.QUOTE_ALL),
    "space after commas": written().replace(",", ", "),
    "padded": written(
        names=[f" {name}\xa0" for name in NAMES], kind="{}  ".format, price="{:9}".format
    ),
    "german": written(
        ";",
        lambda day: day.strftime("%d.%m.%y"),
        lambda price: f"{price:,}".translate(SWAP_MARKS),
        lambda area: str(area).translate(SWAP_MARKS),
    ),
    "french": written(
        ";",
        price=lambda price: f"{price:,} €".replace(",", "\u202f"),
        area=lambda area: str(area).replace(".", ","),
    ),
    "quoted decimal commas": written(area=lambda area: str(area).replace(".", ",")),
    "dollars": written(price="${:,}".format),
    "accounting": written(area=lambda area: f"({-area})" if area < 0 else area),
    "scientific": written(price="{:.4E}".format),
    "typeset minus": written(area=lambda area: str(area).replace("-", "\u2212")),
    **{
        each: spelled(each)
        for each in ["%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%Y/%m/%d", "%b %d, %Y"]
    },
    **{
        each: spelled(each)
        for each in ["%d-%b-%y", "%A, %d %B %Y", "%Y-%m-%dT00:00:00Z", "%m/%d/%Y 12:00 AM"]
    },
    "title": "House sales, 2024\nExported by the office\n\n" + written(),
    "padded title": "House sales,,,\n,,,\n" + written(),
    "title over semicolons": "Sales, north, 2024\n" + written(";"),
    "excel's hint": "sep=;\n" + written(";"),
    "units": with_line(2, "day,EUR,m²,text"),
    "empty rows": "\n" + with_line(7, ",,,\n\n  ") + ",,,\n\n",
    "header again": with_line(9, "Second part,,,\nSold, Price,área,kind"),
    "total": written() + "Total,146850,733.125,\n",
    "total and mean": written() + "Total,146850,733,\nAverage,4895,24,\nSource: the office,,,\n",
    "title as wide as the table": "Sales, north, 2024, draft\n" + written(),
    "trailing separators": written().replace("\n", ",,\n"),
    "empty first column": "," + written().replace("\n", "\n,"),
    "cased levels": written().replace("flat", "FLAT", 2),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(read, form):
    assert_clean(read(FORMS[form]))


def test_no_header(read):
    assert_clean(read(written(names=None)), [f"column{number}" for number in (1, 2, 3, 4)])


@pytest.mark.parametrize(
    ("text", "names", "options"),
    [
        ("a,b\nx,y\nz,y\nx,w\n", ["a", "b"], {}),
        ("x,y\nz,y\nx,w\n", ["column1", "column2"], {}),
        ("0,1,2\n5,1.5,7\n3,2.5,9\n", ["0", "1", "2"], {}),
        ("land,2020,2021\nA,1,2\nB,3,4\n", ["land", "2020", "2021"], {"known": ["2021"]}),
        ("land,10,30\nA,1,2\nB,3,4\n", ["land", "10", "30"], {"header": True}),
        ("a,a,,A\n1,2,3,4\n", ["a", "a (2)", "column3", "A"], {}),
    ],
)
def test_names(read, text, names, options):
    assert list(read(text, **options).values) == names


def test_encodings_are_named_and_never_guessed(read):
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(ValueError, match="--encoding cp1252"):
            read(written().encode(encoding))
        assert_clean(read(written().encode(encoding), encoding=encoding))
    with pytest.raises(ValueError, match="'hex' is unknown"):
        read(written(), encoding="hex")


@pytest.mark.parametrize("name", ["a[1]*.{}", "it's'); DROP.{}"])
def test_other_formats_and_odd_paths(read, tmp_path, name):
    frame = pd.DataFrame(ROWS, columns=NAMES)
    records = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
    (tmp_path / "a1.parquet").write_bytes(frame[:3].to_parquet())  # which the pattern matches
    assert_clean(read(frame.to_parquet(), name.format("parquet")))
    assert_clean(read(json.dumps(records, default=str), name.format("json")))
    assert_clean(
        read("\n".join(json.dumps(row, default=str) for row in records), name.format("jsonl"))
    )
    assert_clean(read("\ufeff" + json.dumps(records, default=str), "marked.json"))
    assert_clean(read(gzip.compress(written().encode()), name.format("csv.gz")))


def test_a_workbook(read):
    def saved():
        book.save(file := io.BytesIO())
        return file.getvalue()

    book = openpyxl.Workbook()
    for row in [["House sales"], [], NAMES, *ROWS]:
        book.active.append(row)
    other = book.create_sheet("Notes")
    assert_clean(read(saved(), "book.xlsx"))
    other.append(["a remark"])
    with pytest.raises(ValueError, match=r"'Sheet', 'Notes'.*--sheet"):
        read(saved(), "book.xlsx")
    assert_clean(read(saved(), "book.xlsx", sheet="Sheet"))


@pytest.mark.parametrize(
    ("text", "option", "settled"),
    [
        ("a;b\n1.250;x\n980;y\n12.400;x\n", "--decimal", ({"decimal": ","}, 1250)),
        ("a,b\n1.250,x\n980,y\n12.400,x\n", "--decimal", ({"decimal": "."}, 1.25)),
        ("a;b\n1,250;x\n2,125;y\n", "--decimal", ({"decimal": ","}, 1.25)),
        (
            "a;b\n03.04.24;x\n05.04.24;y\n",
            "--date-format '%d.%m.%y'",
            ({"date_format": "%d.%m.%y"}, np.datetime64("2024-04-03")),
        ),
        (
            "a,b\n01/02/2024,x\n01/03/2024,y\n",
            "--date-format",
            ({"date_format": "%m/%d/%Y"}, np.datetime64("2024-01-02")),
        ),
        (
            "a,b\n24-04-03,x\n24-04-28,y\n",
            "--date-format",
            ({"date_format": "%y-%m-%d"}, np.datetime64("2024-04-03")),
        ),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, text, option, settled):
    with pytest.raises(ValueError, match=f"Column 'a' has .* on line 2.*{option}"):
        read(text)
    assert read(text, **settled[0]).values["a"][0] == settled[1]


def test_one_slip_does_not_decide_how_a_file_is_read(read):
    rows = "".join(f"{1 + n / 7:.3f},{n}\n" for n in range(60))
    sheet = read(f'a,b\n{rows}1.234,"3,5"\n')
    assert sheet.values["a"].max() < 10
    assert read(f"a,b\n{rows}1.5,075\n").kinds["b"] == "number"
    with pytest.raises(ValueError, match="--decimal"):
        read(f"a,b\n{rows}12.40,1\n".replace(",", ";"))
    months = "".join(f"01/{1 + n % 12:02}/{2010 + n // 12},1\n" for n in range(60))
    with pytest.raises(ValueError, match="--date-format"):
        read(f"a,b\n{months}01/13/2019,1\n")
    (note,) = read(
        written()
        .replace("2024-03-04", "03/25/2024")
        .replace("2.125", '"2,5"', 1)
        .replace('-"', '"-')
    ).notes
    assert "'área' writes its numbers another way in 1 row: line 4" in note


def test_stray_quotes_that_join_rows_are_reported(read):
    sheet = read(written().replace("flat", '"flat', 1).replace("10.625,flat", '10.625,flat"'))
    assert list(sheet.notes) == ["A stray quote may have joined several lines into 1 row: line 2."]


def test_three_decimals_in_a_clean_file_are_decimals(read):
    assert read("a,b\n1.250,x\n12.400,y\n").values["a"].tolist() == [1.25, 12.4]


def test_a_stray_cell_is_reported_with_its_line(read):
    text = (
        written()
        .replace("flat", '"two\nlines"', 1)
        .replace("\n", "\n\n", 1)
        .replace(",1790,", ",17 9O,")
    )
    sheet = read(text)
    assert sheet.kinds["price"] == "number"
    assert np.isnan(sheet.values["price"]).nonzero()[0].tolist() == [3]
    assert text.splitlines()[6].count("17 9O")
    (note,) = sheet.notes
    assert "'price': line 7 ('17 9O')" in note


def test_what_is_a_missing_value(read):
    text = "a,b,c\n1.5,NA,None\n?,EU,mild\n-200,AS,NA\n#N/A,EU,lost\n-200.0,,?\n2,AS,mild\n"
    sheet = read(text, missing=("-200", "LOST"))
    assert np.isnan(sheet.values["a"]).tolist() == [False, True, True, True, True, False]
    assert sheet.values["b"].tolist() == ["NA", "EU", "AS", "EU", None, "AS"]
    assert sheet.values["c"].tolist() == ["None", "mild", None, None, None, "mild"]
    assert not list(sheet.notes)


def test_which_columns_are_used(read):
    lines = [",zip,people,name,doors,same,empty,y"]
    lines += [
        f"{n},0{2100 + n % 3},{1000 + 7 * n},P{n},{['2', '4', '4', '5+'][n % 4]},1,,{n % 2}"
        for n in range(60)
    ]
    data = make_dataset(read("\n".join(lines)), Roles("y"))
    assert data.task == "classification"
    assert {name: data.kinds[name] for name in data.inputs} == {
        "zip": "category",
        "people": "number",
        "doors": "category",
    }
    assert data.ignored == {
        "column1": "row numbers",
        "name": "an identifier",
        "same": "always the same",
        "empty": "empty",
    }


def test_a_row_with_too_many_cells_is_left_out_and_said(read):
    sheet = read(with_line(5, "2024-01-01,1,200,3,flat"))
    assert_clean(sheet)
    assert list(sheet.notes) == ["Left out 1 row with too many cells: line 5."]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("a,b\n", "a.csv", "no rows of data"),
        (with_line(20, '2024-01-01,1,2,"flat'), "a.csv", "Line 20 .* quote that is not closed"),
        (with_line(20, '\n2024-01-01,1,2,"a"b"'), "a.csv", "Line 21 .* quote out of place"),
        (
            written(area=lambda area: str(area).replace(".", "_")).replace("_", ","),
            "a.csv",
            "has 5 cells",
        ),
        ("a,b\n1," + "x" * 200_000, "a.csv", "Line 2 .* 131,072 characters"),
        ("a," * 10**5 + "b\n", "a.csv", "100,001 columns, and the limit is 100,000"),
        (b"PK\3\4\0\0", "a.csv", "not text"),
        (written(), "a.xlsx", "not an xlsx file"),
        (written(), "a.parquet", "Cannot read a.parquet"),
        (written(), "a.xls", "Save it as one"),
        ('{"a": [1, 2]}', "a.json", "list of objects"),
        ('[{"a": 1}, {"a', "a.json", "Cannot read a.json"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_named(read, content, name, message):
    with pytest.raises(ValueError, match=message):
        read(content, name)


def test_long_cells(read):
    assert read("a,b\n" + f"1,{'é' * 30_000}\n" * 600).values["a"].sum() == 600


def test_numbers_read_back_as_python_formats_them(random):
    for value in (random.normal(size=300) * 10.0 ** random.integers(-2, 9, 300)).round(2):
        text = f"{value:,.2f}"
        assert number_readings(text)[0] == number_readings(text.translate(SWAP_MARKS))[1] == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12 %", 0.12),
        ("1,00,000", 1e5),
        ("5-", -5),
        ("-$.5", -0.5),
        ("1'250", 1250),
        ("\uff11\uff12", 12),
    ],
)
def test_more_numbers(text, value):
    assert number_readings(text)[0] == value


@pytest.mark.parametrize(
    "text", ["1_0", "1-2", "--1", "(1", "1.2.3", "14.6 9", "1e999", "0x10", "10²", "$"]
)
def test_what_is_no_number(text):
    assert np.isnan(number_readings(text)).all()


@pytest.mark.parametrize(
    "text",
    ["2024-04-03 18:30:15.5+05:30", "3 Apr 2024 6:30 pm", "April 3rd, 1937", "2024-04", "Apr 2024"],
)
def test_dates_agree_with_pandas(text):
    assert set(read_date(text)) == {pd.Timestamp(text).timestamp()}
