"""The cells of a text table, before it is known which row is the header."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._base.limits import MAX_TABLE_BYTES, MAX_TABLE_CELLS, check_count, memory

# Commas come late, since they also occur inside the numbers of tables with another delimiter.
_DELIMITERS = "\t;|, "
_BYTES_PER_CELL = 40  # the peak in reading a long table of numbers that are all different
_SAMPLE_LINES = 200
# pandas pads a short row with empty cells, so each line gets a last cell that shows where it ends.
_END = "\x1e"
_EMPTY_CODE, _END_CODE = -1, -2  # within a column; pandas gives NaN the first
_PLAIN_GAPS = ("", "NA", "NaN", "nan")
_MANY_LINES = 100_000
_LONGEST_DECIMAL_NAME = 7  # in characters, as 1234.10
_DECIMAL = re.compile(r"-?\d+\.\d+(e[-+]\d+)?", re.ASCII)
_REMEDY = 'Save it as "CSV UTF-8" or as .xlsx.'

Column = tuple[Ints, Array]  # a code for each cell, and the contents that the codes stand for


@dataclass(frozen=True, eq=False)
class RawTable:
    """All rows of a file. A cell is ``contents[codes[row, column]]``, and 0 codes an empty one.

    Attributes
    ----------
    lines, lengths : each row's number in the file, and how many cells it has there
    ended : whether the last line has its ending
    comments : the lines that start with #, by their number
    """

    codes: Ints
    contents: Array
    lines: Ints
    lengths: Ints
    delimiter: str | None = None
    ended: bool = True
    comments: dict[int, str] = field(default_factory=dict)
    worksheet: str | None = None


def table_ending(path: Path) -> str:
    """The ending that says what a file holds: ".csv" also for a.csv.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def text_output(path: Path) -> TextIO:
    """A new text file, packed if its name says so."""
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "wt", encoding="utf-8", newline="")
    return path.open("w", encoding="utf-8", newline="")


