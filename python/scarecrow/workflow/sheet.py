"""A whole file in memory, with each column read as numbers, dates or categories."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from scarecrow.files.options import MAX_TITLE_ROWS, Options
from scarecrow.files.table import TableFile
from scarecrow.tabular.cells import Frame, text_of
from scarecrow.tabular.conventions import Hints
from scarecrow.tabular.inference import read_training_table
from scarecrow.tabular.names import tidy
from scarecrow.tabular.notes import Notes
from scarecrow.tabular.schema import Columns, Origin
from scarecrow.workflow.gathering import gather
from scarecrow.workflow.roles import Roles


class Sheet(NamedTuple):
    """A file's table.

    Attributes:
        frame: Every column's cells, as the file has them.
        values: What was read from those that the user has not asked to ignore.
        given: The columns whose kind the user chose.
        unnamed: The columns whose name in the header is blank.
    """

    name: str
    frame: Frame
    values: Columns
    given: frozenset[str]
    unnamed: frozenset[str]
    notes: Notes

    @property
    def kinds(self) -> dict[str, str]:
        """Every column's."""
        return self.values.schema.kinds

    @property
    def origin(self) -> Origin:
        """The file's names and header."""
        assert self.values.schema.origin
        return self.values.schema.origin

    def example(self, name: str) -> str:
        """Return a column's first cell that is not empty, for a message."""
        return next(filter(None, self.frame.columns[name].texts(slice(1000))), "")[:60]


def hints_of(table: TableFile, options: Options) -> Hints:
    """Return what helps to read a file's cells."""
    return Hints(table.dialect.separator, options.decimal, options.date_format, options.missing)


def read_sheet(
    path: Path, options: Options, known: Collection[str] = (), roles: Roles | None = None
) -> Sheet:
    """Read a file, or a folder of them.

    Args:
        known: Names that help to find the header.
        roles: Without them, the kind of every column is inferred.
    """
    table, frame = gather(path, options, known)
    if len(table.names) == 1:
        raise ValueError(
            f"{path.name} has only one column. Columns need a separator between them, and the "
            f"limit on rows above the header is {MAX_TITLE_ROWS}."
        )
    given = roles.resolved(table.names).kinds() if roles else {}
    labels = dict(zip(table.names, map(tidy, table.header or [""] * len(table.names)), strict=True))
    # Separators at the ends of lines make columns that nobody meant.
    meant = {
        name: cells
        for name, cells in frame.columns.items()
        if labels[name] or any(text_of(cell).strip(",;") for cell in cells.distinct[0])
    }
    frame = frame._replace(columns=meant, named=True)
    values = read_training_table(frame, given, hints_of(table, options), table.notes)
    origin = Origin(None, table.names[: table.names.index([*meant][-1]) + 1], bool(table.header))
    values.schema = dataclasses.replace(values.schema, origin=origin)
    unnamed = frozenset(name for name in meant if table.header and not labels[name])
    return Sheet(path.name, frame, values, frozenset(given), unnamed, table.notes)
