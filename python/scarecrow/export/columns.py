"""What an export needs in order to encode a table model's raw columns itself."""

import numpy as np

from scarecrow._base import checks
from scarecrow.tabular.cells import MISSING_WORDS, Cells
from scarecrow.tabular.encoders import Category
from scarecrow.tabular.schema import Schema


def raw_schema(model: object) -> Schema:
    """Return a table model's schema, if an export can hold all of it."""
    schema: Schema | None = getattr(model, "schema_", None)
    if schema is None:
        raise ValueError("Only a table model has raw columns. Export this one without raw.")
    if texts := [name for name, kind in schema.kinds.items() if kind == "text"]:
        raise ValueError(
            f"A raw export cannot read free text, which {checks.quoted(texts)} holds. Export "
            "without raw, or train again without that column."
        )
    return schema


def spellings(schema: Schema, category: Category) -> dict[str, int]:
    """Return the code of each usual way to write a level or a missing value.

    An export compares whole strings, so the model's own matching is run on these beforehand.
    """
    words = [*filter(None, (*category.levels, *category.rare)), *schema.hints.missing]
    words += ["", "NaN", *sorted(MISSING_WORDS)]
    forms = [
        form
        for word in words
        for form in (word, word.lower(), word.upper(), word.title(), word + ".0" * word.isdigit())
    ]
    cells = Cells(np.array([*dict.fromkeys(forms)], object))
    codes = category.match(cells, schema.hints.missing)[1][cells.distinct[1]]
    found = {
        form: code for form, code in zip(cells.values, codes.tolist(), strict=True) if code >= 0
    }
    return found or {"": -1}
