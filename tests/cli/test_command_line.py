"""The `scarecrow` command, from a file to predictions."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import scarecrow as sc
from scarecrow.cli import main
from scarecrow.estimators import TableClassifier, TableRegressor
from scarecrow.files import table as table_module
from scarecrow.workflow import holdout, training


def houses(rows, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": np.arange(rows),
            "Sold": pd.Timestamp("2024") + pd.to_timedelta(random.integers(365, size=rows), "D"),
            "Floor area": random.uniform(1, 9, rows).round(2),
            "kind": random.choice(["Flat", "Farm"], rows),
        }
    )
    price = table["Floor area"] + 3 * (table.kind == "Farm") + table.Sold.dt.month / 2 - 9
    return table.assign(price=(price + random.normal(0, 0.1, rows)).round(2))


TABLE, NEW = houses(400), houses(60, 1)
GERMAN = {
    "sep": ";",
    "decimal": ",",
    "date_format": "%d.%m.%Y",
    "lineterminator": "\r\n",
    "index": False,
}


def banded(table):
    return table.assign(
        price=pd.cut(table.price, [-99, -2, 3, 99], labels=["=low", "-1", "<b>$x$"])
    )


@pytest.fixture
def command(capsysbinary, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main([*map(str, arguments)]) == status, capsysbinary.readouterr().err
        out, err = capsysbinary.readouterr()
        if status:
            assert (out, err.count(b"\n"), err[:7]) == (b"", 1, b"Error: ")
        return (err if status else out).decode()

    return run


@pytest.fixture
def train(command):
    def run(table, *arguments, target="price"):
        table.to_csv("data.csv", index=False)
        common = "-o", "model.safetensors", "--effort", "low", "--json"
        return json.loads(command("train", "data.csv", "--target", target, *common, *arguments))

    return run


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    TABLE.to_csv(folder / "number.csv", **GERMAN)
    banded(TABLE).to_csv(folder / "class.csv", index=False)
    for name in ("number", "class"):
        assert not main(
            [
                "train",
                str(folder / f"{name}.csv"),
                "--target=PRICE",
                "--effort=low",
                f"-o{folder / name}",
            ]
        )
    return folder


def test_json_for_a_number(train):
    result = train(TABLE, target="5")
    assert (result["task"], result["rows"], result["test_rows"]) == ("regression", 400, 80)
    assert result["columns"] == {
        "id": "ignored",
        "Sold": "date",
        "Floor area": "number",
        "kind": "category",
    }
    assert result["scores"]["r2"] > 0.98 > 0.01 > result["baseline"]["r2"]
    assert not result["warnings"]


def test_what_is_printed(command):
    table = banded(TABLE).astype(object)
    table.loc[3, "price"], table.loc[5, "Floor area"] = None, "\x1b[2J"
    table.to_csv("data.csv", index=False)
    out = command("train", "data.csv", "--target", "price", "-o", "model", "--effort", "low")
    for expected in (
        "399 rows",
        "an identifier",
        "without 'price': line 5",
        r"line 7 ('\x1b[2J')",
        "ROC AUC",
        "recall of =low",
        "commonest class",
    ):
        assert expected in out
    assert "Floor area  number" in command("info", "model")
    assert "instruction set" in command("info")


def test_corrections(train):
    table = TABLE.assign(price=TABLE.price.round(), rooms=np.where(TABLE.id % 9, TABLE.id % 4, -1))
    result = train(
        table,
        "--task=classification",
        "--drop=KIND",
        "--type=rooms=category",
        "--type=id=number",
        "--missing=-1",
    )
    assert result["task"] == "classification"
    assert [result["columns"][name] for name in ("kind", "rooms", "id")] == [
        "ignored",
        "category",
        "number",
    ]
    assert set(sc.load("model.safetensors").schema_.encoders["rooms"].levels) == {
        "0",
        "1",
        "2",
        "3",
        None,
    }
    assert train(table.assign(price=table.id % 3), "--task=regression")["task"] == "regression"


def test_the_scored_rows_play_no_part(train, monkeypatch):
    def divide(*arguments):
        divisions.append(original(*arguments))
        return divisions[-1]

    divisions, original = [], holdout.divide
    monkeypatch.setattr(holdout, "divide", divide)
    scores = train(TABLE)["scores"]
    test = TABLE.iloc[divisions[0].test]
    assert scores["rmse"] == pytest.approx(
        metrics.root_mean_squared_error(test.price, sc.load("model.safetensors").predict(test))
    )
    before = sc.load("model.safetensors").predict(NEW)
    altered = TABLE.copy()
    altered.loc[test.index, ["price", "Floor area"]] += 50
    train(altered)
    assert (sc.load("model.safetensors").predict(NEW) == before).all()
    assert train(TABLE, "--refit")["scores"] == scores
    assert (sc.load("model.safetensors").predict(NEW) != before).any()


def test_a_group_stays_on_one_side(train, random):
    people = np.repeat(np.arange(80), 5)
    table = pd.DataFrame(random.normal(size=(80, 7))[people], columns=[*"abcdef", "price"]).assign(
        who=people
    )
    assert train(table.drop(columns="who"))["scores"]["r2"] < 0.3  # copies stay together anyway
    table["a"] += random.normal(0, 0.01, 400)
    assert train(table)["scores"]["r2"] > 0.9
    grouped = train(table, "--group", "who")
    assert grouped["scores"]["r2"] < 0.3
    assert grouped["columns"]["who"] == "ignored"


@pytest.mark.parametrize("more", [[], ["--drop", "2"], ["--group", "id"]])
def test_time_keeps_the_future_out(train, monkeypatch, more):
    def folds(data, rows):
        dates, pairs = TABLE.Sold.to_numpy(), holdout.folds(data, rows)
        assert dates[rows].max() < np.delete(dates, rows).min()
        seen.extend(dates[rows][before].max() < dates[rows][after].min() for before, after in pairs)
        return pairs

    seen = []
    monkeypatch.setattr(training, "folds", folds)
    assert train(TABLE, "--time", "sold", "--no-refit", *more)["columns"]["Sold"] == (
        "ignored" if "--drop" in more else "date"
    )
    assert seen == [True] * 4


def test_a_column_that_gives_the_target_away(train):
    (warning,) = train(TABLE.assign(tax=np.exp(TABLE.price)))["warnings"]
    assert warning.startswith("'tax' alone")
    table = banded(TABLE)
    (warning,) = train(table.assign(band="band " + table.price.astype(str)))["warnings"]
    assert warning.startswith("'band' alone")


def test_predictions_keep_the_rows_and_the_dialect(command, models, monkeypatch):
    monkeypatch.setattr(table_module, "_BATCH_CELLS", 1)
    new = houses(250, 1)[["kind", "Floor area", "id", "Sold"]].rename(columns={"kind": " KIND "})
    text = "\ufeff" + new.to_csv(**GERMAN)
    Path("new.csv").write_bytes(text.encode())
    out = command("predict", models / "number", "new.csv")
    assert [line.rpartition(";")[0] for line in out.split("\r\n")] == text.split("\r\n")
    found = pd.read_csv(io.StringIO(out), sep=";", decimal=",").prediction
    assert_allclose(found, sc.load(models / "number").predict(houses(250, 1)), rtol=1e-8)
    assert found.min() < 0
    command("predict", models / "number", "new.csv", "--output", "out.csv")
    assert Path("out.csv").read_bytes().decode() == out


@pytest.mark.parametrize(
    "text",
    [
        "sold;floor_area;kind\n03.04.2024;2,125;Farm\n",
        "Sold,Floor area,kind\n2024-04-03,2.1250, farm\n",
        "Sold,Floor area,kind\n2024-04-03,2.125,Farm\n",
        "7;03.04.2024;2,125;Farm\n",
    ],
)
def test_one_row_is_read_as_the_training_rows_were(command, models, text):
    Path("one.csv").write_text(text)
    row = {"Sold": ["2024-04-03"], "Floor area": [2.125], "kind": ["Farm"]}
    out = command("predict", models / "number", "one.csv").splitlines()[-1]
    found = out.rpartition(";" if ";" in out else ",")[2].replace(",", ".")
    assert float(found) == pytest.approx(sc.load(models / "number").predict(row)[0])


@pytest.mark.parametrize(
    "text",
    [
        "Sold;Floor area;kind\n;unknown;Farm\n;2;Farm\n;3;Farm\n",
        "Sold;Floor area;kind;a;b;c\n;1;;;;\n1.1.2024;2;Farm;a;b;c\n1.1.2024;3;Farm;a;b;c\n",
        "1;;;\n2;1.1.2024;2;Farm\n3;1.1.2024;2;Farm\n",
    ],
)
def test_an_odd_first_row_is_still_predicted(command, models, text):
    Path("new.csv").write_text(text)
    assert command("predict", models / "number", "new.csv").count("\n") == text.count("\n")


def test_a_new_level_is_reported(models, tmp_path, capsys):
    (tmp_path / "new.csv").write_text("Sold,Floor area,kind\n,1,Farm\n,1,Barn\n,1,\n")
    assert not main(["predict", str(models / "number"), str(tmp_path / "new.csv")])
    assert "never met, in 1 row: line 3 ('Barn')." in capsys.readouterr().err


def test_one_column_with_decimal_commas(command, train):
    train(TABLE[["Floor area", "price"]])
    Path("new.csv").write_text("Floor area\n1,5\n2,5\n")
    found = pd.read_csv(
        io.StringIO(command("predict", "model.safetensors", "new.csv")), sep=";", decimal=","
    )
    assert_allclose(
        found.prediction, sc.load("model.safetensors").predict({"Floor area": [1.5, 2.5]})
    )


def test_typed_cells_are_written_plainly(command, models):
    NEW[:1].assign(**{"Floor area": 2.125}).to_excel("new.xlsx", index=False)
    assert f"{NEW.Sold[0]:%Y-%m-%d},2.125," in command("predict", models / "number", "new.xlsx")


def test_a_file_that_shows_other_conventions_is_read_by_them(command, models):
    NEW.to_csv("new.csv", index=False, date_format="%m/%d/%Y")
    NEW.to_parquet("new.parquet")
    for name in ("new.csv", "new.parquet"):
        found = pd.read_csv(io.StringIO(command("predict", models / "number", name))).prediction
        assert_allclose(found, sc.load(models / "number").predict(NEW), rtol=1e-8)


def test_conventions_that_change_midway_are_refused(command, models, monkeypatch):
    monkeypatch.setattr(table_module, "_BATCH_CELLS", 1)
    Path("new.csv").write_text(
        "Sold;Floor area;kind\n" + "03.04.2024;2;Farm\n" * 100 + "04.25.2024;2;Farm\n" * 9
    )
    Path("out.csv").write_text("old")
    assert "--date-format" in command(
        "predict", models / "number", "new.csv", "-o", "out.csv", status=1
    )
    assert Path("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["new.csv", "out.csv"]


def test_files_without_a_header_go_by_position(command):
    TABLE[["price", "Floor area", "kind"]].to_csv("data.csv", header=False, index=False)
    command("train", "data.csv", "--target", "1", "-o", "model", "--effort", "low")
    Path("with.csv").write_text("0,5.5,Farm\n")
    Path("without.csv").write_text("5.5,Farm\n")
    assert command("predict", "model", "with.csv") == "0," + command(
        "predict", "model", "without.csv"
    )
    Path("named.csv").write_text("area,kind\n5.5,Farm\n")
    assert command("predict", "model", "named.csv").startswith("area,kind,prediction\n5.5,")
    assert json.loads(command("evaluate", "model", "data.csv", "--json"))["scores"]["r2"] > 0.6


def test_text_stays_text_and_numbers_stay_numbers(command, models):
    cells = ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", " =x", "-5", "-1.5e3", "-", "+7"]
    new = NEW.sort_values("price")[::7]
    new.drop(columns="price").assign(**{"=note": cells}).to_csv("new.csv", index=False)
    header, *rows = csv.reader(io.StringIO(command("predict", models / "class", "new.csv")))
    assert header[4:] == [
        "'=note",
        "prediction",
        "probability_-1",
        "probability_<b>$x$",
        "probability_=low",
    ]
    assert [row[4] for row in rows] == ["'" + cell for cell in cells[:5]] + cells[5:]
    assert [row[5] for row in rows] == [
        label.replace("=", "'=") for label in sc.load(models / "class").predict(new)
    ]
    assert_allclose(
        np.array(rows)[:, 6:].astype(float),
        sc.load(models / "class").predict_proba(new),
        atol=1e-6,
    )


def test_evaluation_agrees_with_scikit_learn(command, models):
    new, model = banded(NEW), sc.load(models / "class")
    new.to_csv("new.csv", index=False)
    scores = json.loads(command("evaluate", models / "class", "new.csv", "--json"))["scores"]
    y, probabilities = new.price.astype(str), model.predict_proba(new)
    recall = metrics.recall_score(y, model.predict(new), average=None)
    assert scores.pop("recall") == pytest.approx(dict(zip(model.classes_, recall, strict=True)))
    assert scores == pytest.approx(
        {
            "accuracy": model.score(new, y),
            "log_loss": metrics.log_loss(y, probabilities),
            "roc_auc": metrics.roc_auc_score(y, probabilities, multi_class="ovr"),
        }
    )
    new.assign(price="other").to_csv("new.csv", index=False)
    result = json.loads(command("evaluate", models / "class", "new.csv", "--json"))
    assert (result["scores"]["accuracy"], result["scores"]["roc_auc"]) == (0, None)


def test_a_model_from_python(command):
    model = TableRegressor(effort="low").fit(TABLE[["Floor area", "kind"]], TABLE.price)
    model.save("model")
    NEW.to_csv("new.csv", index=False)
    assert "--target" in command("evaluate", "model", "new.csv", status=1)
    result = json.loads(command("evaluate", "model", "new.csv", "--target=price", "--json"))
    assert result["scores"]["r2"] == pytest.approx(model.score(NEW, NEW.price))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train none.csv --target price -o m", "none.csv does not exist"),
        ("train . --target price -o m", "the folder's first file"),
        ("train data.csv --target prize -o m", "Did you mean 'price'?"),
        ("train data.csv --target 6 -o m", "The 5 columns are 'id'"),
        ("train data.csv --target price -o data.csv", "would overwrite"),
        ("train data.csv --target price -o link", "would overwrite"),
        ("train data.csv --target price -o m --report m", "would overwrite"),
        ("train data.csv --target price -o other.csv", "a name for a table"),
        ("train data.csv --target price -o no/m", "folder no does not exist"),
        ("train data.csv --target price -o m --type kind", "NAME=KIND"),
        ("train data.csv --target price -o m --type kind=prose", "must be one of"),
        ("train data.csv --target price -o m --type kind=date", "'kind' should hold dates"),
        ("train data.csv --target price -o m --drop price", "has been dropped"),
        ("train data.csv --target price -o m --drop 2 --drop 3 --drop 4", "no column to predict"),
        ("train data.csv --target price -o m --time kind", "--time needs dates"),
        ("train data.csv --target price -o m --group kind", "at least 3 groups"),
        ("train data.csv --target price -o m --task classification", "classes in 400 rows"),
        ("train data.csv --target kind -o m --task regression", "'kind' should hold numbers"),
        ("train data.csv --target sold -o m", "holds dates"),
        ("train data.csv --target price -o m --decimal x", "--decimal must be"),
        ("train data.csv --target price -o m --date-format dd/mm/yyyy", "--date-format must be"),
        ("train data.csv --target price -o m --time-limit 0", "--time-limit must be"),
        ("train few.csv --target price -o m", "at least 10"),
        ("predict data.csv data.csv", "not a model"),
        ("predict model serial.csv", "'Sold' should hold dates"),
        ("predict model slip.csv", "--date-format"),
        ("evaluate model data.csv --target KIND", "one of the model's inputs"),
        ("predict model few.csv", "lacks 'kind'"),
        ("predict model data.csv -o model", "would overwrite"),
        ("predict model data.csv -o out.xlsx", "written as CSV"),
        ("predict network data.csv", "plain network"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(command, models, arguments, message):
    TABLE.to_csv("data.csv", index=False)
    TABLE[:5].drop(columns="kind").to_csv("few.csv", index=False)
    TABLE.assign(Sold=45000 + TABLE.id).to_csv("serial.csv", index=False)
    Path("slip.csv").write_text("Sold;Floor area;kind\n" + "3.4.2024;;\n" * 2 + "4.25.2024;;\n")
    os.link("data.csv", "link")
    os.link(models / "number", "model")
    sc.mlp([2, 1]).save("network")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in command(*arguments.split(), status=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "arguments", ["train data.csv", "fit", "train a --target b -o c --task sorting"]
)
def test_a_mistake_in_the_arguments_is_one_line(command, arguments):
    assert "--help" in command(*arguments.split(), status=2)


def test_the_installed_command_and_a_closed_pipe(models):
    script = Path(sys.executable).with_name("scarecrow")
    with subprocess.Popen(
        [script, "predict", models / "number", models / "number.csv"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 1


@pytest.mark.slow
def test_ten_times_the_rows_need_no_more_memory(tmp_path, run_python):
    model = TableRegressor(effort="low", cv=2).fit({"a": np.arange(50.0)}, np.arange(50.0))
    model.save(tmp_path / "model")
    peaks = []
    for rows in (300_000, 3_000_000):  # Arrow's memory pool takes a few batches to fill
        (tmp_path / "new.csv").write_text(
            "a,b,c,note\n" + "".join(f"{n}.5,2,3,{n:060}\n" for n in range(rows))
        )
        program = """
            assert not main(["predict", "model", "new.csv", "-o", "out.csv"])
            print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        """
        peaks.append(
            int(run_python(program, imports="from scarecrow.cli import main", cwd=tmp_path))
        )
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize(
    ("library", "name", "extra"), [("typer", "info", "cli"), ("gradio", "app", "app")]
)
def test_a_missing_library_is_one_line(run_python, library, name, extra):
    program = f"""
        sys.modules["{library}"], sys.stderr = None, sys.stdout
        print(main(["{name}"]))
    """
    out = run_python(program, imports="import sys\nfrom scarecrow.cli import main")
    assert out.strip().endswith(f'pip install ".[{extra}]"\n1')


def test_no_temporary_folder_is_needed(command, models, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "absent/k=v")
    command("train", models / "number.csv", "--target=price", "--effort=low", "-omodel")
    command("predict", "model", models / "number.csv", "-opredicted.csv")
    assert len(pd.read_csv("predicted.csv", sep=";").columns) == len(TABLE.columns) + 1


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_leaves_no_draft(models, tmp_path, number):
    os.mkfifo(tmp_path / "slow.csv")
    script = Path(sys.executable).with_name("scarecrow")
    arguments = [script, "predict", models / "number", "slow.csv", "-o", "out.csv"]
    restore = partial(signal.signal, number, signal.SIG_DFL)  # the tests may run under nohup
    with (
        subprocess.Popen(arguments, cwd=tmp_path, preexec_fn=restore) as process,
        open(tmp_path / "slow.csv", "w"),  # returns once the command has started to read
    ):
        assert len(os.listdir(tmp_path)) == 2
        process.send_signal(number)
        assert process.wait() == 130
    assert os.listdir(tmp_path) == ["slow.csv"]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("regressor", [[3.632371], [5.302728]]),
        ("classifier", [[0.196783, 0.413599, 0.389617], [0.071796, 0.217652, 0.710551]]),
    ],
)
def test_a_version_1_table_model_opens_whole(kind, expected, command):
    """Only the model's memory of its training file settles this decimal mark and these dates."""
    rows = "size;kind;street;sold\n1,250;farm;Road 3;03/04/2021\n;castle;Road 99;05/06/2020\n"
    Path("new.csv").write_text(rows)
    model = Path(__file__).parents[1] / "models" / f"version-1/{kind}.safetensors"
    command("predict", model, "new.csv", "--output", "out.csv")
    predicted = pd.read_csv("out.csv", sep=";", decimal=",").iloc[:, -len(expected[0]) :]
    assert_allclose(predicted, expected, rtol=1e-4)


