"""Running a saved model over a file, a batch of rows at a time."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles
from scarecrow.estimators.table.classifier import TableClassifier
from scarecrow.estimators.table.model import TableModel
from scarecrow.files.columns import ColumnReader, Columns, without_missing
from scarecrow.files.names import Finder, distinct_names
from scarecrow.files.options import Options
from scarecrow.files.table import Batch, TableFile, open_table
from scarecrow.files.writing import Writer
from scarecrow.tabular.cells import Cells, level_name
from scarecrow.tabular.columns import Category
from scarecrow.tabular.numbers import MARKS
from scarecrow.tabular.origin import Origin
from scarecrow.workflow.dataset import missing_mask
from scarecrow.workflow.scores import Scores, outputs_of, score


def origin_of(model: TableModel) -> Origin:
    """Return how a model's file was read. One fitted from Python knows only its columns."""
    columns, named = list(model.column_types_), model.encoding_.named
    return model.origin_ or Origin(None, columns, named, ",", {}, None, [])


class _Run:
    """A model beside an open file.

    Args:
        target: The column to read as well as the inputs, if any.
    """

    def __init__(
        self, model: TableModel, table: TableFile, options: Options, target: str | None
    ) -> None:
        self._model, self._options, origin = model, options, origin_of(model)
        self.table = table
        self._kinds = {
            name: kind for name, kind in model.column_types_.items() if kind != "ignored"
        }
        self._positions = _positions(table, origin, [*self._kinds])
        levels = model.encoding_.levels()
        if target is not None:
            if target not in self._positions:
                self._positions[target] = table.names.index(
                    Finder(table.names).require(target, "The target")
                )
            if any(self._positions[name] == self._positions[target] for name in self._kinds):
                raise ValueError(f"{target!r} is one of the model's inputs, so is not its target.")
            classes = getattr(model, "classes_", np.zeros(0))
            self._kinds[target] = "number" if classes.dtype.kind in "iuf" else "category"
            levels[target] = [*map(str, classes.tolist())]
        remembered = origin.conventions
        # Whoever separates with commas, and whoever does not, seldom share a decimal mark.
        if table.width > 1 and (table.dialect.separator == ",") != (origin.separator == ","):
            remembered = {name: each for name, each in remembered.items() if each not in MARKS}
        self.reader = ColumnReader(table, options, remembered, origin.date_format, levels)

    def read(self, batch: Batch) -> tuple[Columns, Doubles]:
        """Return a batch's columns, and the model's outputs for it."""
        texts = {
            name: without_missing(batch.column(self._positions[name]), self._options.missing)
            for name in self._kinds
        }
        columns = self.reader.read(texts, self._kinds, batch.lines)
        for name, column in self._model.encoding_.columns.items():
            if isinstance(column, Category) and not column.pools:
                new = (column.places_of(Cells(columns[name])) < 0) & ~missing_mask(columns[name])
                sentence = f"Column {name!r} has a level that the model has never met, in {{rows}}"
                self.table.notes.add(sentence, batch.lines[new], texts[name][new].tolist())
        unused = np.zeros(len(batch.lines))
        inputs = {name: columns.get(name, unused) for name in self._model.column_types_}
        return columns, outputs_of(self._model, inputs)


def _positions(table: TableFile, origin: Origin, needed: list[str]) -> dict[str, int]:
    """Return where the file has the columns that the model knows."""
    if origin.has_header and table.header is not None:
        finder, places = Finder(table.names), {name: at for at, name in enumerate(table.names)}
        found = {name: finder.get(name) for name in needed}
        if missing := [name for name in needed if found[name] is None]:
            hint = " If no row names the columns, pass --no-header." * (missing == needed)
            raise ValueError(
                f"{table.name} lacks {checks.quoted(missing)}, which the model needs.{hint}"
            )
        return {name: places[theirs] for name, theirs in found.items() if theirs}
    inputs = [name for name in origin.names if name != origin.target]
    for names in (origin.names, inputs):
        if table.width == len(names):
            return {name: position for position, name in enumerate(names)}
    raise ValueError(
        f"{table.name} has {checks.plural(table.width, 'column')}, which go by position "
        f"for want of names. The model needs {len(inputs)}"
        + (", or one more with the target." if origin.target else ".")
    )


