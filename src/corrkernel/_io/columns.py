"""What the columns of a table are for, by their names, and the rows that are not data."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from corrkernel._archive.labels import is_bearing, is_elevation
from corrkernel._archive.matching import BEARINGS
from corrkernel._archive.positions import is_plane
from corrkernel._base.arrays import Bools, Floats
from corrkernel._base.warning import warn
from corrkernel._io import cells, dates
from corrkernel._io.rules import Rule, names_quality
from corrkernel._io.sheet import SAMPLE_ROWS, Sheet, cell_text
from corrkernel._io.source import ReadOptions

IDENTIFIER = re.compile(
    r"|#|unnamed: \d+|(.*[_ ])?id|index|no\.?|nr\.?|row|name|label|sample|signal|step",
    re.IGNORECASE,
)
_REMARK = re.compile(r"(.*[_ .])?(remarks?|notes?|comments?|attributes)|.+_cd", re.IGNORECASE)
_FIELD_WIDTH = re.compile(r"\d*[sdn]")  # the USGS describes each column so, under the header
_MOST_SUBHEADERS = 3
_UNEVEN_HEADER = 0.1  # the share by which steps between rounded wavelengths may differ


def is_remark(name: str) -> bool:
    """True for the name of a column of remarks or flags, whatever it holds."""
    return bool(_REMARK.fullmatch(name)) or names_quality(name)


def is_position(name: str) -> bool:
    """True for the name of a coordinate."""
    plane = is_plane(re.split(r"\W", name)[0]) or re.match(r"z\b", name, re.IGNORECASE)
    return bool(plane) or is_elevation(name) or any(is_bearing(which, name) for which in BEARINGS)


def is_word(cell: Any, options: ReadOptions) -> bool:
    """True for text that is neither a number nor the mark of a gap."""
    return not (cells.is_number(cell) or cells.is_gap(cell) or cell in options.missing)


def is_mostly_words(sheet: Sheet, column: int, options: ReadOptions) -> bool:
    """Whether most of a column's cells are words, so that any numbers among them are names."""
    return cells.mostly(sheet, column, lambda cell: is_word(cell, options))


def holds_only_words(sheet: Sheet, column: int, options: ReadOptions) -> bool:
    """Whether a column has several words and no number. One word alone may be a slip."""
    if any(cells.is_number(cell) for cell in sheet.sample(column)):
        return False
    numbers, first = sheet.groups([column])
    distinct = sheet.cells(first, column)
    words = np.array([is_word(cell, options) for cell in distinct], bool)
    return words[numbers].sum() > 1 and not any(map(cells.is_number, distinct))


def starts_with_data(sheet: Sheet) -> bool:
    """Whether the first row is a signal. A header may be numbers too, such as wavelengths."""
    first = sheet.contents[sheet.header_codes]
    if dates.is_date(first[0]) and not any(map(dates.is_date, first[1:])):
        return True

    def is_day(cell: Any) -> bool:
        return dates.is_date(cell) or (len(cell_text(cell)) >= 8 and dates.is_compact_date(cell))

    top = sheet.rows(slice(SAMPLE_ROWS))
    if any(is_day(cell) and cells.share(top, c, is_day) == 1 for c, cell in enumerate(first)):
        return True
    corner = first[0] == "" and all(cell != "" for cell in first[1:])
    if corner or not all(cells.is_number(cell) or cells.is_gap(cell) for cell in first):
        return False
    if any(re.match(r"0\d", str(cell)) for cell in first):
        return False
    row, body = rough_numbers(first), rough_numbers(sheet.cells(slice(SAMPLE_ROWS)))
    steps = np.diff(row)
    if len(row) > 2 and steps[0] != 0 and np.allclose(steps, steps[0], rtol=_UNEVEN_HEADER, atol=0):
        return False
    if not np.isfinite(body).any():
        return False
    low, high = np.nanmin(body), np.nanmax(body)
    whole = (row % 1 == 0).all() and len(set(row)) == len(row) and np.nanmean(body % 1 > 0) > 0.5
    outside = (row < low - (high - low) / 2) | (row > high + (high - low) / 2)
    return not (whole and len(row) > 2) and outside.mean() <= 0.5


def rough_numbers(content: Any) -> Floats:
    """Cells as numbers with either decimal mark, and NaN for the rest."""
    either = [p if p is not None else c for p, c in map(cells.readings, content.ravel())]
    numbers = np.array(either, np.float64).reshape(content.shape)
    return np.where(np.isinf(numbers), np.nan, numbers)


