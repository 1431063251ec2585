"""The cells of a worksheet."""

import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from corrkernel._base.limits import MAX_TABLE_BYTES, check_count
from corrkernel._io.source import ReadOptions, choose_variable
from corrkernel._io.table_text import RawTable, coded, coded_column, is_figure, most_cells

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

Row = tuple[int, list[Any]]


def read_workbook(path: Path, options: ReadOptions) -> RawTable:
    """The worksheet that `options.var` names, or else the only one that holds a table."""
    name, rows = _workbook_rows(path, options)
    lengths = np.array([len(cells) for _, cells in rows], np.intp)
    check_count(len(rows) * lengths.max(initial=0), most_cells(), "cells", path)
    table = np.full((len(rows), lengths.max(initial=1)), "", object)
    for target, (_, cells) in zip(table, rows, strict=True):
        target[: len(cells)] = cells
    lines = np.array([line for line, _ in rows], np.intp)
    return RawTable(*coded(map(coded_column, table.T)), lines, lengths, worksheet=name)


def count_worksheets(path: Path) -> int:
    """How many worksheets have anything in them."""
    return sum(map(bool, _worksheets(path, [], computed=False).values()))


def _workbook_rows(path: Path, options: ReadOptions) -> tuple[str, list[Row]]:
    from openpyxl.utils.exceptions import InvalidFileException

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_count(unpacked, MAX_TABLE_BYTES, "bytes once unpacked", path)
        sheets = _worksheets(path, options.variables, computed=False)
        named = next((name for name in options.variables if name in sheets), None)
        tables = [
            name
            for name, rows in sheets.items()
            if sum(sum(cell != "" for cell in cells) > 1 for _, cells in rows) > 1
            and any(is_figure(cell) for _, cells in rows for cell in cells)
        ]
        candidates = tables or list(sheets)[:1]
        name = choose_variable(path, list(sheets), candidates, replace(options, var=named))
        rows = sheets[name]
        if any(str(cell).startswith("=") for _, cells in rows for cell in cells):
            # A formula whose result was never saved stays as its text, and is not taken for a gap.
            results = dict(_worksheets(path, [name], computed=True, blank=None)[name])
            for line, cells in rows:
                for column, result in enumerate(results.get(line, [])):
                    cells[column] = cells[column] if result is None else result
        return name, rows
    except (zipfile.BadZipFile, InvalidFileException, KeyError, ParseError, EOFError) as error:
        raise ValueError(
            f"{path} is truncated, damaged or not a workbook. Save it again."
        ) from error


def _worksheets(
    path: Path, wanted: list[str], *, computed: bool, blank: str | None = ""
) -> dict[str, list[Row]]:
    """The rows that are not empty, of the wanted sheets or else of every one."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it skips
        book = openpyxl.load_workbook(path, read_only=True, data_only=computed)
        sheets: dict[str, list[Row]] = {sheet.title: [] for sheet in book.worksheets}
        try:
            n_cells, most = 0, most_cells()
            for sheet in [s for s in book.worksheets if s.title in wanted] or book.worksheets:
                sheet.reset_dimensions()  # what a sheet declares is often wrong
                for line, row in enumerate(sheet.iter_rows(), 1):
                    n_cells += len(row) + 1
                    check_count(n_cells, most, "cells or more", path)
                    cells = [_plain(cell, blank) for cell in row]
                    if cells.count(blank) < len(cells):
                        sheets[sheet.title].append((line, cells))
        finally:
            book.close()
    return sheets


def _plain(cell: Any, blank: str | None) -> Any:
    value = cell.value
    if value is None:
        return "" if cell.data_type == "str" else blank  # "str" marks a formula that gave text
    # As text, TRUE is reported in a column of numbers instead of counting as 1.
    return str(value).strip() if isinstance(value, str | bool) else value
