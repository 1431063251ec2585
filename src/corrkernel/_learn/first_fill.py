"""A cheap first guess at an archive's gaps, from which the kernel can start to learn.

It is a model of low rank, fitted by alternating ridge regressions: of each site on the signals'
scores, and of each signal on the sites' loadings. Site means taken over different subsets of the
signals are speckled. The kernel would keep that speckle for many passes, whereas this removes it.
"""

import numpy as np

from corrkernel._base.arrays import Bools, Floats
from corrkernel._learn import policy

_ROUNDS = 3  # at each rank; the rank doubles until it is reached
_ENTRIES = 2**22  # of the Gram matrices that are held at once


def first_fill(values: Floats, seen: Bools, rank: int) -> Floats:
    """The signals, with their gaps filled by a model of this `rank`."""
    filled, count = _additive_fill(values, seen), len(values)
    level = filled.mean(axis=0)
    known = np.where(seen, values - level, 0.0)
    filled -= level
    scores, rng = np.empty((count, 0)), policy.generator(policy.Stream.FIRST_FILL)
    for width in np.unique(np.minimum(2 ** np.arange(5), rank)):
        scores = np.hstack([scores, rng.standard_normal((count, width - scores.shape[1]))])
        for _ in range(_ROUNDS):
            filled -= filled.mean(axis=0)
            for _ in range(2):  # subspace iteration follows the components as the fill changes
                scores = np.linalg.qr(filled @ (filled.T @ scores))[0]
            design = np.column_stack([np.ones(count), scores * np.sqrt(count)])
            loadings = filled.T @ design / count
            filled -= design @ loadings.T
            noise = np.mean(filled**2, where=seen) + 1e-9 * np.mean(loadings**2) + 1e-300
            # The loadings' own mean and spread over the sites are their prior.
            ridge = np.append(1e-3, noise / (loadings[:, 1:].var(axis=0) + 1e-3 * noise))
            loadings = regress_rows(
                design, known.T @ design + ridge * loadings.mean(axis=0), seen.T, ridge
            )
            offsets, patterns = loadings[:, 0], loadings[:, 1:]
            products = known @ patterns - seen @ (offsets[:, None] * patterns)
            design[:, 1:] = regress_rows(patterns, products, seen, np.full(width, noise))
            np.matmul(design, loadings.T, out=filled)
            np.copyto(filled, known, where=seen)
    filled += level
    np.copyto(filled, values, where=seen)
    return filled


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


def regress_rows(design: Floats, products: Floats, seen: Bools, ridge: Floats) -> Floats:
    """For each row of `seen`, the ridge regression on those rows of `design`, given its Xᵀy."""
    width, out = len(ridge), np.empty_like(products)
    step = _ENTRIES // width**2
    for first in range(0, len(seen), step):
        rows, grams = slice(first, first + step), np.diag(ridge).ravel()
        for at in range(0, len(design), step):
            part = design[at : at + step]
            pairs = (part[:, :, None] * part[:, None]).reshape(len(part), -1)
            grams = grams + seen[rows, at : at + step] @ pairs
        out[rows] = np.linalg.solve(grams.reshape(-1, width, width), products[rows, :, None])[
            ..., 0
        ]
    return out
