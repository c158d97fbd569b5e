"""Applying a schema to a file, a frame or a record, and noting whatever is odd in it."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Rows
from scarecrow.tabular.cells import Cells, Frame, casefolded, is_missing, text_of
from scarecrow.tabular.conventions import Conventions, Hints
from scarecrow.tabular.dates import has_zone
from scarecrow.tabular.encoders import Category, Date, Number
from scarecrow.tabular.levels import Levels, are_numbers
from scarecrow.tabular.matching import match_columns
from scarecrow.tabular.notes import Notes
from scarecrow.tabular.numbers import MARKS, missing_codes
from scarecrow.tabular.schema import Columns, Schema
from scarecrow.tabular.spellings import Spellings

# A column holds something else if most of its cells fail, with more distinct texts than this.
_MAX_FAILING_TEXTS = 3
# A number this many training ranges outside that range is probably in another unit.
_FAR = 10
_NATIVE = {"number": "biufm", "date": "M"}  # the dtypes that need no parsing


class ColumnWarning(UserWarning):
    """Part of a table was left out, or may not be what it seems."""


class Reader:
    """Reads one table, a batch of rows at a time. `name` is the file's, or else the model's.

    Attributes:
        fields: The schema's, with what the rows so far have shown.
    """

    def __init__(self, schema: Schema, hints: Hints, notes: Notes, name: str = "") -> None:
        self._schema, self._notes, self._name = schema, notes, name
        self._from_file, trained = hints.separator is not None, schema.hints
        self._date_format = hints.date_format or trained.date_format
        self._missing = (*trained.missing, *hints.missing)
        self._codes = missing_codes(self._missing)
        # Whoever separates with commas, and whoever does not, seldom share a decimal mark.
        moved = hints.separator and (hints.separator == ",") != ((trained.separator or ",") == ",")
        remembered = {
            name: each.convention
            for name, each in schema.fields.items()
            if each.convention
            and not (moved and each.convention in MARKS and len(schema.fields) > 1)
        }
        self.conventions = Conventions(hints, notes, remembered)
        self.fields = dict(schema.fields)
        self._seen: set[str] = set()  # the columns that have had a value which the model knows

    def read(self, frame: Frame) -> Columns:
        """Return the values of the columns that are not ignored."""
        cells = match_columns(self._schema, frame, self._notes, self._name, self._from_file)
        lines, fields = frame.lines, {name: self._schema.fields[name] for name in self._schema.used}
        spelled = {
            name: Spellings(cells[name], each.kind, each.unit, self._date_format)
            for name, each in fields.items()
            if each.kind in _NATIVE and cells[name].kind not in _NATIVE[each.kind]
        }
        self.conventions.update(spelled, lines)
        codes: dict[str, Rows] = {}
        values, readers = {}, {"number": self._numbers, "date": self._dates}
        for name, each in fields.items():
            column = cells[name]
            if each.kind == "text":
                distinct, positions = column.distinct
                texts = np.array([text_of(cell) or None for cell in distinct], object)
                values[name] = texts[positions]
            elif each.kind == "category":
                values[name] = self._levels(name, column, lines, codes)
            else:
                text = spelled.pop(name, None)
                raw = self._parsed(name, text, lines) if text else column.values
                unusual = text.unusual if text else lines[:0]
                values[name] = readers[each.kind](name, column, raw, unusual, lines)
            self._note_if_all_missing(name, values[name], lines)
        columns = Columns(values, self._schema, lines, self._notes.place)
        columns.codes = codes
        return columns

    def _parsed(self, name: str, column: Spellings, lines: Rows) -> Doubles:
        kind, failed, convention = column.kind, column.failures, self.conventions.chosen.get(name)
        if convention and (odd := column.exceptions(convention)).any():
            sentence = f"Column {name!r} writes its {kind}s another way in {{rows}}"
            self._notes.add(sentence, lines[odd], column.cells.texts(odd))
        values, texts = column.values(convention), column.cells.texts(failed)
        words = casefolded((*self._missing, *self.fields[name].placeholders))
        if texts:
            failed[failed] = [text.casefold() not in words for text in texts]
            texts = column.cells.texts(failed)
        count = np.count_nonzero(~np.isnan(values))
        mostly = len(texts) > count and len(set(texts)) > _MAX_FAILING_TEXTS
        if mostly or (texts and not count and name not in self._seen):
            has_option = kind == "date" and self._from_file
            remedy = " Pass --date-format, such as '%d/%m/%Y'." if has_option else ""
            raise ValueError(
                f"Column {name!r} should hold {kind}s, but has cells such as {texts[0][:60]!r}, on "
                f"{self._notes.place(lines[failed][0])}.{remedy}"
            )
        sentence = f"Took as missing, in {{rows}}, what is no {kind} in column {name!r}"
        self._notes.add(sentence, lines[failed], texts)
        if not self._schema.encoders:  # or a row with such a word would be refused on its own
            common = [text for text, _ in Counter(texts).most_common(10)]
            self.fields[name] = self.fields[name]._replace(
                convention=convention, placeholders=common
            )
        return values

    def _numbers(
        self, name: str, cells: Cells, values: NDArray[Any], unusual: Rows, lines: Rows
    ) -> Doubles:
        seconds = values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values
        numbers: Doubles = seconds.astype(np.float64)
        if self._codes:
            numbers[np.isin(numbers, self._codes)] = np.nan
        encoder = self._schema.encoders.get(name)
        known = encoder.knots if isinstance(encoder, Number) else None
        is_percent = self._schema.fields[name].unit == "%"
        numbers = _in_one_scale(numbers, cells, unusual, is_percent, known)
        if known is not None and len(known) > 1:
            low, high = known.item(0), known.item(-1)
            far = abs(numbers - (low / 2 + high / 2)) > (_FAR + 0.5) * (high - low)
            if np.count_nonzero(far) and (far := far & np.isfinite(numbers)).any():
                sentence = (
                    f"Column {name!r} is far outside its training range, {low:g} to {high:g},"
                )
                self._notes.add(sentence + " in {rows}", lines[far], cells.texts(far))
        return numbers

    def _dates(
        self, name: str, cells: Cells, values: NDArray[Any], unusual: Rows, lines: Rows
    ) -> NDArray[Any]:
        zones = {cells.zoned}
        if values.dtype.kind != "M":
            read = ~np.isnan(values)
            zones = set(map(has_zone, cells.take(unusual[read[unusual]]).distinct[0]))
            if read.sum() > read[unusual].sum():
                zones.add(False)
            values = (1000 * values).round()
        known, zones = self.fields[name].zoned, zones - {None}
        if len(zones) > 1:
            raise ValueError(f"Column {name!r} mixes times with a time zone and times without one.")
        if zones and known is not None and known not in zones:
            raise ValueError(
                f"Column {name!r} had {'a' if known else 'no'} time zone in training, and now has "
                f"{'none' if known else 'one'}, so its times cannot be compared."
            )
        self.fields[name] = self.fields[name]._replace(zoned=zones.pop() if zones else known)
        return values.astype("datetime64[ms]")

    def _levels(self, name: str, cells: Cells, lines: Rows, codes: dict[str, Rows]) -> NDArray[Any]:
        """Return the names of the levels, and add their `codes` if the schema has been fitted."""
        if not isinstance(encoder := self._schema.encoders.get(name), Category):
            return Levels().read(cells, self._missing)
        (levels, found), positions = encoder.match(cells, self._missing), cells.distinct[1]
        names, codes[name] = levels[positions], found[positions]
        if -1 not in found:
            return names
        present = ~is_missing(levels)[positions]
        new = present & (codes[name] < 0)
        all_new = new.sum() == present.sum() and name not in self._seen
        if new.any() and all_new:
            given, trained = are_numbers(cells.texts(present)), encoder.matcher.are_numbers
            # Numbers in place of words, or words in place of numbers, are probably another column.
            swapped = len(given) == len(trained) == 1 and given != trained
            if swapped and (True in given or not encoder.pools):
                raise ValueError(
                    f"Column {name!r} has {names[new][0]!r:.60}, but the model was trained on "
                    f"levels such as {checks.quoted([*filter(None, encoder.levels)], 3)}."
                )
        # A pool's rare levels were met in training, and a few new ones are usual in any table.
        if (all_new and new.sum() > 20) if encoder.pools else (all_new or self._from_file):
            sentence = f"Column {name!r} has a level that the model has never met, in {{rows}}"
            self._notes.add(sentence, lines[new], names[new].tolist())
        return names

    def _note_if_all_missing(self, name: str, values: NDArray[Any], lines: Rows) -> None:
        encoder = self._schema.encoders.get(name)
        encoder = encoder.moment if isinstance(encoder, Date) else encoder
        if (values[0] is not None and values[0] == values[0]) or not is_missing(values).all():
            self._seen.add(name)
        elif encoder and name not in self._seen and not encoder.has_missing:
            self._notes.add(
                f"Column {name!r} was never missing in training, but is in {{rows}}", lines
            )


def _in_one_scale(
    numbers: Doubles, cells: Cells, unusual: Rows, percent: bool, known: Doubles | None
) -> Doubles:
    """Return numbers among which 40 and "40%" agree, where a percent sign was lost or added.

    Cells that are written unlike their column are rescaled if that brings more into its range.
    """
    if not percent and not len(unusual):
        return numbers
    unlike = np.full(len(numbers), percent)
    if len(unusual):
        distinct, positions = cells.take(unusual).distinct
        has_sign = np.array([type(cell) is str and "%" in cell for cell in distinct])
        unlike[unusual] ^= has_sign[positions]
    known = numbers[~unlike & np.isfinite(numbers)] if known is None and unlike.any() else known
    if known is None or not known.size or not unlike.any():
        return numbers
    middle, reach = (known.max() + known.min()) / 2, 0.6 * np.ptp(known)
    rescaled = np.where(unlike, numbers / 100 if percent else numbers * 100, numbers)
    fits = [(abs(each[unlike] - middle) <= reach).sum() for each in (numbers, rescaled)]
    return rescaled if fits[1] > fits[0] else numbers