def test_python_knows_the_missing_values_that_the_command_was_told_of(train, command):
    table = TABLE.drop(columns="Sold")
    table.loc[::5, "Floor area"], table.loc[::7, "kind"] = -200, "Unknown"
    train(table, "--missing", "-200", "--missing", "unknown")
    table.to_csv("new.csv", index=False)
    expected = pd.read_csv(io.StringIO(command("predict", "model.safetensors", "new.csv")))
    for frame in (table, table.astype(object)):
        assert_allclose(sc.load("model.safetensors").predict(frame), expected.prediction, rtol=1e-6)


@pytest.mark.parametrize("kind", [TableClassifier, TableRegressor])
def test_predicting_imports_no_slow_library(kind, tmp_path, run_python):
    model = kind(effort="low", cv=2).fit({"a": [1.5, 2, 7, 4] * 5}, [0, 1, 1, 0] * 5)
    model.save(tmp_path / "model.safetensors")
    (tmp_path / "new.csv").write_text("a\n2\n")
    program = """
        main(["predict", "model.safetensors", "new.csv", "-o", "out.csv"])
        print({"sklearn", "scipy", "pandas", "pyarrow"} & {*sys.modules})
    """
    imports = "import sys; from scarecrow.cli import main"
    assert run_python(program, imports=imports, cwd=tmp_path) == "set()"
    predicted = pd.read_csv(tmp_path / "out.csv")["prediction"]
    assert predicted.tolist() == pytest.approx(model.predict({"a": 2}))
