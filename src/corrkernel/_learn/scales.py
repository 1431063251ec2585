"""Sites and cells that are out of scale with the rest of an archive."""

import numpy as np

from corrkernel._base.arrays import Bools, Floats
from corrkernel._base.parallel import compiled

# Spreads within the first factor of the median are left alone, and beyond the second are evened.
_USUAL, _FOREIGN = 3.0, 9.0
_LEAST_COMMON = 0.1  # of a spread: what the sites share is no guide below this
_SPIKE = 5.0  # times the 99th percentile of the anomalies: 13 deviations, were they Gaussian


def site_scales(values: Floats, seen: Bools) -> Floats:
    """What to divide each site by, so that columns in other units do not drown the rest.

    It is one at every site whose spread is of the usual size, or unknown.
    """
    means, spread = _seen_moments(values, seen)
    if not (known := (seen.sum(axis=0) >= 5) & (spread > 0)).any():
        return np.ones(len(spread))
    # A site seen in one season alone varies less, as all the sites do in that season.
    weights = np.divide(1, spread * known.sum(), out=np.zeros(len(spread)), where=known)
    common = [np.where(seen[i], values[i] - means, 0) @ weights for i in range(len(seen))]
    everywhere = np.broadcast_to(np.array(common)[:, None], seen.shape)
    then = _seen_moments(everywhere, seen)[1][known] + _LEAST_COMMON
    spread[known] *= np.median(then) / then
    ratio = np.where(known, spread / np.median(spread[known]), 1.0)
    power = np.interp(np.abs(np.log(ratio)), np.log([_USUAL, _FOREIGN]), [0, 1])
    return np.asarray(np.maximum(ratio, 1e-6) ** power)


def pooled_variance(values: Floats, seen: Bools, scales: Floats) -> float:
    """That of all the readings, each divided by its site's scale, without a copy of them."""
    (means, spread), counts = _seen_moments(values, seen), seen.sum(axis=0)
    apart = means / scales - np.average(means / scales, weights=counts)
    return float(np.average((spread / scales) ** 2 + apart**2, weights=counts))


@compiled
def _seen_moments(values: Floats, seen: Bools) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation where it is `seen`, and zeros if it never is."""
    counts, means, squares = np.zeros((3, seen.shape[1]))
    for i in range(len(seen)):
        for j in range(len(counts)):
            counts[j] += seen[i, j]
            means[j] += values[i, j] if seen[i, j] else 0.0
    counts = np.maximum(counts, 1)
    means = means / counts
    for i in range(len(seen)):
        for j in range(len(counts)):
            squares[j] += (values[i, j] - means[j]) ** 2 if seen[i, j] else 0.0
    return means, np.sqrt(squares / counts)


def spikes(values: Floats) -> Bools:
    """The cells that stand far apart from all others. Every site must have a value."""
    seen = np.isfinite(values)
    # Quartiles, so that a wild value does not pass for its site's unit.
    ranks = np.outer([0.25, 0.5, 0.75], seen.sum(axis=0) - 1).round().astype(np.intp)
    low, middle, high = np.take_along_axis(np.sort(values, axis=0), ranks, axis=0)
    spread = np.maximum(high - low, np.median(high - low))
    sizes = np.abs(values - middle) / (spread if spread.all() else 1.0)
    return np.asarray(sizes > (_SPIKE * np.quantile(sizes[seen], 0.99) or np.inf))
