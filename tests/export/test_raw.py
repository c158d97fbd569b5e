"""Exports that read a table's own columns, against `predict`."""

import json
import os
import re
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import scarecrow as sc
from scarecrow.cli import main
from scarecrow.estimators import TableClassifier, TableRegressor, table
from scarecrow.estimators.table import recipes, target_statistics

pytestmark = pytest.mark.filterwarnings("ignore::scarecrow.estimators.ColumnWarning")
NODE_MODULES = Path(__file__).parents[2] / "build" / "node" / "node_modules"
ODD_NAME = '2 "é" */ $x??/'


def policies(rows, seed, shops=45):
    random = np.random.default_rng(seed)
    start = pd.Timestamp("1968") + pd.to_timedelta(random.integers(2e8, size=rows), "s")
    x = pd.DataFrame(
        {
            "output": random.lognormal(0, 2, rows),
            "class": random.choice(["A", "b", 'Köln "$??/"', None], rows),
            "start": start.where(random.random(rows) > 0.1),
            ODD_NAME: np.where(random.random(rows) < 0.2, np.nan, random.integers(2, size=rows)),
            "shop": [f"Shop {n}" for n in random.zipf(1.3, rows) % shops],
            "flag": random.choice(["yes", "no"], rows),
            "constant0": random.normal(1.7e9, 3, rows),
            "years": random.uniform(0.1, 2, rows),
        }
    )
    rate = (
        np.log1p(x.output)
        + (x["class"] == "A")
        + (x.shop < "Shop 2")
        + x.start.dt.hour.fillna(0) / 9
    )
    return x, random.poisson(rate * x.years)


def new_rows():
    x, _ = policies(60, 1, 70)
    x.loc[:5, "class"] = ["new", "", "NA", "a", "B", 'KÖLN "$??/"']
    x.loc[:3, "shop"] = [None, "SHOP 1", "shop 3", "?"]
    x.loc[:3, "flag"] = [None, "YES", "maybe", "No"]
    x.loc[:3, "output"] = [np.nan, 0, -1e30, 1e300]
    return x


MODELS = {
    "classes": lambda x, y: TableClassifier().fit(x, y.clip(0, 2)),
    "numbers": lambda x, y: TableRegressor().fit(x, np.c_[y, -y]),
    "exposure": lambda x, y: TableRegressor(loss="tweedie").fit(x, y, exposure="years"),
    "quantiles": lambda x, y: TableRegressor(loss="quantile:0.49,0.5,0.51").fit(x, y),
}


