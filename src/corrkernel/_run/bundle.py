"""The signals of all the variables, side by side in one matrix. One variable is a bundle of one."""

import uuid
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from corrkernel._archive.catalogue import Catalogue, Container, grid_on
from corrkernel._archive.datasets import contents, named_targets, roles
from corrkernel._archive.labels import listing
from corrkernel._archive.layout import Layout
from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._io.source import file_names
from corrkernel._run.blocks import spans
from corrkernel._run.signals import Signals, archive_signals, noise_reader, signals_on

Reader = Callable[[Ints], Floats]  # gives the rows of a matrix that have these numbers


class Target(NamedTuple):
    """A variable of a result: its labels, and its columns of the matrix."""

    name: Hashable
    layout: Layout
    columns: Ints | slice


@dataclass(frozen=True, eq=False)
class Bundle:
    """The signals of each variable of a catalogue, or None for one that the input lacks."""

    catalogue: Catalogue
    parts: tuple[Signals | None, ...]
    container: Container

    @property
    def layout(self) -> Layout:
        """That of the first target. The variables share its signals and their times."""
        return self._present[0].layout

    @property
    def order(self) -> Ints:
        """The signals in time order."""
        return self.layout.order

    @property
    def lazy(self) -> bool:
        return any(part.lazy for part in self._present)

    @property
    def targets(self) -> tuple[Target, ...]:
        """Those that the input has."""
        catalogue = self.catalogue
        return tuple(
            Target(catalogue.names[number], part.layout, catalogue.columns(number))
            for number, part in enumerate(self.parts[: catalogue.targets])
            if part
        )

    def spans(self, halo: int = 0) -> list[range]:
        """The blocks into which a job cuts the signals. Those in memory are one block."""
        count = self.layout.n_signals
        return spans(count, self.catalogue.width, halo) if self.lazy else [range(count)]

    def read(self, rows: Ints) -> Floats:
        """These rows of the matrix, now. A task may call this too."""
        return _read(self.catalogue, [part and part.read for part in self.parts], np.nan, rows)

    def matrix(self, blocks: Sequence[Ints]) -> Any:
        """These lists of rows, joined. If lazy, it is a Dask array with a chunk for each list."""
        matrices = [part and part.matrix(blocks) for part in self.parts]
        join = partial(_side_by_side, self.catalogue, np.nan)
        if not self.lazy or len(matrices) == 1:
            return join(*matrices)
        import dask.array as da

        lengths = tuple(map(len, blocks))
        chunked = [
            da.from_array(matrix, (lengths, -1)) if isinstance(matrix, np.ndarray) else matrix
            for matrix in matrices
        ]
        name, chunks = f"variables-{uuid.uuid4().hex}", (lengths, (self.catalogue.width,))
        return da.map_blocks(join, *chunked, name=name, chunks=chunks, meta=np.empty((0, 0)))

    def take(self, rows: Ints, columns: Bools) -> Floats:
        """Part of an archive's matrix, read so that the other columns take no room."""
        taken = []
        each = zip(self._present, columns.reshape(len(self.parts), -1), strict=True)
        for number, (part, own) in enumerate(each):
            if not isinstance(repeats := self.catalogue.repeats(number), slice):
                taken.append(part.take(rows, np.ones(part.layout.grid.size, bool))[:, repeats[own]])
            elif own.any():
                taken.append(part.take(rows, own))
        return taken[0] if len(taken) == 1 else np.hstack(taken)

    def noise_reader(self, noise: Any) -> Reader | None:
        """The user's noise, which may be given for each variable by name."""
        if noise is None:
            return None
        each = [noise] * len(self.parts)
        if self.container.kind or len(self.parts) > 1:
            by_name = isinstance(noise, pd.DataFrame) or (
                isinstance(noise, pd.Series) and noise.index.isin(self.catalogue.names).all()
            )
            each = self.catalogue.each(dict(noise.items()) if by_name else noise, "noise", None)
        readers = [p and noise_reader(own, p) for p, own in zip(self.parts, each, strict=True)]
        return partial(_read, self.catalogue, readers, 0.0) if any(readers) else None

    @property
    def _present(self) -> list[Signals]:
        return [part for part in self.parts if part]


