"""Signals from readings taken anywhere, and from coarser versions of themselves."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from corrkernel._archive.catalogue import Container
from corrkernel._archive.coarse import fine_layout, per_axis, stack_coarse
from corrkernel._archive.layout import Layout, signal_layout
from corrkernel._archive.readings import gather, outline
from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.checks import choice, number
from corrkernel._base.limits import BYTES_PER_CELL, check_memory
from corrkernel._run.bundle import Target
from corrkernel._run.fill import FilledBlock, checked_noise, warn_of_misfits
from corrkernel._run.natural_limits import breaches, limits
from corrkernel._run.parts import ModelParts
from corrkernel._run.results import SolvedFill
from corrkernel._solve.between_sites import interpolation_variance
from corrkernel._solve.observation import by_pattern, observe


def assimilate(model: ModelParts, readings: Any, noise: float, skip_outside: bool) -> SolvedFill:
    """`Model.assimilate`."""
    model.check_one_variable("assimilate")
    grid = model.grid
    table = gather(readings, grid, model.inside, number(noise, "noise", least=0), skip_outside)
    if table.labels is not None:
        count = len(table.labels)
        where = f"A signal for each of {count:,} times (round them to get fewer)"
        check_memory(count * grid.size * BYTES_PER_CELL, where)
    layout = signal_layout(outline(grid, table.labels), grid, None if table.labels is None else 0)
    operator = table.operator[:, np.flatnonzero(model.inside)]
    return _observe(model, layout, operator, *table[2:], averages=False)


def upsample(
    model: ModelParts,
    coarse: Any,
    factor: Any,
    kind: str,
    offset: Any,
    noise: Any,
    dim: str | int | None,
) -> SolvedFill:
    """`Model.upsample`."""
    model.check_one_variable("upsample")
    grid, averages = model.grid, choice(kind, "kind", ("average", "sample")) == "average"
    factors, offsets = per_axis(factor, grid, "factor", 1), per_axis(offset, grid, "offset", 0)
    if averages and any(offsets.values()):
        raise ValueError("An offset belongs to samples. Pass kind='sample' too.")
    stack, operator = stack_coarse(
        coarse, grid, model.inside, factors, None if averages else offsets, dim
    )
    check_memory(len(stack.values) * grid.size * BYTES_PER_CELL, "The fine result")
    seen = np.isfinite(stack.values) & (np.diff(operator.indptr) > 0)
    if not seen.any():
        raise ValueError("The coarse input has no observed cell inside the model's domain.")
    deviations = checked_noise(stack.align(0.0 if noise is None else noise, "noise"), seen)
    signal, place = np.nonzero(seen)
    layout = fine_layout(stack.layout, grid)
    return _observe(
        model, layout, operator, signal, place, stack.values[seen], deviations[seen], averages
    )


def _observe(
    model: ModelParts,
    layout: Layout,
    operator: csr_array,
    signal: Ints,
    place: Ints,
    values: Floats,
    noise: Floats,
    averages: bool,
) -> SolvedFill:
    """Rebuild the signals of `layout` from a long table. A place is a row of `operator`."""
    sites = operator.indices[operator.indptr[place]]  # the first on which each reading bears
    variables = model.fitted.variables.at(sites)
    transformed, variance = variables.forward(values), variables.noise_variance(values, noise)
    if not averages:
        variance = variance + interpolation_variance(model.fitted, operator)[place]
    # An exact reading of one site is that site's value, and comes back unchanged.
    direct = np.diff(operator.indptr)[place] == 1
    exact = direct & (noise == 0)
    given = np.full((layout.n_signals, model.grid.size), np.nan)
    for kept in direct, exact:
        given[signal[kept], np.flatnonzero(model.inside)[sites[kept]]] = values[kept]
    wanted, rows = np.ones((len(given), model.inside.sum()), bool), np.arange(len(given))
    wanted[signal[exact], sites[exact]] = False
    groups = by_pattern(operator, signal, place, transformed, variance)
    task = replace(model.fitted.task(given[:, model.inside], None), wanted=wanted)
    filled = observe(model.fitted, groups, task, averages)
    warn_of_misfits(filled.misfit_ratio, rows, "leave those out")
    variables, breached = model.fitted.variables, np.zeros((len(rows), 1, 3), bool)
    np.logical_or.at(breached, signal, breaches(variables, values[:, None], values[:, None]))
    within = limits(variables, model.bounds, breached)
    block = FilledBlock(rows, given, None, wanted, filled, model.inside, variables, within)
    return SolvedFill(model, (Target(model.grid.name, layout, slice(None)),), Container(), block)