def most_cells() -> int:
    """The limit on the cells of a table."""
    return min(MAX_TABLE_CELLS, memory() // _BYTES_PER_CELL)


def is_figure(cell: Any) -> bool:
    """True for a cell that could be a number or a date, and is no name."""
    return not isinstance(cell, str) or bool(re.fullmatch(r"[-+−]?[.,]?\d[-+\d.,:/ eETZ]*", cell))


def read_text(path: Path) -> RawTable:
    """Split a file of UTF-8 text, which may be packed with gzip, into cells."""
    data = _bytes(path)
    delimiter, ended = _delimiter(data), data.endswith(b"\n")
    data = data if ended else data + b"\n"
    n_lines, n_delimiters = data.count(b"\n"), data.count(delimiter.encode())
    check_count(n_lines + n_delimiters * (delimiter != " "), most_cells(), "cells", path)
    if delimiter == " ":
        data = _with_bare_header(re.sub(rb"(?m)^[^\S\n]+", b"", data))
    comments = _comments(data)
    if delimiter == " ":  # the words of a comment are no cells
        data = re.sub(rb"(?m)^# .*", b"#", data)
    width = data.count(delimiter.encode(), 0, data.find(b"\n")) + 1
    columns = None
    if n_delimiters == (width - 1) * n_lines and delimiter != " " and b'"' not in data:
        with suppress(pd.errors.ParserError):  # a long row made up for a short one
            columns = _columns(data, delimiter, width, n_lines)
    if columns is None:
        data = data.replace(b"\n", f"{delimiter}{_END}\n".encode())
        columns = _ragged_columns(data, delimiter, n_lines, path)
    del data
    codes, contents = coded(columns)
    lengths = np.full(len(codes), width)
    for position, column in enumerate(codes.T):
        ends = column == _END_CODE
        lengths[ends], column[ends] = position, 0
    # A quoted cell of several lines puts the later lines out of step with the rows.
    comments = {n: line for n, line in comments.items() if n <= len(codes)}
    comments = {
        n: line for n, line in comments.items() if str(contents[codes[n - 1, 0]])[0:1] == "#"
    }
    lines = np.arange(1, len(codes) + 1)
    return RawTable(codes, contents, lines, lengths, delimiter, ended, comments)


def coded(columns: Iterable[Column]) -> tuple[Ints, Array]:
    """The codes (rows, columns) and the contents of a whole table."""
    codes: list[Array] = []  # of 32 bits, which halves the memory
    contents, count = [np.array([""], object)], 1
    for own, distinct in columns:
        numbers = np.arange(count, count + len(distinct) + 2, dtype=np.int32)
        numbers[[_END_CODE, _EMPTY_CODE]] = _END_CODE, 0
        codes.append(numbers[own])
        contents.append(distinct)
        count += len(distinct)
    return np.asarray(codes).T, np.concatenate(contents)


def coded_column(cells: Array, delimiter: str | None = None) -> Column:
    """A column of a worksheet, or of a text with a `delimiter`, whose cells are then stripped."""
    codes, distinct = pd.factorize(cells)
    merged, tidy = pd.factorize(_stripped(distinct, delimiter) if delimiter else distinct)
    merged[(tidy == "")[merged]] = _EMPTY_CODE
    merged[distinct == _END] = _END_CODE
    return merged[codes], tidy


def _number_column(head: Array, rest: Floats, delimiter: str) -> Column:
    """A column of which only the `head` is text. Equal numbers in both parts get one code."""
    own, texts = coded_column(head, delimiter)
    numbers = np.array([float(text) if _DECIMAL.fullmatch(text) else np.nan for text in texts])
    distinct, known = np.concatenate([numbers, rest]), ~np.isnan(numbers)
    sample = pd.Series(rest[:_MANY_LINES]).dropna()
    if sample.is_unique:  # then looking for equal numbers would save nothing
        codes = np.where(np.isnan(distinct), _EMPTY_CODE, np.arange(len(distinct)))
    else:
        codes, distinct = pd.factorize(distinct)
    contents = np.concatenate([distinct, texts], dtype=object)
    first = np.where(known, codes[: len(texts)], len(distinct) + np.arange(len(texts)))
    contents[first] = texts
    first = np.append(first, [_END_CODE, _EMPTY_CODE])
    return np.concatenate([first[own], codes[len(texts) :]]), contents


def _stripped(cells: Array, delimiter: str) -> Array:
    # The mark of a line's end also lands inside a quoted cell of several lines.
    mark = f"{delimiter}{_END}\n"
    return np.array([cell.replace(mark, "\n").strip() for cell in cells], object)


def _bytes(path: Path) -> bytes:
    """The text in UTF-8, with plain line endings."""
    packed = path.suffix.lower() == ".gz"
    try:
        if packed:
            with gzip.open(path) as file:  # seeking unpacks without keeping anything
                size = file.seek(MAX_TABLE_BYTES + 1)
            check_count(size, MAX_TABLE_BYTES, "bytes or more once unpacked", path)
        data = gzip.decompress(path.read_bytes()) if packed else path.read_bytes()
        if not data.isascii():
            data = data.decode("utf-8-sig").encode()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is truncated, damaged or not gzip. Copy it again.") from error
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise ValueError(f"{path} is not UTF-8 text (row {line}). {_REMEDY}") from error
    if b"\0" in data:
        raise ValueError(f"{path} is not UTF-8 text. {_REMEDY}")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.replace(_END.encode(), b" ")


def _lines(data: bytes) -> Iterator[str]:
    return (line.decode().strip(" \n") for line in io.BytesIO(data) if line.strip())


def _delimiter(data: bytes) -> str:
    sample = list(islice((line for line in _lines(data) if line[0] != "#"), _SAMPLE_LINES))
    sample = sample or list(islice(_lines(data), _SAMPLE_LINES))
    past_titles = [re.sub(r'"[^"]*"', "", line) for line in sample[len(sample) // 2 :]]
    counts = {d: sum(d in line for line in past_titles) for d in _DELIMITERS}
    return next((d for d, count in counts.items() if 2 * count > len(past_titles)), ",")


def _with_bare_header(data: bytes) -> bytes:
    """Take the # off a header as NumPy writes it: above the numbers, with a word for each."""
    found = re.match(rb"((?:#.*\n|\n)*+)(.*)", data)
    assert found  # it may be empty
    lines, first = found[1].splitlines(keepends=True), found[2].decode().split()
    for n in reversed(range(len(lines))) if any(map(is_figure, first)) else ():
        if lines[n].startswith(b"# ") and len(lines[n].split()) == len(first) + 1:
            lines[n] = lines[n][1:].lstrip()
        elif lines[n].strip():
            break
    return b"".join(lines) + data[found.end(1) :]


def _comments(data: bytes) -> dict[int, str]:
    comments, line, position = {}, 1, 0
    for found in re.finditer(rb"#[^\n]*", data) if b"#" in data else ():
        if found.start() == 0 or data[found.start() - 1] == ord("\n"):
            line, position = line + data.count(b"\n", position, found.start()), found.start()
            comments[line] = found[0].decode()
    return comments


def _ragged_columns(marked: bytes, delimiter: str, n_lines: int, path: Path) -> Iterator[Column]:
    """As many columns as the longest row has cells."""
    # The first rows nearly always show the width, which spares a pass through the whole file.
    for most_rows in (_SAMPLE_LINES, None):
        text = io.TextIOWrapper(io.BytesIO(marked), "utf-8")
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        try:
            width = max(map(len, islice(reader, most_rows)))
            # Rows are padded to the longest, so one row of many delimiters counts for all.
            check_count((width - 1) * n_lines, most_cells(), "cells", path)
            return _columns(marked, delimiter, width, n_lines)
        except (csv.Error, pd.errors.ParserError) as error:
            problem = error
    found = re.search(r"starting at row (\d+)", str(problem))
    line = int(found[1]) + 1 if found else reader.line_num
    raise ValueError(
        f"{path} cannot be split into cells at row {line}. Look for a quotation mark left open."
    ) from problem


def _columns(data: bytes, delimiter: str, width: int, n_lines: int) -> Iterator[Column]:
    """Text costs ten times what a float does, so pandas converts the readings of a large table."""

    def parse(numeric: Sequence[int] = (), **rows: int) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(data),
            delimiter=delimiter,
            names=range(width),
            header=None,
            skipinitialspace=True,
            skip_blank_lines=False,
            dtype=dict.fromkeys(range(width), object) | dict.fromkeys(numeric, np.float64),
            na_filter=bool(numeric),
            na_values=dict.fromkeys(numeric, _PLAIN_GAPS),
            keep_default_na=False,
            **rows,
        )

    head = parse(nrows=_SAMPLE_LINES) if n_lines > _MANY_LINES else pd.DataFrame()
    numeric = [c for c, cells in head.items() if _holds_readings(cells[_SAMPLE_LINES // 2 :])]
    rest = None
    if numeric:
        with suppress(ValueError):  # a word among them is for a later message, which needs the text
            rest = parse(numeric, skiprows=_SAMPLE_LINES)
    # A row with a cell too many would have become an index.
    if rest is None or not isinstance(rest.index, pd.RangeIndex):
        whole = parse()
        return (coded_column(whole.pop(c).to_numpy(), delimiter) for c in list(whole))
    return (
        _number_column(cells.to_numpy(), rest.pop(c).to_numpy(), delimiter)
        if c in numeric
        else coded_column(np.concatenate([cells, rest.pop(c)]), delimiter)
        for c, cells in head.items()
    )


def _holds_readings(cells: pd.Series) -> bool:
    """True for decimals that seldom repeat, which pandas reads exactly, and which are no names."""
    given = [cell for cell in cells if cell not in _PLAIN_GAPS]
    if len(set(given)) < len(cells) / 2 or not all(map(_DECIMAL.fullmatch, given)):
        return False
    numbers = pd.read_csv(io.StringIO("\n".join(given)), header=None)[0]
    # Names such as 1.1 and 1.10 would merge as floats, so short cells must be what repr gives.
    shortest = all(cell == repr(float(cell)) for cell in given)
    no_names = shortest or min(map(len, given)) > _LONGEST_DECIMAL_NAME
    return no_names and numbers.tolist() == list(map(float, given))
