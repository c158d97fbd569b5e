"""The README and the manual: their code gives the stated results, and nothing in them is stale."""

import builtins
import re
import runpy
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import scarecrow as sc
from scarecrow.cli import main

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
NUMBER = r"-?\d+\.?\d*(?:e[-+]\d+)?"
# The houses that the commands are run on.
ROWS, PRICE_PER_AREA, NOISE = 100, 3000, 9000


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.M | re.S)


def each_of(pages):
    return pytest.mark.parametrize("page", sorted(pages), ids=lambda page: page.name)


def words(text):
    """Return the numbers, words and punctuation of some output, with one space before each."""
    return "".join(f" {word}" for word in re.findall(rf"\.\.\.|{NUMBER}|\w+|\S", text))


def agrees(stated, printed):
    """Text and integers must be equal, and `...` stands for anything.

    A number with a decimal point is rounded, and training magnifies the differences in rounding
    between instruction sets, so it may be off by 0.02 or by 1%.
    """
    pattern, numbers = "", []
    for word in words(stated).split():
        if word == "...":
            pattern += ".*"
        elif "." in word and re.fullmatch(NUMBER, word):
            pattern += f" ({NUMBER})"
            numbers.append(pytest.approx(float(word), abs=0.02, rel=0.01))
        else:
            pattern += f" {re.escape(word)}"
    match = re.fullmatch(pattern, words(printed))
    return bool(match) and [float(number) for number in match.groups()] == numbers


@pytest.mark.parametrize(
    ("stated", "printed", "expected"),
    [
        ("[[1.0 0.0]]", "[[9.99e-01 2.9e-10]]", True),
        ("[37.0 12.6]", "[37.   12.65]", True),
        ("... 12 parameters", "a table\n12 parameters", True),
        ("... 12 parameters", "a table\n112 parameters", False),
        ("0.99", "0.95", False),
        ("0.5", "-0.5", False),
        ("0.5", "nan", False),
        ("100", "101", False),
        ("True", "False", False),
        ("True", "True\nTrue", False),
    ],
)
def test_what_counts_as_agreeing(stated, printed, expected):
    assert agrees(stated, printed) == expected


@each_of(page for page in PAGES if blocks(page, "python"))
def test_the_python_prints_what_the_page_says(page, tmp_path, run_python):
    program = "\n".join(blocks(page, "python"))
    stated = re.findall(r"^print\(.*  # -> (.*)", program, re.M)
    assert len(stated) == program.count("print(") > 0, "end each print with `# -> its output`"
    # A form feed after each call tells their outputs apart.
    setup = "import functools; print = functools.partial(print, end='\\f')"
    outputs = run_python(program, imports=setup, cwd=tmp_path).split("\f")
    assert [pair for pair in zip(stated, outputs, strict=True) if not agrees(*pair)] == []


def option(arguments, name):
    return arguments[arguments.index(name) + 1]


def printed_rmse(output):
    """Return the model's and the baseline's."""
    found = re.search(r"RMSE +([\d,.]+) +([\d,.]+)", output)
    return [float(number.replace(",", "")) for number in found.groups()]


def check_train(arguments, output):
    model, baseline = printed_rmse(output)
    assert model < 2 * NOISE < baseline
    assert f"Scores on {ROWS // 5} rows" in output
    assert sc.load(option(arguments, "--output")).column_types_ == {"area": "number"}
    report = Path(option(arguments, "--report")).read_text("utf-8")
    assert f"{model:,.0f}" in report


def check_predict(arguments, output):
    given, written = pd.read_csv(arguments[1]), pd.read_csv(option(arguments, "--output"))
    pd.testing.assert_frame_equal(written.drop(columns="prediction"), given)
    assert np.allclose(written["prediction"], PRICE_PER_AREA * given["area"], atol=3 * NOISE)


def check_evaluate(arguments, output):
    houses = pd.read_csv(arguments[1])
    errors = sc.load(arguments[0]).predict(houses) - houses["price"]
    assert printed_rmse(output)[0] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)


def check_info(arguments, output):
    assert "Predicts price" in output
    assert re.search(r"area +number", output)


