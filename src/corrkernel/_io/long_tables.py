"""Long tables, with a row for each time and site, as agencies publish station data."""

import copy
import re
import unicodedata
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.labels import is_bearing, is_elevation, listing, natural_key
from corrkernel._archive.matching import BEARINGS
from corrkernel._archive.station_names import surely_names_a_station
from corrkernel._archive.units import same_unit
from corrkernel._archive.values import check_values
from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.limits import BYTES_PER_CELL, check_memory
from corrkernel._base.warning import warn
from corrkernel._io import cells, columns
from corrkernel._io.clock import missing_times
from corrkernel._io.long_keys import Keys
from corrkernel._io.row_times import row_times
from corrkernel._io.sheet import SAMPLE_ROWS, Sheet, cell_text
from corrkernel._io.source import RESULT_SUFFIXES, Facts, ReadOptions, Source, result_names

STATION = "station"

_CODE = re.compile(r"(.*[_ .])?(id|code|num|number|count|poc|fips|index)|.+[_ .](no|nr)", re.I)
_VALUE = re.compile(r"(.*[_ ])?(values?|result|measurement|reading|mean)|ResultMeasureValue", re.I)
_UNITS = re.compile(r"(.*[_ ])?units?([_ ]of[_ ]measure(ment)?)?|uom", re.IGNORECASE)
_SAME_PLACE_DEGREES = 0.01  # about a kilometre: more than a new survey moves a station


class SharedNameError(ValueError):
    """Sites in different places have one name, as when each county numbers its own."""


class Measure(NamedTuple):
    """Where a variable is: in a column, and perhaps only in the rows of one `kind`."""

    column: int
    kind: int | None = None


