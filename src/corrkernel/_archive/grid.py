"""What a model remembers about its sites."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.labels import Labels, as_data, labels_of, listing, plain
from corrkernel._archive.matching import BEARINGS, find_labels, match
from corrkernel._archive.positions import site_positions
from corrkernel._archive.record import from_record, to_record
from corrkernel._base.arrays import Array, Floats, Ints


@dataclass(frozen=True, eq=False)
class Grid(Labels):
    """The labels of one signal of an archive. Sites are numbered flat, in C order."""

    def latitudes(self) -> Floats | None:
        """Each site's latitude in degrees, if known."""
        return self.flat_degrees("lat")

    def longitudes(self) -> Floats | None:
        """Each site's longitude in degrees, if known."""
        return self.flat_degrees("lon")

    def positions(self) -> tuple[Floats, Ints]:
        """Positions (size, D), and the group of each column: see `site_positions`."""
        return site_positions(self)

    def wrap(self, values: Array, lead: str | None = None, name: Hashable = None) -> Any:
        """(size,) or (k, size) as a field of the archive's kind; `lead` names the axis of k.

        A field with a `name` of its own is another quantity, and does not inherit the units.
        """
        values = np.array(values)
        shaped = values.reshape((*values.shape[:-1], *self.shape))
        labels = self if name is None else replace(self, name=name, attrs={})
        return labels.attach(shaped, (lead or "field") if values.ndim > 1 else None)

    def flatten(self, field: Any, what: str) -> Array:
        """A user's value for every site, as (size,). Labelled fields are matched by label."""
        data = as_data(pd.Series(field) if isinstance(field, Mapping) else field, what)
        if isinstance(data, xr.DataArray) and set(data.dims) < set(self.dims):
            data = data.expand_dims({d: n for d, n in self.sizes.items() if d not in data.dims})
        if isinstance(data, np.ma.MaskedArray):
            data = np.where(data.mask, False if data.dtype == bool else np.nan, data.data)
        labels, values = labels_of(data), np.array(data)
        if labels.kind == "DataFrame" and len(self.long_dims) == 2:
            labels = labels_of(values)
        if labels.kind == "array":
            if values.shape == (self.size,):
                return values
            spreads = values.ndim in (0, len(self.shape)) and all(
                length in (1, full) for length, full in zip(values.shape, self.shape, strict=False)
            )
            if spreads:
                return np.broadcast_to(values, self.shape).flatten()
        signal_dim, sites = match(labels, self, None, what)
        if signal_dim and labels.sizes[signal_dim] != 1:
            raise ValueError(
                f"The {what} needs one value per site, {self.summary()}, but its shape is "
                f"{labels.summary()}."
            )
        if sites is None:
            return values.ravel()
        if len(sites) < self.size:
            absent = self.describe(np.setdiff1d(np.arange(self.size), sites)).iloc[:, 0]
            raise ValueError(f"The {what} has no value for {listing(list(absent))}. Add them.")
        return values.ravel()[np.argsort(sites)]

    def describe(self, indices: Any) -> pd.DataFrame:
        """The names or coordinates of these flat sites, a row each."""
        if not self.dims:  # a lone series has one site, which has no name
            return pd.DataFrame(index=range(np.size(indices)))
        cells = np.unravel_index(np.atleast_1d(np.asarray(indices, np.intp)), self.shape)
        along = dict(zip(self.dims, cells, strict=True))
        table = {self.title(dim): along[dim] for dim in self.dims}
        for name, coord in self.coords.items():
            if coord.ndim:
                table[self.title(name)] = coord.to_numpy()[tuple(along[str(d)] for d in coord.dims)]
        return pd.DataFrame(table)

    def flat_index(self, index: Any) -> int:
        """The site meant by a flat index, a tuple of indices, a name or a mapping of labels."""
        if isinstance(index, Mapping):
            return self._labelled_site(index)
        several = isinstance(index, tuple | list | np.ndarray)
        parts = list(index) if several else [index]
        if all(isinstance(part, int | np.integer) for part in parts):
            shapes = [self.shape, tuple(n for n in self.shape if n != 1)] if several else []
            for shape in [*shapes, (self.size,)]:
                if len(shape) == len(parts):
                    if all(-n <= part < n for part, n in zip(parts, shape, strict=True)):
                        return int(np.ravel_multi_index(parts, shape, mode="wrap"))
                    break
            raise ValueError(f"The index {index} is outside the grid of shape {self.shape}.")
        if len(self.long_dims) != 1:
            raise ValueError(
                f"{index!r} names no site of {self.summary()}. Give a flat index, one whole "
                "number per axis, or a mapping from coordinates to values."
            )
        return self._labelled_site({self.long_dims[0]: index})

    def coordinate_named(self, key: Any) -> str | None:
        """The axis or coordinate that a user's word means, in any letter case."""
        own = (*self.dims, *self.coords)
        names = {plain(self.title(name)): name for name in own} | {name: name for name in own}
        usual = [self.bearing(which) for which in BEARINGS if plain(key).startswith(which)]
        return names.get(key) or names.get(plain(key)) or next(iter(usual), None)

    def _labelled_site(self, labels: Mapping[Any, Any]) -> int:
        chosen = np.ones(self.size, bool)
        for key, label in labels.items():
            name = self.coordinate_named(key)
            if name is None or name not in self.coords:
                raise ValueError(f"There is no coordinate {key!r} in {self.summary()}.")
            values = self.spread(self.coords[name])
            known = pd.unique(values)
            number = isinstance(label, int | float | np.number)
            wanted = np.array([label]) if number else np.fromiter([label], object)
            period = 360.0 if number and name == self.bearing("lon") else None
            found = find_labels(wanted, known, period)[0]
            if found < 0:
                raise ValueError(f"No site has {key} = {label!r}. There are {listing(known)}.")
            chosen &= pd.Index(values, tupleize_cols=False).isin(known[found : found + 1])
        if chosen.sum() != 1:
            raise ValueError(
                f"{dict(labels)} fits {chosen.sum()} sites, not one. Give a label on each axis of "
                f"{self.summary()}."
            )
        return int(chosen.argmax())

    def to_dataset(self) -> xr.Dataset:
        """The grid as variables and attributes whose names start with ``grid_``."""
        return to_record(self.content(), "grid_")

    @classmethod
    def from_dataset(cls, dataset: xr.Dataset) -> "Grid":
        """The grid that `to_dataset` stored."""
        return cls.from_content(from_record(dataset, "grid_"))