def check_export(arguments, output):
    model, houses = sc.load(arguments[0]), pd.read_csv("new.csv")
    session = onnxruntime.InferenceSession(option(arguments, "--output"))
    (outputs,) = session.run(None, {"input": model.transform(houses)})
    assert np.allclose(outputs.ravel(), model.predict(houses), rtol=1e-4)


CHECKS = {
    "train": check_train,
    "predict": check_predict,
    "evaluate": check_evaluate,
    "info": check_info,
    "export": check_export,
}


def commands(page):
    """All but `app`, which serves until it is stopped, and has tests of its own."""
    return re.findall(r"^scarecrow ((?!app).*)", "".join(blocks(page, "sh")), re.M)


def test_every_checked_command_is_shown():
    assert {line.split()[0] for page in PAGES for line in commands(page)} == set(CHECKS)


@each_of(page for page in PAGES if commands(page))
def test_the_commands_do_what_the_page_says(page, tmp_path, monkeypatch, capsys, random):
    monkeypatch.chdir(tmp_path)
    for name in ("houses", "new", "labelled"):
        houses = pd.DataFrame({"area": random.integers(30, 200, ROWS)})
        if name != "new":
            houses["price"] = random.normal(PRICE_PER_AREA * houses["area"], NOISE).round()
        houses.to_csv(f"{name}.csv", index=False)
    for line in commands(page):
        command, *arguments = shlex.split(line, comments=True)
        assert main([command, *arguments]) == 0, line
        CHECKS[command](arguments, capsys.readouterr().out)


def test_every_name_and_import_resolves(run_python):
    """In a new interpreter, where no other test has imported a submodule."""
    text = "".join(PAGES.values())
    attributes = set(re.findall(r"\bsc(?:\.\w+)+", text))
    # The guide's tables leave out the prefix of classes and of plots.
    guide = PAGES[ROOT / "docs/guide.md"]
    classes = set(re.findall(r"`([A-Z]\w*[a-z]\w*)[`(]", guide)) - set(dir(builtins))
    plots = re.findall(r"^\| `([a-z_]+)\(", guide, re.M)
    attributes |= {f"sc.{name}" for name in classes} | {f"sc.plot.{name}" for name in plots}
    imports = set(re.findall(r"\bfrom scarecrow[\w.]* import \w+(?:, \w+)*", text))
    paths = set(re.findall(r"\bscarecrow(?:\.\w+)+", text))
    assert {"sc.export.to_c", "sc.OneCycle", "sc.plot.fitted_curve"} <= attributes
    assert "from scarecrow.estimators import TableClassifier" in imports
    assert "scarecrow.torch_modules" in paths
    resolving = [f"pkgutil.resolve_name({path!r})" for path in sorted(paths)]
    run_python("\n".join(["import pkgutil", *sorted(attributes), *sorted(imports), *resolving]))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_runs(tmp_path):
    net = sc.mlp([4, 3], output="softmax")
    net.layers[0].weights = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]]
    sc.export.to_c(net, tmp_path / "model.h")
    (tmp_path / "main.c").write_text(*blocks(ROOT / "docs/export.md", "c"))
    subprocess.run(["cc", "-std=c99", "main.c", "-lm"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)


@each_of(PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / path).resolve() if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", PAGES[target], re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_every_source_file_that_is_named_exists():
    scripts = ["Makefile", "pyproject.toml", ".ci/run", "cuda/check.sh"]
    text = "".join([*PAGES.values(), *((ROOT / name).read_text("utf-8") for name in scripts)])
    named = re.findall(r"\b(?:tests|python|cpp|cuda|benchmarks)/[\w/]+\.(?:py|h|cpp|cu|sh)\b", text)
    assert len(named) > 20
    assert not [name for name in named if not (ROOT / name).exists()]


def test_every_extra_that_is_named_exists():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("python/**/*.py"))
    named = re.findall(r'needing_extra\("[^"]*", "(\w+)"', source)
    named += ",".join(re.findall(r'"\.\[([\w,]+)\]"', "".join(PAGES.values()))).split(",")
    assert {"cli", "torch"} <= set(named) <= set(project["optional-dependencies"])


def test_the_reference_is_up_to_date():
    written = runpy.run_path(ROOT / "docs/write_reference.py")["page"]()
    assert PAGES[ROOT / "docs/reference.md"] == written, "run `make reference`"
