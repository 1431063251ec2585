"""A round over all points: update the residual, judge it in float64, choose a working set."""

import numpy as np

from corrkernel._base.arrays import Array, Floats, Ints
from corrkernel._base.parallel import compiled
from corrkernel._sparse.optimality import choose_points, worst_violation
from corrkernel._sparse.outcome import Status
from corrkernel._sparse.problem import SparseProblem
from corrkernel._sparse.rows import subtract_rows
from corrkernel._sparse.working import solve_working_set

_PATIENCE = 8  # the rounds without progress after which a solve has stalled
_ROUNDS_PER_CALL = 16  # Python sees Ctrl-C only between calls


@compiled
def dense_rounds(
    problem: SparseProblem,
    matrix: Floats,
    diagonal: Floats,
    room: int,
    singles: Array,
    doubles: Floats,
) -> Ints:
    """Run rounds without the GIL, and return the working set left to solve, if any.

    The scratch space has `room` for so many points. A larger set goes back to the caller.
    """
    rounds = 0
    while True:
        moved, changes = pending(problem)
        subtract_rows(problem.residual, matrix, moved, changes)
        points = judge(problem)
        rounds += 1
        if not 0 < len(points) <= room or rounds == _ROUNDS_PER_CALL:
            return points
        solve_working_set(problem, points, matrix, points, diagonal, singles, doubles)


@compiled
def pending(problem: SparseProblem) -> tuple[Ints, Floats]:
    """The columns and weights to subtract from the residual, so that it catches up with `coef`.

    Starting again from y sheds the rounding of earlier rounds. That is done to certify, and
    whenever it costs little more.
    """
    coef, anchor, state = problem.coef, problem.anchor, problem.state[0]
    support = moved = 0
    for i in range(len(coef)):
        support += coef[i] != 0
        moved += coef[i] != anchor[i]
    state.support = support
    state.fresh = state.violation <= state.tol or 4 * support <= 5 * moved
    if state.fresh:
        for i in range(len(coef)):
            problem.residual[i], anchor[i] = problem.y[i], 0
    points = np.empty(support if state.fresh else moved, np.intp)
    changes, count = np.empty(len(points)), 0
    for i in range(len(coef)):
        if coef[i] != anchor[i]:
            points[count], changes[count], anchor[i] = i, coef[i] - anchor[i], coef[i]
            count += 1
    return points, changes


@compiled
def judge(problem: SparseProblem) -> Ints:
    """The next working set; empty if the solve is done, or the residual must be redone first."""
    y, epsilon, bound, coef, _, residual, states = problem
    state, nothing = states[0], np.empty(0, np.intp)
    violation, level = worst_violation(residual, coef, epsilon, bound, state.balanced)
    state.violation, state.intercept = violation, level
    objective = squares = 0.0
    for i in range(len(y)):
        objective += epsilon[i] * abs(coef[i]) - 0.5 * coef[i] * (y[i] + residual[i])
        squares += coef[i] * (state.peak * coef[i])

    if state.status == Status.STALLED.value:
        optimal = violation <= state.tol
        if optimal and not state.fresh:
            return nothing
        if np.isnan(violation):
            state.status = Status.NOT_FINITE.value
        elif state.rounds == 0 and objective > 0 and not optimal:  # a start worse than none
            for i in range(len(y)):
                coef[i] = 0
            return nothing
        elif state.support > state.max_support and (state.rounds > 0 or optimal):
            state.status = Status.SUPPORT_LIMIT.value
        elif optimal:
            state.status = Status.CONVERGED.value

    rounding = 1e-11 * abs(objective) + 1e-15 * squares
    progress = violation < 0.9 * state.least_violation
    progress |= objective < state.least_objective - rounding
    state.idle = 0 if progress else state.idle + 1
    state.least_violation = min(state.least_violation, violation)
    state.least_objective = min(state.least_objective, objective)
    state.rounds += 1
    # A round brings only so many coefficients to their bound, so more points get more rounds.
    spent = state.idle > _PATIENCE or state.rounds > 1000 + len(y) // 16
    state.done = spent or state.status != Status.STALLED.value
    if state.done:
        return nothing

    points, unrest = choose_points(
        residual, level, coef, epsilon, bound, state.balanced, state.max_working
    )
    # Accuracy is wasted while many points have yet to enter.
    state.target = max(0.8 * state.tol, 0.1 * min(unrest, 1.0) * violation)
    return points
