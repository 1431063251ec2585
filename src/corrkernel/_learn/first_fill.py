"""A cheap first guess at an archive's gaps, from which the kernel can start to learn.

It is a model of low rank, fitted by alternating ridge regressions: of each site on the signals'
scores, and of each signal on the sites' loadings. Site means taken over different subsets of the
signals are speckled. The kernel would keep that speckle for many passes, whereas this removes it.
"""

import numpy as np

from corrkernel._base.arrays import Array, Bools, Floats
from corrkernel._base.parallel import compiled
from corrkernel._learn import policy

_ROUNDS = 3  # at each rank; the rank doubles until it is reached
# The ridge on a site's loadings is this many times that of independent errors. Its errors persist
# from step to step, and those that are measured here are too small, having been fitted.
_CAUTION = 4.0
_ENTRIES = 2**22  # of the Gram matrices that are held at once


def first_fill(values: Floats, seen: Bools, rank: int) -> Floats:
    """The signals, with their gaps filled by a model of this `rank`."""
    filled, count = _additive_fill(values, seen), len(values)
    level = filled.mean(axis=0)
    known = np.where(seen, values - level, 0.0)
    filled -= level
    marks = seen.astype(float)  # as every product would convert them
    scores, rng = np.empty((count, 0)), policy.generator(policy.Stream.FIRST_FILL)
    for width in np.unique(np.minimum(2 ** np.arange(5), rank)):
        scores = np.hstack([scores, rng.standard_normal((count, width - scores.shape[1]))])
        for _ in range(_ROUNDS):
            _centre(filled, known, seen)
            for _ in range(2):  # subspace iteration follows the components as the fill changes
                scores = np.linalg.qr(filled @ (scores.T @ filled).T)[0]
            design = np.column_stack([np.ones(count), scores * np.sqrt(count)])
            loadings = (design.T @ filled).T / count
            noise = _square_error(filled, design, np.ascontiguousarray(loadings.T), seen)
            noise += 1e-9 * np.mean(loadings**2) + 1e-300
            # The loadings' own mean and spread over the sites are their prior.
            spreads = loadings[:, 1:].var(axis=0) + 1e-3 * noise
            ridge = np.append(1e-3, _CAUTION * noise / spreads)
            products = (design.T @ known).T + ridge * loadings.mean(axis=0)
            loadings = regress_rows(design, products, marks.T, ridge)
            offsets, patterns = loadings[:, 0], loadings[:, 1:]
            products = known @ patterns - marks @ (offsets[:, None] * patterns)
            design[:, 1:] = regress_rows(patterns, products, marks, np.full(width, noise))
            np.matmul(design, loadings.T, out=filled)
    filled += level
    np.copyto(filled, values, where=seen)
    return filled


@compiled
def _centre(filled: Floats, known: Floats, seen: Bools) -> None:
    """Put what is `known` back where it was `seen`, and take off each site's mean."""
    totals = np.zeros(filled.shape[1])
    for i in range(len(filled)):
        for j in range(len(totals)):
            reading, guess = known[i, j], filled[i, j]
            filled[i, j] = reading if seen[i, j] else guess
            totals[j] += filled[i, j]
    for i in range(len(filled)):
        for j in range(len(totals)):
            filled[i, j] -= totals[j] / len(filled)


@compiled
def _square_error(values: Floats, design: Floats, loadings: Floats, seen: Bools) -> float:
    """The mean square of values − design @ loadings where `seen`, without forming the product."""
    total = 0.0
    for i in range(len(values)):
        errors = values[i].copy()
        for k in range(len(loadings)):
            weight = design[i, k]
            for j in range(len(errors)):
                errors[j] -= weight * loadings[k, j]
        for j in range(len(errors)):
            total += seen[i, j] * errors[j] ** 2
    return float(total / seen.sum())


def _additive_fill(values: Floats, seen: Bools) -> Floats:
    """Fill each gap with its site's mean plus its signal's offset."""
    level = values[seen].mean()
    known = np.where(seen, values - level, 0.0)
    by_site, by_signal, offsets = known.sum(axis=0), known.sum(axis=1), np.zeros(len(values))
    for _ in range(8):
        means = (by_site - np.einsum("i,ij->j", offsets, seen)) / seen.sum(axis=0)
        offsets = (by_signal - np.einsum("ij,j->i", seen, means)) / (seen.sum(axis=1) + 1e-3)
        offsets -= offsets.mean()
    np.add(means + level, offsets[:, None], out=known)
    np.copyto(known, values, where=seen)
    return known


def regress_rows(design: Floats, products: Floats, seen: Array, ridge: Floats) -> Floats:
    """For each row of `seen`, the ridge regression on those rows of `design`, given its Xᵀy."""
    width, out = len(ridge), np.empty_like(products)
    step, (left, right) = _ENTRIES // width**2, np.triu_indices(width)
    entry = np.empty((width, width), np.intp)  # of a symmetric matrix, in its upper triangle
    entry[left, right] = entry[right, left] = np.arange(len(left))
    for first in range(0, len(seen), step):
        rows, triangles = slice(first, first + step), np.diag(ridge)[left, right]
        for at in range(0, len(design), step):
            part = design[at : at + step]
            triangles = triangles + seen[rows, at : at + step] @ (part[:, left] * part[:, right])
        out[rows] = np.linalg.solve(triangles[:, entry], products[rows, :, None])[..., 0]
    return out
