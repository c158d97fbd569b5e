"""A whole file in memory, with each column read as numbers, dates or categories."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scarecrow._base.arrays import Rows
from scarecrow.files.columns import ColumnReader, Columns, kind_of, without_missing
from scarecrow.files.names import Finder
from scarecrow.files.notes import Notes
from scarecrow.files.options import MAX_CELLS, Options
from scarecrow.files.table import Batch, TableFile, open_table
from scarecrow.tabular.origin import Origin


@dataclass(frozen=True)
class Sheet:
    """A file's table.

    Attributes:
        labels: Each column's name as the file has it, which may be blank.
        texts: Every column's cells.
        values: Those of the columns that the user has not asked to ignore.
        kinds: Every column's.
        given: The columns whose kind the user chose.
        lines: Where each row is in the file.
    """

    name: str
    labels: dict[str, str]
    texts: Columns
    values: Columns
    kinds: dict[str, str]
    given: frozenset[str]
    lines: Rows
    notes: Notes
    origin: Origin

    def example(self, name: str) -> str:
        """Return a column's first cell that is not empty, for a message."""
        return str(next(filter(None, self.texts[name]), ""))[:60]


def read_sheet(
    path: Path,
    options: Options,
    known: Collection[str] = (),
    types: Sequence[tuple[str, str, str]] = (),
) -> Sheet:
    """Read a file.

    Args:
        known: Names that help to find the header.
        types: A column, its kind or "" to guess, and the option that said so. The last counts.
    """
    with open_table(path, options, known) as table:
        finder = Finder(table.names)
        given = {finder.require(name, option): kind for name, kind, option in types}
        given = {name: kind for name, kind in given.items() if kind}
        batch = _whole(table)
    labels, texts = dict(zip(table.names, table.labels, strict=True)), {}
    for position, name in enumerate(table.names):
        cells = batch.column(position)
        # Separators at the ends of lines make columns that nobody meant.
        if labels[name] or any(cell.strip(",;") for cell in cells.tolist()):
            texts[name] = without_missing(cells, options.missing)
    kinds = {name: given.get(name) or kind_of(texts[name], options.date_format) for name in texts}
    reader = ColumnReader(table, options, {}, None, {})
    wanted = {name: cells for name, cells in texts.items() if kinds[name] != "ignored"}
    values = reader.read(wanted, kinds, batch.lines)
    origin = Origin(
        None,
        table.names[: table.names.index([*texts][-1]) + 1],
        table.header is not None,
        table.dialect.separator,
        reader.conventions.settled,
        options.date_format,
        list(options.missing),
    )
    sheet = Sheet(
        table.name, labels, texts, values, kinds, frozenset(given), batch.lines, table.notes, origin
    )
    for name in given.keys() & values.keys():
        if given[name] != "category" and np.isnan(values[name]).all():
            remedy = " Pass --date-format, such as '%d/%m/%Y'." * (given[name] == "date")
            raise ValueError(
                f"Column {name!r} has no {given[name]}s. It has {sheet.example(name)!r}.{remedy}"
            )
    return sheet


def _whole(table: TableFile) -> Batch:
    batches, cells = [], 0
    for batch in table.batches(choosy=True):
        batches.append(batch)
        if (cells := cells + batch.cells.size) > MAX_CELLS:
            raise ValueError(
                f"{table.name} has more than {MAX_CELLS:,} cells, the limit for training. "
                "Take fewer rows, or use scarecrow.estimators from Python."
            )
    return Batch(*map(np.concatenate, zip(*batches, strict=True)))
