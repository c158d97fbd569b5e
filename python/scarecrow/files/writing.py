"""Writing CSV that a spreadsheet cannot mistake for formulas."""

import codecs
import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import BinaryIO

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

    def write(self, columns: Iterable[Sequence[str]]) -> None:
        """Add some rows, given as columns."""
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._separator, lineterminator=self._newline)
        writer.writerows(zip(*map(_guarded_column, columns), strict=True))
        try:
            self._text.write(text.getvalue())
        except UnicodeEncodeError as error:
            raise ValueError(
                f"{error.object[error.start]!r} cannot be written in {self._encoding}, which is "
                "the input's encoding. Save the input as UTF-8."
            ) from None
