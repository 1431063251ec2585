"""A text table or a worksheet as a header and rows of cells, whatever they mean."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from corrkernel._archive.labels import listing
from corrkernel._archive.times import is_time_name
from corrkernel._base.arrays import Array, Bools, Ints
from corrkernel._base.limits import MAX_TABLE_BYTES, check_count
from corrkernel._base.warning import warn
from corrkernel._io.source import ReadOptions
from corrkernel._io.table_text import RawTable, is_figure, read_text
from corrkernel._io.workbook import WORKBOOK_SUFFIXES, read_workbook

_GUARDED = re.compile(r"'[=+\-@]")
_DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_HEADER_SEARCH_ROWS = 100
SAMPLE_ROWS = 200  # enough to tell what a column holds


@dataclass(frozen=True, eq=False)
class Sheet:
    """The cells under a header: stripped text, or a workbook's numbers and dates.

    A cell is ``contents[codes[row, column]]``. Equal cells of a column have one code, so that what
    millions of rows repeat is stored and parsed once. An empty cell has the code 0.

    Attributes
    ----------
    lines : the row of the file that each row of `codes` came from, counted from 1
    delimiter : None for a workbook
    subheaders : rows under the header that describe the columns, such as their units
    comments : the lines that start with #, by their row in the file
    unless_headed : the codes and lines of the rows that are data only if the header is data too
    """

    path: Path
    header: list[str]
    codes: Ints
    contents: Array
    lines: Ints
    header_codes: Ints
    header_line: int
    unless_headed: tuple[Ints, Ints]
    delimiter: str | None
    worksheet: str | None = None
    subheaders: list[list[Any]] = field(default_factory=list)
    comments: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def form(self) -> str:
        """The kind of file, in words."""
        return f"text with {_DELIMITER_NAMES[self.delimiter]}" if self.delimiter else "workbook"

    def cells(self, rows: Any = slice(None), columns: Any = slice(None)) -> Array:
        """The contents of some rows and columns."""
        return np.asarray(self.contents[self.codes[rows, columns]], object)

    def column(self, column: int) -> Array:
        return self.cells(columns=column)

    def sample(self, column: int) -> Array:
        """Some hundred cells from all over a column, none of them empty."""
        codes = self.codes[:, column]
        given = codes if codes.all() else codes[codes != 0]
        return np.asarray(self.contents[given[:: len(given) // SAMPLE_ROWS + 1]])

    def groups(self, columns: Sequence[int]) -> tuple[Ints, Ints]:
        """A number for each row, equal where these columns are, and each number's first row."""
        numbers = np.zeros(len(self), np.int64)
        for column in columns:
            numbers = pd.factorize(numbers * len(self.contents) + self.codes[:, column])[0]
        # The numbers rise in the order in which they first appear.
        return numbers, np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))

    def find(self, name: str) -> int | None:
        """The column of this name, to the letter or else in any letter case."""
        for form in (str, str.casefold):
            if form(name.strip()) in (names := [form(title) for title in self.header]):
                return names.index(form(name.strip()))
        return None

    def named(self, name: str, flag: str) -> int:
        """The column that the user names after `flag`."""
        column = self.find(name)
        if column is None:
            raise ValueError(
                f"{self.path} has no column {name!r}, which {flag} names. Its columns are "
                f"{listing(self.header, 30)}."
            )
        return column

    def place(self, row: int, column: int) -> str:
        """Where a cell is, for messages."""
        name = repr(self.header[column]) if self.header[column] else column + 1
        return f"{self.path}, row {self.lines[row]}, column {name}"

    def rows(self, chosen: Any) -> "Sheet":
        return replace(self, codes=self.codes[chosen], lines=self.lines[chosen])

    def without_header(self) -> "Sheet":
        """The same table if its first row turns out to be data."""
        codes, lines = self.unless_headed
        codes, lines = np.vstack([codes, self.codes]), np.append(lines, self.lines)
        whole = replace(self, header=[""] * len(self.header), codes=codes, lines=lines)
        return whole.rows(np.argsort(lines))

    def check_names(self, columns: Iterable[int]) -> None:
        """Refuse columns that have no name, or the name of another."""
        seen: dict[str, int] = {}
        for column in columns:
            name, where = self.header[column], f"{self.path}, row {self.header_line}"
            if not name:
                line = self.lines[np.argmax(self.codes[:, column] != 0)]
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
    workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    raw = read_workbook(path, options) if workbook else read_text(path)
    codes, contents = raw.codes, raw.contents
    used = np.asarray(codes.any(axis=1))
    if not used.any():
        raise ValueError(f"{path} is empty.")
    hashed = _starts_with_hash(raw)
    rows = np.flatnonzero(used)
    rows = rows[max(np.argmin(hashed[rows]) - _HEADER_SEARCH_ROWS // 2, 0) :][:_HEADER_SEARCH_ROWS]
    start = rows[_header_position([list(contents[codes[row]]) for row in rows])]
    comments = [r for r in np.flatnonzero(hashed) if r < start or _is_comment(contents[codes[r]])]
    used[comments] = used[: start + 1] = False
    alike = np.flatnonzero(used & (codes[:, 0] == codes[start, 0]))
    repeats = alike[(codes[alike] == codes[start]).all(axis=1)]  # the header once more
    used[repeats] = False
    body = np.flatnonzero(used)
    if raw.delimiter:
        _check_lengths(path, raw, start, body)
    # A slice needs no copy, and nearly every large table is one.
    table = codes[start + 1 :] if len(body) == len(codes) - start - 1 else codes[body]
    columns = (codes[start] != 0) | table.any(axis=0)
    header_codes = codes[start, columns]
    above = [row for row in rows[rows < start] if _could_be_signal(raw, row, start, columns)]
    aside = np.array([*above, start, *repeats])
    names = [cell_text(cell) for cell in contents[header_codes]]
    names[0] = names[0].removeprefix("# ")  # as NumPy writes a header
    return Sheet(
        path,
        names,
        np.asfortranarray(table) if columns.all() else table[:, columns],
        contents,
        raw.lines[body],
        header_codes,
        int(raw.lines[start]),
        (codes[aside][:, columns], raw.lines[aside]),
        raw.delimiter,
        raw.worksheet,
        comments={
            line: text
            for line, text in raw.comments.items()
            if not used[line - 1] and line - 1 != start
        },
    )


def cell_text(cell: Any) -> str:
    """A cell as a name. An apostrophe that keeps it from being a formula is not part of it."""
    text = str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
    return text[1:] if _GUARDED.match(text) else text


def _starts_with_hash(raw: RawTable) -> Bools:
    first = raw.codes[:, 0]
    hashed = [code for code in pd.unique(first) if str(raw.contents[code]).startswith("#")]
    return np.isin(first, hashed)


def _is_comment(cells: Any) -> bool:
    return str(cells[0]).startswith("#") and not any(map(is_figure, cells[1:]))


def _could_be_signal(raw: RawTable, row: int, start: int, columns: Bools) -> bool:
    """Whether a row above the table is a signal with many gaps rather than a title."""
    given = raw.codes[row] != 0
    as_wide = raw.delimiter is None or raw.lengths[row] == raw.lengths[start]
    figures = all(map(is_figure, raw.contents[raw.codes[row, given]]))
    # A lone first cell, such as a year, is a title unless it has the form of the cell below.
    forms = {re.sub(r"\d+", "0", str(raw.contents[raw.codes[at, 0]])) for at in (row, start)}
    return bool(
        as_wide and figures and columns[given].all() and (given[1:].any() or len(forms) == 1)
    )


def is_time_header(cell: Any) -> bool:
    """True for the few names that can head nothing but a column of times."""
    return str(cell).lower() in ("time", "date", "datetime", "timestamp")


def _header_position(rows: list[list[Any]]) -> int:
    """The first row that is nearly as full as any, unless a fuller row of names follows it."""
    filled = [{i for i, cell in enumerate(cells) if cell != ""} for cells in rows]
    counts = [len(columns) for columns in filled]
    # A logger's title may be far wider than its table.
    start = next((n for n, row in enumerate(rows) if is_time_header(row[0])), 0)
    pairs = zip(counts[start:], rows[start:], strict=True)
    fullest = max((count for count, row in pairs if not _is_comment(row)), default=0)
    for position, count in enumerate(counts[:-1]):
        following, columns = rows[position + 1], sorted(filled[position + 1])
        # A header may leave out the corner above the rows' labels.
        covers = filled[position] >= set(columns[1:])
        if count * 2 <= fullest and not (covers and columns[0] not in filled[position]):
            continue
        words = [not is_figure(following[column]) for column in columns]
        names_follow = is_time_name(following[columns[0]]) or 2 * sum(words[1:]) >= len(words)
        remark = str(rows[position][0]).startswith("#")
        if all(re.fullmatch(r"#\w+", str(row[0])) for row in (rows[position], following)):
            remark = not covers  # a header and its units may both be marked so
        surely = is_time_header(following[columns[0]])
        if not (
            names_follow and (remark or not covers or (surely and following != rows[position]))
        ):
            return position
    return len(rows) - 1 if len(rows) < _HEADER_SEARCH_ROWS else 0


def _check_lengths(path: Path, raw: RawTable, start: int, body: Ints) -> None:
    """Refuse short rows, unless it seems that the file leaves out all empty cells at the end."""
    width = np.flatnonzero(raw.codes[start])[-1] + 1
    short = [
        row
        for row in body[raw.lengths[body] < width]
        if raw.lengths[row] > 1 or is_figure(raw.contents[raw.codes[row, 0]])  # not a footnote
    ]
    if not short:
        return
    line, length = raw.lines[short[0]], raw.lengths[short[0]]
    problem = f"{path}, row {line} has {length} cells, but the header has {width}"
    if short == [body[-1]] and not raw.ended:
        raise ValueError(
            f"{problem}. The file seems truncated: copy it again, or complete the row."
        )
    if raw.delimiter == " " or not raw.codes[body, raw.lengths[body] - 1].all():
        raise ValueError(f"{problem}. Give every row a cell for each column, with NA for a gap.")
    warn(f"{problem}. The last cells of {len(short)} such rows count as gaps.")