def archive_bundle(
    data: Any, targets: Any, dim: str | int | None, times: Any, coords: Any
) -> Bundle:
    """An archive, which defines a catalogue of its own."""
    if not (
        isinstance(data, xr.Dataset) or (isinstance(data, pd.DataFrame) and targets is not None)
    ):
        if targets is not None:
            if _name(data) is None:
                raise ValueError(
                    "targets names variables of a Dataset or columns of a DataFrame. Pass one of "
                    "those, or leave targets out."
                )
            named_targets(targets, [data.name])
        lone = archive_signals(data, dim, times, coords)
        return Bundle(Catalogue((lone.layout.grid,)), (lone,), Container())
    found = contents(data, dim, times)
    wanted, helpers, dim = roles(found, targets)
    first = archive_signals(found.variables[wanted[0]], dim, found.times, coords, _title(wanted[0]))
    grids, parts = [first.layout.grid], [first]
    for name in [*wanted[1:], *helpers]:
        values = found.variables[name]
        grids.append(grid_on(grids[0], name, getattr(values, "dims", ()), values.attrs))
        parts.append(signals_on(grids[-1], values, dim, found.times, _title(name)))
    catalogue = Catalogue(tuple(grids), len(wanted), Container(found.container.kind))
    return Bundle(catalogue, tuple(parts), found.container)


def bundle_on(catalogue: Catalogue, data: Any, dim: str | int | None, times: Any) -> Bundle:
    """One signal or many, with their variables matched by name to those of a model."""
    names, grid = catalogue.names, catalogue.grids[0]
    of_columns = isinstance(data, pd.DataFrame) and not grid.dims
    if isinstance(data, xr.Dataset) or (of_columns and (len(names) > 1 or grid.name in data)):
        variables, container, dim, times = contents(data, dim, times)
    elif len(names) == 1:
        return Bundle(catalogue, (signals_on(grid, data, dim, times),), Container())
    elif file_names(data):
        raise ValueError(
            f"A file given by name yields one variable, and the model takes {listing(names, 30)}. "
            "Pass them as a Dataset, from corrkernel.read or xarray.open_mfdataset."
        )
    else:
        variables, container = {_name(data): data}, Container()
    _check_targets(names[: catalogue.targets], variables)
    parts: list[Signals | None] = []
    for own in catalogue.grids:
        values, part = variables.get(own.name), None
        first = next(filter(None, parts), None)
        if first and container.kind == "Dataset":
            dim = first.layout.signal_dim
            if values is not None and dim is not None and dim not in values.dims:
                raise ValueError(
                    f"The variable {own.name!r} lacks the signals' axis {dim!r}. Give it a value "
                    "for each signal, or drop it."
                )
        if values is not None:
            part = signals_on(own, values, dim, times, _title(own.name))
            if first and part.layout.n_signals != first.layout.n_signals:
                raise ValueError(
                    f"The variable {own.name!r} has an axis that the model's lacks. Select or "
                    "average along it."
                )
        parts.append(part)
    return Bundle(catalogue, tuple(parts), container)


def _check_targets(targets: list[Hashable], given: Mapping[Hashable, Any]) -> None:
    if not any(name in given for name in targets):
        has = listing(list(given), 30) if any(name is not None for name in given) else "no names"
        raise ValueError(
            f"The model fills {listing(targets, 30)}, but the input has {has}. Pass a Dataset or "
            "a DataFrame with those names; a variable that was not measured may be all NaN."
        )


def _name(data: Any) -> Hashable:
    return data.name if isinstance(data, xr.DataArray | pd.Series) else None


def _title(name: Hashable) -> str:
    return f"variable {name!r}"


def _read(catalogue: Catalogue, readers: Iterable[Any], absent: float, rows: Ints) -> Floats:
    matrices = (read and read(rows) for read in readers)
    return np.asarray(_side_by_side(catalogue, absent, *matrices))


def _side_by_side(catalogue: Catalogue, absent: float, *matrices: Any) -> Any:
    """The variables' matrices as one, with the value `absent` in the place of each None."""
    if len(matrices) == 1:
        return matrices[0]
    count = next(len(matrix) for matrix in matrices if matrix is not None)
    out = np.full((count, len(matrices), catalogue.grids[0].size), absent)
    for number, matrix in enumerate(matrices):
        if matrix is not None:
            out[:, number] = matrix[:, catalogue.repeats(number)]
    return out.reshape(count, -1)
