"""Results as text tables or workbooks, in which users' text stays text."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._io.atomic import atomic_output
from corrkernel._io.cells import is_number
from corrkernel._io.sheet import WORKBOOK_SUFFIXES, cell_text
from corrkernel._io.source import Fields, Source, sibling
from corrkernel._io.tables import TableSource

_WORKSHEET_SHAPE = (1_048_576, 16_384)


def write_tables(path: Path, fields: Fields, source: Source | None = None) -> None:
    """Write each result as a table of its own, laid out like a table that was the source."""
    delimiter, comma = None, False
    if isinstance(source, TableSource) and path.suffix.lower() == source.sheet.path.suffix.lower():
        # Cells that are separated by spaces cannot be empty.
        delimiter = "\t" if source.sheet.delimiter == " " else source.sheet.delimiter
        comma = source.decimal == "comma"
    with ExitStack() as drafts:
        for suffix, field in fields.items():
            draft = drafts.enter_context(atomic_output(sibling(path, suffix)))
            if isinstance(source, TableSource):
                rows = _rows_like(source, np.asarray(field))
            else:
                rows = frame_rows(_as_frame(field))
            write_rows(draft, rows, delimiter, decimal_comma=comma)


def check_fits_table(path: Path, shape: tuple[int, ...]) -> None:
    """Refuse data that a table cannot hold."""
    long = [length for length in shape if length != 1]
    if len(long) > 2:
        raise ValueError(f"Data of shape {shape} do not fit in a table. Write a .nc file instead.")
    too_big = any(n >= most for n, most in zip(shape, _WORKSHEET_SHAPE, strict=False))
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
    rows: Iterable[list[Any]],
    delimiter: str | None = None,
    *,
    decimal_comma: bool = False,
) -> None:
    """Write cells to a workbook or a text table, as the ending of `path` says."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        _write_workbook(path, rows)
        return
    delimiter = delimiter or ("\t" if path.suffix.lower() == ".tsv" else ",")
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        writer.writerows([_text(cell, decimal_comma) for cell in row] for row in rows)


def _rows_like(source: TableSource, values: Any) -> Iterator[list[Any]]:
    sheet = source.sheet
    if source.has_header:
        yield list(sheet.header)
    for cells, numbers in zip(sheet.cells, values, strict=True):
        row = cells.copy()
        row[source.site_columns] = numbers
        yield [cell_text(cell) if isinstance(cell, str) else cell for cell in row]


def _as_frame(field: Any) -> pd.DataFrame:
    if isinstance(field, xr.DataArray):
        field = (field.squeeze(drop=True) if field.ndim > 2 else field).to_pandas()
    if isinstance(field, pd.Series):
        return field.to_frame().T.reset_index(drop=True)
    if isinstance(field, pd.DataFrame):
        return field
    return pd.DataFrame(np.atleast_2d(np.squeeze(field)))


def _text(cell: Any, decimal_comma: bool) -> str:
    if isinstance(cell, float | np.floating):
        text = "" if math.isnan(cell) else str(cell).removesuffix(".0")
        return text.replace(".", ",") if decimal_comma else text
    text = str(cell)
    # Spreadsheets run such text as a formula, quoted or not. The reader takes the mark off again.
    return f"'{text}" if re.match(r"[=+\-@].", text, re.DOTALL) and not is_number(text) else text


def _write_workbook(path: Path, rows: Iterable[list[Any]]) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def stored(cell: Any) -> Any:
        if isinstance(cell, float | np.floating):
            return None if math.isnan(cell) else float(str(cell))
        if not isinstance(cell, str):
            return cell.item() if isinstance(cell, np.generic) else cell
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", cell))
        text.data_type = "s"  # or a name that starts with = would become a formula
        return text

    for row in rows:
        sheet.append([stored(cell) for cell in row])
    book.save(path)
