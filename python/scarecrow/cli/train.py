"""The `train` command."""

import json
import math
import sys
from pathlib import Path
from time import monotonic
from typing import Annotated, Any, Literal

from typer import Argument, Option

from scarecrow._base import atomic, checks
from scarecrow.cli.arguments import (
    DateFormat,
    Decimal,
    Encoding,
    Header,
    Json,
    Missing,
    Sheet,
    check_paths,
)
from scarecrow.cli.printing import say, say_all, say_scores, say_table
from scarecrow.files.options import Options

_CORRECTING, _TRAINING = "Correcting a guess", "Training"
_REPORT_SHARE = 0.25  # of the time limit


def _correction(text: str, metavar: str = "COLUMN", *names: str) -> object:
    return Option(*names, help=text, metavar=metavar, rich_help_panel=_CORRECTING)


def train(
    data: Annotated[
        Path,
        Argument(
            help="CSV, TSV, ARFF, xlsx, Parquet or JSON, or a folder of one kind.",
            show_default=False,
        ),
    ],
    target: Annotated[
        str, Option(help="What to predict: a name, or a position from 1.", metavar="COLUMN")
    ],
    output: Annotated[Path, Option("--output", "-o", help="Where to save the model.")],
    report: Annotated[Path | None, Option(help="Also write a page of scores and plots.")] = None,
    as_json: Json = False,
    task: Annotated[
        Literal["classification", "regression"] | None,
        _correction("classification or regression.", "TASK"),
    ] = None,
    drop: Annotated[list[str] | None, _correction("Leave it out. Repeat for more.")] = None,
    types: Annotated[
        list[str] | None,
        _correction("number, category, date, text or ignored.", "NAME=KIND", "--type"),
    ] = None,
    group: Annotated[
        str | None, _correction("Keep each customer, say, on one side of every split.")
    ] = None,
    time: Annotated[
        str | None, _correction("Learn from the past, and score on the future.")
    ] = None,
    keep_outliers: Annotated[
        bool,
        Option("--keep-outliers", help="Wild targets are real.", rich_help_panel=_CORRECTING),
    ] = False,
    loss: Annotated[
        str | None,
        Option(
            help="For numbers: squared_error, absolute_error, poisson, gamma, tweedie, or with "
            "settings tweedie:1.3 or quantile:0.1,0.9.",
            metavar="NAME",
            rich_help_panel=_TRAINING,
        ),
    ] = None,
    exposure: Annotated[
        str | None,
        Option(
            help="What the target is in proportion to, such as years insured.",
            metavar="COLUMN",
            rich_help_panel=_TRAINING,
        ),
    ] = None,
    effort: Annotated[
        Literal["low", "medium", "high"],
        Option(help="More is slower and better.", rich_help_panel=_TRAINING),
    ] = "medium",
    time_limit: Annotated[
        float | None,
        Option(
            help="For training and the report together.",
            metavar="SECONDS",
            rich_help_panel=_TRAINING,
        ),
    ] = None,
    refit: Annotated[
        bool | None,
        Option(
            "--refit/--no-refit",
            help="After scoring, train again on all the rows. The default with --time.",
            show_default=False,
            rich_help_panel=_TRAINING,
        ),
    ] = None,
    distill: Annotated[
        bool,
        Option(
            "--distill",
            help="Save one small network that imitates the ensemble.",
            rich_help_panel=_TRAINING,
        ),
    ] = False,
    seed: Annotated[
        int,
        Option(
            min=0,
            max=2**32 - 1,
            metavar="NUMBER",
            help="For the split and the networks.",
            rich_help_panel=_TRAINING,
        ),
    ] = 0,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    date_format: DateFormat = None,
    missing: Missing = None,
    header: Header = None,
    sheet: Sheet = None,
) -> None:
    """Train a model on a table, score it on rows that it has not seen, and save it."""
    options = Options(encoding, decimal, date_format, tuple(missing or ()), header, sheet)
    if time_limit is not None:
        checks.real("--time-limit", time_limit, above=0)
    import numpy as np

    from scarecrow.files.table import TABLES
    from scarecrow.table_model.losses import table_loss
    from scarecrow.workflow import describing, training
    from scarecrow.workflow.dataset import make_dataset
    from scarecrow.workflow.gathering import files_in
    from scarecrow.workflow.holdout import divide
    from scarecrow.workflow.roles import Roles
    from scarecrow.workflow.sheet import read_sheet

    check_paths(files_in(data) if data.is_dir() else [data], [output, report])
    for path in filter(None, (output, report)):
        if path.suffix.lower() in TABLES:
            raise ValueError(
                f"{path.name} is a name for a table. Use .safetensors for the model, and "
                ".html for a report."
            )
    if report:
        from scarecrow.workflow.report import report as write_report

    if loss or exposure:
        if task == "classification":
            raise ValueError("--loss and --exposure are for numbers, not for classes.")
        task = "regression"
    table_loss(loss or "squared_error")
    kinds = tuple(map(_name_and_kind, types or ()))
    roles = Roles(target, task, kinds, tuple(drop or ()), group, time, exposure)
    is_position = target.isdecimal() and len(target) < 4
    dataset = make_dataset(read_sheet(data, options, [] if is_position else [target], roles), roles)
    if not keep_outliers:
        training.refuse_outliers(dataset, "pass --keep-outliers")
    holdout, stream = divide(dataset, seed), sys.stderr if as_json else sys.stdout
    say(describing.task_sentence(dataset), stream)
    say_table([("column", "read as", ""), *describing.column_table(dataset)], "<<<", stream)
    say_all(dataset.notes, "Note", stream)

    # A model for the future must not lack the latest rows, which it was scored on.
    refit = time is not None if refit is None else refit
    deadline = monotonic() + (time_limit or math.inf)
    seconds = time_limit and time_limit * (1 - _REPORT_SHARE * bool(report)) / (1 + refit)
    settings: dict[str, Any] = {"effort": effort, "time_limit": seconds, "random_state": seed}
    settings |= {"loss": loss} if loss else {}
    say(f"Training on {len(holdout.training):,} rows...", stream)
    model = training.fit(dataset, holdout.training, distill, **settings)
    outcome = training.assess(dataset, holdout, model)
    say_scores(outcome.scores, f"({holdout.how}) that played no part in training", stream)
    say_all(outcome.warnings, "Warning", stream)
    if refit:
        say(f"Training again on all {len(dataset.y):,} rows...", stream)
        model = training.fit(dataset, np.arange(len(dataset.y)), distill, **settings)
    model.save(output)
    say(f"Saved the model to {output}", stream)
    if report:
        atomic.write(report, write_report(outcome, deadline).encode(errors="replace"))
        say(f"Saved the report to {report}", stream)
    if as_json:
        facts = {
            "task": dataset.task,
            "target": dataset.target,
            "rows": len(dataset.y),
            "test_rows": len(holdout.test),
            "columns": dataset.kinds,
            "scores": outcome.scores.model,
            "baseline": outcome.scores.baseline,
            "notes": dataset.notes,
            "warnings": outcome.warnings,
        }
        print(json.dumps(facts))


def _name_and_kind(setting: str) -> tuple[str, str]:
    from scarecrow.tabular.schema import KINDS

    name, _, kind = setting.rpartition("=")
    if not name:
        raise ValueError(f"--type must be NAME=KIND, such as zip=category, not {setting!r}.")
    return name, checks.choice(f"The kind in --type {name}", kind.strip().lower(), KINDS)
