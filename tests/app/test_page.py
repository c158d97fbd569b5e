"""`scarecrow app` and the report, in a real browser."""

import http.client
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import scarecrow as sc
from scarecrow.cli import main

CHROMIUM = shutil.which("chromium")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium")]
expect.set_options(timeout=60_000)

NAME = "<img src=x onerror=alert(1)> $x$"
LABELS = ["${alert(2)} {{7}}", "<script>alert(3)</script>"]


def hostile_table(rows=300):
    random = np.random.default_rng(0)
    size = random.uniform(-9, 9, rows).round(1)
    dates = pd.date_range("2024", periods=rows)
    labels = np.array(LABELS)
    return pd.DataFrame(
        {
            NAME: size,
            "day": dates,
            "é": random.choice(labels, rows),
            "<b>y</b>": labels[1 * (size > 0)],
        }
    )


@contextmanager
def serving(*arguments, **environment):
    command = [sys.executable, "-m", "scarecrow", "app", "--no-browser", *arguments]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
    ) as server:
        try:
            server.address = re.search(r"http://\S+", server.stdout.readline())[0]
            yield server
        finally:
            server.send_signal(signal.SIGTERM)
            server.communicate(timeout=30)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("server")
    (start := tmp_path_factory.mktemp("start") / "start.csv").write_text(
        hostile_table().to_csv(index=False)
    )
    with serving(str(start), TMPDIR=str(scratch), GRADIO_SERVER_NAME="127.0.0.2") as server:
        yield server
    assert not list(scratch.glob("scarecrow-*")), "uploads must go when the server does"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # So that no request can leave this machine.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[rules])
        yield browser
        browser.close()


@pytest.fixture
def tab(browser):
    page, hosts, dialogs = browser.new_page(viewport={"width": 1440, "height": 1000}), set(), []
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    page.on("dialog", lambda dialog: dialogs.append(dialog.message) or dialog.dismiss())
    yield page
    page.close()
    assert hosts <= {"127.0.0.1", None}
    assert not dialogs


@pytest.fixture
def page(tab, server):
    tab.goto(server.address)
    expect(tab.locator("#status")).to_contain_text("300 rows of start.csv")
    return tab


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def pick(page, example):
    page.get_by_label(example, exact=True).check()
    expect(page.locator("#status")).to_contain_text(f"{example}.csv")


def train(page):
    page.get_by_label("Full speed").check()
    press(page, "Train")
    expect(page.locator("#status")).to_contain_text("Finished")


def colours(page):
    styles = page.locator("#table tr[style]").evaluate_all(
        "rows => rows.map(row => row.getAttribute('style'))"
    )
    return np.array([re.findall(r"[\d.]+", style) for style in styles], float)


def test_from_an_upload_to_a_prediction(page, tmp_path):
    table = hostile_table(200)
    table.to_csv(tmp_path / "mine.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    page.locator("input[type=file]").set_input_files(tmp_path / "mine.csv")
    expect(page.locator("#status")).to_contain_text("--encoding cp1252")
    page.get_by_label("--encoding").fill("cp1252")
    press(page, "Read it again")
    expect(page.locator("#status")).to_contain_text(
        "Predicting '<b>y</b>' (classification: 2 classes) from 200 rows"
    )
    expect(page.get_by_alt_text("Scatter")).to_be_visible()
    train(page)
    expect(page.locator("#table th").nth(2)).to_have_text(NAME)
    expect(page.locator("#summary")).to_contain_text(f"recall of {LABELS[1]}")
    for size, label in zip((-5, 5), LABELS, strict=True):
        page.locator("#form input").first.fill(str(size))
        press(page, "Predict")
        expect(page.locator("#answer")).to_contain_text(f"<b>y</b>: {label}")
    expect(page.locator("#form")).to_contain_text(NAME)
    with page.expect_download() as download:
        page.get_by_text("Download the model").click()
    assert sc.load(download.value.path()).score(table, table["<b>y</b>"]) > 0.95
    assert (
        main(
            [
                "evaluate",
                str(download.value.path()),
                str(tmp_path / "mine.csv"),
                "--encoding=cp1252",
            ]
        )
        == 0
    )


def test_passengers_change_colour_until_stop(page):
    pick(page, "Titanic")
    # Many minutes of work, so that only Stop can end it, however slow the browser is.
    for label, value in {"Epochs": 10_000, "Layers": 3, "Neurons": 256, "Batch size": 1}.items():
        page.get_by_label(label).fill(str(value))
    press(page, "Train")
    expect(page.locator("#status")).to_contain_text(re.compile(r"Training: epoch [1-9]"))
    for locked in (
        page.get_by_label("Epochs"),
        page.get_by_label("Cars"),
        page.get_by_role("button", name="Train"),
    ):
        expect(locked).to_be_disabled()
    press(page, "Stop")
    expect(page.locator("#status")).to_contain_text(re.compile(r"Stopped: epoch [\d,]+ of 10,000"))
    expect(page.get_by_label("Epochs")).to_be_enabled()
    expect(page.get_by_role("button", name="Stop")).to_be_disabled()
    found = [
        re.fullmatch(r"(\w+) \((\d+)%\)", text)
        for text in page.locator("#table td:first-child").all_inner_texts()
    ]
    red, green, _, strength = colours(page).T
    assert len(found) == 1309
    assert [*(green > red)] == [each[1] == "survived" for each in found]
    assert np.corrcoef(strength, [int(each[2]) for each in found])[0, 1] > 0.99
    expect(page.get_by_text("Download the model")).to_be_visible()


def test_cars_and_font_colour(page):
    pick(page, "Cars")
    train(page)
    expect(page.get_by_alt_text("Fitted curve")).to_be_visible()
    press(page, "Predict")
    expect(page.locator("#answer")).to_contain_text("miles a gallon")
    pick(page, "Font colour")
    expect(page.get_by_text("Download the model")).to_be_hidden()
    train(page)
    expect(page.locator("#form")).to_contain_text("blue")
    expect(page.locator("#answer")).not_to_contain_text("miles a gallon", timeout=5000)
    expect(page.locator(".swatches > div")).to_have_count(24)
    assert page.locator(".swatches .agree").count() >= 21


def test_a_bad_setting_is_named_and_unlocks_the_page(page):
    pick(page, "XOR")
    page.get_by_label("Neurons").fill("0")
    press(page, "Train")
    expect(page.locator("#status")).to_contain_text("Neurons must be at least 1")
    page.get_by_label("Neurons").fill("8")
    train(page)
    expect(page.get_by_alt_text("Decision boundary")).to_be_visible()


def test_only_this_computer_is_served(server):
    sockets = psutil.Process(server.pid).net_connections()
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    connection = http.client.HTTPConnection(urlsplit(server.address).netloc)
    connection.request("GET", "/config", headers={"Host": "elsewhere.example"})
    assert connection.getresponse().status == 400
    connection.close()


def test_the_report_is_one_file_in_which_text_stays_text(tab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hostile_table().to_csv("data.csv", index=False)
    assert (
        main(["train", "data.csv", "--target=4", "-omodel", "--effort=low", "--report=report.html"])
        == 0
    )
    tab.goto((tmp_path / "report.html").as_uri())
    expect(tab.locator("h1")).to_have_text("A model of <b>y</b>")
    expect(tab.locator("body")).to_contain_text(f"'{NAME}' alone")
    assert tab.locator("script").count() == 0
    assert tab.locator("img").evaluate_all("all => all.map(each => each.naturalWidth > 0)") == [
        True,
        True,
    ]
