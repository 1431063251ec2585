"""From the shared flags to opened data and the arguments of the library."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from corrkernel._api.model import Model
from corrkernel._archive.labels import listing
from corrkernel._archive.layout import archive_layout
from corrkernel._base import limits
from corrkernel._base.extras import installed, require
from corrkernel._base.warning import warn
from corrkernel._cli.flag_groups import Reading, given
from corrkernel._io.formats import for_further_file, open_source
from corrkernel._io.long_tables import LongTable
from corrkernel._io.masks import hide_gaps, read_mask, split_mask_option
from corrkernel._io.netcdf import NetcdfSource
from corrkernel._io.rules import parse_rule
from corrkernel._io.site_tables import read_site_table
from corrkernel._io.source import (
    ReadOptions,
    SeveralVariablesError,
    Source,
    file_and_name,
    warn_of_quality,
)
from corrkernel._io.variables import MultiSource, first_of
from corrkernel._io.wide_tables import WideTable
from corrkernel._run.cluster import connected


@dataclass(frozen=True)
class Input:
    """A command's opened input."""

    source: Source
    options: ReadOptions
    flags: Reading
    on_cluster: bool = False
    noise: str | float | None = None  # a name, or a standard deviation

    def check_one_variable(self, purpose: str) -> None:
        """Refuse several variables."""
        if isinstance(self.source, MultiSource):
            names = [*self.source.parts, *self.source.guests]
            raise SeveralVariablesError(
                f"{purpose} takes one variable. Choose it with --var: {listing(names, 30)}.", names
            )

    def earlier_flag(self) -> str | None:
        """The variable that marks a target's estimates from an earlier fill, if no rule uses it."""
        ruled = [rule.name for rule in self.options.keep]
        flags = (part.earlier_flag() for part in self._target_sources)
        return next((flag for flag in flags if flag and flag not in ruled), None)

    def displaced(self) -> list[str]:
        """The user's own variables whose names go to results. An earlier fill's do not count."""
        each = (part.named_like_results() for part in self._target_sources)
        return list(dict.fromkeys(n for own in each if "_filled" not in own for n in own.values()))

    def targets(self, sites: dict[str, Any]) -> list[str] | None:
        """The argument `targets` of ``fit``, beside the `site_arguments`.

        The columns of a wide table are variables if some are singled out or they differ in units,
        and are sites otherwise, as they always are with coordinates or a mask.
        """
        source = self.source
        if isinstance(source, WideTable) and not {"coords", "mask"} & set(sites):
            table = self._without_noise(source.read())
            return source.targets or (list(table) if "column_units" in table.attrs else None)
        return (self._columns or source).targets if isinstance(source, MultiSource) else None

    @property
    def dim(self) -> str | int | None:
        """The axis of the signals, if the flags or the format settle it."""
        return self._first.dim

    @property
    def _target_sources(self) -> list[Source]:
        source = self.source
        several = isinstance(source, MultiSource)
        return [source.select(name) for name in source.targets or ()] if several else [source]

    @property
    def _first(self) -> Source:
        return first_of(self.source) or self.source

    @property
    def _columns(self) -> WideTable | None:
        """The table, if the flags or the model name some of its columns as variables."""
        first = self._first
        if not isinstance(first, WideTable):
            return None
        return first if first.targets or self.options.likely_var in first.read() else None

    def lazy_or_read(self) -> Any:
        """The source itself, which the library streams, if it is large; else its signals."""
        source = self.source
        if not isinstance(source, NetcdfSource) or self.flags.gaps is not None:
            if self.on_cluster:
                self.check_one_variable("--scheduler")
                raise ValueError("--scheduler needs NetCDF or Zarr input. Leave it out.")
            return self.read()
        cells = source.outline().size
        fits = cells * limits.BYTES_PER_CELL <= limits.memory()
        if fits and not self.on_cluster and (cells <= limits.STREAM_CELLS or not installed("dask")):
            return self.read()
        require("dask", f"{source.paths[0]} is past the limit of memory here, and streaming it")
        return source

    def read(self) -> Any:
        """The signals, with NaN for gaps."""
        source = self.source
        signals = source.read()
        if isinstance(source, MultiSource) and (table := self._columns):
            dataset, signals = signals, table.read().copy()
            for name in source.guests:  # each series of another file is one more column
                series = dataset[name].transpose(source.dim, ...).to_numpy()
                for number, column in enumerate(series.reshape(len(signals), -1).T):
                    title = f"{name} {number}" if number or name in table.read() else name
                    signals[title] = column
        signals = self._without_noise(signals)
        return signals if self.flags.gaps is None else hide_gaps(signals, self.flags.gaps)

    def noise_for(self, signals: Any, of_variables: bool) -> Any:
        """The argument `noise` for what `read` or `lazy_or_read` gave, from the flag of that name.

        A table's columns are sites that all share a column of noise, unless they are variables.
        """
        name, first = self.noise, self._first
        if not isinstance(name, str):
            return name
        if isinstance(first, WideTable) and name in first.read():
            column = first.read()[name].to_numpy()
            return column if of_variables else column[:, None]
        if isinstance(first, NetcdfSource) and name in first.parts[0].variables:
            if first.parts[0][name].ndim < first.parts[0][first.name].ndim:  # by site or by step
                return first.at_all_steps(name)
            own = first.select(name)
            return own if signals is first else own.read()
        file, variable = file_and_name(name)
        is_column = isinstance(first, LongTable) and first.sheet.find(name) is not None
        if file and Path(file).exists() and not is_column:
            options = replace(
                self.options, var=variable or None, noise_var=None, helpers=(), keep=()
            )
            with closing(open_source([file], for_further_file(options, file))) as other:
                return other.read()
        if isinstance(first, WideTable):
            raise ValueError(
                f"{first.paths[0]} has no column of numbers {name!r}, which --noise names. Choose "
                f"from {listing(list(first.read()), 30)}, or give a number."
            )
        return first.select(name).read()

    def _without_noise(self, signals: Any) -> Any:
        named = isinstance(self.noise, str) and isinstance(signals, pd.DataFrame)
        is_column = named and self.noise in signals
        return signals.drop(columns=self.noise) if is_column else signals

    def site_arguments(self) -> dict[str, Any]:
        """The arguments `dim`, `mask` and `coords` of ``fit``, from the flags of those names."""
        arguments: dict[str, Any] = {"dim": self.dim}
        mask, coords = self.flags.mask, self.flags.coords
        if coords is not None:
            if not coords.is_file():
                raise ValueError(f"There is no file {coords}. Check the name after --coords.")
            arguments["coords"] = read_site_table(coords, self.options)
        if mask is not None:
            layout = archive_layout(self._first.outline(), self.dim)
            arguments["mask"] = read_mask(mask, self.source, layout, self.options)
        return arguments


