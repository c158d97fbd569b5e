"""One server and one browser for all the tests of the page."""

import io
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
import pytest
from playwright.sync_api import expect, sync_playwright

from scarecrow.cli import main

expect.set_options(timeout=120_000)

SMALL_TABLE = pd.DataFrame([(x % 7, x % 7 + x / 99) for x in range(30)], columns=["x", "y"])


class Tab:
    """A visitor. Anything that it does not define is the Playwright page's."""

    def __init__(self, page, folder):
        self.page, self.folder = page, folder
        self.status, self.answer = page.locator("#status"), page.locator("#answer")

    def __getattr__(self, name):
        return getattr(self.page, name)

    def control(self, label):
        return self.page.get_by_label(label, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def wait(self):
        """Wait until the page matches its controls, and nothing trains."""
        self.page.wait_for_selector("#page[aria-busy=false]")

    def text(self, selector):
        self.wait()
        return self.page.locator(selector).inner_text()

    def open_panel(self, title):
        if self.page.locator("details:not([open])", has_text=title).count():
            self.page.get_by_text(title, exact=True).click()

    def pick(self, example):
        self.control(example).check()
        assert f"{example}.csv" in self.text("#status")

    def upload(self, table, name="mine.csv", **options):
        table.to_csv(self.folder / name, index=False, **options)
        with self.page.expect_request("**/gradio_api/upload*"):
            self.page.locator("#upload").set_input_files(self.folder / name)
        self.wait()

    def choose(self, label, option):
        self.control(label).select_option(label=option)
        self.wait()

    def design(self, **settings):
        """Choose a network of one's own, at full speed. By default it takes no time to train."""
        self.control("Full speed").check()
        self.control("My own network").check()
        for label, value in ({"Epochs": 3} | settings).items():
            self.control(label.replace("_", " ")).fill(str(value))

    def train(self):
        self.button("Train").click()
        assert "Finished" in self.text("#status")

    def predict(self, cells):
        """Type over some fields, press Enter, and return the answer."""
        for name, text in cells.items():
            field = self.page.locator("#form").get_by_label(name, exact=True)
            field.clear()
            field.press_sequentially(text)
            field.press("Enter")
        return self.text("#answer")

    def prediction(self):
        return float(self.text("#answer .answer b").replace(",", ""))

    def download(self):
        with self.page.expect_download() as download:
            self.page.get_by_text("Download the model").click()
        return download.value.path()

    def command(self, model, *options, **dialect):
        """Return what `scarecrow predict` writes for the row in the form."""
        fields = self.page.locator("#form input").evaluate_all(
            "all => all.map(each => [each.labels[0].textContent, each.value])"
        )
        row, output = self.folder / "row.csv", self.folder / "predicted.csv"
        pd.DataFrame([dict(fields)]).to_csv(row, index=False, **dialect)
        assert not main(["predict", str(model), str(row), f"-o{output}", *options])
        return pd.read_csv(io.BytesIO(output.read_bytes()), **dialect).iloc[0]

    @contextmanager
    def slow_server(self):
        """Hold back the page's requests until the block ends, and yield a wait for the first."""
        held, pattern = [], "**/component_server/"

        def wait_for_request():
            while not held:
                self.page.wait_for_timeout(10)

        self.wait()
        self.page.route(
            pattern, lambda route: route.continue_() if released else held.append(route)
        )
        released = False
        yield wait_for_request
        released = True
        for route in held:
            route.continue_()


@pytest.fixture(scope="session")
def hostile_table():
    """Its names and levels would run as HTML, as a template or as TeX."""
    random, labels = np.random.default_rng(0), ["${alert(2)} {{7}}", "<script>alert(3)</script>"]
    size = random.uniform(-9, 9, 200).round(1)
    return pd.DataFrame(
        {
            '"><img src=x onerror=alert(1)> $x$': size,
            "day": pd.date_range("2024", periods=200),
            "é": random.choice(labels, 200),
            "<b>y</b>": np.array(labels)[1 * (size > 0)],
        }
    )


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    scratch, start = (
        tmp_path_factory.mktemp("server"),
        tmp_path_factory.mktemp("start") / "start.csv",
    )
    SMALL_TABLE.to_csv(start, index=False)
    command = [sys.executable, "-m", "scarecrow", "app", "--no-browser", str(start)]
    environment = os.environ | {"TMPDIR": str(scratch), "GRADIO_SERVER_NAME": "127.0.0.2"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            server.address = re.search(r"http://\S+", server.stdout.readline())[0]
            yield server
        finally:
            server.send_signal(signal.SIGTERM)
            server.communicate(timeout=120)
    assert not list(scratch.glob("scarecrow-*")), "uploads must go when the server does"


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        # So that no request can leave this machine.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[rules])
        context = browser.new_context(viewport={"width": 1280, "height": 800})
        context.set_default_timeout(120_000)
        yield context
        browser.close()


@pytest.fixture(scope="package")
def visit(browser, tmp_path_factory):
    """Open an address in a new tab, which must meet no script error and call no other host."""

    @contextmanager
    def visit(address):
        page, hosts, surprises = browser.new_page(), set(), []
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        page.on("dialog", lambda dialog: surprises.append(dialog.message) or dialog.dismiss())
        page.on("pageerror", lambda error: surprises.append(error))
        page.goto(address)
        yield Tab(page, tmp_path_factory.mktemp("tab"))
        page.close()
        assert hosts <= {"127.0.0.1", None}
        assert not surprises

    return visit


@pytest.fixture(scope="package")
def shared_tab(visit, server):
    with visit(server.address) as tab:
        yield tab


@pytest.fixture
def tab(shared_tab, request):
    """The shared tab, since Gradio is slow to load: with a small new file, and a quick network."""
    shared_tab.unroute_all()
    shared_tab.design(Rate=0.003, Layers=2, Neurons=32, Batch_size=32)
    shared_tab.upload(SMALL_TABLE, f"{request.node.name}.csv")
    return shared_tab


@pytest.fixture
def new_tab(visit, server):
    with visit(server.address) as tab:
        assert "30 rows of start.csv" in tab.text("#status")
        yield tab
