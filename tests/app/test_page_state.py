"""Whatever the order and the timing of events, the page shows what its controls say."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


@pytest.fixture
def sensors(random):
    """A tenth of its targets are -200, which stands for a missing value."""
    a, b, c = random.uniform(1, 9, (3, 200)).round(3)
    y = np.where(np.arange(200) % 10, (a + b).round(3), -200)
    return pd.DataFrame({"a": a, "b": b, "y": y, "c": c})


def test_a_model_outlasts_clicks_and_changes_that_are_undone(tab):
    tab.train()
    before = tab.text("#displays")
    for label in ("Target", "It holds"):
        tab.control(label).click()
        tab.keyboard.press("Escape")
        tab.locator("h1").click()
        expect(tab.control(label)).not_to_be_focused()
        assert tab.text("#displays") == before
    tab.choose("Target", "x")
    assert "undo the change" in tab.text("#status")
    for gone in (tab.answer, tab.get_by_alt_text("Loss"), tab.get_by_text("Download the model")):
        expect(gone).to_be_hidden()
    tab.choose("Target", "y")
    assert tab.text("#displays") == before


def test_another_file_is_read_afresh(tab):
    table = pd.DataFrame({"town": ["Köln", "Bonn"] * 10, "x": [6.837, 1.125, 2.375, 4.625] * 5})
    table["y"] = np.arange(20) % 3
    tab.upload(table, "german.csv", sep=";", decimal=",", encoding="cp1252")
    typed = {"Encoding": "cp1252", "Date format": "%d.%m.%Y", "Sheet": "Q1", "Missing values": "0"}
    for label, text in typed.items():
        tab.control(label).fill(text)
    tab.choose("Decimal mark", "Comma")
    tab.choose("Header row", "Yes")
    tab.control("Sheet").fill("Q2")  # and upload before the page has had time to reply
    tab.upload(table, "plain.csv")
    assert "20 rows of plain.csv" in tab.text("#status")
    assert "Köln, Bonn" in tab.text("#columns")
    assert "1.125 to 6.837" in tab.text("#columns")
    for label in (*typed, "Decimal mark", "Header row"):
        expect(tab.control(label)).to_have_value("")


def test_choices_stay_when_the_file_is_read_again(tab, sensors):
    tab.upload(sensors)
    tab.choose("Target", "y")
    tab.choose("Read c as", "Leave out")
    assert "set “Missing values” to -200" in tab.text("#notes")
    tab.open_panel("How to read the file")
    tab.control("Encoding").fill("no such")
    assert "“Encoding” 'no such' is unknown" in tab.text("#status")
    tab.control("Encoding").clear()
    tab.control("Missing values").press_sequentially("-200")
    tab.keyboard.press("Enter")
    assert "'y' (regression: a number) from 180 rows" in tab.text("#status")
    expect(tab.control("Target")).to_have_value("y")
    expect(tab.control("Read c as")).to_have_value("ignored")
    assert "left out: as asked" in tab.text("#columns")


def test_what_is_typed_applies_to_the_very_next_train(tab, sensors):
    tab.upload(sensors[["a", "b", "y"]])
    tab.design(Epochs=40, Rate=0.01)
    tab.open_panel("How to read the file")
    tab.control("Missing values").press_sequentially("-200")
    tab.train()
    assert float(tab.text(".scores tr:has-text('RMSE') b")) < 1
    assert "Left out 20 rows without 'y'" in tab.text("#notes")
    expect(tab.locator("#notes")).to_be_in_viewport()


def test_the_last_example_clicked_is_the_one_trained(tab):
    with tab.slow_server() as wait_for_request:
        tab.control("Titanic").click()
        wait_for_request()
        tab.control("Cars").click()
        tab.button("Train").click()
    assert "Finished" in tab.text("#status")
    assert "miles per gallon" in tab.text("#answer")
    expect(tab.control("Cars")).to_be_checked()


def test_train_soon_after_an_example_trains_it(tab):
    for example, target, milliseconds in (("Iris", "species", 300), ("XOR", "signs", 0)):
        tab.control(example).click()
        tab.wait_for_timeout(milliseconds)
        tab.train()
        assert tab.text("#answer").startswith(target)


def test_tab_closes_a_list(tab):
    tab.control("It holds").click()
    expect(tab.locator("select:open")).to_have_count(1)
    for key in ("ArrowDown", "ArrowDown", "Tab"):
        tab.keyboard.press(key)
    expect(tab.locator("select:open")).to_have_count(0)
    tab.train()
    assert "R²" in tab.text("#status")


def test_a_last_column_that_is_no_target_gets_a_prompt(tab, sensors):
    tab.upload(sensors.assign(day=pd.date_range("2024", periods=200)))
    assert "Choose a target" in tab.text("#status")
    expect(tab.locator(".problem:visible")).to_have_count(0)
    assert tab.locator("#columns td:first-child").all_inner_texts() == [*sensors, "day"]
    tab.choose("Target", "day")
    assert "holds dates" in tab.text("#status .problem")
    tab.choose("Target", "c")
    assert "Predicting 'c'" in tab.text("#status")


def test_a_failed_upload_leaves_no_other_table_in_its_place(tab, sensors):
    tab.route("**/gradio_api/upload*", lambda route: route.fulfill(status=413, body="Too large"))
    tab.upload(sensors)
    assert tab.text("#trouble") == "mine.csv could not be uploaded. The limit is 500 MB."
    assert tab.text("#status") == "Pick an example, or upload a table."


def test_a_tab_recovers_when_the_server_has_forgotten_it(tab, sensors):
    from scarecrow.app.page import MAX_SESSIONS

    # Gradio's expiry deletes the values of `gr.State` components.
    assert "state" not in tab.evaluate("gradio_config.components.map(each => each.type)")
    tab.upload(sensors)
    tab.choose("Target", "a")
    with tab.expect_request("**/component_server/") as sent:
        tab.train()
    for number in range(MAX_SESSIONS):
        other = {"visitor": str(number), "choices": {"upload": "x"}, "action": None, "shown": {}}
        assert tab.request.post(sent.value.url, data=sent.value.post_data_json | {"data": other}).ok
    tab.control("b").fill("1")
    assert "Predicting 'a'" in tab.text("#status")
    expect(tab.answer).to_be_hidden()
    tab.train()
    expect(tab.control("b")).to_have_value("1")

    tab.route("**/component_server/", lambda route: route.abort())
    tab.control("b").fill("2")
    tab.locator("#trouble").get_by_text("The server did not answer").wait_for()
    expect(tab.answer).to_be_hidden()
    tab.unroute("**/component_server/")
    assert tab.predict({"b": "3"}).startswith("a: ")
    expect(tab.locator("#trouble")).to_be_hidden()
