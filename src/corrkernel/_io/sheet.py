"""A text table or a worksheet as a header and rows of cells, whatever they mean."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from corrkernel._archive.times import is_time_name
from corrkernel._base.arrays import Array, Ints
from corrkernel._base.limits import MAX_TABLE_BYTES, MAX_TABLE_CELLS, check_count, memory
from corrkernel._io.source import ReadOptions, choose_variable

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

# Commas come late, since they also occur inside the numbers of tables with another delimiter.
_DELIMITERS = "\t;|, "
_BYTES_PER_CELL = 100
_GUARDED = re.compile(r"'[=+\-@]")

Row = tuple[int, list[Any]]


@dataclass(frozen=True, eq=False)
class Sheet:
    """The cells under a header: stripped text, or a workbook's numbers and dates.

    Attributes
    ----------
    lines : the row of the file that each row of `cells` came from, counted from 1
    delimiter : None for a workbook
    """

    path: Path
    header: list[str]
    cells: Array
    lines: Ints
    header_cells: Array
    header_line: int
    delimiter: str | None

    def place(self, row: int, column: int) -> str:
        """Where a cell is, for messages."""
        name = repr(self.header[column]) if self.header[column] else column + 1
        return f"{self.path}, row {self.lines[row]}, column {name}"

    def rows(self, chosen: Any) -> "Sheet":
        return replace(self, cells=self.cells[chosen], lines=self.lines[chosen])

    def without_header(self) -> "Sheet":
        """The same table if its first row turns out to be data."""
        return replace(
            self,
            header=[""] * len(self.header),
            cells=np.vstack([self.header_cells, self.cells]),
            lines=np.append(self.header_line, self.lines),
        )

    def check_names(self, columns: Iterable[int]) -> None:
        """Refuse columns that have no name, or the name of another."""
        seen: dict[str, int] = {}
        for column in columns:
            name, where = self.header[column], f"{self.path}, row {self.header_line}"
            if not name:
                line = self.lines[np.argmax(self.cells[:, column] != "")]
                raise ValueError(
                    f"{where}: column {column + 1} has no name, but row {line} has a value there. "
                    "Name the column, or look for a stray delimiter."
                )
            if seen.setdefault(name, column) != column:
                raise ValueError(
                    f"{where}: duplicate column name {name!r}, in columns {seen[name] + 1} and "
                    f"{column + 1}. Rename or drop one."
                )


def read_sheet(path: Path, options: ReadOptions) -> Sheet:
    """Read a table, leaving out titles, comments, empty rows and empty columns."""
    check_count(path.stat().st_size, MAX_TABLE_BYTES, "bytes", path)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        rows, delimiter, ended = _workbook_rows(path, options), None, True
    else:
        rows, delimiter, ended = _text_rows(path)
    if not rows:
        raise ValueError(f"{path} is empty.")
    start = _header_position([cells for _, cells in rows[:100]])
    header_line, header = rows[start]
    body = [row for row in rows[start + 1 :] if row[1] != header and not _is_comment(row[1])]
    if delimiter:
        _check_lengths(path, header, body, strict=delimiter == " ", ended=ended)
    width = max(len(cells) for _, cells in [rows[start], *body])
    check_count(width * len(body), _most_cells(), "cells", path)
    table = np.full((len(body) + 1, width), "", object)
    for target, (_, cells) in zip(table, [rows[start], *body], strict=True):
        target[: len(cells)] = cells
    table = table[:, (table != "").any(axis=0)]
    names = [cell_text(cell) for cell in table[0]]
    names[0] = names[0].removeprefix("# ")  # as NumPy writes a header
    lines = np.array([line for line, _ in body], np.intp)
    return Sheet(path, names, table[1:], lines, table[0], header_line, delimiter)


def cell_text(cell: Any) -> str:
    """A cell as a name. An apostrophe that keeps it from being a formula is not part of it."""
    text = str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
    return text[1:] if _GUARDED.match(text) else text


def _most_cells() -> int:
    return min(MAX_TABLE_CELLS, memory() // _BYTES_PER_CELL)


def _text_rows(path: Path) -> tuple[list[Row], str, bool]:
    """The rows that are not empty, the delimiter, and whether the last line has its ending."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise ValueError(
            f'{path} is not UTF-8 text (row {line}). Save it as "CSV UTF-8" or as .xlsx.'
        ) from error
    if "\0" in text:
        raise ValueError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as .xlsx.')
    sample = list(islice((line for line in io.StringIO(text) if line.strip()), 200))
    sample = [line.strip(" \n") for line in sample if not line.startswith("#")] or sample
    last_half = sample[len(sample) // 2 :]  # past any title
    common = (
        d for d in _DELIMITERS if 2 * sum(d in _unquoted(s) for s in last_half) > len(last_half)
    )
    delimiter = next(common, ",")
    breaks = text.count("\n") + (text.count(delimiter) if delimiter != " " else 0)
    check_count(breaks, _most_cells(), "cells", path)
    lines: Iterable[str] = io.StringIO(text)
    if delimiter == " ":
        lines = (line.strip().removeprefix("# ") for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise ValueError(
            f"{path}, row {reader.line_num}: {error}. Look for a quotation mark left open."
        ) from error
    return [row for row in rows if any(row[1])], delimiter, text.endswith("\n")


def _unquoted(line: str) -> str:
    return re.sub(r'"[^"]*"', "", line)


def _workbook_rows(path: Path, options: ReadOptions) -> list[Row]:
    from openpyxl.utils.exceptions import InvalidFileException

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_count(unpacked, MAX_TABLE_BYTES, "bytes once unpacked", path)
        sheets = _worksheets(path, options.var, computed=False)
        tables = [
            name
            for name, rows in sheets.items()
            if sum(sum(cell != "" for cell in cells) > 1 for _, cells in rows) > 1
            and any(_is_figure(cell) for _, cells in rows for cell in cells)
        ]
        name = choose_variable(path, list(sheets), tables or list(sheets)[:1], options)
        rows = sheets[name]
        if any(str(cell).startswith("=") for _, cells in rows for cell in cells):
            # A formula whose result was never saved stays as its text, and is not taken for a gap.
            results = dict(_worksheets(path, name, computed=True, blank=None)[name])
            for line, cells in rows:
                for column, result in enumerate(results.get(line, [])):
                    cells[column] = cells[column] if result is None else result
        return rows
    except (zipfile.BadZipFile, InvalidFileException, KeyError, ParseError, EOFError) as error:
        raise ValueError(
            f"{path} is truncated, damaged or not a workbook. Save it again."
        ) from error


def _worksheets(
    path: Path, wanted: str | None, *, computed: bool, blank: str | None = ""
) -> dict[str, list[Row]]:
    """The rows that are not empty, of the wanted sheet or else of every one."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it skips
        book = openpyxl.load_workbook(path, read_only=True, data_only=computed)
        sheets: dict[str, list[Row]] = {sheet.title: [] for sheet in book.worksheets}
        try:
            n_cells, most = 0, _most_cells()
            for sheet in (s for s in book.worksheets if wanted in (None, s.title)):
                sheet.reset_dimensions()  # what a sheet declares is often wrong
                for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
                    n_cells += len(row) + 1
                    check_count(n_cells, most, "cells or more", path)
                    cells = [blank if cell is None else _plain(cell) for cell in row]
                    if cells.count(blank) < len(cells):
                        sheets[sheet.title].append((line, cells))
        finally:
            book.close()
    return sheets


def _plain(cell: Any) -> Any:
    # As text, TRUE is reported in a column of numbers instead of counting as 1.
    return str(cell).strip() if isinstance(cell, str | bool) else cell


def _is_figure(cell: Any) -> bool:
    """True for a cell that could be a number or a date, and is no name."""
    return not isinstance(cell, str) or bool(re.fullmatch(r"[-+−]?[.,]?\d[-+\d.,:/ eETZ]*", cell))


def _is_comment(cells: Sequence[Any]) -> bool:
    return str(cells[0]).startswith("#") and not any(map(_is_figure, cells[1:]))


def _header_position(rows: list[list[Any]]) -> int:
    """The first row that is nearly as full as any, unless a fuller row of names follows it."""
    filled = [{i for i, cell in enumerate(cells) if cell != ""} for cells in rows]
    counts = [len(columns) for columns in filled]
    fullest = max(
        (n for n, row in zip(counts, rows, strict=True) if not _is_comment(row)), default=0
    )
    for position, count in enumerate(counts[:-1]):
        following, columns = rows[position + 1], sorted(filled[position + 1])
        # A header may leave out the corner above the rows' labels.
        covers = filled[position] >= set(columns[1:])
        if count * 2 <= fullest and not (covers and columns[0] not in filled[position]):
            continue
        words = [not _is_figure(following[column]) for column in columns]
        names_follow = is_time_name(following[columns[0]]) or 2 * sum(words[1:]) >= len(words)
        remark = str(rows[position][0]).startswith("#")
        surely = str(following[columns[0]]).lower() in ("time", "date", "datetime", "timestamp")
        if not (
            names_follow and (remark or not covers or (surely and following != rows[position]))
        ):
            return position
    return len(rows) - 1 if len(rows) < 100 else 0


def _check_lengths(
    path: Path, header: list[Any], body: list[Row], *, strict: bool, ended: bool
) -> None:
    """Refuse short rows, unless it seems that the file leaves out all empty cells at the end."""
    width = max(column for column, cell in enumerate(header) if cell) + 1
    rows = [row for row in body if len(row[1]) > 1 or _is_figure(row[1][0])]  # not footnotes
    short = [(line, len(cells)) for line, cells in rows if len(cells) < width]
    if not short:
        return
    line, length = short[0]
    problem = f"{path}, row {line} has {length} cells, but the header has {width}"
    if len(short) == 1 and line == body[-1][0] and not ended:
        raise ValueError(
            f"{problem}. The file seems truncated: copy it again, or complete the row."
        )
    if strict or any(cells[-1] == "" for _, cells in rows):
        raise ValueError(f"{problem}. Give every row a cell for each column, with NA for a gap.")
    warnings.warn(
        f"{problem}. The last cells of {len(short)} such rows count as gaps.", stacklevel=2
    )
