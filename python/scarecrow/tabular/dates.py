"""Dates as people write them: 2024-04-03, 3.4.24, 04/03/2024 6:30 PM, Apr 3, 2024."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Doubles
from scarecrow.tabular.cells import Cells, text_of

ORDERS = ("dmy", "mdy", "ymd")

# In English whatever the locale, which is not so of `strptime`.
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3])
}
_CLOCK = (
    r"(?P<hour>\d\d?)[:.](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:z|utc|gmt)?\s*(?:(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?"
)
_FIELD = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_BETWEEN = r"(?:[-/]|[.,]?\s+|[.,])"
_MOMENT = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
    rf"{_FIELD}{_BETWEEN}{_FIELD}(?:{_BETWEEN}{_FIELD})?\.?(?:(?:t|,?\s+){_CLOCK})?"
)
_TIME = re.compile(rf"(?=\d\d?:){_CLOCK}")
_ZONE = re.compile(r":\d\d[\d.,]*\s*(?:[ap]\.?m\.?)?\s*(?:(?:utc|gmt)?([-+][\d:]+)|z|utc|gmt)$")
_ISO = re.compile(r"[1-9]\d{3}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?", re.ASCII)
_COMPACT = re.compile(r"(19|20)\d{6}(\d{6})?")  # 20240403, perhaps with 183000
_NOTHING = (math.nan,) * len(ORDERS)


def order_of(date_format: str) -> str:
    """Return the one of `ORDERS` that a format for `strptime` is nearest to."""
    first = re.search(r"%([dmbByY])", date_format)
    return {"d": "dmy", "y": "ymd"}.get(first[1].lower() if first else "y", "mdy")


def read_date(cell: Any, date_format: str | None = None) -> tuple[float, ...]:
    """Return the seconds since 1970 that a cell means under each of `ORDERS`, or NaN.

    A time without a zone is in UTC, and a time of day alone is on the first day of 1970.
    """
    text = text_of(getattr(cell, "start_time", cell))  # of a pandas period
    readings = _usual_readings(text) if len(text) < 64 else _NOTHING
    if date_format and isinstance(cell, str | int | float | np.number):
        with suppress(ValueError):
            seconds = _seconds(datetime.strptime(text, date_format))
            given = dict(zip(ORDERS, readings, strict=True)) | {order_of(date_format): seconds}
            return tuple(given.values())
    return readings


def read_iso_dates(cells: Cells) -> Doubles:
    """Return what `read_date` would, at NumPy's speed, if the cells are ISO dates without a zone.

    The result is NaN for the cells that are left to it.
    """
    distinct, positions = cells.distinct
    plain = [cell if type(cell) is str and _ISO.fullmatch(cell) else "NaT" for cell in distinct]
    try:
        moments = np.array(plain, "datetime64[s]")
    except ValueError:  # such as the 30th of February
        return np.full(len(cells), np.nan)
    return seconds_of(moments)[positions]


def seconds_of(dates: NDArray[Any]) -> Doubles:
    """Return datetime64 as seconds since 1970."""
    return np.asarray((dates - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def has_zone(cell: Any) -> bool | None:
    """Return whether a date has a time zone. None for UTC, which suits either."""
    found = _ZONE.search(text_of(cell).lower())
    return bool(found) and (True if found and (found[1] or "").strip("+-0:") else None)


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def year_may_lead(texts: list[str]) -> bool:
    """Return whether dates such as 24-04-03 could start with the year, which varies least."""
    fields = [found.groups() for text in texts if (found := _MOMENT.fullmatch(text.lower()))]
    return len({each[0] for each in fields}) < len({each[2] for each in fields})


def _usual_readings(text: str) -> tuple[float, ...]:
    if not text.replace(".", "").isdigit() or _COMPACT.fullmatch(text):
        with suppress(ValueError):
            iso = f"{text[:8]}T{text[8:]}".removesuffix("T") if text.isdigit() else text
            return (_seconds(datetime.fromisoformat(iso)),) * len(ORDERS)
    if found := _TIME.fullmatch(text := text.lower()):
        return (_time_of_day(found),) * len(ORDERS)
    if not (found := _MOMENT.fullmatch(text)):
        return _NOTHING
    fields, clock = [field for field in found.groups()[:3] if field], _time_of_day(found)
    if len(fields) == 2:  # a month of a year
        year, month = sorted(fields, key=lambda field: not (field.isdigit() and len(field) == 4))
        is_month = len(year) == 4 and (month.isalpha() or (len(month) == 2 and "." not in text))
        return (_midnight(year, month, "1") + clock,) * len(ORDERS) if is_month else _NOTHING
    first, second, third = fields
    if first.isalpha():
        return (_midnight(third, first, second) + clock,) * len(ORDERS)
    if len(first) == 4:
        return (_midnight(first, second, third) + clock,) * len(ORDERS)
    if second.isalpha():
        day_first = _midnight(third, second, first) + clock
        return (
            day_first,
            day_first,
            day_first if len(third) == 4 else _midnight(first, second, third) + clock,
        )
    ways = (third, second, first), (third, first, second), (first, second, third)
    return tuple(_midnight(*way) + clock for way in ways)


def _midnight(year: str, month: str, day: str) -> float:
    try:
        number = int(year)
        if len(year) == 2:  # as in POSIX
            number += 2000 if number < 69 else 1900
        if number < 1000:
            return math.nan
        return datetime(
            number, _MONTH_NUMBERS.get(month) or int(month), int(day), tzinfo=UTC
        ).timestamp()
    except ValueError:
        return math.nan


def _time_of_day(found: re.Match[str]) -> float:
    if not found["hour"]:
        return 0
    hour = int(found["hour"])
    if hour > (12 if found["half"] else 24):
        return math.nan
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] == "p")
    minutes = 60 * hour + int(found["minute"])
    if zone := found["zone"]:
        minutes -= 60 * int(zone) + int(zone[0] + (found["zone_minute"] or "0"))
    return 60 * minutes + float((found["second"] or "0").replace(",", "."))
