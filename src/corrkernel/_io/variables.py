"""Several variables as one Dataset: those to fill, and those that only help."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.labels import labels_of
from corrkernel._archive.layout import archive_layout, signal_layout
from corrkernel._archive.matching import find_labels, likely_signal_axis, named_axis
from corrkernel._archive.times import calendar_of, seconds
from corrkernel._base.arrays import Array
from corrkernel._base.limits import BYTES_PER_CELL, check_memory
from corrkernel._io.source import Facts, Source


class MultiSource(Source):
    """The signals of several sources on the first one's axis of signals.

    Attributes
    ----------
    parts : the variables of the input, by name, with the targets first
    guests : the helpers from other files
    """

    def __init__(
        self, parts: Mapping[str, Source], targets: Sequence[str], guests: Mapping[str, Source]
    ) -> None:
        self.parts, self.guests, self.targets = dict(parts), dict(guests), list(targets)
        self.first = first = next(iter(parts.values()))
        self.name = first.name
        self.paths = [*first.paths, *(path for guest in guests.values() for path in guest.paths)]
        self.dim = _signal_dim(as_data_array(first.outline()), first.dim)

    def outline(self) -> xr.Dataset:
        """The targets alone."""
        return _dataset({name: self.parts[name].outline() for name in self.targets or ()})

    def read(self) -> xr.Dataset:
        sources = [*self.parts.values(), *self.guests.values()]
        check_memory(sum(s.outline().size for s in sources) * BYTES_PER_CELL, self.paths[0])
        dataset = _dataset({name: part.read() for name, part in self.parts.items()})
        for name, guest in self.guests.items():
            dataset[name] = self._aligned(name, guest, dataset)
        return dataset

    def select(self, name: str) -> Source:
        return self.parts[name]

    def variable(self, name: str) -> Any:
        return self.first.variable(name)

    def quality_rules(self) -> list[str]:
        return list(
            dict.fromkeys(r for n in self.targets or () for r in self.parts[n].quality_rules())
        )

    def facts(self) -> Facts:
        return self.first.facts()

    def close(self) -> None:
        for source in (self.first, *self.guests.values()):
            source.close()

    def _aligned(self, name: str, guest: Source, dataset: xr.Dataset) -> xr.DataArray:
        """A helper at the input's steps: on the same grid, or else on axes of its own."""
        target, dim = dataset[self.name], str(self.dim)
        helper = as_data_array(guest.read())
        along = _signal_dim(helper, guest.dim)
        if guest.targets and "site" in helper.dims:  # one column of a wide table
            helper = helper.sel(site=guest.targets[0], drop=True)
        steps = _matching_steps(name, helper, along, target, dim)
        helper = helper.drop_vars(
            [n for n, c in helper.coords.items() if along in c.dims or not c.ndim]
        )
        helper = helper.isel({along: steps}).where(xr.DataArray(steps >= 0, dims=along))
        if helper.ndim > 1 and target.ndim > 1:
            own = archive_layout(target, dim)
            try:
                given = signal_layout(helper.drop_attrs(deep=False), own.grid, along)
            except ValueError:
                pass
            else:
                values = own.from_matrix(given.to_matrix(helper.to_numpy()))
                return xr.DataArray(values, dims=target.dims, attrs=helper.attrs)
        taken = {*dataset.dims, *dataset.variables} & {*helper.dims, *helper.coords} - {along}
        suffix = list(self.guests).index(name) + 1
        helper = helper.rename({old: f"{old}_{suffix}" for old in taken})
        return helper if along == dim else helper.rename({along: dim})


def first_of(source: Source | None) -> Source | None:
    """The source that knows the input's format."""
    return source.first if isinstance(source, MultiSource) else source


def as_data_array(field: Any) -> xr.DataArray:
    """Any signals as a DataArray. Those of a table get the axes (time or signal, site)."""
    if isinstance(field, pd.Series):
        field = field.to_frame().T
    if isinstance(field, pd.DataFrame):
        rows, sites = (_storable(coord.to_numpy()) for coord in labels_of(field).coords.values())
        dim = "time" if rows.dtype.kind == "M" else "signal"
        coords = {dim: rows, "site": sites}
        attrs = {key: value for key, value in field.attrs.items() if key == "units"}
        return xr.DataArray(field.to_numpy(), coords, (dim, "site"), attrs=attrs)
    return field if isinstance(field, xr.DataArray) else xr.DataArray(np.asarray(field))


def _storable(labels: Array) -> Array:
    """Labels that a file can hold. Tuples, and other objects that it cannot, become text."""
    if labels.dtype != object or hasattr(labels[0], "calendar"):
        return labels
    return np.array([str(label) for label in labels], object)


def _dataset(fields: Mapping[str, Any]) -> xr.Dataset:
    arrays = [as_data_array(field).rename(name) for name, field in fields.items()]
    try:
        return xr.merge(
            arrays, compat="override", join="exact", combine_attrs="override"
        ).drop_attrs(deep=False)
    except ValueError as error:
        raise ValueError(
            f"The variables {', '.join(fields)} do not share their axes. Fill them one at a time."
        ) from error


def _signal_dim(field: xr.DataArray, chosen: str | int | None) -> str:
    labels = labels_of(field)
    if chosen is not None:
        return named_axis(labels, chosen)
    return likely_signal_axis(labels, list(labels.dims)) or labels.dims[0]


def _matching_steps(
    name: str, helper: xr.DataArray, along: str, target: xr.DataArray, dim: str
) -> Any:
    """For each step of `target`, that of `helper` at the same time, or -1."""
    known, wanted = labels_of(helper).time_coord(along), labels_of(target).time_coord(dim)
    if known is None or wanted is None:
        if helper.sizes[along] != target.sizes[dim]:
            raise ValueError(
                f"The helper {name!r} has {helper.sizes[along]:,} steps and the input "
                f"{target.sizes[dim]:,}, and one of them has no times to match them by."
            )
        return np.arange(target.sizes[dim])
    if len({calendar_of(wanted).year, calendar_of(known).year} - {None}) > 1:
        raise ValueError(
            f"The helper {name!r} has another calendar than the input. Convert it, as xarray's "
            "convert_calendar does."
        )
    times, own_times = seconds(wanted), seconds(known)
    steps = find_labels(times, own_times)
    # A rounded time may match, but not one that lies nearer to another of the input's steps.
    rounding = np.diff(np.unique(times)).min(initial=np.inf) / 2
    steps[np.abs(own_times[steps] - times) >= rounding] = -1
    if (steps < 0).all():
        raise ValueError(
            f"The helper {name!r} has no time in common with the input. Resample it to match."
        )
    return steps
