"""The README and the manual: their code runs, their links lead somewhere, and none is stale."""

import re
import runpy
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import scarecrow as sc
from scarecrow.cli import main

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.M | re.S)


def each_of(pages):
    return pytest.mark.parametrize("page", sorted(pages), ids=lambda page: page.name)


@each_of(page for page in PAGES if blocks(page, "python"))
def test_the_python_runs(page, tmp_path, run_python):
    assert run_python("\n".join(blocks(page, "python")), imports="", cwd=tmp_path)


def test_the_commands_run(tmp_path, monkeypatch, random):
    monkeypatch.chdir(tmp_path)
    area = random.uniform(30, 200, 40).round()
    houses = pd.DataFrame({"area": area, "price": 3000 * area + random.normal(0, 9000, 40).round()})
    for name in ("houses", "new", "labelled"):
        houses.to_csv(f"{name}.csv", index=False)
    scripts = "".join(block for page in sorted(PAGES) for block in blocks(page, "sh"))
    commands = re.findall(r"^scarecrow ((?!app).*)", scripts, re.M)
    assert len(commands) > 4
    for command in commands:
        assert main(shlex.split(command, comments=True)) == 0, command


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


def test_every_extra_that_is_named_exists():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("python/**/*.py"))
    named = re.findall(r'needing_extra\("[^"]*", "(\w+)"', source)
    named += ",".join(re.findall(r'"\.\[([\w,]+)\]"', "".join(PAGES.values()))).split(",")
    assert {"cli", "torch"} <= set(named) <= set(project["optional-dependencies"])


def test_the_reference_is_up_to_date():
    written = runpy.run_path(ROOT / "docs/write_reference.py")["page"]()
    assert PAGES[ROOT / "docs/reference.md"] == written, "run `make reference`"
