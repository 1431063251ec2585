"""Local feature analysis: a few kernels whose places serve the whole class (Penev and Atick)."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from corrkernel._base.arrays import Floats, Ints
from corrkernel._core.paper import arguments


class LocalBasis(NamedTuple):
    """Local filters and their places. The features of a signal are ``filters @ anomaly``.

    Attributes
    ----------
    sites : ndarray of int, of shape (n,)
        In the order chosen.
    filters : ndarray of shape (n, sites)
    """

    sites: Ints
    filters: Floats


def local_feature_analysis(
    components: ArrayLike,
    eigenvalues: ArrayLike,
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
    components : array of shape (rank, sites)
    eigenvalues : array of shape (rank,)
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
    """
    basis = arguments.basis(components)
    weights = arguments.powers(arguments.spectrum(eigenvalues, basis.shape[1]), d)
    if arguments.count(n, "n") > len(weights):
        raise ValueError(
            f"{len(weights)} components have at most {len(weights)} independent local features, "
            f"not {n}. Ask for fewer, or give more components."
        )
    # Pivoting takes the column farthest from the span of those taken, which is that rule.
    sites = scipy.linalg.qr(basis.T, mode="r", pivoting=True)[1][:n].astype(np.intp)
    filters = basis[sites] * weights @ basis.T
    return LocalBasis(sites, scipy.linalg.polar(filters)[0] if orthonormal else filters)
