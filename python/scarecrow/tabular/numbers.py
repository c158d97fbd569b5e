"""Numbers as people write them: 1,234.5 and 1.234,5, $12, (3), 7 %, 74 bhp."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import time, timedelta
from typing import Any

import numpy as np

MARKS = (".", ",")

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪¢]|USD|EUR|GBP|CHF|kr\.?|zł|Kč)"
_NUMBER = re.compile(
    rf"(?P<open>[-+(]?)\s*{_CURRENCY}?\s*(?P<sign>[-+(]?)(?P<digits>[\d.,' ]*?\d[.,]?)"
    rf"(?P<exponent>[eE][-+]?\d+)?\s*(?:(?P<percent>%)|{_CURRENCY})?\s*(?P<close>[-)]?)",
    re.ASCII,
)
# Groups of two are India's.
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d*))?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,(\d*))?"),
}
_LOOKALIKES = str.maketrans("\u2212\u2013\u2019", "--'")
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
_NOTHING = math.nan, math.nan
_WORDS = {"true": 1.0, "false": 0.0} | {
    sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")
}
_DURATION = re.compile(r"(-?\d+) days?,? \+?(\d+):(\d\d):(\d\d(?:\.\d+)?)")  # as pandas writes one
_UNIT = re.compile(r"(.*\d\.?)\s*((?:[^\W\d]|°)[^\d]{0,15}[23]?)")


def read_number(cell: Any, unit: str = "") -> tuple[float, ...]:
    """Return what a cell means under each of `MARKS`, or NaN. Durations are in seconds."""
    if isinstance(cell, str):
        if unit and (found := _UNIT.fullmatch(cell)) and _unit_key(found[2]) == _unit_key(unit):
            return number_readings(found[1])
        if found := _DURATION.fullmatch(cell):
            return (float(np.dot([*map(float, found.groups())], [86_400, 3600, 60, 1])),) * 2
        return (_WORDS[cell.lower()],) * 2 if cell.lower() in _WORDS else number_readings(cell)
    if isinstance(cell, timedelta | np.timedelta64):
        cell = np.timedelta64(cell) / np.timedelta64(1, "s")
    elif isinstance(cell, time):
        cell = 3600 * cell.hour + 60 * cell.minute + cell.second
    with suppress(TypeError, ValueError, OverflowError):
        return _NOTHING if isinstance(cell, np.datetime64) else (float(cell),) * 2
    return (math.inf if cell > 0 else -math.inf,) * 2 if isinstance(cell, int) else _NOTHING


def shared_unit(texts: list[str]) -> str:
    """Return the unit that nine in ten of the numbers are written with, or "%" if most have it."""
    numeric = [text for text in texts if any(map(str.isdigit, text))]
    if sum("%" in text for text in numeric) > len(numeric) / 2:
        return "%"
    units = [found[2] for text in numeric if (found := _UNIT.fullmatch(text))]
    for key, count in Counter(map(_unit_key, units)).most_common(1):
        unit = next(unit for unit in units if _unit_key(unit) == key)
        # "17 Road" is a name, unlike "17 Watts" and "15.6 Inch".
        is_name = re.search(r"[A-Z][a-z]{2,}[^s]$| [A-Z]", unit) and "." not in "".join(numeric)
        if count >= 0.9 * len(numeric) and not is_name:
            return unit
    return ""


def _unit_key(unit: str) -> str:
    """Ignore case and plurals, except where they matter: mW and MW, m and ms."""
    plain = unit.rstrip(".") if len(unit) < 3 and unit[0] in "mM" else unit.rstrip(".").casefold()
    return plain.removesuffix("s") if len(plain) > 2 else plain


def number_readings(text: str) -> tuple[float, ...]:
    """Return what a number without a unit means under each of `MARKS`, or NaN."""
    if not text.isascii():  # NFKC has the wide digits and the narrow spaces, but makes 10² 102
        text = "".join(
            each if unicodedata.category(each) == "No" else unicodedata.normalize("NFKC", each)
            for each in text[:64]
        )
    found = len(text) < 64 and _NUMBER.fullmatch(text.translate(_LOOKALIKES))
    if not found or not (sign := _SIGNS.get(found["open"] + found["sign"] + found["close"])):
        return _NOTHING
    values = []
    for pattern in _DIGITS.values():
        value = math.nan
        if parts := pattern.fullmatch(found["digits"]):
            whole = re.sub(r"\D", "", parts[1])
            value = sign * float(f"0{whole}.{parts[2] or ''}{found['exponent'] or ''}")
        values.append(math.nan if math.isinf(value) else value / (100 if found["percent"] else 1))
    return tuple(values)


def missing_codes(words: Iterable[str]) -> list[float]:
    """Return the numbers, such as -999, among a user's words for a missing value."""
    readings = {value for word in words for value in number_readings(word)}
    return sorted(value for value in readings if not math.isnan(value))


def point_is_plain(doubtful: list[str], others: int, separator: str) -> bool:
    """Return whether cells such as 1.250 or 1,250 have a decimal point, with nothing else to go on.

    Args:
        others: How many of the column's numbers have no mark in them.
    """
    if "," in doubtful[0]:
        return separator == "," and (others > 0 or "$" in doubtful[0])
    # Whoever writes 980 for 980.000 would write 1.25 for 1.250.
    return separator != ";" and not (others and any(re.search(r"0\D*$", text) for text in doubtful))
