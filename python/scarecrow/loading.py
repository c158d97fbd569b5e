"""Opening a saved model."""

import os
from typing import Any

from scarecrow import checks, model_file
from scarecrow.errors import ModelFileError
from scarecrow.many.ensemble import Ensemble
from scarecrow.network import Sequential

_MODELS: dict[str, type[Sequential | Ensemble]] = {"Sequential": Sequential, "Ensemble": Ensemble}


def load(path: model_file.Path) -> Any:
    """Return the `Sequential` or `Ensemble` that `save` wrote. No code in the file is run.

    Raises:
        ModelFileError: If the file is cut short, altered, from a newer release, or past a limit.
    """
    contents = model_file.read(path)
    try:
        kind = checks.choice("The type of model", contents.description["type"], _MODELS)
        return _MODELS[kind]._restore(contents)
    except KeyError as error:
        raise ModelFileError(f"Cannot open {os.fspath(path)}. It lacks {error}.") from error
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise ModelFileError(f"Cannot open {os.fspath(path)}. {error}") from error
