"""How each column was read, in words."""

import numpy as np

from scarecrow._base import checks
from scarecrow.tabular.cells import is_missing
from scarecrow.tabular.schema import Field
from scarecrow.workflow.dataset import Dataset

_CONVENTIONS = {",": "decimal comma", "dmy": "day first", "mdy": "month first", "ymd": "year first"}


def task_sentence(data: Dataset) -> str:
    """Return what is to be learned."""
    what = f"{len(set(data.y.tolist())):,} classes" if data.classifies else "a number"
    rows = checks.plural(len(data.y), "row")
    return f"Predicting {data.target!r} ({data.task}: {what}) from {rows} of {data.sheet.name}."


def column_table(data: Dataset) -> list[tuple[str, str, str]]:
    """Return the name, the kind and a remark for each column."""
    return [
        (
            name,
            "exposure" if name == data.inputs.schema.exposure else kind,
            data.ignored.get(name) or _remark(data, name),
        )
        for name, kind in data.kinds.items()
    ]


def notation(field: Field) -> str:
    """Return words for a unit, a decimal comma or an order of dates, and nothing for the usual."""
    words = [field.unit and f"in {field.unit}", _CONVENTIONS.get(field.convention or "")]
    return "; ".join(filter(None, words))


def _remark(data: Dataset, name: str) -> str:
    absent = is_missing(data.inputs[name])
    values = data.inputs[name][~absent]
    if data.kinds[name] == "text" and len(values):
        span = f"such as {values[0][:40]!r}"
    elif values.dtype == object or not len(values):
        levels = list(dict.fromkeys(values.tolist()))
        shown = ", ".join(level[:20] for level in levels[:3]) + ", ..." * (len(levels) > 3)
        span = f"{checks.plural(len(levels), 'level')}: {shown}"
    elif values.dtype.kind == "M":
        ends = np.datetime_as_string(np.array([values.min(), values.max()]), "auto")
        span = " to ".join(end.removeprefix("1970-01-01T") for end in ends)
    else:
        span = f"{values.min():,.10g} to {values.max():,.10g}"
    missing = f"{absent.sum():,} missing" if absent.any() else ""
    return "; ".join(filter(None, [span, missing, notation(data.inputs.schema.fields[name])]))
