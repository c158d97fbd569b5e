"""Numbers as people write them: 1,234.5 and 1.234,5, $12, (3), 7 %."""

import math
import re
import unicodedata
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow._base.arrays import Doubles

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
_TWO_WAY = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_NOTHING = math.nan, math.nan


def number_readings(text: str) -> tuple[float, ...]:
    """Return what some text means under each of `MARKS`, or NaN."""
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


def plain_readings(cells: NDArray[Any]) -> Doubles | None:
    """Return readings [marks, rows] quickly, if the cells are plain numbers, free of doubt."""
    filled = cells != ""
    texts, values = cells[filled].tolist(), np.full((len(MARKS), len(cells)), np.nan)
    joined = "".join(texts)
    if not re.fullmatch(r"[-+.0-9eE]*", joined):
        return None
    try:
        values[:, filled] = np.array(texts, np.float64)
    except ValueError:
        return None
    if "." in joined:
        proofs = (text for text in texts if "." in text and not _TWO_WAY.fullmatch(text))
        if len([*islice(proofs, 10)]) < 10:
            return None
        values[1, filled] = np.where(["." in text for text in texts], np.nan, values[0, filled])
    return None if np.isinf(values).any() else values


def point_is_plain(doubtful: list[str], others: int, separator: str) -> bool:
    """Return whether cells such as 1.250 or 1,250 have a decimal point, with nothing else to go on.

    Args:
        others: How many of the column's numbers have no mark in them.
    """
    if "," in doubtful[0]:
        return separator == "," and (others > 0 or "$" in doubtful[0])
    # Whoever writes 980 for 980.000 would write 1.25 for 1.250.
    return separator != ";" and not (others and any(re.search(r"0\D*$", text) for text in doubtful))
