"""Compiled loops over a whole batch of patches.

With a call for each patch, threads would lose much of their gain in handing each other the GIL.
"""

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import compiled
from corrkernel._prior.memory import Lags
from corrkernel._prior.terms import Terms
from corrkernel._solve.patches import Cut
from corrkernel._solve.systems import assemble, solve_patch


@compiled
def gathered(
    values: Floats, signals: Ints, bounds: Ints, cut: Cut
) -> tuple[Floats, Ints, Ints, Ints]:
    """The patches' observed values, their counts of signals, and each estimate's signal and cell.

    A patch's values lie as (cells, copies, signals), and its estimates as (signals, cells). Its
    steps are groups, each of which has the `signals` between two `bounds`.
    """
    counts, given, asked = np.empty(len(cut.observed), np.intp), 0, 0
    for patch, observed in enumerate(cut.observed):
        group = cut.steps[cut.starts[patch]]
        counts[patch] = count = bounds[group + 1] - bounds[group]
        given += count * observed * len(values)
        asked += count * (cut.starts[patch + 1] - cut.starts[patch] - observed)
    out, rows, cells = np.empty(given), np.empty(asked, np.intp), np.empty(asked, np.intp)
    given, asked = 0, 0
    for patch, observed in enumerate(cut.observed):
        start = cut.starts[patch]
        for cell in range(start, start + observed):
            first, site = bounds[cut.steps[cell]], cut.sites[cell]
            for copy in range(len(values)):
                for signal in range(counts[patch]):
                    out[given] = values[copy, signals[first + signal], site]
                    given += 1
        for signal in range(counts[patch]):
            for cell in range(start + observed, cut.starts[patch + 1]):
                rows[asked], cells[asked] = signals[bounds[cut.steps[cell]] + signal], cell
                asked += 1
    return out, counts, rows, cells


@compiled
def solve_patches(
    kernel: tuple[Terms, Floats, Floats, Ints, Floats],
    lags: Lags,
    cut: Cut,
    counts: Ints,
    values: Floats,
    shape: tuple[int, int],
    noise: Floats,
    prior: Floats,
    variances: bool,
) -> tuple[Floats, Floats, Floats]:
    """For each estimate of `gathered`: its mean in every copy, its variance, and its yᵀK⁻¹y.

    `kernel` has the first arguments of `assemble`, and `shape` counts the copies and the estimates.
    """
    terms, positions, formed, places, in_time = kernel
    copies, size = shape
    out, given, at = np.empty((copies + 2, size)), 0, 0
    for patch, observed in enumerate(cut.observed):
        start, stop, count = cut.starts[patch], cut.starts[patch + 1], counts[patch]
        own = Lags(lags.values, lags.between, lags.steps[start:stop])
        mean, variance, squares = solve_patch(
            assemble(terms, positions, formed, places[start:stop], in_time, own, observed),
            prior[start + observed : stop],
            values[given : given + observed * copies * count].reshape(observed, copies * count),
            noise[start : start + observed],
            variances,
        )
        given += observed * copies * count
        for signal in range(count):
            for cell in range(len(variance)):
                for copy in range(copies):
                    out[copy, at] = mean[copy * count + signal, cell]
                out[copies, at], out[copies + 1, at] = variance[cell], squares[signal]
                at += 1
    return out[:copies], out[copies], out[copies + 1]
