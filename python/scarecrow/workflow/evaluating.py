"""Scoring a saved model on a file, a batch of rows at a time."""

import dataclasses
from pathlib import Path

import numpy as np

from scarecrow._base import checks
from scarecrow.files.options import Options
from scarecrow.files.table import TableFile
from scarecrow.table_model.amounts import FittedRegressor, exposures_of
from scarecrow.table_model.fitted import Fitted
from scarecrow.table_model.losses import quantiles_of
from scarecrow.tabular.cells import Frame, is_missing, text_of
from scarecrow.tabular.levels import Levels
from scarecrow.tabular.names import Finder
from scarecrow.tabular.reader import Reader
from scarecrow.tabular.schema import Field, Schema
from scarecrow.workflow.applying import origin_of, reading
from scarecrow.workflow.scores import Scores, score
from scarecrow.workflow.sheet import hints_of


def evaluate_file(
    model: Fitted, path: Path, options: Options, target: str | None
) -> tuple[Scores, list[str]]:
    """Return the scores on a file's rows, and notes on how it was read."""
    schema, classes = model.schema_, getattr(model, "classes_", None)
    if (target := target or origin_of(schema).target) is None:
        raise ValueError("This model does not know its target's name. Pass --target.")
    are_quantiles = isinstance(model, FittedRegressor) and len(quantiles_of(model.loss_)) > 1
    if classes is None and len(model.baseline_) > 1 and not are_quantiles:
        raise ValueError("This model has several targets. Score it from Python.")
    labels = {} if classes is None else {text_of(label): label for label in classes.tolist()}
    parts = []
    with reading(schema, path, options, lenient=True) as (table, reader):
        name, hints = _target_name(schema, table, target), hints_of(table, options)
        # The target is read like an input, and under the conventions that training showed.
        field = origin_of(schema).target_field or Field("number")
        of_target = dataclasses.replace(
            schema, fields={name: field}, encoders={}, origin=None, exposure=None
        )
        target_reader = Reader(of_target, hints, table.notes)
        for frame, _ in table.batches:
            cells = frame.columns[name]
            if labels:
                y = Levels([*labels]).read(cells, (*schema.hints.missing, *hints.missing))
            else:
                y = target_reader.read(Frame({name: cells}, True, frame.lines))[name]
            absent = is_missing(y)
            table.notes.add(f"Left out {{rows}} without {target!r}", frame.lines[absent])
            columns = reader.read(frame)
            found = model.outputs_of(columns), y, exposures_of(columns, None)
            parts.append([each[~absent] for each in found])
    outputs, y, exposures = map(np.concatenate, zip(*parts, strict=True))
    if not len(y):
        raise ValueError(f"No row of {path.name} has a value of {target!r}.")
    notes = [*table.notes]
    if labels:
        if new := [each for each in dict.fromkeys(y.tolist()) if each not in labels]:
            notes.append(
                f"The model has never met the class {checks.quoted(new, 5)}, and so misses it."
            )
        y = np.array([labels.get(each, each) for each in y.tolist()], object)
    return score(model, outputs, y, exposures), notes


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
