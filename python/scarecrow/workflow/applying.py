"""Running a saved model over a file, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from scarecrow.files.options import Options
from scarecrow.files.table import TableFile, open_table
from scarecrow.files.writing import Writer
from scarecrow.table_model.amounts import FittedRegressor
from scarecrow.table_model.classes import FittedClassifier
from scarecrow.table_model.fitted import Fitted
from scarecrow.table_model.losses import quantiles_of
from scarecrow.tabular.names import distinct_names
from scarecrow.tabular.notes import Notes
from scarecrow.tabular.reader import Reader
from scarecrow.tabular.schema import Columns, Origin, Schema
from scarecrow.workflow.sheet import hints_of


def origin_of(schema: Schema) -> Origin:
    """Return a model's training file. One fitted from Python knows only its columns."""
    return schema.origin or Origin(None, list(schema.fields), schema.named)


@contextmanager
def reading(
    schema: Schema, path: Path, options: Options, lenient: bool
) -> Iterator[tuple[TableFile, Reader]]:
    """Yield a file's table, and a reader of its inputs."""
    origin = origin_of(schema)
    expects_header = origin.has_header or origin.target is None
    with open_table(path, options, origin.names, expects_header, lenient) as table:
        yield table, Reader(schema, hints_of(table, options), table.notes, path.name)


def predict_file(
    model: Fitted,
    path: Path,
    options: Options,
    output: BinaryIO,
    level: float | None = None,
    explains: bool = False,
) -> list[str]:
    """Write a file's rows with their predictions, and return notes on how it was read.

    Args:
        level: Of an interval to add.
        explains: Whether to add each column's Shapley value.
    """
    with reading(model.schema_, path, options, lenient=False) as (table, reader):
        writer, mark = None, "."
        for frame, texts in table.batches:
            columns = reader.read(frame)
            names, added = zip(*_added_columns(model, columns, level, explains), strict=True)
            if writer is None:  # not before the file has proved readable
                writer, mark = Writer(output, table.dialect), reader.conventions.decimal_mark()
                if table.header is not None:
                    distinct = distinct_names([*table.names, *names])
                    writer.write([name] for name in (*table.header, *distinct[len(table.names) :]))
            # Ten digits, since a large offset may take up the first few.
            pattern = "%.6f" if isinstance(model, FittedClassifier) else "%.10g"
            writer.write([*texts, *(_written(each, pattern, mark) for each in added)])
    return [*table.notes]


def read_record(schema: Schema, record: dict[str, Any]) -> tuple[Columns, list[str]]:
    """Return the values of one row, written as in the training file, and notes on it."""
    from scarecrow.tabular.frames import read_frame

    notes = Notes()
    frame = read_frame(record)._replace(lines=np.ones(1, int))
    columns = Reader(schema, schema.hints, notes).read(frame)
    return columns, [*notes]


def _added_columns(
    model: Fitted, columns: Columns, level: float | None, explains: bool
) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield the name and the values of each."""
    outputs = model.outputs_of(columns)
    if isinstance(model, FittedRegressor):
        suffixes = [
            f"_{each:g}" for each in quantiles_of(model.loss_) or range(1, outputs.shape[1] + 1)
        ]
        suffixes = suffixes if len(suffixes) > 1 else [""]
        chosen = {suffix: np.full(len(outputs), number) for number, suffix in enumerate(suffixes)}
        yield from zip((f"prediction{suffix}" for suffix in suffixes), outputs.T, strict=True)
        if level is not None:
            intervals = model.intervals_of(columns, level).transpose(1, 2, 0)
            for suffix, ends in zip(suffixes, intervals, strict=True):
                yield from zip((f"lower{suffix}", f"upper{suffix}"), ends, strict=True)
    else:
        assert isinstance(model, FittedClassifier)
        if level is not None:
            raise ValueError(
                "--interval is for numbers. This model gives each class's probability."
            )
        labels = np.array([*map(str, model.classes_.tolist())], object)
        chosen = {"": outputs.argmax(axis=1)}
        yield "prediction", labels[chosen[""]]
        yield from zip((f"probability_{label}" for label in labels), outputs.T, strict=True)
    if explains:
        found, rows = model.explanation_of(columns), np.arange(len(outputs))
        for suffix, output in chosen.items():
            yield f"base{suffix}", found.base_values[rows, output]
            for position, name in enumerate(found.feature_names):
                if name in model.schema_.encoders:
                    yield f"effect{suffix}_{name}", found.values[rows, position, output]


def _written(values: NDArray[Any], pattern: str, mark: str) -> list[str]:
    cells: list[Any] = values.tolist()
    if values.dtype == object:
        return cells
    return ((pattern + " ") * len(cells) % tuple(cells)).replace(".", mark).split()