@contextmanager
def _running(model: TableModel, path: Path, options: Options, target: str | None) -> Iterator[_Run]:
    origin = origin_of(model)
    options = dataclasses.replace(options, missing=(*origin.missing, *options.missing))
    headed = origin.has_header or origin.target is None
    with open_table(path, options, origin.names, headed) as table:
        yield _Run(model, table, options, target)


def predict_file(model: TableModel, path: Path, options: Options, output: BinaryIO) -> list[str]:
    """Write a file's rows with their predictions, and return notes on how it was read."""
    with _running(model, path, options, None) as run:
        table, writer, mark = run.table, None, "."
        for batch in table.batches():
            outputs = run.read(batch)[1]
            if writer is None:  # not before the file has proved readable
                writer, mark = Writer(output, table.dialect), run.reader.conventions.decimal_mark()
                if table.header is not None:
                    added = distinct_names([*table.names, *_added_names(model)])[table.width :]
                    writer.write([[*table.header, *added]])
            writer.write(np.hstack([batch.cells, _added_cells(model, outputs, mark)]).tolist())
    return [*table.notes]


def _added_names(model: TableModel) -> list[str]:
    if isinstance(model, TableClassifier):
        return ["prediction", *(f"probability_{label}" for label in model.classes_.tolist())]
    count = len(model.baseline_)
    return ["prediction"] if count == 1 else [f"prediction_{each + 1}" for each in range(count)]


def _added_cells(model: TableModel, outputs: Doubles, mark: str) -> NDArray[Any]:
    if isinstance(model, TableClassifier):
        labels = [*map(str, model.classes_.tolist())]
        rows = [
            [labels[best], *(f"{probability:.6f}".replace(".", mark) for probability in row)]
            for best, row in zip(outputs.argmax(axis=1).tolist(), outputs.tolist(), strict=True)
        ]
    else:
        # Ten digits, since a large offset may take up the first few.
        rows = [[f"{value:.10g}".replace(".", mark) for value in row] for row in outputs.tolist()]
    return np.array(rows, object)


def evaluate_file(
    model: TableModel, path: Path, options: Options, target: str | None
) -> tuple[Scores, list[str]]:
    """Return the scores on a file's rows, and notes on how it was read."""
    if (target := target or origin_of(model).target) is None:
        raise ValueError("This model does not know its target's name. Pass --target.")
    if not isinstance(model, TableClassifier) and len(model.baseline_) > 1:
        raise ValueError("This model has several targets. Score it from Python.")
    parts = []
    with _running(model, path, options, target) as run:
        for batch in run.table.batches(choosy=True):
            columns, outputs = run.read(batch)
            is_missing = missing_mask(columns[target])
            run.table.notes.add(f"Left out {{rows}} without {target!r}", batch.lines[is_missing])
            parts.append((outputs[~is_missing], columns[target][~is_missing]))
    outputs, y = map(np.concatenate, zip(*parts, strict=True))
    if not len(y):
        raise ValueError(f"No row of {path.name} has a value of {target!r}.")
    notes = [*run.table.notes]
    if isinstance(model, TableClassifier):
        known = {level_name(label): label for label in model.classes_.tolist()}
        names = [*map(level_name, y.tolist())]
        if new := [name for name in dict.fromkeys(names) if name not in known]:
            notes.append(
                f"The model has never met the class {checks.quoted(new, 5)}, and so misses it."
            )
        y = np.array([known.get(name, name) for name in names], object)
    return score(model, outputs, y), notes
