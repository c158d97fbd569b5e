"""What a user has said about a table's columns, in a command or on the page."""

from collections.abc import Sequence
from typing import NamedTuple

from scarecrow.tabular.names import Finder


class Roles(NamedTuple):
    """Each column is given by its name, or by its position from 1.

    Attributes:
        task: "classification" or "regression", or None to infer it.
        types: Columns, each with the kind to read it as.
        dropped: Columns that are not to be inputs.
    """

    target: str
    task: str | None = None
    types: tuple[tuple[str, str], ...] = ()
    dropped: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    exposure: str | None = None

    def resolved(self, names: Sequence[str]) -> "Roles":
        """Return the roles with each column spelled as it is among a table's names."""
        find = Finder(names).require
        return Roles(
            find(self.target, "--target"),
            self.task,
            tuple((find(name, "--type"), kind) for name, kind in self.types),
            tuple(find(name, "--drop") for name in self.dropped),
            self.group and find(self.group, "--group"),
            self.time and find(self.time, "--time"),
            self.exposure and find(self.exposure, "--exposure"),
        )

    def kinds(self) -> dict[str, str]:
        """Return the kind of each column whose role decides how it is read."""
        kinds = {self.target: "number"} if self.task == "regression" else {}
        kinds.update(self.types)
        # A column that splits the rows must be read, even if it is not to be learned from.
        kinds |= {name: "ignored" for name in self.dropped if name != self.time}
        kinds |= {self.group: "category"} if self.group else {}
        return kinds | ({self.exposure: "number"} if self.exposure else {})
