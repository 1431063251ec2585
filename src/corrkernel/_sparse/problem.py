"""One signal's problem and the state of its solve, in a form that compiled loops can share."""

import math
from typing import NamedTuple

import numpy as np

from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._base.parallel import compiled

# Coefficients this far above y / K cancel so much that rounding alone breaks the default tol.
_CONDITION = 1e12

STATE = np.dtype(
    [
        ("tol", float),
        ("peak", float),  # the largest entry of K
        ("ceiling", float),  # a coefficient with no bound that passes this is running away
        ("violation", float),
        ("intercept", float),
        ("target", float),  # the violation at which to leave the current working set
        ("scale", float),  # the factor on the kernel in working sets; zero before the first
        ("least_violation", float),
        ("least_objective", float),
        ("max_working", np.intp),
        ("seated", np.intp),  # the size of the working set
        ("rounds", np.intp),
        ("idle", np.intp),  # rounds since the last progress
        ("status", np.intp),
        ("balanced", bool),  # whether Σa = 0
        ("fresh", bool),  # whether the residual was computed from scratch
        ("done", bool),
    ],
    align=True,
)


class SparseProblem(NamedTuple):
    """The data and the iterate. `residual` is y − K `anchor`, which trails `coef` by a round."""

    y: Floats
    epsilon: Floats
    bound: Floats
    coef: Floats
    anchor: Floats
    residual: Floats
    working: Ints  # the working set, in its first `seated` places
    state: Array  # one record of STATE


Fields = tuple[Floats, Floats, Floats, Floats, Floats, Floats, Ints, Array]  # of a `SparseProblem`


@compiled
def prepare(
    fields: Fields,
    status: int,
    balanced: bool,
    tol: float,
    peak: float,
    max_working: int,
) -> None:
    """Pin absent points at zero, make `coef` feasible, and set the state; a NaN tol is chosen."""
    problem = SparseProblem(*fields)
    y, epsilon, bound, coef = problem.y, problem.epsilon, problem.bound, problem.coef
    count, total, largest, positive, negative = 0, 0.0, 0.0, 0.0, 0.0
    for i in range(len(y)):
        if np.isnan(y[i]) or bound[i] == 0:
            y[i] = epsilon[i] = bound[i] = coef[i] = 0
            continue
        count, total, largest = count + 1, total + y[i], max(largest, abs(y[i]))
        coef[i] = min(max(coef[i], -bound[i]), bound[i])
        positive, negative = positive + max(coef[i], 0.0), negative - min(coef[i], 0.0)
    if balanced and abs(positive - negative) > 1e-13 * positive:
        shrink = min(positive, negative) / max(positive, negative)
        for i in range(len(y)):
            if (coef[i] > 0) == (positive > negative):
                coef[i] *= shrink
    if np.isnan(tol):
        variance = 0.0
        for i in range(len(y)):
            if bound[i] > 0 and largest > 0:
                variance += ((y[i] - total / count) / largest) ** 2 / count
        # A constant has no spread, and float64 resolves only so much of an offset.
        tol = largest * max(1e-4 * math.sqrt(variance), 1e-13 if balanced else 1e-8)

    state = problem.state[0]
    state.status, state.balanced, state.tol, state.peak = status, balanced, tol, peak
    state.ceiling = _CONDITION * largest / peak
    state.max_working = max_working
    state.least_violation = state.least_objective = np.inf
