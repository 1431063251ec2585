"""Sites and cells that are out of scale with the rest of an archive."""

import numpy as np

from corrkernel._base.arrays import Bools, Floats

# Spreads within the first factor of the median are left alone, and beyond the second are evened.
_USUAL, _FOREIGN = 3.0, 9.0
_LEAST_COMMON = 0.1  # of a spread: what the sites share is no guide below this
_SPIKE = 5.0  # times the 99th percentile of the anomalies: 13 deviations, were they Gaussian


def site_scales(values: Floats, seen: Bools) -> Floats:
    """What to divide each site by, so that columns in other units do not drown the rest.

    It is one at every site whose spread is of the usual size, or unknown.
    """
    known, spread = seen.sum(axis=0) >= 5, np.zeros(seen.shape[1])
    spread[known] = np.std(values[:, known], axis=0, where=seen[:, known])
    known &= spread > 0
    if not known.any():
        return np.ones(len(spread))
    # A site seen in one season alone varies less, as all the sites do in that season.
    marks, own = seen[:, known], values[:, known]
    scores = np.where(marks, own - np.mean(own, axis=0, where=marks), 0) / spread[known]
    common = np.broadcast_to(scores.sum(axis=1, keepdims=True) / known.sum(), marks.shape)
    then = np.std(common, axis=0, where=marks) + _LEAST_COMMON
    spread[known] *= np.median(then) / then
    ratio = np.where(known, spread / np.median(spread[known]), 1.0)
    power = np.interp(np.abs(np.log(ratio)), np.log([_USUAL, _FOREIGN]), [0, 1])
    return np.asarray(np.maximum(ratio, 1e-6) ** power)


def spikes(values: Floats) -> Bools:
    """The cells that stand far apart from all others. Every site must have a value."""
    seen = np.isfinite(values)
    # Quartiles, so that a wild value does not pass for its site's unit.
    ranks = np.outer([0.25, 0.5, 0.75], seen.sum(axis=0) - 1).round().astype(np.intp)
    low, middle, high = np.take_along_axis(np.sort(values, axis=0), ranks, axis=0)
    spread = np.maximum(high - low, np.median(high - low))
    sizes = np.abs(values - middle) / (spread if spread.all() else 1.0)
    return np.asarray(sizes > (_SPIKE * np.quantile(sizes[seen], 0.99) or np.inf))
