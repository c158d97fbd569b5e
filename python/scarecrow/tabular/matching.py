"""Finding a schema's columns in another table: by name, or else by position."""

import numpy as np

from scarecrow._base import checks
from scarecrow.tabular.cells import Cells, Frame
from scarecrow.tabular.names import Finder
from scarecrow.tabular.notes import Notes
from scarecrow.tabular.schema import Schema


def match_columns(
    schema: Schema, frame: Frame, notes: Notes, owner: str, is_file: bool
) -> dict[str, Cells]:
    """Return a table's columns under the schema's names. `owner` names the file, or the model."""
    origin, inputs = schema.origin, [*schema.fields]
    if frame.named and schema.named:
        needed = [*schema.used]
        if all(name in frame.columns for name in needed):
            return frame.columns
        found = dict(zip(needed, map(Finder([*frame.columns]).get, needed), strict=True))
        if not (lacking := [name for name in needed if found[name] is None]):
            return {name: frame.columns[theirs or ""] for name, theirs in found.items()}
        if frame.of_records and (len(lacking) < len(needed) or not frame.columns):
            _note_misspellings(schema, frame, lacking, notes)
            absent = Cells(np.full(len(frame.lines), None))
            return {
                name: frame.columns[theirs] if theirs else absent for name, theirs in found.items()
            }
        if not origin or origin.has_header:
            message = (
                f"{owner if is_file else 'X'} lacks {checks.quoted(lacking)}, needed as input."
            )
            if is_file and lacking == needed:
                message += " If no row names the columns, pass --no-header."
            raise ValueError(message)
    unlabelled = [name for name in origin.names if name != origin.target] if origin else inputs
    for names in (origin.names if origin else inputs, unlabelled, inputs):
        if len(names) == len(frame.columns):
            return dict(zip(names, frame.columns.values(), strict=True))
    if not is_file:  # in scikit-learn's words, which its checks expect
        raise ValueError(
            f"X has {len(frame.columns)} features, but {owner} is expecting {len(inputs)} "
            "features as input."
        )
    raise ValueError(
        f"{owner} has {checks.plural(len(frame.columns), 'column')}, which go by position for want "
        f"of names. The model needs {len(unlabelled)}"
        + (", or one more with the target." if origin else ".")
    )


def _note_misspellings(schema: Schema, frame: Frame, lacking: list[str], notes: Notes) -> None:
    from difflib import get_close_matches

    for key in [key for key in frame.columns if key not in schema.fields][:100]:
        for name in get_close_matches(key, lacking[:100], 1, 0.75):
            sentence = f"Took {name!r} as missing, though {key!r} looks like it, in {{rows}}"
            notes.add(sentence, frame.lines)
