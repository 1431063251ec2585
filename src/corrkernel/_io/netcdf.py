"""Signals in NetCDF files or Zarr stores. Values are read only when they are asked for."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.labels import STORAGE_ATTRIBUTES, labels_of
from corrkernel._archive.matching import match, named_axis
from corrkernel._archive.times import EPOCH, seconds, step_and_origin
from corrkernel._archive.units import same_unit
from corrkernel._archive.values import unpack, unpacked_dtype
from corrkernel._base.arrays import Array
from corrkernel._base.limits import BYTES_PER_CELL, MAX_SITES, check_count, check_memory
from corrkernel._base.progress import track
from corrkernel._io import cf
from corrkernel._io.netcdf_library import UNREADABLE
from corrkernel._io.rows import Piece, Rows
from corrkernel._io.source import Facts, ReadOptions, Source, axis_option, choose_variable


class NetcdfSource(Source):
    """One variable of one file, or of many that are joined in time order.

    Attributes
    ----------
    parts : the files as stored, lazily opened
    name : the variable
    order : for many files, the permutation that puts their joined signals in time order
    """

    def __init__(self, paths: Sequence[Path], options: ReadOptions) -> None:
        self.paths, self.missing = list(paths), options.missing_numbers
        self.parts: list[xr.Dataset] = []
        self.dim = axis_option(options.dim)
        self.order: Array | None = None
        try:
            for path in track(paths, "Opening files" if len(paths) > 1 else "", len(paths)):
                self.parts.append(cf.open_stored(path))
            first = self.parts[0]
            names = [str(name) for name in first.data_vars]
            self.name = choose_variable(paths[0], names, cf.data_candidates(first), options)
            outlines = [self._outline_of(part, path) for part, path in self._files()]
            self._outline = outlines[0] if len(paths) == 1 else self._joined_outline(outlines)
        except BaseException:
            self.close()
            raise

    def outline(self) -> xr.DataArray:
        return self._outline

    def read(self) -> xr.DataArray:
        check_memory(self._outline.size * BYTES_PER_CELL, self.paths[0])
        dim = None if self.order is None else str(self.dim)
        rows = self.rows(dim)
        return self._outline.copy(data=rows.read(np.arange(len(rows.owners))))

    def rows(self, dim: str | None, name: str | None = None) -> Rows:
        """A reader of signals along `dim`: of the data, or of another variable as it is stored."""
        stored = [part.variables[name or self.name] for part in self.parts]
        pieces = [
            Piece(path.resolve(), tuple(map(str, variable.dims)), variable.attrs)
            for path, variable in zip(self.paths, stored, strict=True)
        ]
        counts = [variable.sizes.get(dim, 1) for variable in stored]
        order = slice(None) if self.order is None else self.order
        owners = np.repeat(np.arange(len(counts)), counts)[order]
        places = np.concatenate([np.arange(count) for count in counts])[order]
        like = stored[0] if name else self._outline
        sizes = {str(d): len(owners) if d == dim else n for d, n in like.sizes.items()}
        return Rows(name or self.name, pieces, sizes, dim, owners, places, like.dtype, self.missing)

    def variable(self, name: str) -> xr.DataArray | None:
        if name not in self.parts[0].variables:
            return None
        stored = self.parts[0][name]
        check_memory(stored.size * BYTES_PER_CELL, self.paths[0])
        values = unpack(np.atleast_1d(stored.to_numpy()), stored.attrs).reshape(stored.shape)
        return xr.DataArray(values, cf.coordinates(stored), stored.dims)

    def companions(self, without: Sequence[str] = ()) -> xr.Dataset:
        """All that the files hold beside the variable, as stored, for the output to carry."""
        rest = self.parts[0].drop_vars([self.name, *without], errors="ignore")
        check_memory(rest.nbytes, self.paths[0])
        if self.order is None:
            return rest.compute()
        dim, joined = str(self.dim), {}
        data = cf.data_candidates(self.parts[0])
        for name, variable in rest.variables.items():
            if name in self._outline.coords and dim in self._outline[name].dims:
                joined[name] = self._outline[name].variable
            elif dim not in variable.dims and name not in data:
                joined[name] = variable.compute()
            elif name not in data and all(name in part.variables for part in self.parts):
                joined[name] = self._join([self._comparable(part, name) for part in self.parts])
        if dim in self._outline.coords:
            joined[dim] = self._outline[dim].variable
        dataset = xr.Dataset(joined, attrs=rest.attrs)
        return dataset.set_coords([name for name in rest.coords if name in joined])

    def facts(self) -> Facts:
        first, stored = self.parts[0], self.parts[0][self.name]
        others = ", ".join(str(name) for name in first.data_vars if name != self.name)
        storage = [f"{k} = {v}" for k, v in stored.attrs.items() if k in STORAGE_ATTRIBUTES]
        packed = {"scale_factor", "add_offset"} & set(stored.attrs)
        count = f", {len(self.parts):,} files" if self.parts[1:] else ""
        return [
            ("Format", ("Zarr" if cf.is_zarr(self.paths[0]) else "NetCDF") + count),
            ("Variable", self.name),
            ("Other variables", others or "none"),
            ("Packing", f"packed {stored.dtype}" if packed else f"none, {stored.dtype}"),
            ("Declared", "; ".join(storage) or "no fill value or valid range"),
        ]

    def close(self) -> None:
        for part in self.parts:
            part.close()

    def _files(self) -> list[tuple[xr.Dataset, Path]]:
        return list(zip(self.parts, self.paths, strict=True))

    def _outline_of(self, part: xr.Dataset, path: Path) -> xr.DataArray:
        if self.name not in part.data_vars:
            raise ValueError(f"{path} has no variable {self.name!r}. Leave that file out.")
        stored = part[self.name]
        if stored.dtype.kind not in "iuf" or not stored.size or not stored.ndim:
            raise ValueError(f"The variable {self.name!r} of {path} is empty or not numeric.")
        signal_dim = self.dim if self.dim in stored.dims else cf.time_dim(stored)
        lone = signal_dim is None and stored.ndim < 3
        n_signals = 1 if lone else stored.sizes[signal_dim or stored.dims[0]]
        check_count(stored.size // n_signals, MAX_SITES, "sites", path)
        blank = np.broadcast_to(
            np.array(np.nan, unpacked_dtype(stored.dtype, stored.attrs)), stored.shape
        )
        try:
            coords = cf.coordinates(stored)
        except UNREADABLE as error:
            raise cf.unreadable(path) from error
        return xr.DataArray(blank, coords, stored.dims, self.name, cf.computed_attrs(stored.attrs))

    def _joined_outline(self, outlines: list[xr.DataArray]) -> xr.DataArray:
        first = outlines[0]
        chosen = None if self.dim is None else named_axis(labels_of(first), self.dim)
        along = chosen or cf.time_dim(first)
        fields = [o.isel({along: 0}, drop=True) if along in o.dims else o for o in outlines]
        for field, path in zip(fields[1:], self.paths[1:], strict=True):
            _check_same_grid(field, path, fields[0], self.paths[0])
        times = [_times(o, part, along) for o, part in zip(outlines, self.parts, strict=True)]
        self.dim = dim = along or ("file" if times[0] is None else "time")
        counts = [outline.sizes.get(dim, 1) for outline in outlines]
        coords = {k: c.variable for k, c in fields[0].coords.items() if c.ndim}
        self.order = np.arange(sum(counts))
        if known := [time for time in times if time is not None]:
            if len(known) < len(times):
                undated = self.paths[[time is None for time in times].index(True)]
                raise ValueError(f"{undated} has no time, unlike other files. Leave it out.")
            axis = self._time_axis(known, np.repeat(np.arange(len(counts)), counts))
            self.order = np.argsort(axis, kind="stable")
            coords[dim] = xr.Variable(dim, axis[self.order], known[0].attrs)
        sizes = ({} if along else {dim: 0}) | dict(first.sizes) | {dim: sum(counts)}
        dtype = np.result_type(*(outline.dtype for outline in outlines))
        blank = np.broadcast_to(np.array(np.nan, dtype), tuple(sizes.values()))
        return xr.DataArray(blank, coords, tuple(sizes), self.name, first.attrs)

    def _time_axis(self, times: list[xr.Variable], owners: Array) -> Array:
        """The times of all files, in the units of the first."""
        for time, path in zip(times, self.paths, strict=True):
            if _calendar(time) != _calendar(times[0]):
                raise ValueError(
                    f"{path} has the {_calendar(time)} calendar, but {self.paths[0]} has the "
                    f"{_calendar(times[0])} calendar. Convert them to one."
                )
        axis = np.concatenate([_in_units(np.ravel(t), t.attrs, times[0].attrs) for t in times])
        steps = pd.DataFrame({"time": axis, "file": owners}).drop_duplicates()
        twice = steps[steps.duplicated("time", keep=False)].sort_values("time", kind="stable")
        if len(twice):
            one, other = (self.paths[index] for index in twice["file"][:2])
            raise ValueError(f"{one} and {other} hold the same time step. Leave one of them out.")
        return axis

    def _comparable(self, part: xr.Dataset, name: Any) -> xr.Variable:
        """A variable of one file, in a form that can be joined with those of the others."""
        variable, first = part.variables[name].to_base_variable().compute(), self.parts[0]
        for owner, coord in part.variables.items():
            if coord.attrs.get("bounds") == name and owner in first.variables:
                values = _in_units(variable.to_numpy(), coord.attrs, first.variables[owner].attrs)
                return xr.Variable(variable.dims, values, variable.attrs)
        if {"scale_factor", "add_offset"} & set(variable.attrs):
            values = unpack(variable.to_numpy(), variable.attrs)
            return xr.Variable(variable.dims, values, cf.computed_attrs(variable.attrs))
        return variable

    def _join(self, pieces: list[xr.Variable]) -> xr.Variable:
        if self.order is None:
            return pieces[0]
        joined: xr.Variable = xr.Variable.concat(pieces, str(self.dim))  # type: ignore[no-untyped-call]
        return joined.isel({str(self.dim): self.order})


def _check_same_grid(field: xr.DataArray, path: Path, first: xr.DataArray, home: Path) -> None:
    given, grid = labels_of(field), labels_of(first)
    try:
        same = given.sizes == grid.sizes
        same = (
            same and match(labels_of(field.transpose(*first.dims)), grid, None, "file")[1] is None
        )
    except ValueError:
        same = False
    if not same:
        raise ValueError(
            f"{path} has the grid {given.summary()}, whose sites differ from those of {home}, "
            f"{grid.summary()}. Bring the files onto one grid."
        )
    if given.units and grid.units and not same_unit(given.units, grid.units):
        raise ValueError(
            f"{path} has the units {given.units!r}, but {home} has {grid.units!r}. Convert them."
        )


def _times(outline: xr.DataArray, part: xr.Dataset, dim: str | None) -> xr.Variable | None:
    """A file's times: from its coordinate, or else from the attribute that daily files have."""
    labels = labels_of(outline)
    time = labels.time_coord(dim)
    if time is None and dim is None:
        # A time axis of length one that the variable does not use.
        lone = [c for n, c in part.coords.items() if str(n).lower() == "time" and c.size == 1]
        if lone:
            time = xr.Variable((), np.ravel(lone[0])[0], cf.computed_attrs(lone[0].attrs))
        elif "time_coverage_start" in part.attrs:
            time = xr.Variable((), str(part.attrs["time_coverage_start"]))
    if time is not None and time.dtype.kind not in "iuf":
        return xr.Variable("time", seconds(time), {"units": EPOCH})
    return time


def _calendar(time: xr.Variable) -> str:
    name = str(time.attrs.get("calendar", "standard")).lower()
    same = {"gregorian": "standard", "proleptic_gregorian": "standard", "365_day": "noleap"}
    return same.get(name, name)


def _in_units(values: Array, attrs: dict[Any, Any], target: dict[Any, Any]) -> Array:
    if attrs.get("units") == target.get("units"):
        return values
    (step, origin), (new_step, new_origin) = step_and_origin(attrs), step_and_origin(target)
    return (values.astype(np.float64) * step + (origin - new_origin)) / new_step
