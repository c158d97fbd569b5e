"""Files of text, in whatever encoding the user names."""

import gzip
from pathlib import Path

from scarecrow.files.records import Dialect

_CHUNK = 1 << 20


def transcode(path: Path, copy: Path, encoding: str) -> Dialect:
    """Copy a file in UTF-8 with one kind of line end, as DuckDB needs, and return its own."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=encoding) as text, copy.open("w", encoding="utf-8") as out:
        try:
            first = text.read(_CHUNK)
            chunk = first.removeprefix("\ufeff")
            while chunk:
                if "\0" in chunk:
                    raise ValueError(
                        f"{path.name} has zero bytes in it, so is not text or "
                        "needs --encoding utf-16."
                    )
                out.write(chunk)
                chunk = text.read(_CHUNK)
        except UnicodeError:
            raise ValueError(
                f"{path.name} is not text in {encoding}. If Excel saved it as CSV, pass --encoding "
                "cp1252; if as Unicode Text, --encoding utf-16."
            ) from None
        ends = text.newlines or "\n"
    newline = ends if isinstance(ends, str) else "\r\n" if "\r\n" in ends else "\n"
    return Dialect(newline=newline, encoding=encoding, marked=first.startswith("\ufeff"))
