"""Running a saved model over a file, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from scarecrow._base.arrays import Doubles
from scarecrow.files.options import Options
from scarecrow.files.table import TableFile, open_table
from scarecrow.files.writing import Writer
from scarecrow.table_model.classes import FittedClassifier
from scarecrow.table_model.fitted import Fitted
from scarecrow.tabular.names import distinct_names
from scarecrow.tabular.notes import Notes
from scarecrow.tabular.reader import Reader
from scarecrow.tabular.schema import Origin, Schema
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
    headed = origin.has_header or origin.target is None
    with open_table(path, options, origin.names, headed, lenient) as table:
        yield table, Reader(schema, hints_of(table, options), table.notes, path.name)


def predict_file(model: Fitted, path: Path, options: Options, output: BinaryIO) -> list[str]:
    """Write a file's rows with their predictions, and return notes on how it was read."""
    with reading(model.schema_, path, options, lenient=False) as (table, reader):
        writer, mark = None, "."
        for frame, texts in table.batches:
            outputs = model.outputs_of(reader.read(frame))
            if writer is None:  # not before the file has proved readable
                writer, mark = Writer(output, table.dialect), reader.conventions.decimal_mark()
                if table.header is not None:
                    added = distinct_names([*table.names, *_added_names(model)])
                    writer.write([name] for name in (*table.header, *added[len(table.names) :]))
            writer.write([*texts, *_added_columns(model, outputs, mark)])
    return [*table.notes]


def predict_record(model: Fitted, record: dict[str, Any]) -> tuple[Doubles, list[str]]:
    """Return the outputs for one row, written as in the training file, and notes on it."""
    from scarecrow.tabular.frames import read_frame

    schema, notes = model.schema_, Notes()
    columns = Reader(schema, schema.hints, notes).read(
        read_frame(record)._replace(lines=np.ones(1, int))
    )
    return model.outputs_of(columns), [*notes]


def _added_names(model: Fitted) -> list[str]:
    if isinstance(model, FittedClassifier):
        return ["prediction", *(f"probability_{label}" for label in model.classes_.tolist())]
    count = len(model.baseline_)
    return ["prediction"] if count == 1 else [f"prediction_{each + 1}" for each in range(count)]


def _added_columns(model: Fitted, outputs: Doubles, mark: str) -> list[list[str]]:
    def written(pattern: str) -> list[list[str]]:
        return [
            ((pattern + " ") * len(each) % tuple(each)).replace(".", mark).split()
            for each in outputs.T.tolist()
        ]

    if not isinstance(model, FittedClassifier):
        return written("%.10g")  # ten digits, since a large offset may take up the first few
    labels = np.array([*map(str, model.classes_.tolist())], object)
    return [labels[outputs.argmax(axis=1)].tolist(), *written("%.6f")]
