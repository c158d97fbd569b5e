"""Writing CSV that a spreadsheet cannot mistake for formulas."""

import codecs
import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from scarecrow.files.records import Dialect
from scarecrow.tabular.levels import FORMULA_STARTS
from scarecrow.tabular.numbers import number_readings

# Finds, in cells joined by NULs, any that starts like a formula and is no plain number.
_SIGNED_TEXT = re.compile(rf"\0\s*(?!-\d+(?:[.,]\d+)?\0)[{re.escape(''.join(FORMULA_STARTS))}]")


def guarded(cell: str) -> str:
    """Return a cell with an apostrophe before it, if it would be run. A number stays a number."""
    text = cell.strip()
    if text.startswith(FORMULA_STARTS) and text.strip("+-") and text != "-inf":
        return "'" + cell if all(map(math.isnan, number_readings(text))) else cell
    return cell


def _guarded_column(cells: Sequence[str]) -> Iterable[str]:
    return map(guarded, cells) if _SIGNED_TEXT.search("\0".join(["", *cells, ""])) else cells


class Writer:
    """Writes rows of text in a dialect."""

    def __init__(self, file: BinaryIO, dialect: Dialect) -> None:
        self._separator, self._newline, self._encoding, has_bom = dialect
        self._text = codecs.getwriter(self._encoding)(file)
        if has_bom:
            self._text.write("\ufeff")

    def write(self, columns: Iterable[Any]) -> None:
        """Add some rows, given as columns of text: sequences, or Arrow's arrays."""
        try:
            self._text.write(self._lines([*columns]))
        except UnicodeEncodeError as error:
            raise ValueError(
                f"{error.object[error.start]!r} cannot be written in {self._encoding}, which is "
                "the input's encoding. Save the input as UTF-8."
            ) from None

    def _lines(self, columns: list[Any]) -> str:
        if hasattr(columns[0], "to_pylist"):
            from scarecrow.files.blocks import plain_lines

            if lines := plain_lines(columns, self._separator):
                return lines.replace("\n", self._newline)
        listed = (each.to_pylist() if hasattr(each, "to_pylist") else each for each in columns)
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._separator, lineterminator=self._newline)
        writer.writerows(zip(*map(_guarded_column, listed), strict=True))
        return text.getvalue()
