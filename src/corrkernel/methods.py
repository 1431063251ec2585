"""The other methods of Poggio and Girosi's paper, as functions on plain arrays.

Functions of components take ``model.eigenvalues``, ``model.components`` and
``signals - model.mean``. Functions of a kernel take y as `solve_svr` does, on the kernel's sites:
``(signals - model.mean)[..., model.mask]``.

Equation numbers are those of AI Memo 1632.
"""

from typing import cast

import numpy as np

from corrkernel._api.types import Data, Field
from corrkernel._archive.stack import stack_archive, stack_signals
from corrkernel._paper.binary import pixel_probabilities
from corrkernel._paper.diagnostics import Distance, Gaussianity, gaussianity, mahalanobis
from corrkernel._paper.dictionary import SparseScales, sparse_scales
from corrkernel._paper.local_features import LocalBasis, local_feature_analysis
from corrkernel._paper.network import (
    component_coefficients,
    correlation_kernel,
    network_coefficients,
    network_to_components,
)
from corrkernel._paper.scales import JointFit, joint_regularization, joint_svr
from corrkernel._paper.shrinkage import (
    regularized_components,
    select_components,
    sparse_components,
)

__all__ = [
    "Distance",
    "Gaussianity",
    "JointFit",
    "LocalBasis",
    "SparseScales",
    "binary_probabilities",
    "component_coefficients",
    "correlation_kernel",
    "gaussianity",
    "joint_regularization",
    "joint_svr",
    "local_feature_analysis",
    "mahalanobis",
    "network_coefficients",
    "network_to_components",
    "regularized_components",
    "select_components",
    "sparse_components",
    "sparse_scales",
]


def binary_probabilities(archive: Data, signals: Data) -> Field:
    """The probability that each missing pixel of a 0/1 signal is 1 (section 2.3, appendix D).

    The default kernel's estimate goes through a logistic link, which is learned on held-out
    signals of the archive under the gaps of `signals`. Each call fits the kernel anew.

    Parameters
    ----------
    archive : array of shape (signals, *grid)
        At least 10 signals of zeros and ones. NaN means missing.
    signals : array of shape (*grid) or (signals, *grid)
        Zeros and ones, with NaN for the pixels to estimate.

    Returns
    -------
    array like `signals`
        Observed pixels are unchanged, and so are sites that the archive never saw.

    Examples
    --------
    >>> archive = np.random.default_rng(0).normal(size=(40, 8)).cumsum(axis=1) > 0
    >>> bool(binary_probabilities(archive, [1, 1, 1, 1, np.nan, 1, 1, 1])[4] > 0.5)
    True
    """
    known = stack_archive(archive)
    given = stack_signals(signals, known.grid)
    for name, values in ("archive", known.values), ("input", given.values):
        other = values[(values != 0) & (values != 1) & ~np.isnan(values)]
        if other.size:
            raise ValueError(
                f"The {name} must hold only 0, 1 and NaN, but has {other[0]:g}. Threshold it "
                "first, or use Model.reconstruct."
            )
    inside, out = np.isfinite(known.values).any(axis=0), given.values.copy()
    positions, groups = known.grid.positions()
    out[:, inside] = pixel_probabilities(
        known.values[:, inside], out[:, inside], np.ascontiguousarray(positions[inside]), groups
    )
    return cast(Field, given.layout.restore(out))
