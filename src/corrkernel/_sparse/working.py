"""The problem on a working set, with every other coefficient held still."""

import numpy as np

from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._base.parallel import compiled
from corrkernel._sparse.descent import LANES, descend
from corrkernel._sparse.newton import newton
from corrkernel._sparse.optimality import is_free, worst_violation
from corrkernel._sparse.outcome import Status
from corrkernel._sparse.problem import SparseProblem
from corrkernel._sparse.rows import LazyRows, gather_support, lazy_rows, slot, subtract_rows

_CYCLES = 12  # the most turns of descent and Newton's method on one working set


@compiled
def solve_working_set(
    problem: SparseProblem,
    points: Ints,
    matrix: Floats,
    places: Ints,
    all_diagonal: Floats,
    singles: Array,
    doubles: Floats,
) -> None:
    """Improve the coefficients of `points` until none violates by more than the state's target.

    The points' kernel is ``matrix[places][:, places]``. `singles` and `doubles` are scratch space.
    Only failure is recorded in the state: success is for the next round to judge.
    """
    _, all_epsilon, all_bound, all_coef, _, all_residual, states = problem
    state = states[0]
    balanced, target, tol, ceiling = state.balanced, state.target, state.tol, state.ceiling
    size = len(points)
    width = (size // LANES + 1) * LANES
    diagonal, exact, residual = np.empty(size), np.empty(size), np.empty(size)
    coef, epsilon, bound = np.empty(size), np.empty(size), np.empty(size)
    largest = 0.0
    for p, i in enumerate(points):
        diagonal[p], coef[p] = max(all_diagonal[i], 0.0), all_coef[i]
        exact[p] = residual[p] = all_residual[i]
        epsilon[p], bound[p] = all_epsilon[i], all_bound[i]
        largest = max(largest, diagonal[p])
    scale = 1 / largest if largest > 0 else 1.0
    rough_diagonal = np.zeros(width, np.float32)
    for p in range(size):
        diagonal[p] *= scale
        rough_diagonal[p] = diagonal[p]
    rough = lazy_rows(matrix, places, scale, singles, width)
    fine = lazy_rows(matrix, places, scale, doubles, size)
    gather_support(rough, coef)
    anchor = coef.copy()  # the coefficients for which `exact` is the residual

    status = Status.STALLED
    violation, level = worst_violation(residual, coef, epsilon, bound, balanced)
    for _ in range(_CYCLES):
        if not violation > target:
            status = Status.CONVERGED
            break
        free = 0
        for p in range(size):
            free += is_free(coef[p], bound[p])
        # Descend for about as long as factoring would take: then neither choice is far wrong.
        steps = int(1.5 * size + 0.1 * free**3 / (width + 200))
        status = descend(
            rough, rough_diagonal, residual, coef, epsilon, bound,
            balanced, level, violation, target, steps,
        )  # fmt: skip
        if _runs_away(coef, bound, ceiling):
            status = Status.UNBOUNDED
        if status != Status.STALLED:
            break
        _refresh(fine, exact, anchor, coef)
        ending = newton(
            fine, diagonal, exact, coef, epsilon, bound,
            balanced, level, tol, doubles[size * size :],
        )  # fmt: skip
        if _runs_away(coef, bound, ceiling):
            ending = Status.UNBOUNDED
        if ending != Status.CONVERGED:
            status = ending
            break
        _refresh(fine, exact, anchor, coef)
        for p in range(size):
            residual[p] = exact[p]
        violation, level = worst_violation(residual, coef, epsilon, bound, balanced)
    for p, i in enumerate(points):
        all_coef[i] = coef[p]
    if status != Status.CONVERGED:
        state.status = status.value


@compiled
def _runs_away(coef: Floats, bound: Floats, ceiling: float) -> bool:
    found = False
    for p in range(len(coef)):
        found |= (bound[p] == np.inf) & (abs(coef[p]) > ceiling)
    return found


@compiled
def _refresh(rows: LazyRows, residual: Floats, anchor: Floats, coef: Floats) -> None:
    """Carry a float64 residual from the coefficients `anchor` to `coef`, and `anchor` with it."""
    slots, changes, count = np.empty(len(coef), np.intp), np.empty(len(coef)), 0
    for p in range(len(coef)):
        if coef[p] != anchor[p]:
            slots[count], changes[count] = slot(rows, p), (coef[p] - anchor[p]) / rows.scale
            anchor[p] = coef[p]
            count += 1
    subtract_rows(residual, rows.store, slots[:count], changes[:count])
