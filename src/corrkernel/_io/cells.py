"""The cells of a sheet as numbers, in the ways that people write them."""

import re
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from corrkernel._archive.values import equals_any
from corrkernel._base.arrays import Array, Bools, Floats
from corrkernel._io.sheet import Sheet
from corrkernel._io.source import ReadOptions

_GAPS = frozenset({
    "", "-", "--", "---", "–", "—", "−", ".", "..", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>",
    "nan", "-nan", "null", "\\n", "none", "missing",
})  # fmt: skip
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_NUMBER = r"[-+]?(([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?"
_POINT = re.compile(_NUMBER.format(group=",", mark=r"\."))
_COMMA = re.compile(_NUMBER.format(group=r"\.", mark=","))
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)

_PROOF_CELLS = 1000  # among which a decimal point shows, if a table has one


def is_gap(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lower() in _GAPS


def readings(cell: Any) -> tuple[float | None, float | None]:
    """A cell's number with a decimal point and with a decimal comma; None where it has none."""
    if not isinstance(cell, str):
        return (float(cell),) * 2 if isinstance(cell, int | float) else (None, None)
    text = _SPACED_THOUSANDS.sub("", cell.replace("−", "-").replace("–", "-"))
    if _INFINITY.fullmatch(text):
        return float(text), float(text)
    return (
        float(text.replace(",", "")) if _POINT.fullmatch(text) else None,
        float(text.replace(".", "").replace(",", ".")) if _COMMA.fullmatch(text) else None,
    )


def is_number(cell: Any) -> bool:
    return readings(cell) != (None, None)


def share(sheet: Sheet, column: int, test: Callable[[Any], Any]) -> float:
    """The share of a column's cells that pass `test`, among some hundred that are not gaps."""
    sample = [cell for cell in sheet.sample(column) if not is_gap(cell)]
    return sum(map(bool, map(test, sample))) / len(sample) if sample else 0.0


def mostly(sheet: Sheet, column: int, test: Callable[[Any], Any]) -> bool:
    """Whether most of a column's cells pass `test`."""
    return share(sheet, column, test) > 0.5


def decimal_mark(sheet: Sheet, columns: Sequence[int]) -> str | None:
    """The mark of most cells that leave no doubt, among some hundred of each column."""
    both = [readings(cell) for column in columns for cell in sheet.sample(column)]
    commas = [point is None for point, comma in both if (point is None) != (comma is None)]
    return None if not commas else "comma" if np.mean(commas) > 0.5 else "point"


def parse_numbers(sheet: Sheet, columns: Sequence[int], options: ReadOptions) -> tuple[Floats, str]:
    """These columns as (rows, columns) with NaN for gaps, and their decimal mark."""
    shape = len(sheet), len(columns)
    given, used = sheet.codes[:, list(columns)].ravel(), np.zeros(len(sheet.contents), bool)
    used[given] = True
    codes, distinct = np.cumsum(used, dtype=np.int32)[given] - 1, sheet.contents[used]

    def first(chosen: Any) -> str:
        row, slot = map(int, np.unravel_index(np.argmax(chosen[codes]), shape))
        cell = sheet.cells(row, columns[slot])
        return f"{sheet.place(row, columns[slot])}: {str(cell)[:60]!r}"

    point, comma, gaps = _all_readings(distinct, options)
    if (text := np.isnan(point) & np.isnan(comma) & ~gaps).any():
        raise ValueError(
            f"{first(text)} is not a number. Correct it, name it with --missing if it marks a "
            "gap, or remove the column if it is no site."
        )
    only_point, only_comma = np.isnan(comma) & ~gaps, np.isnan(point) & ~gaps
    mark = options.decimal
    if mark is None and (only_point.any() or only_comma.any()):
        mark = "comma" if only_comma[codes].sum() > only_point[codes].sum() else "point"
    if mark is None:
        unsure = (point != comma) & ~gaps
        commas = any("," in str(cell) for cell in distinct[unsure])
        # Where every number has three digits after a mark, it is no separator of thousands.
        all_alike = bool((unsure | gaps).all())
        if (
            (commas or sheet.delimiter == ";")
            and unsure.any()
            and not (all_alike and sheet.delimiter == ";")
        ):
            raise ValueError(
                f"{first(unsure)} is ambiguous: its mark could separate decimals or thousands. "
                "Pass --decimal point or --decimal comma."
            )
        mark = "comma" if commas else "point"
    if (odd := only_point if mark == "comma" else only_comma).any():
        raise ValueError(
            f"{first(odd)} does not fit the decimal {mark} of the table. Write all numbers alike."
        )
    values = comma if mark == "comma" else point
    declared = [p if p is not None else c for p, c in map(readings, options.missing)]
    values[equals_any(values, [code for code in declared if code is not None])] = np.nan
    if np.isinf(values).any():
        raise ValueError(
            f"{first(np.isinf(values))} is infinite. Correct it, or pass --missing inf."
        )
    return values[codes].reshape(shape), mark


def _all_readings(cells: Array, options: ReadOptions) -> tuple[Floats, Floats, Bools]:
    """The `readings` of many cells as two arrays with NaN for none, and which cells are gaps."""
    point, comma = np.full((2, len(cells)), np.nan)
    gaps, plain = np.zeros((2, len(cells)), bool)

    def read_each(chosen: Bools) -> None:
        gaps[chosen] = [is_gap(cell) or cell in options.missing for cell in cells[chosen]]
        both = np.array([readings(cell) for cell in cells[chosen]], np.float64).reshape(-1, 2)
        point[chosen], comma[chosen] = np.where(gaps[chosen, None], np.nan, both).T

    # Once a decimal point is certain, pandas and NumPy read the ordinary numbers all at once.
    proof = (readings(cell) for cell in cells[:_PROOF_CELLS] if cell not in options.missing)
    if options.decimal != "comma" and any(p is not None and c is None for p, c in proof):
        plain = np.fromiter(map(isinstance, cells, repeat(float)), bool, len(cells))
        plain[~plain] = np.isfinite(pd.to_numeric(cells[~plain], errors="coerce").astype(float))
    read_each(~plain)
    if (np.isnan(point) & ~np.isnan(comma)).any():  # both marks occur, and will be counted
        read_each(plain)
    else:
        point[plain] = cells[plain].astype(np.float64)
    return point, comma, gaps
