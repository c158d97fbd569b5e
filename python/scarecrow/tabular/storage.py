"""A schema as plain data, and back. docs/format.md describes the result."""

import json
from typing import Any

import numpy as np

from scarecrow._base import checks
from scarecrow._base.arrays import as_parameters
from scarecrow.tabular.conventions import Hints
from scarecrow.tabular.encoders import Category, Date, Encoder, Number
from scarecrow.tabular.schema import Field, Origin, Schema
from scarecrow.tabular.target_encoding import TargetEncoding
from scarecrow.tabular.text import Text


def describe(schema: Schema) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a description that JSON can hold, and tensors for the parts that can be large."""
    encoders, quantiles, levels = dict[str, Any](), [np.zeros((0, 2))], {}
    tensors: dict[str, Any] = {}
    for position, (name, each) in enumerate(schema.encoders.items()):
        if isinstance(each, Category):
            encoders[name], levels[name] = [each.pools, len(each.rare)], [*each.levels, *each.rare]
            continue
        if isinstance(each, Text):
            encoders[name], levels[name] = [], [*each.words]
            arrays = {"pairs": each.pairs, "idf": each.idf, "weights": each.weights}
            tensors |= {
                f"schema.{position}.{key}": array
                for key, array in arrays.items()
                if array is not None
            }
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
    described: dict[str, Any] = {
        "fields": {name: [*each] for name, each in schema.fields.items()},
        "named": schema.named,
        "hints": schema.hints._asdict(),
        "origin": schema.origin and json.loads(json.dumps(schema.origin._asdict())),
        "encoders": encoders,
        "target_encoded": None,
        "exposure": schema.exposure,
    }
    if encoding := schema.target_encoding:
        described["target_encoded"] = [[*pair] for pair in encoding.pairs]
        tensors |= {"schema.target_keys": encoding.keys, "schema.target_values": encoding.values}
    tensors["schema.quantiles"] = np.concatenate(quantiles)
    tensors["schema.levels"] = np.frombuffer(json.dumps(levels).encode(), np.uint8)
    return described, tensors


def restore(described: dict[str, Any], tensors: dict[str, Any]) -> Schema:
    """Return the schema that `describe` was called on."""
    fields = {name: Field(*each) for name, each in described["fields"].items()}
    quantiles, levels = tensors["schema.quantiles"], json.loads(tensors["schema.levels"].tobytes())
    encoders: dict[str, Encoder] = {}
    for position, (name, entry) in enumerate(described["encoders"].items()):
        if fields[name].kind == "category":
            common = len(levels[name]) - checks.integer("rare", entry[1], 0, len(levels[name]))
            encoders[name] = Category(levels[name][:common], bool(entry[0]), levels[name][common:])
            continue
        if fields[name].kind == "text":
            encoders[name] = _text(levels[name], tensors, f"schema.{position}.")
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
    hints, encoding = Hints(**described["hints"]), None
    if pairs := described["target_encoded"]:
        keys = tensors["schema.target_keys"].astype(np.int64)
        values = tensors["schema.target_values"]
        values = as_parameters(values, (len(keys) + 1, values.shape[-1]), "target_values")
        if not all(isinstance(encoders[name], Category) for pair in pairs for name in pair):
            raise ValueError("Its target encoding is of a column that is no category.")
        encoding = TargetEncoding([(first, second) for first, second in pairs], keys, values)
    if (exposure := described["exposure"]) is not None and fields[exposure].kind != "number":
        raise ValueError("Its exposure is no column of numbers.")
    return Schema(fields, described["named"], hints, origin, encoders, encoding, exposure)


def _text(words: list[str], tensors: dict[str, Any], prefix: str) -> Text:
    pairs, weights = tensors[prefix + "pairs"].astype(np.int64), tensors.get(prefix + "weights")
    idf = as_parameters(tensors[prefix + "idf"], (len(words) + len(pairs),), "idf")
    if weights is not None:
        weights = as_parameters(weights, (len(idf) + 1, weights.shape[-1]), "A text's weights")
    return Text(words, pairs, idf, weights)
