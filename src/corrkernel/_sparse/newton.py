"""Newton's method on the free coefficients, for kernels on which descent crawls.

While no coefficient changes sign or meets a bound the objective is quadratic, and one Cholesky
factor gives its minimum. The path there stops at each coefficient that reaches zero or its bound,
takes that one out of the factor, and turns. A trace of ridge lets a singular block be factored;
the step then runs along the null space until something stops it, and if nothing does, the
problem is unbounded.
"""

import numpy as np

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.lapack import cholesky
from corrkernel._base.parallel import compiled
from corrkernel._sparse.optimality import is_free, next_stop
from corrkernel._sparse.outcome import Status
from corrkernel._sparse.rows import LazyRows, gather

_ROUNDING = float(np.finfo(float).eps)
# Shares of the diagonal. The last forgives a singular kernel that was rounded to float32.
_RIDGES = (1e-13, 1e-11, 1e-9, 1e-7, 1e-5, 1e-4)


@compiled
def newton(
    rows: LazyRows,
    diagonal: Floats,
    residual: Floats,
    coef: Floats,
    epsilon: Floats,
    bound: Floats,
    balanced: bool,
    intercept: float,
    tol: float,
    memory: Floats,
) -> Status:
    """Minimise over the free entries of `coef`, in place. `residual` is left as it was."""
    free = _free_points(coef, bound, diagonal)
    size, store = len(free), rows.store
    if size <= balanced:
        return Status.CONVERGED
    # On Σa = 0 a constant added to K changes nothing, but it makes more blocks definite.
    typical = 0.0
    for i in free:
        typical += diagonal[i] / size
    typical = max(typical, 1e-30)
    constant = 0.01 * typical if balanced else 0.0
    upper, ridge = memory[: size * size].reshape(size, size), np.empty(size)
    for share in _RIDGES:
        for p in range(size):
            at = free[p]
            if not rows.gathered[at]:
                gather(rows, at)
            for q in _span(p, size):
                upper[p, q] = store[at, np.uintp(free[q])] + constant
            ridge[p] = share * (upper[p, p] + 1e-6 * typical)
            upper[p, p] += ridge[p]
        if cholesky(upper):
            break
    else:
        return Status.INDEFINITE

    # U⁻ᵀ times the downhill gradient, and U⁻ᵀ times the constraint's normal.
    pull, normal, step = np.empty(size), np.ones(size), np.empty(size)
    values, widths, bounds = np.empty(size), np.empty(size), np.empty(size)
    stops, reach = np.empty(size), np.empty(size)
    for p, i in enumerate(free):
        values[p], widths[p], bounds[p] = coef[i], epsilon[i], bound[i]
        pull[p] = (residual[i] - intercept - np.sign(coef[i]) * epsilon[i]) * rows.scale
    _forward(upper, pull)
    _forward(upper, normal)
    for _ in range(size - balanced):
        if balanced:
            multiplier = _dot(pull, normal) / _dot(normal, normal)
            for p in range(size):
                pull[p] -= multiplier * normal[p]
        _backward(upper, pull, step)

        for p in range(size):
            stops[p] = next_stop(values[p], widths[p], bounds[p], step[p])
            reach[p] = (stops[p] - values[p]) / step[p] if step[p] != 0 else np.inf
        room, blocker, leftover = np.inf, int(np.intp(-1)), 0.0
        for p in range(size):
            if reach[p] < room:
                room, blocker = reach[p], p
            leftover = max(leftover, ridge[p] * abs(step[p]))
        length = 1.0
        if room > 1 and leftover > 0.25 * tol * rows.scale:  # the ridge held the step back
            length = _exact_length(rows, free, step, _dot(pull, pull))
            if length == np.inf and blocker < 0:
                return Status.UNBOUNDED
        length = min(length, room)
        for p in range(size):
            reached = length >= reach[p] * (1 - 1e-13)
            values[p] = stops[p] if reached else values[p] + length * step[p]
        if length < room or length >= 1:
            break
        for p in range(size):
            pull[p] *= 1 - length
        _remove(upper, blocker, pull, normal)
    for p, i in enumerate(free):
        coef[i] = values[p]
    return Status.CONVERGED


