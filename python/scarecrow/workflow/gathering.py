"""All the rows of a file or of a folder of files, or a uniform sample if they are too many."""

from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles
from scarecrow.files.options import MAX_CELLS, Options
from scarecrow.files.table import TABLES, Batch, TableFile, open_table
from scarecrow.tabular.cells import Cells, Frame
from scarecrow.tabular.names import Finder
from scarecrow.tabular.notes import Notes

_HIVE_MISSING = "__HIVE_DEFAULT_PARTITION__"
_SLACK = 1.2  # how far past the limit the rows may grow before some are dropped


def files_in(folder: Path) -> list[Path]:
    """Return the tables in a folder and below, but not hidden ones, nor the likes of _SUCCESS."""
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file()
        and path.suffix.lower() in (*TABLES, ".data")
        and not any(part.startswith((".", "_", "~$")) for part in path.relative_to(folder).parts)
    )
    if not paths:
        raise ValueError(f"{folder} has no file of CSV, TSV, ARFF, xlsx, Parquet or JSON.")
    kinds = {path.name.lower().removesuffix(".gz").rpartition(".")[2]: path for path in paths}
    if len(kinds) > 1:
        names = [path.name for path in kinds.values()]
        raise ValueError(
            f"{folder} has files of several kinds, such as {checks.quoted(names, 2)}. "
            "Move those that are not data."
        )
    return paths


def gather(path: Path, options: Options, known: Collection[str]) -> tuple[TableFile, Frame]:
    """Return a file, or a folder's first file with notes on them all; and the rows."""
    sample = _Sample()
    if path.is_dir():
        table = _sample_folder(path, options, known, sample)
    else:
        with open_table(path, options, known) as table:
            for frame, _ in table.batches:
                sample.add(frame)
    frame = sample.whole()
    if len(frame.lines) < sample.seen:
        table.notes.remark(
            f"Took a uniform sample of {len(frame.lines):,} of the {sample.seen:,} rows, since the "
            f"limit for training is {MAX_CELLS:,} cells."
        )
    return table, frame


def _sample_folder(
    folder: Path, options: Options, known: Collection[str], sample: "_Sample"
) -> TableFile:
    """Add every file's rows to the sample. Return the first file, with notes on them all."""
    first = None
    for path in files_in(folder):
        place = path.relative_to(folder)
        try:
            with open_table(path, options, known) as file:
                table = _with_partitions(file, place)
                first = first or table._replace(notes=Notes(table.notes.unit))
                names, start = _matched(first, table, path), first.notes.begin_file(str(place))
                for frame, _ in table.batches:
                    columns = {ours: frame.columns[theirs] for ours, theirs in names.items()}
                    sample.add(Frame(columns, frame.named, frame.lines + start))
        except ValueError as error:
            # A message may name only a line, or a file whose name is the same in every partition.
            raise error if str(place) in str(error) else ValueError(f"{place}: {error}") from None
        first.notes.add_those_of(table.notes, str(place))
    assert first
    return first


def _with_partitions(table: TableFile, place: Path) -> TableFile:
    """Add a column for each folder such as year=2024, which is how Hive partitions a table."""
    pairs = (map(unquote, part.split("=", 1)) for part in place.parts[:-1] if "=" in part)
    added = {
        name: "" if value == _HIVE_MISSING else value
        for name, value in pairs
        if name not in table.names
    }

    def extended(batch: Batch) -> Batch:
        frame, rows = batch.frame, len(batch.frame.lines)
        constant = {name: Cells(np.full(rows, value, object)) for name, value in added.items()}
        return batch._replace(frame=frame._replace(columns=frame.columns | constant))

    return table._replace(
        header=table.header and [*table.header, *added],
        names=[*table.names, *added],
        batches=map(extended, table.batches),
    )


def _matched(first: TableFile, table: TableFile, path: Path) -> dict[str, str]:
    """Return what a file calls each of the first file's columns."""
    finder = Finder(table.names)
    found = {name: theirs for name in first.names if (theirs := finder.get(name)) is not None}
    lacking = [name for name in first.names if name not in found]
    if odd := lacking or sorted({*table.names} - {*found.values()}):
        raise ValueError(
            f"Only one of {path.name} and the folder's first file has the column "
            f"{checks.quoted(odd, 3)}."
        )
    if table.dialect.separator != first.dialect.separator:
        raise ValueError(f"{path.name} has another separator than the folder's first file.")
    return found


class _Sample:
    """Gives each row a random key, and keeps those with the lowest, in their order."""

    def __init__(self) -> None:
        self.seen, self._threshold = 0, 1.0
        self._parts: list[tuple[Frame, Doubles]] = []
        self._random, self._kept = np.random.default_rng(0), 0

    def add(self, frame: Frame) -> None:
        self.seen += len(frame.lines)
        self._limit = max(MAX_CELLS // len(frame.columns), 1)
        self._keep(frame, self._random.random(len(frame.lines)))
        if self._kept > _SLACK * self._limit:
            self._shrink()

    def whole(self) -> Frame:
        if self._kept > self._limit:
            self._shrink()
        return Frame.joined([frame for frame, _ in self._parts])

    def _keep(self, frame: Frame, keys: Doubles) -> None:
        if len(rows := np.flatnonzero(keys < self._threshold)):
            self._parts.append((frame if len(rows) == len(keys) else frame.take(rows), keys[rows]))
            self._kept += len(rows)

    def _shrink(self) -> None:
        keys = np.concatenate([keys for _, keys in self._parts])
        self._threshold = np.partition(keys, self._limit)[self._limit]
        parts, self._parts, self._kept = self._parts[::-1], [], 0
        while parts:  # one at a time, so that the old and the new are never both whole
            self._keep(*parts.pop())
