"""The error of taking a reading between sites for an interpolation of those sites."""

from functools import cache

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import cKDTree

from corrkernel._base.arrays import Floats, Ints
from corrkernel._prior.kernel import NoisyKernel
from corrkernel._solve.fitted import Fitted


def interpolation_variance(fitted: Fitted, operator: csr_array) -> Floats:
    """How far the signal between sites may be from its interpolation by each row.

    The model knows nothing between its sites, but it knows how well its neighbours predict
    the nearest site. That error is scaled to the point as under a linear variogram.
    """
    kernel, nugget = fitted.lone.split(fitted.spectrum)
    noisy, positions, mean = NoisyKernel(kernel, nugget), fitted.places, fitted.mean.level
    tree, out = cKDTree(positions), np.zeros(operator.shape[0])
    flat = int((np.ptp(positions, axis=0) > 0).sum()) == 1
    ranks = np.arange(min(3 if flat else 5, len(positions))) + 1

    def apart(sites: Ints) -> Floats:
        return np.asarray(np.linalg.norm(positions[sites, None] - positions[sites], axis=-1))

    @cache
    def slope(site: int) -> float:
        distance, near = tree.query(positions[site], ranks)
        near, weights = np.append(site, near[distance > 0]), distance[distance > 0] ** -1.0
        if len(near) == 1:
            return 0.0
        contrast = np.append(-1, weights / weights.sum())
        squared = contrast @ noisy.block(near, near) @ contrast
        squared += (contrast @ mean[near]) ** 2
        return float(max(squared, 0.0) / -(contrast @ apart(near) @ contrast))

    for row in np.flatnonzero(np.diff(operator.indptr) > 1):
        span = slice(*operator.indptr[row : row + 2])
        sites, weights = operator.indices[span], operator.data[span]
        site = int(sites[weights.argmax()])
        # Two instruments a step apart differ by γ, however small the step.
        out[row] = nugget[site] + slope(site) * (weights @ apart(sites) @ weights)
    return out