class LongTable(Source):
    """One variable of a long table, as a DataArray (time, station).

    Attributes
    ----------
    steps, sites, kinds : for each row, its place in `times`, in `stations` and among the
        variables that a column names
    measures : all the variables, by name
    defaults : those that are filled unless the user chooses
    """

    dim = "time"

    def __init__(self, sheet: Sheet, keys: Keys, options: ReadOptions) -> None:
        self.sheet, self.keys, self.options, self.paths = sheet, keys, options, [sheet.path]
        free = set(range(len(sheet.header))) - {*keys.time, *keys.site, *keys.variable}
        measured = [column for column in free if not columns.is_position(sheet.header[column])]
        self._mark = cells.decimal_mark(sheet, measured) or cells.decimal_mark(sheet, list(free))
        self.decimal = options.decimal or self._mark or "point"
        for column in (*keys.site, *keys.variable):
            if not (given := sheet.codes[:, column] != 0).all():
                place = sheet.place(int(given.argmin()), column)
                raise ValueError(f"{place} is empty. Fill it in, or remove the row.")
        self.steps, self.times = _steps(sheet, keys.time, options)
        self.sites, self.stations = _respelled(*_numbered(sheet, keys.site), self.steps)
        cell = self.steps * len(self.stations) + self.sites
        self.kinds, kinds = _respelled(*_numbered(sheet, keys.variable), cell)
        check_memory(len(self.times) * len(self.stations) * BYTES_PER_CELL, self._extent())
        self.places = self._places()
        self.measures, self.defaults = self._measures(kinds)
        self.kept = np.ones(len(sheet), bool)
        for rule in options.keep:
            self.kept &= columns.passing_rows(
                sheet, sheet.named(rule.name, "--keep"), rule, options
            )
        chosen = [name for name in options.variables if name != sheet.worksheet]
        if options.likely_var in self.measures:
            self.defaults = [str(options.likely_var)]
        helpers = [self._spelled(name) for name in options.helpers]
        self.targets = [*map(self._spelled, chosen)] or [
            n for n in self.defaults if n not in helpers
        ]
        if not self.targets:
            raise ValueError(
                f"{sheet.path} has no column of readings beside its keys. Name one with --var."
            )
        self.load(self.targets[0])

    def outline(self) -> xr.DataArray:
        return self._signals

    def read(self) -> xr.DataArray:
        return self._signals

    def select(self, name: str) -> "LongTable":
        other = copy.copy(self)
        other.load(self._spelled(name))
        return other

    def variable(self, name: str) -> xr.DataArray | None:
        column = self.sheet.find(name)
        if column is None:
            return None
        numbers = self._numbers(self.sheet, column, self.options)
        values, _ = self._averages(numbers, np.ones(len(self.sheet), bool))
        field = self._signals.copy(data=values).drop_attrs(deep=False)
        return field.max("time") if self.is_constant(column, self.sites) else field

    def named_like_results(self) -> dict[str, str]:
        return result_names(self.sheet.header[self.measures[self.name].column], self.sheet.header)

    def earlier_flag(self) -> str | None:
        if (name := super().earlier_flag()) is None:
            return None
        own = self.sheet.rows(self.rows_of(self.measures[self.name]))
        return name if own.codes[:, self.sheet.header.index(name)].any() else None

    def quality_rules(self) -> list[str]:
        return columns.quality_rules(self.sheet, list(range(len(self.sheet.header))))

    def facts(self) -> Facts:
        header = self.sheet.header
        others = [name for name in self.defaults if name != self.name]
        return [
            ("Format", f"long table, {self.sheet.form}, decimal {self.decimal}"),
            ("Time key", listing([header[column] for column in self.keys.time])),
            ("Site key", listing([header[column] for column in self.keys.site]) or "none"),
            ("Variable", self.name),
            ("Other variables", ", ".join(others) or "none"),
        ]

    def rows_of(self, measure: Measure) -> Bools:
        """Which rows hold a variable."""
        everywhere = measure.kind is None
        return np.ones(len(self.sheet), bool) if everywhere else self.kinds == measure.kind

    def is_reading(self, column: int) -> bool:
        """Whether a column holds measurements, as opposed to words, codes and flags."""
        sheet, name = self.sheet, self.sheet.header[column]
        if _CODE.fullmatch(name) or surely_names_a_station(name) or columns.is_remark(name):
            return False
        if columns.IDENTIFIER.fullmatch(name) or name.lower() == "record":
            steps = np.diff(columns.rough_numbers(sheet.cells(slice(SAMPLE_ROWS), column)))
            if (steps == 1).sum() > len(steps) / 2:  # it counts the rows, and is no nitric oxide
                return False
        has_numbers = cells.share(sheet, column, cells.is_number) > 0
        return has_numbers and not columns.is_mostly_words(sheet, column, self.options)

    def is_constant(self, column: int, groups: Ints) -> bool:
        """Whether a column has one value in each group of rows, apart from empty cells."""
        codes = self.sheet.codes[:, column]
        usual = np.zeros(groups.max() + 1, codes.dtype)
        np.maximum.at(usual, groups, codes)
        return bool(((usual[groups] == codes) | (codes == 0)).all())

    def _extent(self) -> str:
        return f"{self.sheet.path}, with {len(self.times):,} times at {len(self.stations):,} sites,"

    def _numbers(self, sheet: Sheet, column: int, options: ReadOptions) -> Floats:
        """A column that leaves its decimal mark open, as 1.234 does, has that of the others."""
        mark = options.decimal or cells.decimal_mark(sheet, [column]) or self._mark
        values, mark = cells.parse_numbers(sheet, [column], replace(options, decimal=mark))
        if self._mark is None and mark == "comma":
            self.decimal = mark
        return values[:, 0]

    def _places(self) -> dict[int, Floats]:
        """Each station's coordinates, by their column."""
        header, options, places = self.sheet.header, self.options.for_labels(), {}
        for column in (c for c, name in enumerate(header) if columns.is_position(name)):
            bearing = any(is_bearing(which, header[column]) for which in BEARINGS)
            if self.is_constant(column, self.sites):
                example = np.zeros(len(self.stations), np.intp)
                example[self.sites] = np.arange(len(self.sheet))
                if not self.sheet.codes[example, column].all():
                    given = np.flatnonzero(self.sheet.codes[:, column])
                    example[self.sites[given]] = given
                places[column] = self._numbers(self.sheet.rows(example), column, options)
            elif bearing or (is_elevation(header[column]) and "elev" in header[column].lower()):
                values = pd.Series(self._numbers(self.sheet, column, options))
                if bearing:
                    self._check_moves(values, column)
                places[column] = values.groupby(self.sites).median().to_numpy()
        return places

    def _check_moves(self, degrees: pd.Series, column: int) -> None:
        """Refuse a site that is in two places at once, and point out one that was moved."""
        for groups in ([self.sites, self.steps], [self.sites]):
            moved = (
                degrees - degrees.groupby(groups).transform("first")
            ).abs() > _SAME_PLACE_DEGREES
            if not moved.any():
                continue
            row = int(moved.argmax())
            problem = (
                f"{self.sheet.place(row, column)}: the site {self.stations[self.sites[row]]!r}"
            )
            if len(groups) > 1:
                raise SharedNameError(
                    f"{problem} is in two places at one time. With --site, name a column that "
                    "tells all the sites apart."
                )
            warn(f"{problem} has moved. Its median position is used.")

    def _measures(self, kinds: list[str]) -> tuple[dict[str, Measure], list[str]]:
        """All that could be a variable, and the names of those that look like readings."""
        sheet, header = self.sheet, self.sheet.header
        taken = {*self.keys.time, *self.keys.site, *self.keys.variable, *self.places}
        free = [column for column in range(len(header)) if column not in taken and header[column]]
        results = {name + suffix for name in header for suffix in RESULT_SUFFIXES}
        aside = {*results, self.options.mask_var, self.options.noise_var}
        numeric = [c for c in free if header[c] not in aside and self.is_reading(c)]
        ruled = [sheet.find(rule.name) for rule in self.options.keep]
        numeric = [column for column in numeric if column not in ruled] or numeric
        series = self.sites * len(kinds) + self.kinds
        likely = [column for column in numeric if not self.is_constant(column, series)] or numeric
        sheet.check_names(likely)
        if not self.keys.variable:
            return {header[c]: Measure(c) for c in free}, [header[column] for column in likely]
        likely = [column for column in likely if _VALUE.fullmatch(header[column])] or likely
        measures = {
            kind if len(likely) == 1 else f"{kind} {header[column]}": Measure(column, number)
            for column in likely
            for number, kind in enumerate(kinds)
        }
        return measures, list(measures)

    def _spelled(self, name: str) -> str:
        """The variable that the user means, in any letter case."""
        found = [own for own in self.measures if own.casefold() == name.casefold()]
        if name not in self.measures and len(found) != 1:
            raise ValueError(
                f"{self.sheet.path} has no variable {name!r}. Choose from "
                f"{listing(self.defaults or list(self.measures), 30)}."
            )
        return name if name in self.measures else found[0]

    def load(self, name: str) -> None:
        """Make one of `measures` the variable that is read."""
        self.name, measure = name, self.measures[name]
        rows = self.rows_of(measure)
        own = self.sheet if rows.all() else self.sheet.rows(rows)
        self.readings = np.full(len(rows), np.nan)
        self.readings[rows] = self._numbers(own, measure.column, self.options)
        self.readings[~self.kept] = np.nan
        values, repeats = self._averages(self.readings, rows)
        if repeats:
            # A mean would hide a code such as -999.
            check_values(self.readings, f"column {own.header[measure.column]!r}")
            warn(
                f"{repeats:,} rows repeat the time and site of another for {name!r}. Such "
                "readings are averaged."
            )
        coords: dict[str, Any] = {"time": self.times.rename("time"), STATION: self.stations}
        for column, place in self.places.items():
            title = self.sheet.header[column]
            usual = [which for which in BEARINGS if is_bearing(which, title)]
            coords.setdefault(usual[0] if usual else title, (STATION, place))
        units = self._units(measure, ~np.isnan(self.readings))
        self._signals = xr.DataArray(values, coords, ("time", STATION), name, units)

    def _averages(self, readings: Floats, rows: Bools) -> tuple[Floats, int]:
        """The mean reading of each time and site, and how many readings repeat a pair."""
        given = rows & ~np.isnan(readings)
        shape = len(self.times), len(self.stations)
        cell = (self.steps * shape[1] + self.sites)[given]
        counts = np.bincount(cell, minlength=shape[0] * shape[1])
        with np.errstate(invalid="ignore"):
            means = np.bincount(cell, readings[given], len(counts)) / counts
        return means.reshape(shape), len(cell) - int(np.count_nonzero(counts))

    def _units(self, measure: Measure, rows: Bools) -> dict[str, str]:
        """The attribute for a variable's units, from a row of units or a column of them."""
        sheet = self.sheet
        if unit := columns.column_units(sheet).get(measure.column):
            return {"units": unit}
        stated = [c for c, name in enumerate(sheet.header) if _UNITS.fullmatch(name)]
        # Among several columns of readings, one of units belongs to the one that it follows.
        measured = {self.measures[name].column for name in self.defaults} | {measure.column}
        stated = [c for c in stated if len(measured) == 1 or c == measure.column + 1]
        codes = pd.unique(sheet.codes[rows, stated[0]]) if stated else []
        units = [cell_text(sheet.contents[code]) for code in codes if code]
        if others := [unit for unit in units if not same_unit(unit, units[0])]:
            raise ValueError(
                f"{sheet.path} gives {self.name!r} in both {units[0]!r} and {others[0]!r}. Convert "
                f"the values, or choose with --keep '{sheet.header[stated[0]]}=={units[0]}'."
            )
        return {"units": units[0]} if units else {}


