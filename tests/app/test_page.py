"""`scarecrow app` and the report, in a real browser: from a table to a model."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import scarecrow as sc
from scarecrow.cli import main

pytestmark = pytest.mark.slow


def colours(tab):
    styles = tab.locator("#predictions tr[style]").evaluate_all(
        "rows => rows.map(row => row.getAttribute('style'))"
    )
    return np.array([re.findall(r"[\d.]+", style) for style in styles], float)


def lowest_contrast(tab):
    """Return that of the coloured rows' text, by the Web Content Accessibility Guidelines."""
    ink, paper = (
        np.array(re.findall(r"[\d.]+", each)[:3], float)
        for each in tab.locator("#predictions td").first.evaluate(
            "td => [getComputedStyle(td).color, getComputedStyle(document.body).backgroundColor]"
        )
    )
    hues, opacities = np.hsplit(colours(tab), [3])
    shares = np.vstack([ink, opacities * hues + (1 - opacities) * paper]) / 255
    linear = np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4)
    text, *rows = linear @ [0.2126, 0.7152, 0.0722] + 0.05
    return (np.maximum(text, rows) / np.minimum(text, rows)).min()


def broken_words(tab):
    """Return the words that are split over two lines."""
    return tab.evaluate(
        """() => {
          const walker = document.createTreeWalker(document.getElementById("page"), 4), found = [];
          for (let node; (node = walker.nextNode()); ) {
            if (node.parentElement.closest(".rows")) continue;
            for (const word of node.data.matchAll(/\\w+/g)) {
              const range = new Range();
              range.setStart(node, word.index);
              range.setEnd(node, word.index + word[0].length);
              if (range.getClientRects().length > 1) found.push(word[0]);
            }
          }
          return found;
        }"""
    )


def test_from_an_upload_to_a_prediction(tab, hostile_table):
    name, labels = hostile_table.columns[0], sorted(set(hostile_table["é"]))
    tab.upload(hostile_table, sep=";", decimal=",", encoding="cp1252")
    assert "set “Encoding” to cp1252" in tab.text("#status")
    tab.control("Encoding").fill("cp1252")
    assert "Predicting '<b>y</b>' (classification: 2 classes) from 200 rows" in tab.text("#status")
    expect(tab.get_by_alt_text("Scatter")).to_be_visible()
    tab.control("Automatic").check()
    tab.train()
    expect(tab.locator("#predictions th").nth(2)).to_have_text(name)
    assert f"recall of {labels[1]}" in tab.text("#summary")
    assert "leave it out (“Read as”)" in tab.text("#summary")
    for size, label in zip(("-5", "5"), labels, strict=True):
        assert f"<b>y</b>: {label}" in tab.predict({name: size})
    model = tab.download()
    assert sc.load(model).score(hostile_table, hostile_table["<b>y</b>"]) > 0.95
    assert not main(["evaluate", str(model), str(tab.folder / "mine.csv"), "--encoding=cp1252"])


def test_passengers_change_colour_until_stop(tab):
    tab.pick("Titanic")
    # Many minutes of work, so that only Stop can end it, however slow the browser is.
    tab.design(Epochs=10_000, Layers=3, Neurons=256, Batch_size=4)
    tab.button("Train").click()
    tab.status.get_by_text(re.compile(r"Training: epoch [1-9]")).wait_for()
    for locked in (tab.control("Epochs"), tab.control("Cars"), tab.button("Train")):
        expect(locked).to_be_disabled()
    tab.button("Stop").click()
    assert re.search(r"Stopped: epoch [\d,]+ of 10,000", tab.text("#status"))
    expect(tab.control("Epochs")).to_be_enabled()
    expect(tab.button("Stop")).to_be_disabled()
    found = [
        re.fullmatch(r"(\w+) \((\d+)%\)", text)
        for text in tab.locator("#predictions td:first-child").all_inner_texts()
    ]
    red, green, _, strength = colours(tab).T
    assert len(found) == 1309
    assert [*(green > red)] == [each[1] == "survived" for each in found]
    assert np.corrcoef(strength, [int(each[2]) for each in found])[0, 1] > 0.99
    assert tab.locator(".key span").all_inner_texts() == ["died", "survived"]
    assert lowest_contrast(tab) > 4.5

    # The names are free text.
    tab.predict({"name": "Doe, Miss. Jane"})
    survived = tab.command(tab.download())["probability_survived"]
    shown = re.search(r"survived ([\d.]+)%", tab.text(".uncertainty"))[1]
    assert float(shown) == pytest.approx(100 * survived, abs=0.051)


