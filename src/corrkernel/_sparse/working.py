"""The problem on a working set, with every other coefficient held still."""

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.parallel import compiled
from corrkernel._sparse.descent import LANES, descend
from corrkernel._sparse.newton import newton
from corrkernel._sparse.optimality import is_free, worst_violation
from corrkernel._sparse.outcome import Status
from corrkernel._sparse.problem import SparseProblem
from corrkernel._sparse.rows import (
    LazyRows,
    Scratch,
    carry_over,
    gather,
    sorting_order,
    subtract_rows,
)

_CYCLES = 12  # the most turns of descent and Newton's method on one working set
_SCALE_DRIFT = 16.0  # the factor by which the largest scaled entry may stray from one


@compiled
def solve_working_set(
    problem: SparseProblem,
    points: Ints,
    matrix: Floats,
    places: Ints,
    all_diagonal: Floats,
    scratch: Scratch,
) -> None:
    """Improve the coefficients of `points` until none violates by more than the state's target.

    The points' kernel is ``matrix[places][:, places]``.
    Only failure is recorded in the state: success is for the next round to judge.
    """
    all_epsilon, all_bound, all_coef = problem.epsilon, problem.bound, problem.coef
    all_residual, state, doubles = problem.residual, problem.state[0], scratch.doubles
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
    # The scale need only keep float32 within its range, so it and the rows seldom have to change.
    if not 1 / _SCALE_DRIFT < largest * state.scale < _SCALE_DRIFT:
        state.scale = 1 / largest if largest > 0 else 1.0
        scratch.held[:] = -1
    scale = state.scale
    rough_diagonal = np.zeros(width, np.float32)
    for p in range(size):
        diagonal[p] *= scale
        rough_diagonal[p] = diagonal[p]
    order = sorting_order(places, len(matrix))
    rough = LazyRows(matrix, places, order, scale, scratch.singles, width, scratch.gathered)
    store = doubles[: size * size].reshape(size, size)
    fine = LazyRows(matrix, places, order, scale, store, size, np.zeros(size, np.bool_))
    carry_over(rough, scratch.held, points, coef)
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
    moved, changes, count = np.empty(len(coef), np.intp), np.empty(len(coef)), 0
    for p in range(len(coef)):
        if coef[p] != anchor[p]:
            gather(rows, p)
            moved[count], changes[count] = p, (coef[p] - anchor[p]) / rows.scale
            anchor[p] = coef[p]
            count += 1
    subtract_rows(residual, rows.store, moved[:count], changes[:count])
