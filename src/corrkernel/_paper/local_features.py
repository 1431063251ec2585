"""Local feature analysis: a few kernels whose places serve the whole class (Penev and Atick)."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from corrkernel._base.arrays import Floats, Ints
from corrkernel._base.checks import whole
from corrkernel._paper import arguments


class LocalBasis(NamedTuple):
    """Local filters and their places. A feature is the sum of a filter times a centred signal.

    Attributes
    ----------
    sites : ndarray of int, of shape (n,)
        Flat C-order indices into the whole grid, in the order chosen.
    filters : ndarray of shape (n, *grid)
        NaN outside the domain.
    """

    sites: Ints
    filters: Floats


def local_feature_analysis(
    eigenvalues: ArrayLike,
    components: ArrayLike,
    n: int,
    *,
    d: float = 0.0,
    orthonormal: bool = True,
) -> LocalBasis:
    """Choose `n` sites for the whole class, and the kernels R_d(·, x) there (eq. 14, 15).

    The whitened signals have the correlation P = R₀. Each site in turn is the one where they are
    worst predicted from the sites before it. With `n` equal to the rank, the filters span the
    components. More components make them more local, and leave part of the span out.

    Parameters
    ----------
    eigenvalues : array of shape (rank,)
    components : array of shape (rank, *grid)
        With NaN outside the domain, as a model gives them.
    n : int
        At most the rank.
    d : float
        0 gives the projection P, and −0.5 filters that whiten the signal too.
    orthonormal : bool
        Replace the kernels by the nearest orthonormal filters. These stay local, and features
        that overlap no longer count twice in a distance.

    Returns
    -------
    LocalBasis

    Examples
    --------
    >>> local_feature_analysis([1.0], [[0.6, 0.8]], 1).sites.tolist()
    [1]
    """
    given = arguments.components(components)
    basis, weights = given.basis, given.weights(eigenvalues, d)
    if whole(n, "n", least=1) > len(weights):
        raise ValueError(
            f"{len(weights)} components have at most {len(weights)} independent local features, "
            f"not {n}. Ask for fewer, or give more components."
        )
    # Pivoting takes the column farthest from the span of those taken, which is that rule.
    sites = scipy.linalg.qr(basis.T, mode="r", pivoting=True)[1][:n]
    kernels = basis[sites] * weights @ basis.T
    if orthonormal:
        left, _, right = np.linalg.svd(kernels, full_matrices=False)
        kernels = left @ right
    filters = np.full((n, *given.inside.shape), np.nan)
    filters[:, given.inside] = kernels
    return LocalBasis(np.flatnonzero(given.inside)[sites], filters)
