"""Writing CSV that a spreadsheet cannot mistake for formulas."""

import codecs
import csv
import math
from collections.abc import Iterable
from typing import BinaryIO

from scarecrow.files.records import Dialect
from scarecrow.tabular.levels import FORMULA_STARTS
from scarecrow.tabular.numbers import number_readings


def guarded(cell: str) -> str:
    """Return a cell with an apostrophe before it, if it would be run. A number stays a number."""
    text = cell.strip()
    if text.startswith(FORMULA_STARTS) and text.strip("+-") and text != "-inf":
        return "'" + cell if all(map(math.isnan, number_readings(text))) else cell
    return cell


class Writer:
    """Writes rows of text in a dialect."""

    def __init__(self, file: BinaryIO, dialect: Dialect) -> None:
        text = codecs.getwriter(dialect.encoding)(file)
        if dialect.has_bom:
            text.write("\ufeff")
        self._encoding = dialect.encoding
        self._writer = csv.writer(text, delimiter=dialect.separator, lineterminator=dialect.newline)

    def write(self, rows: Iterable[Iterable[str]]) -> None:
        """Add some rows."""
        try:
            self._writer.writerows(map(guarded, row) for row in rows)
        except UnicodeEncodeError as error:
            raise ValueError(
                f"{error.object[error.start]!r} cannot be written in {self._encoding}, which is "
                "the input's encoding. Save the input as UTF-8."
            ) from None
