"""How the page words messages and numbers, and labels its plots."""

from itertools import pairwise

import pytest

from scarecrow.app.wording import for_the_page, rounded
from scarecrow.workflow.plots import plot_image


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Pass --decimal . or --decimal , to say which.", "Set “Decimal mark” to say which."),
        ("Pass --date-format '%d/%m/%Y'.", "Set “Date format” to '%d/%m/%Y'."),
        ("pass --type or --date-format.", "set “Read as” or “Date format”."),
        ("as Text, --encoding utf-16.", "as Text, “Encoding” to utf-16."),
        ("Choose one with --sheet.", "Choose one with “Sheet”."),
        ("--group needs 3; with --time, 4.", "“Group” needs 3; with “Time”, 4."),
        ("Column '--drop' is empty.", "Column '--drop' is empty."),
    ],
)
def test_messages_name_controls(message, expected):
    assert for_the_page(message) == expected


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (47.374512, 3e-4, "47.37451"),
        (47.374512, 4, "47.4"),
        (1234567.8, 5e4, "1,234,568"),
        (-0.001, 4, "0.0"),
        (1.5e-12, 1e-13, "1.5e-12"),
        (2.5, 0, "2.5"),
    ],
)
def test_digits_follow_the_error(value, error, expected):
    assert rounded([value], error) == [expected]


@pytest.mark.parametrize("ends", [(0, 1), (1e5, 9e5), (47.369, 47.379), (-0.0004, 0.0004)])
def test_tick_labels_do_not_collide(ends):
    drawn = []
    plot_image("", lambda ax: drawn.extend(ax.plot(ends, ends)))
    (ax := drawn[0].axes).figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) > 2
    assert all(left.x1 + 4 < right.x0 for left, right in pairwise(boxes))
