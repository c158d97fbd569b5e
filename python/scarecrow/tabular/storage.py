"""A schema as plain data, and back. docs/format.md describes the result."""

import json
from typing import Any

import numpy as np

from scarecrow.tabular.conventions import Hints
from scarecrow.tabular.encoders import Category, Date, Encoder, Number
from scarecrow.tabular.schema import Field, Origin, Schema


def describe(schema: Schema) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a description that JSON can hold, and tensors for the parts that can be large."""
    encoders, quantiles, levels = dict[str, Any](), [np.zeros((0, 2))], {}
    for name, each in schema.encoders.items():
        if isinstance(each, Category):
            encoders[name], levels[name] = [each.pools], each.levels
            continue
        number, periods = (each.moment, each.periods) if isinstance(each, Date) else (each, [])
        encoders[name] = [
            len(number.knots),
            number.centre,
            number.spread,
            number.has_missing,
            periods,
        ]
        quantiles.append(np.column_stack([number.knots, number.ranks]))
    described = {
        "fields": {name: [*each] for name, each in schema.fields.items()},
        "named": schema.named,
        "hints": schema.hints._asdict(),
        "origin": schema.origin and json.loads(json.dumps(schema.origin._asdict())),
        "encoders": encoders,
    }
    text = np.frombuffer(json.dumps(levels).encode(), np.uint8)
    return described, {"schema.quantiles": np.concatenate(quantiles), "schema.levels": text}


def restore(described: dict[str, Any], tensors: dict[str, Any]) -> Schema:
    """Return the schema that `describe` was called on."""
    fields = {name: Field(*each) for name, each in described["fields"].items()}
    quantiles, levels = tensors["schema.quantiles"], json.loads(tensors["schema.levels"].tobytes())
    encoders: dict[str, Encoder] = {}
    for name, entry in described["encoders"].items():
        if fields[name].kind == "category":
            encoders[name] = Category(list(levels[name]), bool(entry[0]))
            continue
        count, centre, spread, has_missing, periods = entry
        (knots, ranks), quantiles = quantiles[:count].T.copy(), quantiles[count:]
        number = Number(knots, ranks, float(centre), float(spread), bool(has_missing))
        finite = np.isfinite([*knots, *ranks, centre, spread]).all()
        if len(knots) != count or not finite or min([spread, *periods]) <= 0:
            raise ValueError(f"The encoding of column {name!r:.60} is not valid.")
        encoders[name] = Date(number, periods) if fields[name].kind == "date" else number
    if (origin := described["origin"] and Origin(**described["origin"])) and origin.target_field:
        origin = origin._replace(target_field=Field(*origin.target_field))
    return Schema(fields, described["named"], Hints(**described["hints"]), origin, encoders)
