"""Signals in NetCDF, Zarr or GRIB files. Values are read only when they are asked for."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from corrkernel._archive.labels import STORAGE_ATTRIBUTES, computed_attrs, labels_of, listing
from corrkernel._archive.matching import named_axis
from corrkernel._archive.times import holds_dates
from corrkernel._archive.values import unpack, unpacked_dtype
from corrkernel._base.arrays import Array, Ints
from corrkernel._base.limits import BYTES_PER_CELL, MAX_SITES, check_count, check_memory
from corrkernel._base.progress import track
from corrkernel._base.warning import warn
from corrkernel._io import cf, many_files
from corrkernel._io.netcdf_library import UNREADABLE
from corrkernel._io.rows import Piece, Rows
from corrkernel._io.rules import Rule
from corrkernel._io.source import (
    Facts,
    Fields,
    ReadOptions,
    Source,
    axis_option,
    choose_variable,
    result_names,
)
from corrkernel._io.stored import format_name, open_stored, unreadable

_BLOCK_CELLS = 2**22  # of a mask that is looked through


class NetcdfSource(Source):
    """One variable of one file, or of many that are joined in time order.

    Attributes
    ----------
    parts : the files as stored, lazily opened
    order : for many files, the permutation that puts their joined signals in time order
    step_mask : the rule that the cells of the domain pass, if it changes from step to step
    """

    def __init__(self, paths: Sequence[Path], options: ReadOptions) -> None:
        self.paths, self.options, self.missing = list(paths), options, options.missing_numbers
        self.parts: list[xr.Dataset] = []
        self.order: Array | None = None
        self.step_mask: Rule | None = None
        try:
            for path in track(paths, "Opening files" if len(paths) > 1 else "", len(paths)):
                self.parts.append(open_stored(path))
            self.choose(options)
            for rule in options.keep:
                self._check_flag(rule.name)
        except BaseException:
            self.close()
            raise

    def outline(self) -> xr.DataArray:
        return self._outline

    def read(self) -> xr.DataArray:
        check_memory(self._outline.size * BYTES_PER_CELL, self.paths[0])
        return self._outline.copy(data=self.rows(self.joined_dim).read_all())

    @property
    def shape(self) -> tuple[int, ...]:
        return self._outline.shape

    @property
    def joined_dim(self) -> str | None:
        """The axis along which many files are joined."""
        return None if self.order is None else str(self.dim)

    def select(self, name: str) -> "NetcdfSource":
        other = copy.copy(self)
        other.choose(replace(self.options, var=name))
        return other

    def rows(self, dim: str | None) -> Rows:
        """A reader of the signals along `dim`, with gaps where a rule fails."""
        rows = self.rows_of(self.name, dim)
        gaps = cf.implied_gaps(self.parts[0].variables[self.name])
        pieces = [piece._replace(attrs=piece.attrs | gaps) for piece in rows.pieces]
        sizes = {str(axis): length for axis, length in self._outline.sizes.items()}
        rows = replace(
            rows, pieces=pieces, sizes=sizes, dtype=self._outline.dtype, missing=self.missing
        )
        # A rule may be about some of the variables only, such as those on its grid.
        rules = [rule for rule in self.options.keep if self._fits(rule.name)]
        flags = [
            (rule, rows if rule.name == self.name else self.flags(rule.name, dim)) for rule in rules
        ]
        if self.step_mask:
            flags.append((self.step_mask, self.unpacked(self.step_mask.name, dim)))
        return replace(rows, rules=flags)

    def rows_of(self, name: str, dim: str | None) -> Rows:
        """A reader of any variable at each of the data's signals, in the type that is stored."""
        stored = [part.variables[name] for part in self.parts]
        pieces = [
            Piece(
                path.resolve(),
                tuple(map(str, v.dims)),
                v.attrs,
                v if part.encoding.get("converted") else None,
            )
            for (part, path), v in zip(self._files(), stored, strict=True)
        ]
        counts = [part.variables[self.name].sizes.get(dim, 1) for part in self.parts]
        order = slice(None) if self.order is None else self.order
        owners = np.repeat(np.arange(len(counts)), counts)[order]
        places = np.concatenate([np.arange(count) for count in counts])[order]
        sizes = {str(axis): length for axis, length in stored[0].sizes.items()}
        if dim is not None:
            sizes = ({} if dim in sizes else {dim: 0}) | sizes | {dim: len(owners)}
        return Rows(name, pieces, sizes, dim, owners, places, stored[0].dtype)

    def unpacked(self, name: str, dim: str | None) -> Rows:
        """`rows_of`, as floats."""
        rows = self.rows_of(name, dim)
        return replace(rows, dtype=unpacked_dtype(rows.dtype, rows.pieces[0].attrs))

    def flags(self, name: str, dim: str | None) -> Rows:
        """`unpacked`, for a flag, whose best value some files declare to be their fill value."""
        rows = self.unpacked(name, dim)
        return replace(rows, pieces=[p._replace(attrs=cf.flag_attrs(p.attrs)) for p in rows.pieces])

    def domain_keeper(self, dim: str | None) -> Callable[[Ints, Fields], None]:
        """A function that empties, in results of some signals, what `step_mask` leaves out."""
        rows, rule = self.rows(dim), self.step_mask
        masks = None if rule is None else self.unpacked(rule.name, dim)

        def keep_domain(signals: Ints, fields: Fields) -> None:
            if rule is not None and masks is not None:
                outside = rows.failing(rule, masks, signals)
                for values in map(np.asarray, fields.values()):
                    np.copyto(values, False if values.dtype == bool else np.nan, where=outside)

        return keep_domain

    def variable(self, name: str) -> xr.DataArray | None:
        """As the first file has it. `steps_of` goes through all files."""
        if name not in self.parts[0].variables:
            return None
        stored = self.parts[0][name]
        check_memory(stored.size * BYTES_PER_CELL, self.paths[0])
        values = unpack(np.atleast_1d(stored.to_numpy()), stored.attrs).reshape(stored.shape)
        return xr.DataArray(values, cf.coordinates(stored), stored.dims)

    def at_all_steps(self, name: str) -> xr.DataArray | None:
        """`variable`, joined over the files if it differs among them."""
        dim = self.joined_dim
        if dim is None or not self.changes(name, dim):
            return self.variable(name)
        return xr.concat(list(self.steps_of(name, dim)), dim)

    def steps_of(self, name: str, dim: str) -> Iterator[xr.DataArray]:
        """Another variable, a few steps at a time. One that cannot change gives a single step."""
        self._check_present(name)
        stored = self.parts[0][name]
        reader = self.unpacked(name, dim)
        count = len(reader.owners) if dim in stored.dims or self.parts[1:] else 1
        cells = stored.size // stored.sizes.get(dim, 1)
        check_memory(cells * BYTES_PER_CELL, self.paths[0])
        coords = {n: c for n, c in cf.coordinates(stored).items() if c.ndim and dim not in c.dims}
        for rows in np.array_split(np.arange(count), min(count, -(-count * cells // _BLOCK_CELLS))):
            yield xr.DataArray(reader.read(rows), coords, tuple(reader.sizes))

    def named_like_results(self) -> dict[str, str]:
        return result_names(self.name, {name for part in self.parts for name in part.variables})

    def quality_rules(self) -> list[str]:
        return cf.quality_rules(self.parts[0], self.name)

    def in_all_files(self, name: Any, dim: str) -> bool:
        """Whether every file has a variable, with the same axes beside `dim`."""
        if not all(name in part.variables for part in self.parts):
            return False
        first, *others = (dict(part.variables[name].sizes) | {dim: 0} for part in self.parts)
        return all(sizes == first for sizes in others)

    def changes(self, name: Any, dim: str) -> bool:
        """Whether a variable that all files have differs from step to step."""
        first, *others = (part.variables[name] for part in self.parts)
        if dim in first.dims or (others and name in cf.data_candidates(self.parts[0])):
            return True
        on_grid = name in self._outline.coords
        return not on_grid and not all(map(first.compute().equals, others))

    def companions(self, without: Sequence[str] = ()) -> xr.Dataset:
        """All that the files hold beside the variable, as stored, for the output to carry."""
        rest = self.parts[0].drop_vars([self.name, *without], errors="ignore")
        if self.order is None:
            check_memory(rest.nbytes, self.paths[0])
            return rest.compute()
        dim, joined, left_out = str(self.dim), {}, []
        for name, variable in rest.variables.items():
            if name in self._outline.coords and dim in self._outline[name].dims:
                continue
            if not self.in_all_files(name, dim):
                left_out.append(name)
            elif self.changes(name, dim):
                check_memory(variable.nbytes * len(self.parts), self.paths[0])
                pieces = many_files.comparable(self.parts, name)
                steps = self.order if dim in variable.dims else self.rows_of(str(name), dim).owners
                joined[name] = xr.Variable.concat(pieces, dim)[{dim: steps}]  # type: ignore[no-untyped-call]
            else:
                joined[name] = variable.compute()
        later = {name for part in self.parts for name in part.variables}
        if left_out := left_out + sorted(map(str, later - set(self.parts[0].variables))):
            warn(f"{listing(left_out)}: left out, since not all files have them alike.")
        joined |= {n: c.variable for n, c in self._outline.coords.items() if dim in c.dims}
        attrs = many_files.whole_attributes([part.attrs for part in self.parts])
        return xr.Dataset(joined, attrs=attrs).set_coords([n for n in rest.coords if n in joined])

    def facts(self) -> Facts:
        first, stored = self.parts[0], self.parts[0][self.name]
        others = ", ".join(str(name) for name in first.data_vars if name != self.name)
        storage = [f"{k} = {v}" for k, v in stored.attrs.items() if k in STORAGE_ATTRIBUTES]
        packed = {"scale_factor", "add_offset"} & set(stored.attrs)
        count = f", {len(self.parts):,} files" if self.parts[1:] else ""
        return [
            ("Format", format_name(self.paths[0]) + count),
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

    def choose(self, options: ReadOptions) -> None:
        """Settle which variable is read."""
        first, self.dim = self.parts[0], axis_option(options.dim)
        names = [str(name) for name in first.data_vars]
        self.name = choose_variable(self.paths[0], names, cf.data_candidates(first), options)
        outlines = [self._outline_of(part, path) for part, path in self._files()]
        self._outline = self._joined_outline(outlines) if self.parts[1:] else outlines[0]

    def _check_present(self, name: str) -> None:
        for part, path in self._files():
            if name not in part.variables or part.variables[name].dtype.kind not in "biuf":
                raise ValueError(
                    f"{path} has no numeric variable {name!r}. It has "
                    f"{listing(list(part.data_vars), 30)}."
                )

    def _fits(self, name: str) -> bool:
        """Whether a variable has a value for each cell of the data, perhaps one for many."""
        sizes = self.parts[0].variables[name].sizes
        return all(length == 1 or dim in self._outline.dims for dim, length in sizes.items())

    def _check_flag(self, name: str) -> None:
        self._check_present(name)
        stored = self.parts[0].variables
        axes = {dim for dim, length in stored[name].sizes.items() if length > 1}
        others = [n for n in (*self.options.variables, *self.options.helpers) if n in stored]
        if not self._fits(name) and not any(axes <= set(stored[n].dims) for n in others):
            raise ValueError(
                f"--keep needs a variable on the axes of {self.name!r}, {self._outline.dims}, but "
                f"{name!r} has {self.parts[0].variables[name].dims}."
            )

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
            coords = cf.coordinates(stored) | cf.grid_mappings(part, stored)
        except UNREADABLE as error:
            raise unreadable(path) from error
        return xr.DataArray(blank, coords, stored.dims, self.name, computed_attrs(stored.attrs))

    def _joined_outline(self, outlines: list[xr.DataArray]) -> xr.DataArray:
        first = outlines[0]
        chosen = None if self.dim is None else named_axis(labels_of(first), self.dim)
        along = chosen or cf.time_dim(first)
        fields = [o.isel({along: 0}, drop=True) if along in o.dims else o for o in outlines]
        for field, path in zip(fields[1:], self.paths[1:], strict=True):
            many_files.check_same_grid(field, path, fields[0], self.paths[0])
        times = many_files.file_times(outlines, self.parts, along)
        self.dim = dim = along or ("file" if times[0] is None else "time")
        counts = [outline.sizes.get(dim, 1) for outline in outlines]
        coords = {
            name: coord.variable
            for name, coord in fields[0].coords.items()
            if coord.ndim
            or (
                name != dim
                and not holds_dates(coord.variable)
                and all(
                    name in field.coords and coord.variable.equals(field[name].variable)
                    for field in fields
                )
            )
        }
        self.order = np.arange(sum(counts))
        if known := [time for time in times if time is not None]:
            if len(known) < len(times):
                undated = self.paths[[time is None for time in times].index(True)]
                raise ValueError(f"{undated} has no time, unlike other files. Leave it out.")
            axis = many_files.time_axis(known, self.paths)
            self.order = np.argsort(axis, kind="stable")
            coords[dim] = xr.Variable(dim, axis[self.order], known[0].attrs)
        sizes = ({} if along else {dim: 0}) | dict(first.sizes) | {dim: sum(counts)}
        dtype = np.result_type(*(outline.dtype for outline in outlines))
        blank = np.broadcast_to(np.array(np.nan, dtype), tuple(sizes.values()))
        attrs = many_files.whole_attributes([outline.attrs for outline in outlines])
        if "units" in first.attrs:  # the files agree on them, though perhaps not on their spelling
            attrs["units"] = first.attrs["units"]
        return xr.DataArray(blank, coords, tuple(sizes), self.name, attrs)
