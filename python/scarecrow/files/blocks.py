"""Handing the regular stretches of a large CSV file to Arrow, which parses them far faster.

Python's parser defines how a file is read. It gets every stretch on which the two could disagree.
"""

import csv
import re

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scarecrow.files.records import Block


def parse_block(text: str, line: int, width: int, separator: str) -> Block | None:
    """Return whole lines as a block, unless one has another width or a stray quote."""
    if text.startswith("\ufeff"):
        return None
    data = pa.py_buffer(text.encode(errors="surrogatepass"))
    if '"' in text:
        whole = pa.Array.from_buffers(pa.binary(len(data)), 1, [None, data]).cast(pa.large_binary())
        ends = re.escape(separator) + r"\n"
        cell = rf'"(?:[^"\n]|"")*"|[^"{ends}]*'
        if not pc.match_substring_regex(whole, rf"^(?:(?:{cell})[{ends}])*$")[0].as_py():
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
    fits = len(table) == text.count("\n") and longest <= csv.field_size_limit()
    return Block(line, columns) if fits else None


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
