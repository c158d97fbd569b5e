"""Parquet, JSON and xlsx, whose cells have types of their own."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Generator, Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from scarecrow.files.names import key
from scarecrow.files.options import check_width
from scarecrow.files.records import Lengthened, Record, database, rows_of

# Other types come as DuckDB's text, which for dates is ISO 8601.
_FRACTIONS = ("FLOAT", "DOUBLE", "DECIMAL")


def _text(cell: Any) -> str:
    """Return a cell as text that can be read in only one way."""
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n").replace("\r", "\n")
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, timedelta):
        return _text(cell.total_seconds())
    if isinstance(cell, float | Decimal):
        text = str(cell).removesuffix(".0")
        return Lengthened(text + "0") if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False)
    return str(cell)


def _record(number: int, cells: Iterable[Any]) -> Record:
    return Record(number, [*map(_text, cells)])


def _link(path: Path, scratch: Path) -> str:
    """Return another name for a file, since DuckDB reads `*`, `[1]` and `a=1/` as patterns."""
    link = scratch / f"table{path.suffix.lower()}"
    link.symlink_to(path.resolve(strict=True))
    return str(link)


def parquet_records(path: Path, scratch: Path) -> Generator[Record]:
    """Yield the names, and then the rows."""
    with database() as connection:
        link = [_link(path, scratch)]
        connection.execute("SET TimeZone = 'UTC'")
        described = connection.execute("DESCRIBE FROM read_parquet(?)", link).fetchall()
        check_width(len(described), path.name)
        yield _record(0, (name for name, *_ in described))
        # By position, so that no name is part of the query.
        columns = ", ".join(
            f"#{number}::VARCHAR" + "::DOUBLE" * (kind.startswith(_FRACTIONS) and "[" not in kind)
            for number, (_, kind, *_) in enumerate(described, 1)
        )
        rows = rows_of(connection.execute(f"SELECT {columns} FROM read_parquet(?)", link))
        yield from (_record(number, row) for number, row in enumerate(rows, 1))


def json_records(copy: Path, name: str) -> Generator[Record]:
    """Yield the keys, and then the rows, of a list of objects or of an object a line."""

    def objects() -> Generator[dict[str, Any]]:
        # Unparsed, since DuckDB would guess the order of dates.
        rows = rows_of(
            connection.execute("FROM read_json_objects(?, format = 'auto')", [str(copy)])
        )
        for (text,) in rows:
            row = json.loads(text)
            if not isinstance(row, dict) or (
                all(isinstance(each, list | dict) for each in row.values()) and row
            ):
                raise ValueError(
                    f"{name} must hold a list of objects, one a row, or an object a line."
                )
            yield row

    with database() as connection:
        keys: dict[str, None] = {}
        for row in objects():
            keys |= dict.fromkeys(row)
            check_width(len(keys), name)
        yield _record(0, keys)
        yield from (_record(number, map(row.get, keys)) for number, row in enumerate(objects(), 1))


def workbook_records(path: Path, sheet: str | None) -> Generator[Record]:
    """Yield a sheet's rows. A formula gives the value that was last saved with it."""
    import openpyxl

    with path.open("rb") as file:
        try:
            with warnings.catch_warnings(action="ignore"):  # about styles
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            for each in book.worksheets:
                each.reset_dimensions()  # some writers state them wrongly
            filled = [each.title for each in book.worksheets if any(map(any, each.values))]
            chosen = [title for title in filled if sheet is None or key(sheet) == key(title)]
            if len(chosen) == 1:
                for number, row in enumerate(book[chosen[0]].values, 1):
                    yield _record(number, row)
        except Exception as error:  # from the zip, the XML or openpyxl itself
            raise ValueError(f"{path.name} is damaged, locked, or not an xlsx file.") from error
    if filled and len(chosen) != 1:
        raise ValueError(
            f"{path.name} has the sheets {', '.join(map(repr, filled))}. Choose one with --sheet."
        )
