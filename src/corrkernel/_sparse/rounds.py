"""A round over all points: update the residual, judge it in float64, choose a working set."""

from typing import Any

import numpy as np

from corrkernel._base.arrays import Bools, Floats, Ints
from corrkernel._base.parallel import compiled
from corrkernel._sparse.optimality import choose_points, duality_gap, worst_violation
from corrkernel._sparse.outcome import Status
from corrkernel._sparse.problem import Fields, SparseProblem
from corrkernel._sparse.rows import Scratch, subtract_rows
from corrkernel._sparse.working import solve_working_set

_PATIENCE = 8  # the rounds without progress after which a solve has stalled
_SETTLED = 0.4  # violators per free point, below which a round aims at the final tolerance
_ROUNDS_PER_CALL = 16  # Python sees Ctrl-C only between calls


@compiled
def dense_rounds(fields: Fields, matrix: Floats, diagonal: Floats, memory: Any) -> tuple[int, bool]:
    """Run rounds without the GIL, with the fields of a `Scratch` as `memory`.

    Returns the size of the working set that is left to the caller, such as one too large for the
    memory, and whether the solve is done.
    """
    problem, scratch = SparseProblem(*fields), Scratch(*memory)
    rounds = 0
    while True:
        moved, changes = pending(problem)
        subtract_rows(problem.residual, matrix, moved, changes)
        points = judge(problem)
        rounds += 1
        if not 0 < len(points) <= len(scratch.held) or rounds == _ROUNDS_PER_CALL:
            return len(points), problem.state[0].done
        solve_working_set(problem, points, matrix, points, diagonal, scratch)


@compiled
def conclude(fields: Fields, fitted: Floats) -> tuple[float, float, float, float, int]:
    """Write K a + b into `fitted`, and return b, the duality gap, violation, tol and status."""
    y, epsilon, bound, coef, _, residual, _, states = fields
    state = states[0]
    for i in range(len(y)):
        fitted[i] = y[i] - residual[i] + state.intercept
    gap = duality_gap(residual, state.intercept, coef, epsilon, bound)
    return state.intercept, gap, state.violation, state.tol, state.status


@compiled
def pending(problem: SparseProblem) -> tuple[Ints, Floats]:
    """The columns and weights to subtract from the residual, so that it catches up with `coef`.

    Starting again from y sheds the rounding of earlier rounds. That is done when the round may
    be the last, so that it can certify, and whenever it costs little more.
    """
    coef, anchor, state = problem.coef, problem.anchor, problem.state[0]
    y, residual = problem.y, problem.residual
    support = moved = 0
    for i in range(len(coef)):
        support += coef[i] != 0
        moved += coef[i] != anchor[i]
    state.fresh = min(state.target, state.violation) <= state.tol or 4 * support <= 5 * moved
    if state.fresh:
        for i in range(len(coef)):
            residual[i], anchor[i] = y[i], 0
    points, count = np.empty(len(coef) + 1, np.intp), 0
    for i in range(len(coef)):  # without a branch, which could not be predicted
        points[np.uintp(count)] = i
        count += coef[i] != anchor[i]
    changes = np.empty(count)
    for at in range(count):
        i = points[at]
        changes[at], anchor[i] = coef[i] - anchor[i], coef[i]
    return points[:count], changes


@compiled
def judge(problem: SparseProblem) -> Ints:
    """The next working set; empty if the solve is done, or the residual must be redone first."""
    y, epsilon, bound, coef, _, residual, working, states = problem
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

    chosen, unrest = choose_points(
        residual, level, coef, epsilon, bound, state.balanced, state.max_working
    )
    # Accuracy is wasted while many points have yet to enter. Once few have, it saves a round.
    state.target = 0.8 * state.tol
    if unrest > _SETTLED:
        state.target = max(state.target, 0.25 * min(unrest, 1.0) * violation)
    state.seated = _seat(chosen, working, state.seated)
    return working[: state.seated]


@compiled
def _seat(chosen: Bools, working: Ints, seated: int) -> int:
    """Put the `chosen` points into the working set, and return its new size. Clears `chosen`.

    Points keep their places, so that their rows of the kernel can be kept. A point that is no
    longer chosen stays until a new one needs its place.
    """
    vacant, vacancies = np.empty(seated, np.intp), 0
    for place in range(seated):
        vacant[vacancies] = place
        vacancies += not chosen[working[place]]
        chosen[working[place]] = False
    newcomers, count = np.empty(len(chosen) + 1, np.intp), 0
    for point in range(len(chosen)):
        newcomers[np.uintp(count)] = point
        count += chosen[point]
    for at in range(count):
        working[vacant[at] if at < vacancies else seated + at - vacancies] = newcomers[at]
    return seated + max(0, count - vacancies)
