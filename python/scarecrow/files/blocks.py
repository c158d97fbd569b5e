"""Handing the regular stretches of a large CSV file to Arrow, which parses them far faster.

Python's parser defines how a file is read. It gets every stretch on which the two could disagree.
"""

import csv
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scarecrow.files.records import Block
from scarecrow.tabular.arrow_cells import ArrowCells, string_array


def parse_block(text: str, line: int, rows: int, width: int, separator: str) -> Block | None:
    """Return so many whole lines as a block, unless one has another width or a stray quote."""
    if text.startswith("\ufeff"):
        return None
    data = pa.py_buffer(text.encode(errors="surrogatepass"))
    if '"' in text:
        ends = re.escape(separator) + r"\n"
        cell = rf'"(?:[^"\n]|"")*"|[^"{ends}]*'
        if not _matches(data, rf"(?:(?:{cell})[{ends}])*"):
            return None
    names = [*map(str, range(width))]
    try:
        table = pyarrow.csv.read_csv(
            data,
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = [each.combine_chunks() for each in table.columns]
    longest = max(pc.max(pc.binary_length(each)).as_py() or 0 for each in columns)
    # Arrow leaves out empty lines, after which the line numbers would be wrong.
    fits = len(table) == rows and longest <= csv.field_size_limit()
    return Block(line, columns) if fits else None


def _matches(data: Any, pattern: str) -> bool:
    """Return whether all the bytes match, by RE2, which is many times as fast as Python's `re`."""
    whole = pa.Array.from_buffers(pa.binary(len(data)), 1, [None, data]).cast(pa.large_binary())
    return bool(pc.match_substring_regex(whole, f"^{pattern}$")[0].as_py())


def plain_lines(columns: list[Any], separator: str) -> str | None:
    """Return the lines of some columns, unless a cell needs quotes or may look like a formula."""
    arrays = [each if isinstance(each, pa.Array) else string_array(each) for each in columns]
    between, nothing, newline = string_array([separator, "", "\n"])
    lines = pc.binary_join_element_wise(*arrays, between)
    lines = pc.binary_join_element_wise(lines, nothing, newline)
    data, ends = ArrowCells(lines).packed()
    data, mark = data[: ends[-1]], re.escape(separator)
    decimals = "".join({".", ","} - {separator})
    cell = rf'-\d+(?:[{decimals}]\d+)?|(?:[0-9A-Za-z][^"\r\n{mark}]*)?'
    text: str = data.to_pybytes().decode()
    # A separator or a line break within a cell would pass the pattern.
    counts = [
        np.count_nonzero(np.frombuffer(data, np.uint8) == ord(each)) for each in (separator, "\n")
    ]
    is_whole = counts == [len(lines) * (len(arrays) - 1), len(lines)]
    return text if is_whole and _matches(data, rf"(?:(?:{cell})[{mark}\n])*") else None


def may_have_odd_rows(block: Block, labels: list[str]) -> bool:
    """Return False if no row can be blank, a remark, the header again, or of the wrong width."""
    if len(block.columns) != len(labels):
        return True
    for column, label in zip(block.columns, labels, strict=True):
        if label:
            if pc.any(pc.match_substring_regex(column, _like(label), ignore_case=True)).as_py():
                return True
            break
    bare = None  # the rows that have shown nothing after their first cell
    for column in reversed(block.columns[1:]):
        lacks = pc.invert(pc.match_substring_regex(column, r"[\pL\pN]"))
        bare = lacks if bare is None else pc.and_(bare, lacks)
        if not pc.any(bare).as_py():
            return False
    return True


def _like(label: str) -> str:
    """Return a pattern for text that has the label's ASCII letters and digits, and no others."""
    between = "[^a-z0-9]*"
    return f"^{between}{between.join(re.findall('[A-Za-z0-9]', label)[:200])}{between}$"
