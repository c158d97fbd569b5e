"""The format version that model files and pickles carry. docs/format.md lists the differences."""

from typing import Any

from scarecrow._base.errors import ModelFileError

VERSION = 2


def check_version(version: object, name: str) -> int:
    """Return the version as a number, if this release can read it."""
    if str(version) not in map(str, range(1, VERSION + 1)):
        raise ModelFileError(
            f"{name} has format version {version!s:.20}, and this release reads up to version "
            f"{VERSION}. Upgrade scarecrow to open a newer one."
        )
    return int(str(version))


def publish(namespace: dict[str, Any]) -> None:
    """Make pickles name a package's public classes by that package, so that modules can move."""
    for name in namespace["__all__"]:
        if isinstance(namespace.get(name), type):
            namespace[name].__module__ = namespace["__name__"]


class Versioned:
    """A model whose pickles hold plain data and the format version, and so no private class."""

    __slots__ = ()

    def _to_pickle(self) -> dict[str, Any]:
        return dict(vars(self))

    def _from_pickle(self, state: dict[str, Any], version: int) -> None:
        vars(self).update(state)

    def __getstate__(self) -> dict[str, Any]:
        return self._to_pickle() | {"version": VERSION}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        state = dict(pickled)
        # Of the version 1 pickles, only a network's state their version.
        version = check_version(state.pop("version", 1), f"The pickled {type(self).__name__}")
        self._from_pickle(state, version)
