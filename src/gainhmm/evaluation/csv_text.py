"""CSV that a spreadsheet can open safely."""

import csv
import io
from collections.abc import Iterable
from numbers import Number

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@")


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """The rows as CSV. Text stays text: what could run as a formula gets a leading apostrophe.

    Pass numbers as numbers, so that negative ones are left alone. None is an empty cell. Lines end in CRLF, so write
    the result with `newline=""`.
    """
    text = io.StringIO()
    csv.writer(text).writerows([_escape_cell(cell) for cell in row] for row in rows)
    return text.getvalue()


def _escape_cell(cell: object) -> object:
    if cell is None or isinstance(cell, Number):
        return cell
    text = str(cell)
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS) else text