def without_footnotes(sheet: Sheet) -> Sheet:
    """Drop last rows that hold a remark and nothing else, such as "Source: ..."."""
    end = len(sheet)
    while end and len(sheet.header) > 1:
        first, *rest = sheet.cells(end - 1)
        many = _count_words(first) > (2 if dates.is_date(first) else 1)
        remark = many or re.match(r"[^\W\d]+:", str(first))
        if not remark or " " not in str(first) or any(cell != "" for cell in rest):
            break
        end -= 1
    if end < len(sheet) and _reads_like_a_label(sheet, end):
        warn(
            f"{sheet.place(end, 0)}: {sheet.cells(end)[0]!r} is taken for a footnote. If it labels "
            "a row of gaps, write NA in its cells."
        )
    return sheet.rows(slice(end))


def _reads_like_a_label(sheet: Sheet, row: int) -> bool:
    """Whether a row's first cell has no more words than some above it, as in "Lake Huron"."""
    above = sheet.cells(slice(min(row, SAMPLE_ROWS)), 0)
    most = max((_count_words(cell) for cell in above if not dates.is_date(cell)), default=0)
    return 1 < _count_words(sheet.cells(row)[0]) <= most


def _count_words(cell: Any) -> int:
    return len(re.findall(r"[^\W\d]{2,}", str(cell)))


def with_subheaders(sheet: Sheet, options: ReadOptions) -> Sheet:
    """Set aside the rows under the header that have words, such as units, above figures."""
    for _ in range(_MOST_SUBHEADERS):
        row, below = list(sheet.cells(slice(1)).ravel()), sheet.rows(slice(1, SAMPLE_ROWS))
        if not len(below) or not any(is_word(cell, options) or cell == "-" for cell in row):
            break
        columns = range(len(row))
        dated = [c for c in columns if cells.mostly(below, c, dates.is_date)]
        numeric = [row[c] for c in columns if cells.mostly(below, c, cells.is_number)]
        words = sum(is_word(cell, options) for cell in numeric)
        if dated:  # a row with no date is no data, so a unit may be "1" or "-"
            undated = not any(
                dates.is_date(row[c]) or re.search(r"\d\D+\d", str(row[c])) for c in dated
            )
            describes = undated and (words > 0 or not any(map(cells.is_number, numeric)))
        else:
            describes = words > 1 and not any(map(cells.is_number, numeric))
        if not describes:
            break
        sheet = replace(sheet.rows(slice(1, None)), subheaders=[*sheet.subheaders, row])
    return sheet


def column_units(sheet: Sheet) -> dict[int, str]:
    """The units of the columns that have any in a row under the header."""
    for row in sheet.subheaders:
        texts = [cell_text(cell) for cell in row]
        if not all(map(_FIELD_WIDTH.fullmatch, texts)):
            return {
                column: re.sub(r"^[(\[]([^()]*)[)\]]$", r"\1", text)
                for column, text in enumerate(texts)
                if not cells.is_gap(text)
            }
    return {}


def passing_rows(sheet: Sheet, column: int, rule: Rule, options: ReadOptions) -> Bools:
    """The rows whose cell in `column` meets a rule."""
    numeric = rule.is_numeric and not holds_only_words(sheet, column, options)
    # Flags often mix digits and letters. Among readings, a word is a slip to point out.
    if numeric and not (rule.takes_words and is_remark(sheet.header[column])):
        return rule.passes(cells.parse_numbers(sheet, [column], options)[0][:, 0])
    groups, first = sheet.groups([column])
    distinct = sheet.cells(first, column)
    passes = rule.passes_words([cell_text(cell) for cell in distinct])
    if numeric:
        figures = np.array([not is_word(cell, options) for cell in distinct], bool)
        numbers, _ = cells.parse_numbers(sheet.rows(first[figures]), [column], options)
        passes[figures] = rule.passes(numbers[:, 0])
    return passes[groups]


def quality_rules(sheet: Sheet, columns: list[int]) -> list[str]:
    """For each of these columns that is named like a flag, a rule that keeps its usual value."""
    rules = []
    for column in (c for c in columns if names_quality(sheet.header[c])):
        codes, counts = np.unique(sheet.codes[:, column], return_counts=True)
        if len(codes) > 1:
            rules.append(
                f"{sheet.header[column]}=={cell_text(sheet.contents[codes[counts.argmax()]])}"
            )
    return list(dict.fromkeys(rules))