@contextmanager
def opened(
    inputs: Sequence[str],
    reading: Reading,
    helpers: Sequence[str] | None = None,
    noise: str | None = None,
    scheduler: str | None = None,
    **more: Any,
) -> Iterator[Input]:
    """Open the input without loading it. `more` are further fields of `ReadOptions`."""
    deviation = None
    with suppress(ValueError):  # a number is never a name, though a column may have it as its own
        deviation, noise = float((noise or "").replace(",", ".")), None
    if noise in (*(reading.var or ()), *(helpers or ())):
        raise ValueError(f"{noise!r} cannot be both the noise and a variable to fill or to help.")
    options = ReadOptions(
        missing=tuple(reading.missing or ()),
        mask_var=None if reading.mask is None else split_mask_option(reading.mask)[0],
        keep=[parse_rule(rule) for rule in reading.keep or ()],
        noise_var=noise,
        **given(var=reading.var, helpers=helpers, site=reading.site, time=reading.time),
        **given(dim=reading.dim, decimal=reading.decimal, date_order=reading.date_order),
        **more,
    )
    with closing(open_source(inputs, options)) as source, connected(scheduler):
        warn_of_quality(source, options)
        yield Input(source, options, reading, scheduler is not None, noise or deviation)


def check_settled(model: Model, learning: dict[str, Any], reading: Reading) -> None:
    """Flags that shape a model cannot change one that is already fitted."""
    for name, value in learning.items():
        if name != "transform" or value not in ("auto", model.transform):
            raise ValueError(f"--{name} cannot change a fitted model. Pass it to `fit` instead.")
    for name in given(mask=reading.mask, coords=reading.coords):
        hint = " To mark the gaps in images, use --gaps." if name == "mask" else ""
        warn(f"--{name} is ignored: the model keeps those of its fit.{hint}")
