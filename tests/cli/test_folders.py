"""`scarecrow train` on a folder of files, and on more cells than its limit."""

import numpy as np
import pandas as pd
import pytest

import scarecrow as sc
from scarecrow.cli import main
from scarecrow.files.options import Options
from scarecrow.workflow import gathering

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RANDOM.normal(size=600).round(3), "kind": RANDOM.choice([*"pq"], 600)})
TABLE["y"] = (TABLE.a + (TABLE.kind == "p")).round(3)


def train(data, model):
    return main(["train", str(data), "--target", "y", "--effort", "low", "--output", str(model)])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_folder_gives_the_model_of_one_file(suffix, tmp_path):
    (folder := tmp_path / "parts").mkdir()
    (folder / "_SUCCESS").touch()
    save = getattr(pd.DataFrame, f"to_{suffix}")
    save(TABLE, tmp_path / f"whole.{suffix}", index=False)
    save(TABLE[:250], folder / f"1.{suffix}", index=False)
    save(TABLE[250:][["y", "kind", "a"]], folder / f"2.{suffix}", index=False)
    predictions = []
    for data in (folder, tmp_path / f"whole.{suffix}"):
        model = tmp_path / f"{data.stem}.model"
        assert not train(data, model)
        predictions.append(sc.load(model).predict(TABLE[["a", "kind"]]))
    np.testing.assert_array_equal(*predictions)


def test_hives_folders_are_a_column(tmp_path):
    TABLE.to_parquet(tmp_path / "parts", partition_cols=["kind"], index=False)
    assert not train(tmp_path / "parts", tmp_path / "model")
    assert sc.load(tmp_path / "model").score(TABLE[["a", "kind"]], TABLE.y) > 0.98


def test_hives_escapes_and_missing_values_are_read(tmp_path):
    cities = np.select([TABLE.kind == "p", TABLE.a > 0], ["São Paulo", "a/b=c"], None)
    table = TABLE[["a", "y"]].assign(**{"home town": cities})
    table.to_parquet(tmp_path / "parts", partition_cols=["home town"], index=False)
    assert not train(tmp_path / "parts", tmp_path / "model")
    model = sc.load(tmp_path / "model")
    assert {*model.schema_.encoders["home town"].levels} == {"São Paulo", "a/b=c", None}
    assert model.score(table, table.y) > 0.98


def test_no_file_of_the_folder_is_overwritten(tmp_path, capsys):
    (path := tmp_path / "1.data").write_text(text := TABLE.to_csv(index=False))
    assert train(tmp_path, path)
    assert "would overwrite" in capsys.readouterr().err
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("2.csv", "a,y\n1,2\n", "column 'kind'"),
        ("2.json", "[]", "several kinds"),
        ("2.csv", "a,kind,y\n" + "1,p,2\n" * 20 + "1,p,2,3\n" * 9, "2.csv: Line"),
    ],
)
def test_files_that_differ_are_refused(name, text, message, tmp_path, capsys):
    TABLE.to_csv(tmp_path / "1.csv", index=False)
    (tmp_path / name).write_text(text)
    assert train(tmp_path, tmp_path / "model")
    assert message in capsys.readouterr().err


def test_past_the_limit_the_sample_is_uniform_and_announced(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(gathering, "MAX_CELLS", 600)
    for number in range(6):
        TABLE.assign(kind=f"file {number}").to_csv(tmp_path / f"{number}.csv", index=False)
    _, frame = gathering.gather(tmp_path, Options(), ())
    counts = np.unique(frame.columns["kind"].values, return_counts=True)[1]
    assert (counts.sum(), len(counts)) == (200, 6)
    assert abs(counts - 200 / 6).max() < 15
    assert not train(tmp_path, tmp_path / "model")
    assert "sample of 200 of the 3,600 rows" in "".join(capsys.readouterr())