@cache
def case(name):
    """Return a model, new columns as an export takes them, and what it predicts for them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(
            recipes.EFFORTS, "medium", recipes.Effort((recipes.Recipe("small", 8, 1, 1),))
        )
        patch.setattr(table.fitting, "is_better", lambda *_: True)
        patch.setattr(target_statistics, "_MIN_EVIDENCE", -np.inf)
        model = MODELS[name](*policies(900, 0))
    assert len(model.schema_.target_encoding.pairs) == 3
    x = new_rows()
    expected = getattr(model, "predict_proba", model.predict)(x).reshape(len(x), -1)
    x["start"] = (x.start - pd.Timestamp("1970")).dt.total_seconds()
    columns = {
        name: cells.to_numpy(float) if cells.dtype == float else cells.fillna("").to_numpy(object)
        for name, cells in x.items()
    }
    return model, columns, expected


def assert_agrees(found, expected):
    assert expected.std(axis=0).min() > 1e-3
    assert_allclose(
        np.reshape(found, expected.shape), expected, rtol=0, atol=1e-5 * abs(expected).max()
    )


@pytest.mark.parametrize("name", MODELS)
def test_onnx(name, tmp_path):
    model, columns, expected = case(name)
    sc.export.to_onnx(model, path := tmp_path / "model.onnx", raw=True)
    onnx.checker.check_model(path, full_check=True)
    assert {node.domain for node in onnx.load(path).graph.node} == {"", "ai.onnx.ml"}
    session = onnxruntime.InferenceSession(path)
    assert [each.name for each in session.get_inputs()] == [*columns]
    assert_agrees(session.run(["output_"], columns)[0], expected)


@pytest.mark.skipif(not (NODE_MODULES / "onnxruntime-web").exists(), reason="needs npm")
@pytest.mark.parametrize("name", ["classes", "exposure"])
def test_javascript(name, tmp_path):
    model, columns, expected = case(name)
    sc.export.to_onnx(model, tmp_path / "model.onnx", raw=True)
    listed = {
        key: [None if cell != cell else cell for cell in each] for key, each in columns.items()
    }
    (tmp_path / "rows.json").write_text(json.dumps(listed))
    script = Path(__file__).with_name("predict_with_onnxruntime_web.js")
    printed = subprocess.check_output(
        ["node", script], cwd=tmp_path, env=os.environ | {"NODE_PATH": str(NODE_MODULES)}
    )
    assert_agrees(json.loads(printed), expected)


def c_literal(cell):
    if isinstance(cell, str):
        return '"' + "".join(f"\\{byte:03o}" for byte in cell.encode()) + '"' if cell else "NULL"
    return "(double)NAN" if np.isnan(cell) else repr(float(cell))


@pytest.mark.parametrize(
    "compiler", [["cc", "-std=c99", "-fsanitize=address"], ["c++", "-xc++"]], ids=["c", "c++"]
)
@pytest.mark.parametrize("name", MODELS)
def test_c(name, compiler, tmp_path):
    model, columns, expected = case(name)
    sc.export.to_c(model, tmp_path / "net.h", "net", raw=True)
    fields = re.findall(r"(\w+); /\* (?:number|date|category)", (tmp_path / "net.h").read_text())
    assert fields[:4] == ["output", "class_", "start", "column_2_x"]
    rows = ",".join(
        "{" + ",".join(map(c_literal, row)) + "}" for row in zip(*columns.values(), strict=True)
    )
    (tmp_path / "main.c").write_text(f"""
        #include <stdio.h>
        #include "net.h"
        static const net_row rows[] = {{{rows}}};
        int main(void) {{
          float out[NET_OUTPUTS];
          for (size_t at = 0; at < sizeof rows / sizeof *rows; ++at) {{
            net_predict_row(rows + at, out);
            fwrite(out, sizeof out, 1, stdout);
          }}
          return 0;
        }}
    """)
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
    subprocess.run([*compiler, *strict, "main.c", "-lm"], cwd=tmp_path, check=True)
    out = subprocess.check_output(tmp_path / "a.out", env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert_agrees(np.frombuffer(out, np.float32), expected)


def test_the_command_keeps_a_code_for_missing_values(tmp_path, monkeypatch, random):
    monkeypatch.chdir(tmp_path)
    x = pd.DataFrame({"a": np.where(random.random(200) < 0.3, -999, random.normal(size=200))})
    x.assign(y=x.a.clip(-3, 3)).to_csv("data.csv", index=False)
    assert not main(["train", "data.csv", "--target=y", "-om", "--effort=low", "--missing=-999"])
    assert not main(["export", "m", "-om.onnx", "--raw"])
    (found,) = onnxruntime.InferenceSession("m.onnx").run(None, {"a": x.a.to_numpy()})
    assert_agrees(found, sc.load("m").predict(x)[:, None])


def test_what_has_no_raw_form_is_refused_by_name(tmp_path):
    x = {"note": ["a b", "b c"] * 10}
    model = TableRegressor(effort="low", column_types={"note": "text"}).fit(x, np.arange(20) % 2)
    for export in (sc.export.to_onnx, sc.export.to_c):
        with pytest.raises(ValueError, match="free text, which 'note' holds"):
            export(model, tmp_path / "model", raw=True)
        with pytest.raises(ValueError, match="Only a table model"):
            export(sc.mlp([1, 1]), tmp_path / "model", raw=True)
    assert not [*tmp_path.iterdir()]


def test_a_plain_export_names_what_each_input_came_from(tmp_path):
    model, _, _ = case("classes")
    names, x = model.get_feature_names_out().tolist(), new_rows()
    sc.export.to_onnx(model, tmp_path / "model.onnx")
    stored = {each.key: each.value for each in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert json.loads(stored["inputs"]) == names
    assert {"output:rank", "start:day_sin", "shop:level", "shop:count", "shop*flag:mean2"} < {
        *names
    }
    matrix = pd.DataFrame(model.transform(x), columns=names)[6:]
    assert_allclose(matrix["class=A"], x["class"][6:] == "A")
    assert_allclose(matrix["class=missing"], x["class"][6:].isna())
    assert_allclose(matrix["start:missing"], x.start[6:].isna())
