"""Results as text tables or workbooks, in which users' text stays text."""

import csv
import datetime
import functools
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.labels import labels_of
from corrkernel._archive.times import with_dates
from corrkernel._io.atomic import atomic_output
from corrkernel._io.cells import is_gap, is_number
from corrkernel._io.long_tables import LongTable
from corrkernel._io.sheet import Sheet
from corrkernel._io.source import Fields, Source, by_variable, sibling
from corrkernel._io.table_layout import OutputTable, long_layout, wide_layout
from corrkernel._io.table_text import table_ending, text_output
from corrkernel._io.variables import first_of
from corrkernel._io.wide_tables import WideTable
from corrkernel._io.workbook import WORKBOOK_SUFFIXES

_WORKSHEET_SHAPE = (1_048_576, 16_384)
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Comment(str):
    """A line of a text table that is written whole, and not as cells."""


def write_tables(path: Path, fields: Fields, source: Source | None = None) -> None:
    """Write each result as a table of its own, laid out like a wide table that was the source."""
    with ExitStack() as drafts:
        for suffix, field in fields.items():
            draft = drafts.enter_context(atomic_output(sibling(path, suffix)))
            if isinstance(source, WideTable):
                layout = wide_layout(source, field, not suffix, _same_form(path, source.sheet))
                _write_like(draft, layout, source)
            else:
                write_rows(draft, frame_rows(_as_frame(field)))


def write_long_table(path: Path, fields: Fields, source: Source | None = None) -> None:
    """Write the long table that was the source, filled, with the results in further columns."""
    table = first_of(source)
    assert source is not None and isinstance(table, LongTable)
    results = by_variable(fields, table.name)
    parts: dict[str, Any] = {n: table if n == table.name else source.select(n) for n in results}
    layout = long_layout(parts, results, _same_form(path, table.sheet))
    check_fits_table(path, (len(layout.origins) + len(layout.head) - 1, len(layout.body)))
    with atomic_output(path) as draft:
        _write_like(draft, layout, table)


def check_fits_table(path: Path, shape: tuple[int, ...]) -> None:
    """Refuse data that a table cannot hold."""
    long = [length for length in shape if length != 1]
    if len(long) > 2:
        raise ValueError(f"Data of shape {shape} do not fit in a table. Write a .nc file instead.")
    table = long if len(long) == 2 else shape
    too_big = any(n >= most for n, most in zip(table, _WORKSHEET_SHAPE, strict=False))
    if too_big and path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise ValueError(f"Data of shape {shape} do not fit in a worksheet. Write .csv instead.")


def frame_rows(frame: pd.DataFrame) -> Iterator[list[Any]]:
    """The header and rows of a DataFrame, with its index unless that only counts the rows."""
    counted = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    corner = [] if counted else [str(frame.index.name or "")]
    yield [*corner, *map(str, frame.columns)]
    labels = frame.index.astype(str) if frame.index.dtype.kind in "Mm" else frame.index
    columns = [column.to_numpy() for _, column in frame.items()]
    for label, *row in zip(labels, *columns, strict=True):
        yield row if counted else [label, *row]


def write_rows(
    path: Path,
    rows: Iterable[Any],
    delimiter: str | None = None,
    *,
    decimal_comma: bool = False,
) -> None:
    """Write cells to a workbook or a text table, as the ending of `path` says."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        _write_workbook(path, rows)
        return
    delimiter = delimiter or ("\t" if table_ending(path) == ".tsv" else ",")
    with text_output(path) as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        for row in rows:
            if isinstance(row, Comment):  # a spreadsheet would split it into cells all the same
                file.write(re.sub(r'([,;\t|]"?)(?=[=@]|[-+][^-\d\s.])', r"\1'", row) + "\n")
            else:
                writer.writerow([_text(cell, decimal_comma) for cell in row])


def _same_form(path: Path, sheet: Sheet) -> bool:
    return table_ending(path) == table_ending(sheet.path)


def _write_like(path: Path, layout: OutputTable, table: WideTable | LongTable) -> None:
    """Write with the delimiter, decimal mark and comments of a table that has the same ending."""
    sheet, same = table.sheet, _same_form(path, table.sheet)
    comments = sorted(sheet.comments.items(), reverse=True) if same else []

    def rows() -> Iterator[Any]:
        while comments and comments[-1][0] < sheet.header_line:
            yield Comment(comments.pop()[1])
        yield from layout.head
        for origin, *row in zip(layout.origins, *layout.body, strict=True):
            while comments and origin >= 0 and comments[-1][0] < sheet.lines[origin]:
                yield Comment(comments.pop()[1])
            yield row
        yield from (Comment(text) for _, text in reversed(comments))

    # Cells that are separated by spaces cannot be empty.
    delimiter = "\t" if sheet.delimiter == " " else sheet.delimiter
    write_rows(
        path, rows(), delimiter if same else None, decimal_comma=same and table.decimal == "comma"
    )


def _as_frame(field: Any) -> pd.DataFrame:
    if isinstance(field, xr.DataArray):
        field = with_dates(field.squeeze(drop=True) if field.ndim > 2 else field)
        if field.ndim == 1 and labels_of(field).is_time_axis(str(field.dims[0])):
            return field.to_pandas().to_frame("values" if field.name is None else field.name)
        field = field.to_pandas()
    if isinstance(field, pd.Series):  # one signal
        return field.to_frame().T.reset_index(drop=True)
    if isinstance(field, pd.DataFrame):
        return field
    return pd.DataFrame(np.atleast_2d(np.squeeze(field)))


def _text(cell: Any, decimal_comma: bool) -> str:
    if isinstance(cell, float | np.floating):
        text = "" if math.isnan(cell) else str(cell).removesuffix(".0")
        return text.replace(".", ",") if decimal_comma else text
    return _guarded(str(cell))


@functools.lru_cache(2**16)
def _guarded(text: str) -> str:
    """Mark text that a spreadsheet would run as a formula. The reader takes the mark off again."""
    formula = re.match(r"[=+\-@].", text, re.DOTALL) and not (is_number(text) or is_gap(text))
    return f"'{text}" if formula else text


def _write_workbook(path: Path, rows: Iterable[list[Any]]) -> None:
    import openpyxl
    from openpyxl.cell.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def stored(cell: Any) -> Any:
        if isinstance(cell, float | np.floating):
            return None if math.isnan(cell) else float(str(cell))
        if isinstance(cell, int | np.integer | np.bool_ | datetime.date | datetime.time):
            return cell.item() if isinstance(cell, np.generic) else cell
        if cell is None or cell == "":
            return None
        text = WriteOnlyCell(sheet, _NOT_IN_XML.sub(" ", str(cell)))
        text.data_type = "s"  # or a name that starts with = would become a formula
        return text

    for row in rows:
        sheet.append([stored(cell) for cell in row])
    book.save(path)
