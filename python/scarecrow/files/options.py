"""What a user can say about a file, and the limits on its shape."""

from dataclasses import dataclass
from datetime import UTC, datetime

MAX_CELLS = 50_000_000  # for training, which holds them all in memory
MAX_TITLE_ROWS = 50
HEAD_ROWS = 200  # how far the header and the separator are looked for


@dataclass(frozen=True)
class Options:
    """Each settles what the file alone may leave open. With None, it is inferred.

    Attributes:
        encoding: Any of Python's codecs.
        decimal: "." or ",".
        date_format: In the codes of `strptime`.
        missing: More spellings of a missing value.
        header: Whether a row names the columns.
        sheet: The name of one in a workbook.
    """

    encoding: str = "utf-8"
    decimal: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    header: bool | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise ValueError(
                f"--encoding {self.encoding!r} is unknown. Try utf-8, cp1252 or utf-16."
            ) from None
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_format is not None and not _reads_what_it_writes(self.date_format):
            raise ValueError(
                f"--date-format must be like '%d/%m/%Y' or '%m/%d/%y', not {self.date_format!r}."
            )


def _reads_what_it_writes(pattern: str) -> bool:
    moment = datetime(2001, 2, 3, tzinfo=UTC)
    try:
        return datetime.strptime(moment.strftime(pattern), pattern).year == moment.year
    except Exception:  # a repeated code fails inside the re module
        return False
