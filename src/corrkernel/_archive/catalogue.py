"""The variables of a model, and the columns of the matrix (signals, sites) that each takes."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import computed_attrs, listing, natural_key
from corrkernel._archive.record import from_record, to_record
from corrkernel._base.arrays import Array, Ints


@dataclass(frozen=True, eq=False)
class Container:
    """The kind of object that held the variables. None stands for one variable by itself."""

    kind: Literal["Dataset", "DataFrame"] | None = None
    attrs: dict[Any, Any] = field(default_factory=dict)

    def join(self, fields: Mapping[Hashable, Any]) -> Any:
        """The labelled fields of the variables, as one object of this kind."""
        first = next(iter(fields.values()))
        if self.kind is None:
            return first
        if self.kind == "Dataset":
            return xr.Dataset(fields, attrs=self.attrs)
        if np.ndim(first) == 0:
            return pd.Series(fields)
        rows = first.index if first.ndim == 1 else pd.MultiIndex.from_product(first.axes)
        table = pd.DataFrame({name: np.ravel(own) for name, own in fields.items()}, rows)
        table.attrs = self.attrs
        return table


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The grid of each variable, with its name and attributes. The targets come first.

    The first grid has every axis, and each variable takes that many columns of the matrix. One
    that lacks an axis is repeated along it.
    """

    grids: tuple[Grid, ...]
    targets: int = 1
    container: Container = field(default_factory=Container)

    @property
    def names(self) -> list[Hashable]:
        return [grid.name for grid in self.grids]

    @property
    def width(self) -> int:
        """The columns of the matrix."""
        return len(self.grids) * self.grids[0].size

    def repeats(self, number: int) -> Ints | slice:
        """For each of a variable's columns, the site of its own grid that it holds."""
        full, own = self.grids[0], self.grids[number]
        if own.size == full.size:
            return slice(None)
        sites = np.arange(own.size).reshape([own.sizes.get(dim, 1) for dim in full.dims])
        return np.broadcast_to(sites, full.shape).ravel()

    def columns(self, number: int) -> Ints | slice:
        """A column for each site of a variable's own grid: of repeats, the one in the middle."""
        full, own = self.grids[0], self.grids[number]
        if own.size == full.size:
            return slice(number * full.size, (number + 1) * full.size)
        chosen = tuple(slice(None) if dim in own.dims else _middle(full, dim) for dim in full.dims)
        return np.ravel(np.arange(full.size).reshape(full.shape)[chosen]) + number * full.size

    def column(self, index: Any) -> int:
        """The column of a site: of the first variable, unless `index` names a "variable"."""
        number = 0
        if isinstance(index, Mapping) and "variable" in index and len(self.grids) > 1:
            index = dict(index)
            number = self.each({index.pop("variable"): True}, "The index", False).index(True)
        elif not self.grids[0].dims and not isinstance(index, np.ndarray) and index in self.names:
            number, index = self.names.index(index), 0
        site = self.grids[number].flat_index(index)
        return int(np.arange(self.width)[self.columns(number)][site])

    def wrap(self, values: Array, lead: str | None = None, name: Hashable = None) -> Any:
        """(width,) or (k, width) as fields of the archive's kind: see `Grid.wrap`."""
        fields = {
            grid.name: grid.wrap(values[..., self.columns(number)], lead, name)
            for number, grid in enumerate(self.grids)
        }
        return self.container.join(fields)

    def each(self, value: Any, what: str, default: Any) -> list[Any]:
        """An argument for each variable: from a mapping by name, or else the targets share it."""
        if not isinstance(value, Mapping):
            return [value] * self.targets + [default] * (len(self.grids) - self.targets)
        if unknown := [name for name in value if name not in self.names]:
            raise ValueError(
                f"{what} names {listing(unknown)}, but the variables are "
                f"{listing(self.names, 30)}. Correct the name, or leave it out."
            )
        return [value.get(name, default) for name in self.names]

    def to_dataset(self) -> xr.Dataset:
        """The catalogue as variables and attributes that start with ``grid_`` or ``variables_``."""
        content = {
            "others": [[grid.name, grid.dims, grid.attrs] for grid in self.grids[1:]],
            "targets": self.targets,
            "container": self.container.kind,
        }
        parts = [self.grids[0].to_dataset(), to_record(content, "variables_")]
        return xr.merge(parts, combine_attrs="no_conflicts")

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> Self:
        """The catalogue that `to_dataset` stored, or that of a file with a grid alone."""
        grid = Grid.from_dataset(dataset)
        if "variables_record" not in dataset.attrs:
            return cls((grid,))
        content = from_record(dataset, "variables_")
        others = (grid_on(grid, *entry) for entry in content["others"])
        return cls((grid, *others), content["targets"], Container(content["container"]))


def grid_on(full: Grid, name: Hashable, dims: Iterable[Hashable], attrs: Mapping[Any, Any]) -> Grid:
    """The grid of another variable, which has those axes of `full` that are among `dims`."""
    sizes = {dim: length for dim, length in full.sizes.items() if dim in set(dims)}
    return replace(
        full,
        dims=tuple(sizes),
        shape=tuple(sizes.values()),
        coords={n: coord for n, coord in full.coords.items() if set(coord.dims) <= set(sizes)},
        indexes={dim: index for dim, index in full.indexes.items() if dim in sizes},
        name=name,
        attrs=computed_attrs(attrs),
    )


def _middle(grid: Grid, dim: str) -> int:
    """The index of an axis' median label, which does not depend on the order of the labels."""
    labels: Sequence[Any] = range(grid.sizes[dim])
    if dim in grid.coords:
        given = grid.coords[dim].to_numpy()
        labels = given.tolist() if given.dtype.kind in "iuf" else list(map(natural_key, given))
    return sorted(range(len(labels)), key=labels.__getitem__)[len(labels) // 2]
