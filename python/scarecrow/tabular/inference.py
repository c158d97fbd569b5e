"""Inferring a schema: what each column holds, and which columns are no inputs."""

import dataclasses
import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles, Rows
from scarecrow.tabular.cells import Cells, Frame, casefolded, is_missing, text_of
from scarecrow.tabular.conventions import Hints
from scarecrow.tabular.levels import Levels
from scarecrow.tabular.names import as_words
from scarecrow.tabular.notes import Notes
from scarecrow.tabular.numbers import shared_unit
from scarecrow.tabular.reader import Reader
from scarecrow.tabular.schema import MAX_COLUMNS, Columns, Field, Schema
from scarecrow.tabular.spellings import Spellings
from scarecrow.tabular.text import words_of

# Reasons for leaving a column out that a user may want to overrule.
IDENTIFIER, ROW_NUMBER, TARGET = GUESSES = "an identifier", "row numbers", "a copy of the target"
_SAMPLE_CELLS = 2000
_MAX_FAILURES = 0.1  # a stray word must not turn a column of numbers into levels
# Both match a name's words, in lower case and joined by spaces.
_IDENTIFIER = re.compile(
    r"(.* )?(id|uuid|key|index level \d+)( (number|no|nr|num))?|index|idx|unnamed \d+|level 0"
    r"|(row|serial|sr|sl|s) ?(number|no|num|names?)|row|serial"
)
_QUANTITY = re.compile(
    r"\b(year|yr|month|week|day|doy|hour|minute|second|time|timestep|t|date|period|quarter|step"
    r"|epoch|cycle|trial|age|dose|depth|distance|size|temperature|jahr|tag|année|jour|año|día)s?\b"
)


def read_training_table(
    frame: Frame, given: Mapping[str, str], hints: Hints, notes: Notes
) -> Columns:
    """Return a table's columns, each read as the `given` kind or else as what it seems to hold."""
    checks.integer("The number of columns", len(frame.columns), 1, MAX_COLUMNS)
    fields = {name: _field(cells, given.get(name), hints) for name, cells in frame.columns.items()}
    schema = Schema(fields, frame.named, hints)
    reader = Reader(schema, hints, notes)
    columns = reader.read(frame)
    return columns.under(dataclasses.replace(schema, fields=reader.fields))