@compiled
def _free_points(coef: Floats, bound: Floats, diagonal: Floats) -> Ints:
    """The free points, with the weak ones last: they leave first, and the last leave cheapest."""
    free, strength, count = np.empty(len(coef), np.intp), np.empty(len(coef)), 0
    for i in range(len(coef)):
        if is_free(coef[i], bound[i]):
            own = min(abs(coef[i]), bound[i] - abs(coef[i])) * np.sqrt(diagonal[i])
            at = count
            while at > 0 and strength[at - 1] < own:
                free[at], strength[at] = free[at - 1], strength[at - 1]
                at -= 1
            free[at], strength[at] = i, own
            count += 1
    return free[:count]


@compiled
def _exact_length(rows: LazyRows, free: Ints, step: Floats, slope: float) -> float:
    """The best multiple of `step` with no ridge; infinite if its curvature is lost in rounding."""
    curvature = noise = 0.0
    for p in range(len(free)):
        row = rows.store[free[p]]
        noise += step[p] ** 2 * row[free[p]]
        for q in range(len(free)):
            curvature += step[p] * row[free[q]] * step[q]
    return slope / curvature if curvature > 16 * _ROUNDING * noise else np.inf


@compiled
def _remove(upper: Floats, gone: int, pull: Floats, normal: Floats) -> None:
    """Rotate a point's row into the rows below, leaving a row and column of the identity."""
    spare, spare_pull, spare_normal = upper[gone].copy(), pull[gone], normal[gone]
    for p in range(gone + 1, len(upper)):
        if spare[p] == 0:
            continue
        radius = np.sqrt(upper[p, p] ** 2 + spare[p] ** 2)
        cos, sin = upper[p, p] / radius, spare[p] / radius
        for q in _span(p + 1, len(upper)):
            kept, lost = upper[p, q], spare[q]
            upper[p, q], spare[q] = cos * kept + sin * lost, cos * lost - sin * kept
        upper[p, p] = radius
        pull[p], spare_pull = cos * pull[p] + sin * spare_pull, cos * spare_pull - sin * pull[p]
        normal[p], spare_normal = (
            cos * normal[p] + sin * spare_normal,
            cos * spare_normal - sin * normal[p],
        )
    for p in range(len(upper)):
        upper[p, gone] = upper[gone, p] = 0
    upper[gone, gone], pull[gone], normal[gone] = 1, 0, 0


@compiled
def _forward(upper: Floats, vector: Floats) -> None:
    for p in range(len(vector)):
        value = vector[p] = vector[p] / upper[p, p]
        for q in _span(p + 1, len(vector)):
            vector[q] -= value * upper[p, q]


@compiled
def _backward(upper: Floats, vector: Floats, out: Floats) -> None:
    """Solve U out = vector, four rows at a time so that their sums do not wait on each other."""
    size = top = len(vector)
    while top >= 4:
        p = top - 4
        a, b, c, d = vector[p], vector[p + 1], vector[p + 2], vector[p + 3]
        for q in _span(top, size):
            a -= upper[p, q] * out[q]
            b -= upper[p + 1, q] * out[q]
            c -= upper[p + 2, q] * out[q]
            d -= upper[p + 3, q] * out[q]
        d = d / upper[p + 3, p + 3]
        c = (c - upper[p + 2, p + 3] * d) / upper[p + 2, p + 2]
        b = (b - upper[p + 1, p + 3] * d - upper[p + 1, p + 2] * c) / upper[p + 1, p + 1]
        a = (a - upper[p, p + 3] * d - upper[p, p + 2] * c - upper[p, p + 1] * b) / upper[p, p]
        out[p], out[p + 1], out[p + 2], out[p + 3], top = a, b, c, d, p
    for p in range(top - 1, -1, -1):
        a = vector[p]
        for q in _span(p + 1, size):
            a -= upper[p, q] * out[q]
        out[p] = a / upper[p, p]


@compiled
def _span(start: int, stop: int) -> range:
    """Unsigned indices, which need no test for wrapping around and so let a loop vectorise."""
    return range(np.uintp(start), np.uintp(stop))


@compiled
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
