"""What a model remembers of the file that it was trained on."""

from typing import NamedTuple


class Origin(NamedTuple):
    """It is saved with the model, so that even one new row is read as the training rows were.

    Attributes:
        names: All the file's columns, in order.
        has_header: If not, later files are matched by position.
        conventions: The decimal mark, or the order of dates, of each column that showed one.
    """

    target: str | None
    names: list[str]
    has_header: bool
    separator: str
    conventions: dict[str, str]
    date_format: str | None
    missing: list[str]