def test_examples_keep_the_kind_of_model_and_fit_the_screen(new_tab):
    tab = new_tab
    tab.pick("Cars")
    expect(tab.control("Automatic")).to_be_checked()
    expect(tab.control("Epochs")).to_be_hidden()
    tab.design(Epochs=60)
    tab.train()
    expect(tab.get_by_alt_text("Fitted curve")).to_be_visible()
    assert "miles per gallon" in tab.text("#answer")
    marks = [float(each) for each in tab.locator(".key span").all_inner_texts()]
    assert len(marks) == 5
    assert marks == sorted(marks)
    assert lowest_contrast(tab) > 4.5
    tab.emulate_media(color_scheme="dark")
    expect(tab.locator("body")).to_have_class(re.compile("dark"))
    assert lowest_contrast(tab) > 4.5

    tab.pick("Font colour")
    expect(tab.control("My own network")).to_be_checked()
    expect(tab.get_by_text("Download the model")).to_be_hidden()
    tab.train()
    assert "blue" in tab.text("#form")
    assert "miles per gallon" not in tab.text("#answer")
    expect(tab.locator(".swatches > div")).to_have_count(24)
    assert tab.locator(".swatches .agree").count() >= 21
    assert lowest_contrast(tab) > 4.5
    tab.evaluate("scrollTo(0, 0)")
    table = tab.locator("#predictions .scroll").bounding_box()
    assert table["height"] > 200
    assert table["y"] + table["height"] <= 800
    assert tab.get_by_alt_text("Loss").bounding_box()["y"] > 0
    for width in (1280, 800, 375):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.getElementById('page').scrollWidth") <= width
        assert not broken_words(tab)


def test_a_bad_setting_is_named_and_costs_no_model(tab):
    tab.pick("XOR")
    tab.train()
    tab.choose("Activation", "relu")  # which has no bound
    for label, text, message in [
        ("Rate", "1e30", "Lower the rate"),
        ("Rate", "fast", "Rate must be a number, not 'fast'"),
        ("Neurons", "0", "Neurons must be at least 1"),
    ]:
        tab.control(label).fill(text)
        tab.button("Train").click()
        assert message in tab.text("#status")
        expect(tab.get_by_alt_text("Decision boundary")).to_be_visible()
    tab.design(Neurons=8, Rate=0.01, Epochs=4)
    tab.train()
    assert "epoch 4 of 4" in tab.text("#status")


def test_types_groups_time_and_wild_targets(tab, random):
    size = random.uniform(1, 9, 120).round(2)
    table = pd.DataFrame({"shop": np.arange(120) % 12, "week": np.arange(120) // 4, "size": size})
    table = table.assign(zip=random.choice([11, 22, 33], 120), note=random.choice(["a", "b"], 120))
    tab.upload(table.assign(y=np.r_[1e9, size[1:]]))
    tab.choose("Read note as", "Number")
    assert "Column 'note' should hold numbers" in tab.text("#status")
    tab.choose("Read note as", "Leave out")
    tab.choose("Read zip as", "Category")
    tab.button("Train").click()
    assert "set “Missing values” to 1000000000" in tab.text("#status")
    assert "tick “Keep wild targets”" in tab.text("#status")
    tab.control("Keep wild targets").check()
    tab.choose("Group", "shop")
    tab.train()
    assert "(whole groups)" in tab.text("#summary")
    kinds = {"week": "number", "size": "number", "zip": "category"}
    assert sc.load(tab.download()).column_types_ == kinds
    tab.choose("Group", "None")
    tab.choose("Time", "note")
    assert "“Time” needs dates or numbers" in tab.text("#status")
    tab.choose("Time", "week")
    tab.control("Automatic").check()
    tab.train()
    assert "(the latest)" in tab.text("#summary")
    assert tab.locator("#predictions td:last-child").all_inner_texts()[-24:] == ["validation"] * 24


def test_the_keyboard_alone(new_tab):
    tab = new_tab

    def tab_to(target, key="Tab"):
        for _ in range(60):
            if target.evaluate("each => each === document.activeElement"):
                return
            tab.keyboard.press(key)
        pytest.fail(f"{key} never reaches {target}")

    def press(*keys):
        for key in keys:
            tab.keyboard.press(key)
        tab.wait()

    tab.on("filechooser", lambda _: None)  # Playwright takes a moment to start catching them
    tab_to(tab.control("Titanic"))
    press("ArrowRight", "ArrowRight")
    assert "Iris.csv" in tab.text("#status")
    with tab.expect_file_chooser():
        press("Tab", "Enter")
    tab_to(tab.control("10 seconds"))
    press("ArrowLeft", "Tab", "ArrowRight")
    tab_to(tab.control("Epochs"))
    press("5")
    tab_to(tab.button("Train"), "Shift+Tab")
    press("Enter")
    assert "Finished: epoch 5 of 5" in tab.text("#status")
    expect(tab.button("Train")).to_be_focused()
    before = tab.text("#answer")
    tab_to(tab.control("petal length"))
    press("6", "Enter")
    assert tab.text("#answer") != before
    expect(tab.control("petal length")).to_be_focused()
    tab_to(tab.get_by_text("Download the model"))
    with tab.expect_download() as download:
        press("Enter")
    assert len(sc.load(download.value.path()).classes_) == 3


def test_the_report_is_one_file_in_which_text_stays_text(
    visit, hostile_table, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    hostile_table.to_csv("data.csv", index=False)
    assert not main(
        ["train", "data.csv", "--target=4", "-omodel", "--effort=low", "--report=report.html"]
    )
    with visit((tmp_path / "report.html").as_uri()) as tab:
        expect(tab.locator("h1")).to_have_text("A model of <b>y</b>")
        expect(tab.locator("body")).to_contain_text(f"'{hostile_table.columns[0]}' alone")
        assert tab.locator("script").count() == 0
        drawn = tab.locator("img").evaluate_all("all => all.map(each => each.naturalWidth > 0)")
        assert drawn == [True, True]
