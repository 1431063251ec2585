"""A cheap first guess at an archive's gaps, from which the kernel can start to learn."""

import numpy as np

from corrkernel._base.arrays import Bools, Floats


def additive_fill(values: Floats, seen: Bools) -> Floats:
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


def low_rank_fill(values: Floats, seen: Bools, hidden: Bools) -> Floats:
    """Refine `additive_fill` with ever more principal components, while `hidden` cells improve.

    Site means taken over different subsets of signals are speckled. The kernel would keep that
    speckle for many passes, whereas this removes it in a few matrix products.
    """
    filled, truth = additive_fill(values, seen), values[hidden]
    best, least, rank = filled.copy(), np.sum((filled[hidden] - truth) ** 2), 1
    while rank <= min(30, min(values.shape) / 2):
        for _ in range(5):
            mean = filled.mean(axis=0)
            filled -= mean
            eigenvalues, vectors = np.linalg.eigh(filled @ filled.T)
            kept, leading = np.maximum(eigenvalues[-rank:], 1e-300), vectors[:, -rank:]
            shrunk = leading * np.clip(1 - max(eigenvalues[-rank - 1], 0) / kept, 0, 1)
            filled = shrunk @ (leading.T @ filled)
            filled += mean
            np.copyto(filled, values, where=seen)
        error = np.sum((filled[hidden] - truth) ** 2)
        if error > 0.97 * least:
            return filled if error < least else best
        best[:], least, rank = filled, error, int(np.ceil(1.5 * rank))
    return best
