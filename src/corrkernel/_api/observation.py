"""Signals from readings taken anywhere, and from coarser versions of themselves."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from corrkernel._api.reconstruction import Reconstruction, checked_noise, warn_if_strange
from corrkernel._archive.coarse import fine_layout, per_axis, stack_coarse
from corrkernel._archive.grid import Grid
from corrkernel._archive.layout import Layout, signal_layout
from corrkernel._archive.readings import gather, outline
from corrkernel._archive.stack import Stack
from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.checks import choice, number
from corrkernel._base.limits import check_memory
from corrkernel._prior import transforms
from corrkernel._solve.observation import Observer, by_pattern
from corrkernel._solve.predictor import Task

if TYPE_CHECKING:
    from corrkernel._api.model import Model

_BYTES_PER_CELL = 96


def assimilate(
    self: "Model", readings: Any, *, noise: float = 0.0, skip_outside: bool = False
) -> Reconstruction:
    """Rebuild a whole signal for each time in a long table of readings.

    Each time is treated alone. The result is of the archive's kind, with the times in order on
    its first axis; without a column of times it is one signal.

    Parameters
    ----------
    readings : DataFrame or mapping of columns
        A row per reading, with the columns ``time`` (optional), ``value``, ``noise`` (optional)
        and a place: ``lat`` and ``lon`` in either convention, ``station``, the model's own axes,
        or the flat ``index``. Places may lie between sites. A missing value is a gap.
    noise : float
        The standard deviation, beyond that of the archive's own, of readings that give none.
    skip_outside : bool
        Leave out readings outside the domain, with a warning. Otherwise they are an error.
    """
    return assimilate_on(self._grid, self, readings, noise, skip_outside)


def assimilate_on(
    grid: Grid, model: "Model", readings: Any, noise: float, skip_outside: bool
) -> Reconstruction:
    """`Model.assimilate`, with results labelled like `grid`."""
    table = gather(readings, grid, model._inside, number(noise, "noise", least=0), skip_outside)
    if table.labels is not None:
        count = len(table.labels)
        where = f"A signal for each of {count:,} times (round them to get fewer)"
        check_memory(count * grid.size * _BYTES_PER_CELL, where)
    layout = signal_layout(outline(grid, table.labels), grid, None if table.labels is None else 0)
    operator = table.operator[:, np.flatnonzero(model._inside)]
    return _observe(model, layout, operator, *table[2:], averages=False)


def upsample(
    self: "Model",
    coarse: Any,
    factor: Any,
    *,
    kind: str = "average",
    offset: Any = 0,
    noise: Any = None,
    dim: str | int | None = None,
) -> Reconstruction:
    """Rebuild signals on the model's grid from coarser ones. Each is treated alone.

    Parameters
    ----------
    coarse : array, DataArray or DataFrame
        One signal or many; NaN means missing. Labelled input is matched by label, to the
        coordinates that xarray's ``coarsen(...).mean()`` or slicing gives.
    factor : int, or one per axis as a sequence or mapping
        Fine cells per coarse cell along an axis. One number leaves an axis ``channel`` alone.
    kind : {"average", "sample"}
        Each coarse cell is the mean of a block's cells inside the domain, or the value of one
        cell, as in ``fine[offset::factor]``.
    offset : int, or one per axis
        For samples: the first cell of the lattice.
    noise : float or array, optional
        The coarse values' standard deviation beyond what the archive's own noise gives them.
    dim : str or int, optional
        The axis of the signals, as in `fit`.
    """
    grid, averages = self._grid, choice(kind, "kind", ("average", "sample")) == "average"
    factors, offsets = per_axis(factor, grid, "factor", 1), per_axis(offset, grid, "offset", 0)
    if averages and any(offsets.values()):
        raise ValueError("An offset belongs to samples. Pass kind='sample' too.")
    stack, operator = stack_coarse(
        coarse, grid, self._inside, factors, None if averages else offsets, dim
    )
    check_memory(len(stack.values) * grid.size * _BYTES_PER_CELL, "The fine result")
    seen = np.isfinite(stack.values) & (np.diff(operator.indptr) > 0)
    if not seen.any():
        raise ValueError("The coarse input has no observed cell inside the model's domain.")
    deviations = checked_noise(stack.align(0.0 if noise is None else noise, "noise"), seen)
    signal, place = np.nonzero(seen)
    layout = fine_layout(stack.layout, grid)
    return _observe(
        self, layout, operator, signal, place, stack.values[seen], deviations[seen], averages
    )


def _observe(
    model: "Model",
    layout: Layout,
    operator: csr_array,
    signal: Ints,
    place: Ints,
    values: Floats,
    noise: Floats,
    averages: bool,
) -> Reconstruction:
    """Rebuild the signals of `layout` from a long table. A place is a row of `operator`."""
    observer, name = Observer(model._fitted), model.transform
    transformed = transforms.forward(name, values)
    variance = transforms.noise_variance(name, values, noise)
    if not averages:
        variance = variance + observer.interpolation_variance(operator)[place]
    # An exact reading of one site is that site's value, and comes back unchanged.
    exact = (np.diff(operator.indptr)[place] == 1) & (noise == 0)
    sites = operator.indices[operator.indptr[place[exact]]]
    given = np.full((layout.n_signals, model._grid.size), np.nan)
    given[signal[exact], np.flatnonzero(model._inside)[sites]] = values[exact]
    known = given[:, model._inside]
    seen, order = np.isfinite(known), np.arange(len(given))
    groups = by_pattern(operator, signal, place, transformed, variance)
    filled = observer.fill(groups, ~seen, averages)
    warn_if_strange(filled.strangeness, order)
    task = Task(transforms.forward(name, known), seen, ~seen)
    return Reconstruction(model, Stack(given, layout), order, task, filled)