def _field(cells: Cells, given: str | None, hints: Hints) -> Field:
    if given in ("ignored", "category", "date", "text"):
        return Field(given, "as asked" if given == "ignored" else "")
    dtype = cells.kind
    if not given and (cells.categorical or dtype in "bM"):
        return Field("date" if dtype == "M" else "category")
    if dtype == "m" or (
        dtype in "iuf" and not hints.date_format and not (abs(cells.values) > 1e7).any()
    ):
        return Field("number")
    words = {"", *casefolded(hints.missing)}
    for step in (len(cells) // _SAMPLE_CELLS + 1, 1):  # a mostly empty column needs all its rows
        some = cells.take(slice(None, None, step)).values
        picked = [cell for cell in some if text_of(cell).strip().casefold() not in words]
        if len(picked) > _SAMPLE_CELLS / 10:
            break
    picked = picked[:: len(picked) // _SAMPLE_CELLS + 1]
    sample = Cells(np.fromiter(picked, object, len(picked)))
    unit = shared_unit(texts := sample.texts(slice(None)))
    if given or not texts:
        return Field("number", unit=unit)
    numbers = Spellings(sample, "number", unit)
    is_number = _mostly_read(numbers) and not {*map(str.lower, texts)} & {"true", "false"}
    if not is_number or hints.date_format or len(texts[0]) in (8, 14):
        dates = Spellings(sample, "date", date_format=hints.date_format)
        # 20240403 is a number too, and so is a date only if all such cells are.
        if _mostly_read(dates) and not (is_number and (dates.failures & ~numbers.failures).any()):
            return Field("date")
    if is_number and not _are_codes(texts):
        return Field("number", unit=unit)
    return Field("text" if _is_free_text(cells, texts) else "category")


def _is_free_text(cells: Cells, sample: list[str]) -> bool:
    """Return whether cells have a few words each, of which many also turn up in other cells.

    If they repeat as levels do, they must be many sentences, such as oversampled reviews.
    """
    if all(text.isascii() and " " not in text for text in sample[:500]):
        return False
    documents = [set(words_of(text)) for text in dict.fromkeys(sample[:500])]
    counts = Counter(chain.from_iterable(documents))
    shared = sum(count for word, count in counts.items() if count > 1 and not word.isdigit())
    if (length := counts.total() / len(documents)) < 3 or shared < len(documents) / 2:
        return False
    are_sentences = length >= 7 and len(documents) > 100
    return are_sentences or _mostly_distinct(cells.distinct[1][~cells.empty()])


def _mostly_distinct(positions: Rows) -> bool:
    """Return whether cells, numbered by their values, repeat too seldom to be levels."""
    counts = np.bincount(positions)
    levels = np.count_nonzero(counts)
    # In a few rows, even a real category has a new level most of the time.
    mostly_rare = counts[counts >= 3].sum() < len(positions) / 3
    return bool(
        levels == len(positions) > 4 or (mostly_rare and levels > max(len(positions) / 2, 20))
    )


def _mostly_read(column: Spellings) -> bool:
    """Return whether the cells that cannot be read are exceptions, and not the column's nature."""
    values, failures = column.values(), column.failures.sum()
    read = values[~np.isnan(values)]
    words, numbers = len(set(column.cells.texts(column.failures))), len(np.unique(read))
    if not numbers or (failures and numbers <= 10 and failures >= 5 * words):  # 1, 2, "3 or more"
        return False
    # One failure is a large share of a short column, and "unknown" may be one of any column.
    few = failures <= _MAX_FAILURES * (failures + len(read))
    return bool(few or (words <= 3 and numbers > (2 if failures == 1 else 10)))


def _are_codes(texts: list[str]) -> bool:
    """Return whether digits such as "02134", or too many for float64, are names."""
    digits = [text for text in texts if re.fullmatch(r"[0-9]{1,99}", text)]
    padded = sum(len(text) > 2 and text[0] == "0" for text in digits)
    lengths = set(map(len, digits))
    # One leading zero may be a typing mistake, unless all have its length.
    if padded > max(1, len(texts) / 50) or (padded and len(lengths) == 1 and min(lengths) > 3):
        return True
    return len(set(map(float, digits))) < len(set(map(int, digits)))


def select_inputs(
    columns: Columns, frame: Frame, y: NDArray[Any], kept: Collection[object]
) -> Columns:
    """Return the columns without those that could only mislead, unless they are to be `kept`."""
    targets = [Cells(each) for each in y.reshape(len(y), -1).T]
    order = None if frame.labels is None else frame.labels.argsort(kind="stable")
    reasons = {}
    for name, values in columns.items():
        if name not in kept:
            kind, cells = columns.schema.kinds[name], frame.columns[name]
            why = _reason_to_ignore(name if frame.named else "", kind, values, cells, order)
            reasons[name] = why or (
                TARGET if any(_is_copy(values, each) for each in targets) else ""
            )
    if len(reasons) == len(columns) and all(reasons.values()):  # a table's only input stays
        counters = [name for name, why in reasons.items() if why == ROW_NUMBER]
        copies = [name for name, why in reasons.items() if why == TARGET]
        reasons |= dict.fromkeys(counters or copies, "")
    ignored = {name: Field("ignored", why) for name, why in reasons.items() if why}
    fields = columns.schema.fields | ignored
    return columns.under(dataclasses.replace(columns.schema, fields=fields))


def _reason_to_ignore(
    name: str, kind: str, values: NDArray[Any], cells: Cells, order: Rows | None
) -> str:
    if not (present := values[~is_missing(values)]).size:
        return "empty"
    if len(present) == len(values) and (values == values[0]).all():
        return "always the same"
    if kind == "category" and _mostly_distinct(Cells(present).distinct[1]):
        return IDENTIFIER
    if values.dtype.kind != "f" or not np.isfinite(present).all() or (present % 1).any():
        return ""
    words = as_words(name)
    mostly_distinct = len(np.unique(present)) > len(present) / 2
    # A name of dots and digits alone, such as readr's "...1", stands for none.
    if mostly_distinct and (_IDENTIFIER.fullmatch(words) or re.fullmatch(r"\.+\d+", name)):
        return IDENTIFIER
    if _QUANTITY.search(words) or 1500 <= present.min() <= present.max() <= 2200:
        return ""
    in_orders = [values] if order is None else [values, values[order]]
    counts_rows = any(_counts_rows(each[~np.isnan(each)]) for each in in_orders)
    return ROW_NUMBER if counts_rows or (cells.is_index and mostly_distinct) else ""


def _counts_rows(values: Doubles) -> bool:
    """Return whether whole numbers go up or down with the rows as a row number would."""
    if len(steps := np.diff(values)) < 9:
        return False
    if max((steps == 1).mean(), (steps == -1).mean()) > 0.98 and (abs(steps) != 1).sum() < 3:
        return True  # perhaps starting again, where tables were stacked
    # What filtering leaves of one: uneven steps, and a start that is a few of them from zero.
    filtered = (steps > 0).all() and steps.min() == 1 and steps.mean() < 10
    return bool(filtered and (steps.mean() < 1.5 or 0 <= values.min() < 5 * steps.mean()))


def _is_copy(values: NDArray[Any], target: Cells) -> bool:
    if len(values) <= 30 and len(target.distinct[0]) < 5:  # a few classes may match by chance
        return False
    if values.dtype.kind == "f" and target.values.dtype.kind in "biuf":
        theirs = target.values.astype(np.float64)  # the tolerance is for a copy in float32
        return all(np.allclose(values[:count], theirs[:count], 1e-7, 0) for count in (1, None))
    if values.dtype != object or len(levels := {*values.tolist()}) != len(target.distinct[0]):
        return False
    return bool((Levels([*levels]).read(target) == values).all())
