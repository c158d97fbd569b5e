"""Opening a saved model."""

import os

from scarecrow import model_file, snapshot
from scarecrow.errors import ModelFileError
from scarecrow.network import Sequential


def load(path: model_file.Path) -> Sequential:
    """Return the model that `save` wrote, ready to predict or to train on. No code in it is run.

    Raises:
        ModelFileError: If the file is cut short, altered, from a newer release, or past a limit.
    """
    contents = model_file.read(path)
    try:
        if contents.description["type"] != "Sequential":
            raise ValueError("Its type of model is unknown to this release.")
        network = Sequential.__new__(Sequential)
        network._state = snapshot.restore(contents)
    except KeyError as error:
        raise ModelFileError(f"Cannot open {os.fspath(path)}. It lacks {error}.") from error
    except (ValueError, TypeError, IndexError, AttributeError, RecursionError) as error:
        raise ModelFileError(f"Cannot open {os.fspath(path)}. {error}") from error
    return network
