"""Running a saved model over a file, a batch of rows at a time."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import Doubles
from scarecrow.estimators.table.classifier import TableClassifier
from scarecrow.estimators.table.model import TableModel
from scarecrow.files.options import Options
from scarecrow.files.table import TableFile, open_table
from scarecrow.files.writing import Writer
from scarecrow.tabular.cells import is_missing, text_of
from scarecrow.tabular.frames import Frame, read_frame
from scarecrow.tabular.levels import Levels
from scarecrow.tabular.names import Finder, distinct_names
from scarecrow.tabular.notes import Notes
from scarecrow.tabular.reader import Reader
from scarecrow.tabular.schema import Field, Origin, Schema
from scarecrow.workflow.scores import Scores, outputs_of, score
from scarecrow.workflow.sheet import hints_of


def origin_of(schema: Schema) -> Origin:
    """Return a model's training file. One fitted from Python knows only its columns."""
    return schema.origin or Origin(None, list(schema.fields), schema.named)


@contextmanager
def _reading(
    schema: Schema, path: Path, options: Options, lenient: bool
) -> Iterator[tuple[TableFile, Reader]]:
    origin = origin_of(schema)
    headed = origin.has_header or origin.target is None
    with open_table(path, options, origin.names, headed, lenient) as table:
        yield table, Reader(schema, hints_of(table, options), table.notes, path.name)


def predict_file(model: TableModel, path: Path, options: Options, output: BinaryIO) -> list[str]:
    """Write a file's rows with their predictions, and return notes on how it was read."""
    with _reading(model.schema_, path, options, lenient=False) as (table, reader):
        writer, mark = None, "."
        for frame, texts in table.batches:
            outputs = outputs_of(model, reader.read(frame))
            if writer is None:  # not before the file has proved readable
                writer, mark = Writer(output, table.dialect), reader.conventions.decimal_mark()
                if table.header is not None:
                    added = distinct_names([*table.names, *_added_names(model)])
                    writer.write([[*table.header, *added[len(table.names) :]]])
            rows = zip(texts, _added_cells(model, outputs, mark), strict=True)
            writer.write([*cells, *added] for cells, added in rows)
    return [*table.notes]


def predict_record(model: TableModel, record: dict[str, Any]) -> tuple[Doubles, list[str]]:
    """Return the outputs for one row, written as in the training file, and notes on it."""
    schema, notes = model.schema_, Notes()
    columns = Reader(schema, schema.hints, notes).read(
        read_frame(record)._replace(lines=np.ones(1, int))
    )
    return outputs_of(model, columns), [*notes]


def _added_names(model: TableModel) -> list[str]:
    if isinstance(model, TableClassifier):
        return ["prediction", *(f"probability_{label}" for label in model.classes_.tolist())]
    count = len(model.baseline_)
    return ["prediction"] if count == 1 else [f"prediction_{each + 1}" for each in range(count)]


def _added_cells(model: TableModel, outputs: Doubles, mark: str) -> list[list[str]]:
    if isinstance(model, TableClassifier):
        labels = [*map(str, model.classes_.tolist())]
        return [
            [labels[best], *(f"{probability:.6f}".replace(".", mark) for probability in row)]
            for best, row in zip(outputs.argmax(axis=1).tolist(), outputs.tolist(), strict=True)
        ]
    # Ten digits, since a large offset may take up the first few.
    return [[f"{value:.10g}".replace(".", mark) for value in row] for row in outputs.tolist()]


def evaluate_file(
    model: TableModel, path: Path, options: Options, target: str | None
) -> tuple[Scores, list[str]]:
    """Return the scores on a file's rows, and notes on how it was read."""
    schema, classes = model.schema_, getattr(model, "classes_", None)
    if (target := target or origin_of(schema).target) is None:
        raise ValueError("This model does not know its target's name. Pass --target.")
    if classes is None and len(model.baseline_) > 1:
        raise ValueError("This model has several targets. Score it from Python.")
    labels = {} if classes is None else {text_of(label): label for label in classes.tolist()}
    parts = []
    with _reading(schema, path, options, lenient=True) as (table, reader):
        name, hints = _target_name(schema, table, target), hints_of(table, options)
        # The target is read like an input, and under the conventions that training showed.
        field = origin_of(schema).target_field or Field("number")
        of_target = dataclasses.replace(schema, fields={name: field}, encoders={}, origin=None)
        target_reader = Reader(of_target, hints, table.notes)
        for frame, _ in table.batches:
            cells = frame.columns[name]
            if labels:
                y = Levels([*labels]).read(cells, (*schema.hints.missing, *hints.missing))
            else:
                y = target_reader.read(Frame({name: cells}, True, frame.lines))[name]
            absent = is_missing(y)
            table.notes.add(f"Left out {{rows}} without {target!r}", frame.lines[absent])
            parts.append((outputs_of(model, reader.read(frame))[~absent], y[~absent]))
    outputs, y = map(np.concatenate, zip(*parts, strict=True))
    if not len(y):
        raise ValueError(f"No row of {path.name} has a value of {target!r}.")
    notes = [*table.notes]
    if labels:
        if new := [each for each in dict.fromkeys(y.tolist()) if each not in labels]:
            notes.append(
                f"The model has never met the class {checks.quoted(new, 5)}, and so misses it."
            )
        y = np.array([labels.get(each, each) for each in y.tolist()], object)
    return score(model, outputs, y), notes


def _target_name(schema: Schema, table: TableFile, target: str) -> str:
    """Return what a file calls the target."""
    origin, finder = origin_of(schema), Finder(table.names)
    by_position = not (origin.has_header and table.header)
    if by_position and target in origin.names and len(table.names) == len(origin.names):
        name = table.names[origin.names.index(target)]
    else:
        name = finder.require(target, "The target")
    inputs = [*schema.encoders]
    if by_position:
        names = origin.names if len(table.names) == len(origin.names) else inputs
        is_input = dict(zip(table.names, names, strict=False)).get(name) in inputs
    else:
        is_input = name in map(finder.get, inputs)
    if is_input:
        raise ValueError(f"{target!r} is one of the model's inputs, so is not its target.")
    return name
