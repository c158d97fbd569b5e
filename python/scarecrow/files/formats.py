"""JSON and xlsx, whose cells have types of their own."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, TextIO

from scarecrow.files.records import Record, check_width
from scarecrow.tabular.names import key

_CHUNK, _MAX_OBJECT = 2**20, 2**24  # characters
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]\ufeff]*(?=\{|\Z)")


def json_records(
    open_text: Callable[[], AbstractContextManager[TextIO]], name: str
) -> Iterator[Record]:
    """Yield the keys, and then the rows, of a list of objects or of an object on each line."""
    keys: dict[str, None] = {}
    with open_text() as text:
        for row in _json_objects(text, name):
            keys |= dict.fromkeys(row)
            check_width(len(keys), name)
    yield Record(0, [*keys])
    with open_text() as text:
        for number, row in enumerate(_json_objects(text, name), 1):
            cells = map(row.get, keys)
            yield Record.typed(number, [_json_cell(cell) for cell in cells])


def _json_cell(cell: Any) -> Any:
    return json.dumps(cell, ensure_ascii=False) if isinstance(cell, bool | list | dict) else cell


def _json_objects(text: TextIO, name: str) -> Iterator[dict[str, Any]]:
    """Yield them one at a time, since `json.load` would hold the whole file."""
    decode, buffer, at = json.JSONDecoder().raw_decode, "", 0
    wrong = f"{name} must hold a list of objects, one for each row, or an object on each line."
    while between := _BETWEEN_OBJECTS.match(buffer, at):
        try:
            row, at = decode(buffer, between.end())
        except (ValueError, RecursionError) as error:
            buffer, at = buffer[between.end() :], 0
            if len(buffer) > _MAX_OBJECT:
                break
            if not (chunk := text.read(_CHUNK)):
                if buffer:
                    raise ValueError(
                        f"Cannot read {name}: {getattr(error, 'msg', error)}."
                    ) from None
                return
            buffer += chunk
            continue
        if row and all(isinstance(each, list | dict) for each in row.values()):
            break
        yield row
    raise ValueError(wrong)


def workbook_records(file: BinaryIO, name: str, sheet: str | None) -> Iterator[Record]:
    """Yield a sheet's rows. A formula gives the value that was last saved with it."""
    from openpyxl.utils.escape import unescape

    books = [_workbook(file, name, data_only) for data_only in (True, False)]
    if not books[0].worksheets:
        raise ValueError(
            f"{name} may be in Strict Open XML. Save it as an ordinary Excel workbook."
        )
    shown = [each for each in books[1].worksheets if each.sheet_state == "visible" or sheet]
    filled = [
        each.title
        for each in shown
        if any(any(cell.value for cell in row) for row in _rows(each, name))
    ]
    chosen = [title for title in filled if sheet is None or key(sheet) == key(title)]
    if filled and len(chosen) != 1:
        raise ValueError(
            f"{name} has the sheets {', '.join(map(repr, filled))}. Choose one with --sheet."
        )
    for title in chosen:
        formulas = enumerate(_rows(books[1][title], name), 1)  # read only as far as it is needed
        for number, row in enumerate(_rows(books[0][title], name), 1):
            values = [
                unescape(each.value) if type(each.value) is str else each.value for each in row
            ]
            # A cell that is stored, has no value and is not text is styled, or an unsaved formula.
            if any(
                hasattr(each, "column") and each.value is None and each.data_type == "n"
                for each in row
            ):
                written = next(cells for at, cells in formulas if at == number)
                for cell, saved in zip(written, row, strict=True):
                    if cell.data_type == "f" and saved.value is None and saved.data_type == "n":
                        raise ValueError(
                            f"The formula in {cell.coordinate} of {name} has no saved value. Open "
                            "the workbook in a spreadsheet program, and save it again."
                        )
            while values and values[-1] is None:
                values.pop()
            yield Record.typed(number, values)


def _workbook(file: BinaryIO, name: str, data_only: bool) -> Any:
    import openpyxl

    try:
        return openpyxl.load_workbook(file, read_only=True, data_only=data_only)
    except Exception as error:  # from the zip, the XML or openpyxl itself
        raise ValueError(f"{name} is damaged, locked, or not an xlsx file.") from error


def _rows(sheet: Any, name: str) -> Iterator[Any]:
    sheet.reset_dimensions()  # some writers state them wrongly
    try:
        yield from sheet.rows
    except Exception as error:
        raise ValueError(f"{name} is damaged.") from error
