"""The commands. Each imports its libraries itself, so that `--help` is quick."""

import json
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

import scarecrow as sc
from scarecrow._base import atomic, checks
from scarecrow._base.errors import needing_extra
from scarecrow.cli.arguments import (
    Data,
    DateFormat,
    Decimal,
    Encoding,
    Header,
    Json,
    Missing,
    Model,
    Sheet,
    check_paths,
)
from scarecrow.cli.printing import say, say_all, say_scores, say_table
from scarecrow.cli.train import train
from scarecrow.files.options import Options
from scarecrow.model.loading import MODELS, load_as

if TYPE_CHECKING:
    from scarecrow.table_model.fitted import Fitted

commands = Typer(
    help="Train a model on a table, see how good it is, and use it.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
commands.command()(train)


def _load(path: Path) -> Any:
    """Return what `sc.load` would, but a table model without scikit-learn's interface."""
    fitted = {
        "TableClassifier": "scarecrow.table_model.classes:FittedClassifier",
        "TableRegressor": "scarecrow.table_model.amounts:FittedRegressor",
    }
    return load_as(path, MODELS | fitted)


def _table_model(path: Path) -> "Fitted":
    model: Fitted = _load(path)
    if not hasattr(model, "schema_"):
        raise ValueError(f"{path} is a plain network, which knows no columns. Use it with sc.load.")
    return model


@commands.command()
def predict(
    model: Model,
    data: Data,
    output: Annotated[
        Path | None, Option("--output", "-o", help="By default, standard output.")
    ] = None,
    interval: Annotated[
        float | None,
        Option(
            help="Add bounds that hold so many of the true values, such as 0.9.", metavar="LEVEL"
        ),
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Add what each column contributes.")] = False,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    date_format: DateFormat = None,
    missing: Missing = None,
    header: Header = None,
    sheet: Sheet = None,
) -> None:
    """Write a file's rows as CSV, with predictions added."""
    options = Options(encoding, decimal, date_format, tuple(missing or ()), header, sheet)
    check_paths([model, data], [output])
    from scarecrow.files.table import NOT_TEXT
    from scarecrow.workflow.applying import predict_file

    if output and output.suffix.lower() in (*NOT_TEXT, ".gz"):
        raise ValueError(
            f"Predictions are written as CSV, so {output.name} needs a name like {output.stem}.csv."
        )
    if interval is not None:
        checks.real("--interval", interval, above=0, below=1)
    with atomic.replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
        notes = predict_file(_table_model(model), data, options, file, interval, explain)
    say_all(notes, "Note", sys.stderr)


@commands.command()
def evaluate(
    model: Model,
    data: Data,
    target: Annotated[
        str | None, Option(help="By default, the one it was trained on.", metavar="COLUMN")
    ] = None,
    as_json: Json = False,
    encoding: Encoding = "utf-8",
    decimal: Decimal = None,
    date_format: DateFormat = None,
    missing: Missing = None,
    header: Header = None,
    sheet: Sheet = None,
) -> None:
    """Score a model on rows whose answers are known."""
    options = Options(encoding, decimal, date_format, tuple(missing or ()), header, sheet)
    check_paths([model, data], [])
    from scarecrow.workflow.evaluating import evaluate_file

    loaded = _table_model(model)
    scores, notes = evaluate_file(loaded, data, options, target)
    stream = sys.stderr if as_json else sys.stdout
    say_all(notes, "Note", stream)
    if as_json:
        task = "classification" if scores.counts else "regression"
        facts = {"task": task, "rows": scores.rows, "columns": loaded.column_types_}
        facts |= {"scores": scores.model, "baseline": scores.baseline, "notes": notes}
        print(json.dumps(facts))
    else:
        say_scores(scores, f"of {data.name}", stream)


@commands.command()
def info(
    model: Annotated[Path | None, Argument(help="A saved model.", show_default=False)] = None,
) -> None:
    """Describe a model, or this installation."""
    if model is None:
        for name, value in sc.info().items():
            shown = (
                ", ".join(value) if isinstance(value, list) else "none" if value is None else value
            )
            say(f"{name.replace('_', ' ')}: {shown}", sys.stdout)
        return
    check_paths([model], [])
    loaded = _load(model)
    if isinstance(loaded, sc.Sequential | sc.Ensemble):
        print(loaded.summary())
    else:
        _describe(loaded)


def _describe(model: Any) -> None:
    from scarecrow.workflow.applying import origin_of
    from scarecrow.workflow.describing import notation

    origin, fields, out = origin_of(model.schema_), model.schema_.fields, sys.stdout
    what = (
        f"one of {', '.join(map(str, model.classes_))}"
        if hasattr(model, "classes_")
        else "a number"
    )
    say(f"Predicts {origin.target or 'its target'}: {what}", out)
    rows = {name: (name, "ignored", "") for name in origin.names if name != origin.target}
    for name, field in fields.items():
        kind = "exposure" if name == model.schema_.exposure else field.kind
        rows[name] = name, kind, notation(field)
    say_table([*rows.values()], "<<<", out)
    parameters = sum(net.parameter_count for net in model.networks_)
    say(f"Networks: {len(model.networks_)}, with {parameters:,} parameters in all", out)
    if model.oof_scores_:
        scores = ", ".join(f"{name} {value:.4g}" for name, value in model.oof_scores_.items())
        say(f"Out of fold, in training: {scores}", out)


@commands.command()
def export(
    model: Annotated[Path, Argument(help="A saved model.", show_default=False)],
    output: Annotated[Path, Option("--output", "-o", help="A file, or for tfjs a folder.")],
    kind: Annotated[
        Literal["onnx", "c", "tfjs"] | None,
        Option("--format", help="By default onnx for .onnx, and c for .h."),
    ] = None,
    name: Annotated[str, Option(help="What the names in a C header start with.")] = "model",
    raw: Annotated[bool, Option("--raw", help="Take the table's own columns, by name.")] = False,
) -> None:
    """Write a model for ONNX, C or TensorFlow.js."""
    chosen = kind or {".onnx": "onnx", ".h": "c"}.get(output.suffix.lower())
    if chosen is None:
        raise ValueError(f"Cannot tell a format from {output}. Pass --format onnx, c or tfjs.")
    if raw and chosen == "tfjs":
        raise ValueError("--raw is for ONNX and C. In JavaScript, run the ONNX file.")
    into_folder = chosen == "tfjs" and output.is_dir()
    check_paths(
        [model], [output / "model.json", output / "weights.bin"] if into_folder else [output]
    )
    loaded = sc.load(model)
    writers = {
        "onnx": partial(sc.export.to_onnx, raw=raw),
        "c": partial(sc.export.to_c, name=name, raw=raw),
        "tfjs": sc.export.to_tfjs,
    }
    writers[chosen](loaded, output)  # type: ignore[operator]
    say(f"Wrote {output}", sys.stdout)
    if hasattr(loaded, "transform") and not raw:
        say(
            "It takes the numbers that sc.load(model).transform(table) returns. "
            "With --raw, it would take the table's own columns.",
            sys.stdout,
        )


@commands.command()
def app(
    data: Annotated[
        Path | None, Argument(help="A table to start with.", show_default=False)
    ] = None,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="By default, the first free one from 7860.")
    ] = None,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
) -> None:
    """Watch a network learn, on a page that only this computer can reach."""
    check_paths([data] if data else [], [])
    with needing_extra("The page", "app"):
        from scarecrow.app.server import serve

    serve(data, port, browser)
