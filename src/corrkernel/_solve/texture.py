"""Keep samples from being rougher than the data.

Calibration scales a draw of the errors as a whole. Where it widens them for what the kernel misses
at large scales, it roughens them too. So the fine part of a draw is turned down until neighbours
differ no more than they do where both were observed, and the whole is scaled back to its size.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import cKDTree

from corrkernel._base.arrays import Bools, Floats

_NEIGHBOURS = 13  # a site and two rings of a grid, over which the coarse part is the mean
# The share by which mean squared differences may pass the observed, and more if those are few.
_SLACK, _SLACK_OF_ONE = 0.2, 20.0


def smoothed(errors: Floats, mean: Floats, values: Floats, gaps: Bools, places: Floats) -> Floats:
    """Draws (count, signals, sites) of the errors of `mean` at the `gaps` of one variable.

    `values` are NaN where they were not observed.
    """
    sites = len(places)
    if sites <= _NEIGHBOURS:
        return errors
    near = cKDTree(places).query(places, _NEIGHBOURS)[1]
    beside = near[np.arange(sites), 1 + np.arange(sites) % 4]
    observed, both = (values - values[:, beside]) ** 2, gaps & gaps[:, beside]
    counts = np.isfinite(observed).sum(axis=0), both.sum(axis=0)
    # Each pair of sites weighs the same in both means, since some places are rougher than others.
    weights = np.minimum(*counts)
    if not weights.any():
        return errors
    shares = [weights / weights.sum() / np.maximum(count, 1) for count in counts]
    slack = 1 + _SLACK + _SLACK_OF_ONE / np.sqrt(weights.sum())
    allowed = slack * np.nansum(observed, axis=0) @ shares[0]

    starts = np.arange(sites + 1) * _NEIGHBOURS
    average = csr_array((np.full(near.size, 1 / _NEIGHBOURS), near.ravel(), starts), (sites, sites))
    out = errors.copy()
    for draw in out:
        coarse = (average @ (draw * gaps).T).T
        base, fine = (part - part[:, beside] for part in (mean + coarse, draw - coarse))
        a, b, c = ((both * x).sum(axis=0) @ shares[1] for x in (fine**2, base * fine, base**2))
        if a + 2 * b + c > allowed and a > 0:
            kept = np.clip((np.sqrt(max(0, b**2 - a * (c - allowed))) - b) / a, 0, 1)
            mixed = (coarse + kept * (draw - coarse))[gaps]
            draw[gaps] = mixed * np.linalg.norm(draw[gaps]) / np.linalg.norm(mixed)
    return out
