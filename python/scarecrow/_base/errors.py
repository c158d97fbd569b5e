"""The library's own exceptions."""

from collections.abc import Iterator
from contextlib import contextmanager


class DivergenceError(ValueError):
    """Training produced infinity or NaN. The network has been put back to finite weights."""


class ModelFileError(ValueError):
    """A file is not a model that this release can open."""


class DeviceError(RuntimeError):
    """A device was asked for that this machine or installation cannot offer."""


@contextmanager
def needing_extra(feature: str, extra: str) -> Iterator[None]:
    """Name the extra to install, if an import inside finds a library missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{feature} needs {error.name}. In a clone of the project, run: "
            f'pip install ".[{extra}]"',
            name=error.name,
        ) from error
