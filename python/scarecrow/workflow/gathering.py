"""All the rows of a file or of a folder of files, or a uniform sample if they are too many."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles
from scarecrow.files.options import MAX_CELLS, Options
from scarecrow.files.table import TABLES, TableFile, open_table
from scarecrow.tabular.cells import Cells, Frame
from scarecrow.tabular.names import Finder
from scarecrow.tabular.notes import Notes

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
    """Return the first file, with notes on them all, and the rows."""
    sample, first, notes = _Sample(), None, Notes()
    for each in files_in(path) if path.is_dir() else [path]:
        with open_table(each, options, known) as table:
            # A folder such as year=2024 gives its files a column, as Hive's partitions do.
            keys = dict(
                part.split("=", 1) for part in each.relative_to(path).parts[:-1] if "=" in part
            )
            table = table._replace(
                names=[*table.names, *(key for key in keys if key not in table.names)]
            )
            if first is None:
                first, notes = table, Notes(table.notes.unit) if path.is_dir() else table.notes
            names = _matched(first, table, each)
            if path.is_dir():
                start = notes.begin_file(str(each.relative_to(path)))
            for frame, _ in table.batches:
                cells = {
                    key: Cells(np.full(len(frame.lines), value, object))
                    for key, value in keys.items()
                } | frame.columns
                lines = frame.lines + (start if path.is_dir() else 0)
                sample.add(
                    Frame(
                        {ours: cells[theirs] for ours, theirs in names.items()}, frame.named, lines
                    )
                )
        if path.is_dir():
            notes.add_those_of(table.notes, str(each.relative_to(path)))
    assert first
    frame = sample.whole()
    if len(frame.lines) < sample.seen:
        notes.remark(
            f"Took a uniform sample of {len(frame.lines):,} of the {sample.seen:,} rows, since the "
            f"limit for training is {MAX_CELLS:,} cells."
        )
    header = first.header and [*first.header, *first.names[len(first.header) :]]
    return first._replace(header=header, notes=notes), frame


def _matched(first: TableFile, table: TableFile, path: Path) -> dict[str, str]:
    """Return what a file calls each of the first file's columns."""
    finder = Finder(table.names)
    found = {name: theirs for name in first.names if (theirs := finder.get(name)) is not None}
    if odd := [name for name in first.names if name not in found] or sorted(
        {*table.names} - {*found.values()}
    ):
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
        self.seen, self._limit = (
            self.seen + len(frame.lines),
            max(MAX_CELLS // len(frame.columns), 1),
        )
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