def _numbered(sheet: Sheet, key: list[int]) -> tuple[Ints, list[str]]:
    """Each row's number among the sorted names that these columns give, and the names."""
    groups, first = sheet.groups(key)
    given = [" ".join(map(cell_text, sheet.cells(row, key))) or "1" for row in first]
    names = sorted(set(given), key=natural_key)
    return pd.Index(names).get_indexer(given)[groups], names


def _respelled(numbers: Ints, names: list[str], occasions: Ints) -> tuple[Ints, list[str]]:
    """Join names that differ only in case or typing, unless they occur on the same occasion."""
    spellings: dict[str, list[int]] = {}
    for number, name in enumerate(names):
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        spellings.setdefault(" ".join(plain.split()), []).append(number)
    usual = np.arange(len(names))
    for alike in (alike for alike in spellings.values() if len(alike) > 1):
        own = [np.unique(occasions[numbers == number]) for number in alike]
        apart = len(np.unique(np.concatenate(own))) < sum(map(len, own))
        if not apart:
            usual[alike] = alike[int(np.argmax(list(map(len, own))))]
        outcome = "occur side by side, and stay apart" if apart else "count as one"
        warn(f"The names {listing([names[n] for n in alike])} {outcome}.")
    kept, renumbered = np.unique(usual, return_inverse=True)
    return renumbered[numbers], [names[number] for number in kept]


def _steps(sheet: Sheet, key: list[int], options: ReadOptions) -> tuple[Ints, Any]:
    """Each row's step, and the times of all steps: sorted, and with those that have no row."""
    groups, first = sheet.groups(key)
    distinct = sheet.rows(first)
    given = row_times(distinct, key, options)
    if given is None and len(key) == 1 and cells.share(distinct, key[0], cells.is_number) == 1:
        given = pd.Index(cells.parse_numbers(distinct, key, options.for_labels())[0][:, 0])
    if given is None or given.hasnans:
        steps, names = _numbered(sheet, key)
        return steps, pd.Index(names)
    times = given.unique()
    if options.add_rows:
        times = times.append(missing_times(times))
    times = times.sort_values()
    return times.get_indexer(given)[groups], times
