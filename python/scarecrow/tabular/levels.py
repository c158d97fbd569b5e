"""The levels of a category, however they are cased, padded or typed."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow.tabular.cells import MISSING_WORDS, Cells, casefolded, text_of
from scarecrow.tabular.dates import read_date
from scarecrow.tabular.numbers import number_readings

FORMULA_STARTS = ("=", "+", "-", "@")
# "None" and "-" are often real answers.
_MISSING = MISSING_WORDS - {"none", "nat", "-", "."}
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_BOOLEANS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_INITIALS = {word[0]: value for word, value in _BOOLEANS.items()}


def unguarded(text: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from running text as a formula."""
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def _key(name: str) -> str:
    """Return what the spellings of one level share. Short codes keep their case, as genes must."""
    plain = " ".join(unicodedata.normalize("NFC", name).split())
    if plain.endswith("0") and (whole := _WHOLE_NUMBER.fullmatch(plain)):
        plain = whole[1]
    return plain.casefold() if len(plain) > 2 or plain.lower() == "no" else plain


def meaning(name: str | None, parses: bool = True) -> object:
    """Return what is left of a level in any dtype: 1 for "01", "1.00" and "yes".

    Args:
        parses: Whether to look for decimals and dates, which is slow.
    """
    plain = _key(name or "").casefold()
    if not plain or plain in MISSING_WORDS:
        return None
    if re.fullmatch(r"[-+]?[0-9]{1,99}", plain):
        return int(plain)
    if parses and any(map(str.isdigit, plain)):
        for number in number_readings(plain):
            if not math.isnan(number):
                return float(f"{number:.7g}") if number % 1 else number  # as float32 keeps it
        if len(moments := {each for each in read_date(name) if not math.isnan(each)}) == 1:
            return "date", moments.pop()
    return _BOOLEANS.get(plain, plain)


def are_numbers(names: Iterable[str | None]) -> set[bool]:
    """Return True if some of the levels are numbers, and False if some are not."""
    return {
        any(map(str.isdigit, each)) and isinstance(meaning(each), int | float)
        for each in set(names)
        if each
    }


def _are_codes(levels: set[str]) -> bool:
    """Return whether these are like "EU" and "AS", among which "NA" is North America."""
    return len(levels) > 1 and all(len(each) == 2 and each.isupper() for each in levels)


class Levels:
    """Names each cell's level. The `known` ones, which a model was trained on, come first."""

    def __init__(self, known: Sequence[str | None] = ()) -> None:
        self._known = dict.fromkeys(known)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {_key(name): name for name in reversed(self._known) if name}

    @cached_property
    def _by_meaning(self) -> dict[object, str | None]:
        found = {meaning(name): name for name in reversed(self._known)}
        if found.keys() - {None} in ({"y", "n"}, {"t", "f"}):
            found |= {_INITIALS[str(each)]: found[each] for each in found.keys() - {None}}
        return found

    @cached_property
    def _has_values(self) -> bool:
        """Whether a known level is a number or a date, which another spelling could mean."""
        return any(isinstance(each, int | float | tuple) for each in self._by_meaning)

    @cached_property
    def are_numbers(self) -> set[bool]:
        """Has True if some known levels are numbers, and False if some are not."""
        return are_numbers(self._known)

    def read(self, cells: Cells, missing: Sequence[str] = ()) -> NDArray[Any]:
        """Return each cell's level, as it is known or else mostly spelled. None if missing."""
        return self.read_distinct(cells, missing)[cells.distinct[1]]

    def read_distinct(self, cells: Cells, missing: Sequence[str] = ()) -> NDArray[Any]:
        """Likewise, for each of the distinct cells."""
        distinct, positions = cells.distinct
        texts = [
            cell if type(cell) is str and cell[:1] != "'" else unguarded(text_of(cell))
            for cell in distinct
        ]
        counts = np.bincount(positions).tolist()
        codes = {*map(meaning, missing)} - {None}
        words = casefolded(missing)
        na_is_code = "NA" in texts and _are_codes({*filter(None, self._known or texts)} - {"NA"})
        names, spellings = np.fromiter(texts, object, len(texts)), dict[str, str]()
        unknown = [at for at, text in enumerate(texts) if missing or text not in self._known]
        for at in sorted(unknown, key=lambda at: (-counts[at], texts[at])):
            name: str | None = (text := texts[at]) or None
            if text.casefold() in words or (codes and meaning(text) in codes):
                name = None
            elif name and name not in self._known and not (name == "NA" and na_is_code):
                name = None if text.lower() in _MISSING else spellings.setdefault(_key(text), text)
            names[at] = name if name in self._known or not self._known else self._nearest(name)
        return names

    def _nearest(self, name: str | None) -> str | None:
        same = self._by_key.get(_key(name or ""))
        return same or self._by_meaning.get(meaning(name, self._has_values), name)
