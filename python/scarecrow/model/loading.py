"""Opening a saved model."""

import os
from collections.abc import Mapping
from typing import Any

from scarecrow._base import atomic, checks
from scarecrow._base.errors import ModelFileError
from scarecrow.model import model_file

# Each type's class, which is imported only for a file of that type.
MODELS = {
    "Sequential": "scarecrow:Sequential",
    "Ensemble": "scarecrow:Ensemble",
    "TableClassifier": "scarecrow.estimators:TableClassifier",
    "TableRegressor": "scarecrow.estimators:TableRegressor",
}


def load(path: atomic.Path) -> Any:
    """Return the network, ensemble or table model that `save` wrote. No code in the file is run.

    Raises:
        ModelFileError: If the file is cut short, altered, from a newer release, or past a limit.
    """
    return load_as(path, MODELS)


def load_as(path: atomic.Path, classes: Mapping[str, str]) -> Any:
    """Do what `load` does, with the full name of a class for each type of model."""
    saved = model_file.read(path)
    from pkgutil import resolve_name

    try:
        kind = checks.choice("The type of model", saved.description["type"], classes)
        return resolve_name(classes[kind]).from_snapshot(saved)
    except KeyError as error:
        raise ModelFileError(f"Cannot open {os.fspath(path)}. It lacks {error}.") from error
    except (
        ValueError,
        TypeError,
        IndexError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        raise ModelFileError(f"Cannot open {os.fspath(path)}. {error}") from error
