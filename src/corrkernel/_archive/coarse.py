"""Coarser versions of a grid: blocks of its cells, or a lattice of them."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import csr_array, eye_array, kron

from corrkernel._archive.grid import Grid
from corrkernel._archive.labels import as_data, labels_of, listing
from corrkernel._archive.layout import Layout, signal_layout
from corrkernel._archive.matching import OtherSitesError
from corrkernel._archive.stack import Stack, stack_signals
from corrkernel._base.arrays import Bools

Steps = dict[str, int]


def per_axis(value: Any, grid: Grid, name: str, least: int) -> Steps:
    """A whole number for each long axis. A single one leaves colour channels at `least`."""
    dims = grid.long_dims
    steps: dict[Any, Any] = dict.fromkeys(dims, least)
    if isinstance(value, Mapping):
        titles = {grid.title(dim): dim for dim in dims}
        steps |= {titles.get(key, key): step for key, step in value.items()}
    elif np.ndim(value) == 0:
        steps |= {dim: value for dim in dims if dim != "channel"}
    else:
        axes = grid.dims if len(value) == len(grid.dims) else dims
        steps = dict(zip(axes, value, strict=True)) if len(value) == len(axes) else {}
    wholes = all(isinstance(step, Integral) and int(step) >= least for step in steps.values())
    if not wholes or not set(dims) <= set(steps) <= set(grid.dims):
        raise ValueError(
            f"{name} must be a whole number of at least {least}, or one for each of the axes "
            f"{listing([grid.title(dim) for dim in dims])}, not {value!r}."
        )
    return {dim: int(steps[dim]) for dim in dims}


def stack_coarse(
    coarse: Any, grid: Grid, inside: Bools, factors: Steps, offsets: Steps | None, dim: Any
) -> tuple[Stack, csr_array]:
    """Coarse signals, and the matrix that makes them of fine ones on the domain's sites.

    They are block averages if there are no `offsets`. Where a factor does not divide its axis,
    the last block may be partial or absent.
    """
    choices = []
    for axis, factor in factors.items():
        size, cells = grid.sizes[axis], np.arange(grid.sizes[axis])
        if factor > size or (offsets and offsets[axis] >= factor):
            raise ValueError(
                f"Along {grid.title(axis)!r} the factor must be at most its length, {size}, and "
                "more than the offset. Give a factor for each axis if they differ."
            )
        if offsets is None:
            member = csr_array((np.ones(size), (cells // factor, cells)))
            choices.append([member, member[:-1]] if size % factor else [member])
        else:
            choices.append([eye_array(size, format="csr")[offsets[axis] :: factor]])
    problems = []
    for members in itertools.product(*choices):
        along = dict(zip(factors, members, strict=True))
        small = _coarse_grid(grid, along)
        try:
            signal_layout(coarse, small, dim, what="coarse input")
        except ValueError as error:
            problems.append((error, small))
            continue
        return stack_signals(coarse, small, dim), _averages(along, inside)
    problem, small = problems[0]
    if not isinstance(problem, OtherSitesError):
        raise problem
    raise ValueError(
        f"The coarse input is {labels_of(as_data(coarse, 'input')).summary()}, but one signal of "
        f"the model, {grid.summary()}, becomes {small.summary()} as "
        f"{'block averages' if offsets is None else 'samples'} at this factor. Check the factor, "
        "the kind and the offset; for any other grid, use `assimilate`."
    ) from problem


def fine_layout(coarse: Layout, grid: Grid) -> Layout:
    """The layout of signals like the `coarse` ones, on the model's grid."""
    given, dim = coarse.labels, coarse.signal_dim
    lead = [] if dim is None else [coarse.n_signals]
    if given.kind != "DataArray":
        shape = list(grid.shape)
        if (axis := coarse.signal_axis) is not None:
            shape.insert(axis, coarse.n_signals)
        blank: Any = np.broadcast_to(np.zeros((), coarse.dtype), shape)
        if given.kind in ("array", "masked"):
            labels = replace(labels_of(blank), kind=given.kind)
            return replace(signal_layout(blank, grid, axis), labels=labels)
        sites = grid.indexes.get(grid.dims[0], grid.describe(np.arange(grid.size)).iloc[:, 0])
        if dim is None:
            return signal_layout(pd.Series(blank, sites, name=given.name), grid)
        axes = [given.indexes[dim], sites]
        return signal_layout(pd.DataFrame(blank, *(axes[::-1] if axis else axes)), grid, axis)
    own = {name: c for name, c in given.coords.items() if set(c.dims) <= {dim}}
    own = {name: coord for name, coord in own.items() if name not in grid.coords}
    names = grid.dims
    if grid.kind != "DataArray" and not grid.coords and len(given.dims) == len(lead) + len(names):
        names = tuple(axis for axis in given.dims if axis != dim)
    blank = np.broadcast_to(np.zeros((), coarse.dtype), (*lead, *grid.shape))
    dims = names if dim is None else (dim, *names)
    fine = xr.DataArray(blank, grid.coords | own, dims, given.name, given.attrs)
    fine = fine.transpose(*given.dims) if set(given.dims) == set(dims) else fine
    return signal_layout(fine, grid, dim)


def _coarse_grid(grid: Grid, members: dict[str, csr_array]) -> Grid:
    """The labels that averaging or slicing with xarray would give."""
    coords = {}
    for name, coord in grid.coords.items():
        values: Any = coord.to_numpy()
        for axis, dim in enumerate(coord.dims):
            member = members.get(str(dim))
            if member is None or values is None:
                continue
            if member.nnz == member.shape[0]:
                values = values.take(member.indices, axis)
            elif values.dtype.kind in "iuf":
                means = member / member.sum(axis=1)[:, None]
                values = np.apply_along_axis(means.tocsr().dot, axis, values)
            else:  # names have no average, so the blocks go by position
                values = None
        if values is not None:
            coords[name] = xr.Variable(coord.dims, values, coord.attrs)
    shape = tuple(members[dim].shape[0] if dim in members else 1 for dim in grid.dims)
    return replace(grid, shape=shape, coords=coords)


def _averages(members: dict[str, csr_array], inside: Bools) -> csr_array:
    """Each coarse cell as the mean of its sites in the domain. Over land its row is empty."""
    matrix = csr_array(np.ones((1, 1)))
    for member in members.values():
        matrix = kron(matrix, member, "csr")
    matrix = matrix[:, np.flatnonzero(inside)]
    counts = np.diff(matrix.indptr)
    matrix.data /= np.repeat(counts, counts)
    return matrix
