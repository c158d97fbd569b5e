"""Opening a saved model."""

import os
from importlib import import_module
from typing import Any

from scarecrow._base import atomic, checks
from scarecrow._base.errors import ModelFileError
from scarecrow.model import model_file

# Each type's module, which is imported only for a file of that type.
_MODELS = {
    "Sequential": "scarecrow",
    "Ensemble": "scarecrow",
    "TableClassifier": "scarecrow.estimators",
    "TableRegressor": "scarecrow.estimators",
}


def load(path: atomic.Path) -> Any:
    """Return the network, ensemble or table model that `save` wrote. No code in the file is run.

    Raises:
        ModelFileError: If the file is cut short, altered, from a newer release, or past a limit.
    """
    saved = model_file.read(path)
    try:
        kind = checks.choice("The type of model", saved.description["type"], _MODELS)
        return getattr(import_module(_MODELS[kind]), kind).from_snapshot(saved)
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
